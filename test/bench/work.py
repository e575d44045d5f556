"""Tasks and CycleJobs."""

import asyncio
import functools
import json
import statistics
import subprocess
import time

from harness import (
    BUSYBOX,
    UNSCHEDULABLE,
    Launcher,
    condition,
    eventually,
    free_port,
    keyed_resource,
    pool,
    rooms_pool,
)
from harness.instances import bound, started
from harness.sandboxes import api_keys, start_controller
from harness.work import HANDLERS, cycle_job, ready_pods, task, worker_pool

from .client import MERGE_PATCH, Connection, send_all
from .frame import Figure, columns, row
from .meter import cpu_seconds, until_quiet
from .rig import PROGRAMS, count, empty_cluster, example_app, running

QUIET = {"env": [{"name": "ROOMS_QUIET", "value": "1"}]}
TRUE = {"name": "true", "exec": {"command": ["true"]}}
CONNECTIONS = 16


def job(name):
    pod = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "containers": [{"name": "app", "image": BUSYBOX, "command": ["true"]}],
    }
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"template": {"spec": pod}}}


def create_all(kube, items):
    send_all(kube, (("POST", kube.path(item["kind"]), item) for item in items), CONNECTIONS)


def start_workers(kube, berth, slots):
    kube.create(worker_pool(slots=slots, container=QUIET, tasks={"handlers": [*HANDLERS, TRUE]}))
    controller = berth.controller()
    ready_pods(kube)
    until_quiet(controller.pid)
    return controller


async def latencies(kube, items, mark, pause):
    """For each item in turn, the milliseconds from its create until a watch shows `mark`."""
    api = await Connection.to_api(kube)
    kind = items[0]["kind"]
    version = json.loads(await api.request("GET", kube.path(kind, limit=1)))["metadata"]["resourceVersion"]
    watch = await Connection.watching(kube, kind, resourceVersion=version)
    times = []
    for item in items:
        await asyncio.sleep(pause)
        name = f'"name":"{item["metadata"]["name"]}"'.encode()
        began = time.perf_counter()
        await api.request("POST", kube.path(kind), item)
        async with asyncio.timeout(60):
            while not (mark in (line := await watch.reader.readline()) and name in line):
                pass
        times.append((time.perf_counter() - began) * 1000)
    api.close()
    watch.close()
    return times


@row("task-latency")
def task_latency(cluster, repeat):
    """A Task from create to Succeeded, by HTTP and by exec, beside a Job."""
    http, cold, execs, jobs = [], [], [], []
    with cluster.namespace("bench") as kube, Launcher(kube) as berth:
        start_workers(kube, berth, slots=1)

        def median(samples, make, name, runs, mark=b'"phase":"Succeeded"', pause=0.1):
            items = [make(f"{name}-{len(samples)}-{n}") for n in range(runs)]
            samples.append(statistics.median(asyncio.run(latencies(kube, items, mark, pause))))

        for _ in range(repeat):
            median(http, task, "http", 21)
            median(execs, lambda name: task(name, handler="true"), "exec", 15)
            median(cold, task, "cold", 3, pause=2.5)
            median(jobs, job, "job", 3, mark=b'"type":"Complete"')
            time.sleep(2)
    return [
        Figure("an HTTP Task from create to Succeeded, p50", "ms", http, "a Job", jobs, at_most=1 / 120),
        Figure("the same when its slot must be written first", "ms", cold, "a Job", jobs),
        Figure("an exec Task from create to Succeeded, p50", "ms", execs, "a Job", jobs, at_most=1 / 25),
    ]


@row("task-agent")
def task_agent(cluster, repeat):
    """An exec Task through a sandbox's agent, beside an HTTP Task on the same key."""
    http, execs = [], []
    with cluster.namespace("bench") as kube, Launcher(kube) as berth:
        kube.create(
            rooms_pool(
                "workers",
                QUIET,
                gateway=None,
                reuse=False,
                keys={"perInstance": 1},
                sandbox={"apiKeys": api_keys("ci")},
                tasks={"handlers": [*HANDLERS, TRUE]},
            )
        )
        kube.create(keyed_resource("workers", "box"))
        controller = start_controller(berth)
        bound(kube, "box", "workers")
        ready_pods(kube)
        until_quiet(controller.pid)
        for turn in range(repeat):
            items = [
                task(f"{name}-{turn}-{n}", key="box", handler=name) for n in range(31) for name in ("echo", "true")
            ]
            times = asyncio.run(latencies(kube, items, b'"phase":"Succeeded"', 0.1))
            http.append(statistics.median(times[::2]))
            execs.append(statistics.median(times[1::2]))
    what = "an exec Task through the agent from create to Succeeded, p50"
    return [Figure(what, "ms", execs, "an HTTP Task", http, at_most=1.5)]


async def bare_tasks(kube, names, example):
    """Creates each Task and writes the two statuses and the annotation that Berth would, given a finished Task."""
    annotations, example = example["metadata"]["annotations"], example["status"]
    pending = iter(names)
    ending = ("result", "httpStatus", "finishedAt")
    taken = {name: value for name, value in example.items() if name not in ending}
    taken |= {"phase": "Running", "conditions": [{**example["conditions"][0], "type": "Scheduled"}]}
    ended = {name: example[name] for name in (*ending, "phase", "conditions")}

    async def drain():
        api = await Connection.to_api(kube)
        for name in pending:
            answer = await api.request("POST", kube.path("btask"), task(name))
            for status in (taken, ended):
                version = json.loads(answer)["metadata"]["resourceVersion"]
                patch = {"metadata": {"resourceVersion": version}, "status": status}
                answer = await api.request("PATCH", kube.path("btask", name, "status"), patch, MERGE_PATCH)
            metadata = {
                "resourceVersion": json.loads(answer)["metadata"]["resourceVersion"],
                "annotations": annotations,
            }
            await api.request("PATCH", kube.path("btask", name), {"metadata": metadata}, MERGE_PATCH)
        api.close()

    await asyncio.gather(*(drain() for _ in range(CONNECTIONS)))


def succeeded(controller):
    return controller.metric("berth_tasks_finished_total", phase="Succeeded")


def wait_closely(probe):
    deadline = time.monotonic() + 600
    while not probe():
        assert time.monotonic() < deadline, "the work did not finish"
        time.sleep(0.05)


@row("task-rate")
def task_rate(cluster, repeat):
    """Tasks per second, beside four writes each from a bare client, and beside Jobs."""
    size, ours, theirs = 800, [], []
    with cluster.namespace("bench") as kube, cluster.namespace("peer") as peer, Launcher(kube) as berth:
        controller = start_workers(kube, berth, slots=32)
        for turn in range(repeat):
            names = [f"task-{turn}-{n}" for n in range(size)]
            began = time.monotonic()
            create_all(kube, map(task, names))
            wait_closely(lambda wanted=size * (turn + 1): succeeded(controller) == wanted)
            # The annotations are housekeeping, which may lag behind the results.
            wait_closely(lambda: not controller.metric("berth_reconcile_active", controller="task"))
            ours.append(size / (time.monotonic() - began))
            example = kube.get("btask", names[0])
            began = time.monotonic()
            asyncio.run(bare_tasks(peer, names, example))
            theirs.append(size / (time.monotonic() - began))
        began = time.monotonic()
        create_all(peer, (job(f"job-{n}") for n in range(20)))
        wait_closely(lambda: time.sleep(0.2) or all(item["status"].get("succeeded") for item in peer.list("jobs")))
        jobs = [20 / (time.monotonic() - began)]
    return [
        Figure("Tasks per second", "/s", ours, "bare client", theirs, at_least=0.8),
        Figure("Tasks per second", "/s", ours, "Jobs", jobs),
    ]


def loopback_workers(kube, berth, port, slots=1):
    """A pool of one pod that no node runs, whose address is this machine's. Returns its controller."""
    tasks = {"handlers": [{"name": "echo", "http": {"path": "/echo", "port": port}}], "perInstance": slots}
    kube.create(
        pool(
            "workers",
            UNSCHEDULABLE,
            gateway=None,
            reuse=True,
            scaling={"minInstances": 1, "maxInstances": 1},
            tasks=tasks,
        )
    )
    controller = berth.controller()
    started(kube, 1, "workers")
    return controller


def lateness(sink, seconds):
    """The p50 and p99 of the next seconds."""
    for pause in (seconds, 0):
        print(file=sink.stdin, flush=True)
        calls, median, worst = map(float, sink.stdout.readline().split())
        time.sleep(pause)
    assert calls > 1000 * seconds, f"only {calls} calls arrived"
    return median, worst


def has_run(item):
    return condition(item, "Running").get("status") == condition(item, "Succeeding").get("status") == "True"


@row("cycles")
def cycles(_, repeat):
    """Lateness of 500 CycleJobs at 100 ms, beside a bare timer loop that makes the same calls."""
    ours, theirs, cpu, port = [], [], [], free_port()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        empty_cluster() as kube,
        Launcher(kube) as berth,
        running(PROGRAMS / "ticks", "sink", str(port), **pipes) as sink,
    ):
        controller = loopback_workers(kube, berth, port)
        create_all(kube, (cycle_job(f"job-{n}") for n in range(500)))
        for turn in range(repeat):
            if turn:
                controller.start()
            eventually(lambda: time.sleep(2) or all(map(has_run, kube.list("cycle"))), timeout=180)
            time.sleep(3)
            before = cpu_seconds(controller.pid), controller.metric("berth_cycles_total")
            ours.append(lateness(sink, 10))  # a whole period of reports
            cpu.append(
                (cpu_seconds(controller.pid) - before[0]) / (controller.metric("berth_cycles_total") - before[1]) * 1e6
            )
            controller.stop()
            with running(PROGRAMS / "ticks", "loop", str(port)):
                time.sleep(1)
                theirs.append(lateness(sink, 5))
    (medians, worst), peer = columns(ours), columns(theirs)
    return [
        Figure(
            "lateness of 500 CycleJobs at 100 ms, p99",
            "ms",
            worst,
            "bare timer loop",
            peer[1],
            at_most=5,
            difference=True,
        ),
        Figure("the same, p50", "ms", medians, "bare timer loop", peer[0], difference=True),
        Figure("CPU per cycle", "µs", cpu),
    ]


def call_rate(controller, seconds):
    def calls():
        return controller.metric("berth_handler_calls_total", outcome="Succeeded")

    began, before = time.monotonic(), calls()
    time.sleep(seconds)
    return (calls() - before) / (time.monotonic() - began)


@row("cycle-close", repeat=1)
def cycle_close(cluster, repeat):
    """A 1 ms CycleJob of 16 shards whose app closes each connection: its rate after 30 s, beside that before."""
    early, late, stalls = [], [], []
    for _ in range(repeat):
        with cluster.namespace("bench") as kube, Launcher(kube) as berth:
            controller = start_workers(kube, berth, slots=1)
            kube.create(cycle_job("fast", delay="1ms", mode="Sharding", shards=[{}] * 16, payload="?last=1"))
            eventually(functools.partial(controller.metric, "berth_cycles_total"))
            # Sockets in TIME_WAIT would pile up for a minute, and use up the ports within half of that.
            rates = [call_rate(controller, 10) for _ in range(6)]
            early += rates[:3]
            late += rates[3:]
            stalls.append(controller.metric("berth_loop_longest_stall_seconds") * 1000)
    return [
        Figure("calls at 1 ms that each need a connection, after 30 s", "/s", late, "before", early, at_least=0.8),
        Figure("longest loop stall in that minute", "ms", stalls, at_most=20),
    ]


@row("task-backlog")
def task_backlog(_, repeat):
    """CPU per Task with 10,000 queued, beside 1,000."""
    runs, slots, costs = 300, 8, {1000: [], 10000: []}
    with empty_cluster() as kube, Launcher(kube) as berth, example_app() as (_, port):
        controller = loopback_workers(kube, berth, port, slots)
        # The backlog's Tasks never end. Deleting those that hold the slots lets the measured ones through.
        made = 0
        for depth, samples in costs.items():
            create_all(kube, (task(f"idle-{n}", payload="?hang=1", submitter=f"s{n % 50}") for n in range(made, depth)))
            made = depth
            for turn in range(repeat):
                eventually(lambda: controller.metric("berth_tasks", phase="Running"), equals=slots)
                create_all(
                    kube, (task(f"run-{depth}-{turn}-{n}", priority=1, submitter=f"s{n % 50}") for n in range(runs))
                )
                busy = [item["metadata"]["name"] for item in kube.list("btask") if item["status"]["phase"] == "Running"]
                until_quiet(controller.pid)
                cpu, done = cpu_seconds(controller.pid), succeeded(controller)
                for name in busy:
                    kube.delete("btask", name)
                eventually(lambda: succeeded(controller), equals=done + runs)
                samples.append((cpu_seconds(controller.pid) - cpu) / runs * 1e6)
    return [Figure("CPU per Task, with 10,000 queued", "µs", costs[10000], "with 1,000", costs[1000], at_most=1.3)]


def churn(kube, controller, tasks, cycles_wanted):
    """Runs that many Tasks and cycles, removes them, and returns descriptors, timers and KiB of heap at rest."""
    kinds = [
        {"handler": "true"},
        {"handler": "async"},
        {"payload": "?drop=1"},
        {"payload": "?hang=1", "timeout": "20ms"},
    ]
    cycles_wanted += controller.metric("berth_cycles_total")
    jobs = [cycle_job(f"job-{n}", delay="5ms") for n in range(8)]
    create_all(kube, [*jobs, cycle_job("words", mode="MapReduce", handler="words", payload="a b\nc", post={})])
    specs = (kinds[n % 100] if n % 100 < len(kinds) else {} for n in range(tasks))
    create_all(kube, (task(f"task-{n}", ttlAfterFinished="0s", **spec) for n, spec in enumerate(specs)))
    eventually(lambda: controller.metric("berth_cycles_total") >= cycles_wanted, timeout=600)
    kube.delete_all("cycle")
    eventually(lambda: count(kube, "btask"), equals=0, timeout=600)
    eventually(lambda: kube.instances("workers", "idle"))
    time.sleep(5)  # resting connections and the sweep of execs' records
    until_quiet(controller.pid)
    names = ("berth_process_open_fds", "berth_loop_timers", "berth_triggerer_timers", "berth_process_heap_bytes")
    # The least of several looks, since the Lease's renewals and libcurl set timers that come and go.
    looks = [time.sleep(0.7) or [controller.metric(name) for name in names] for _ in range(10)]
    descriptors, loop_timers, named_timers, heap = map(min, zip(*looks, strict=True))
    return [descriptors], [loop_timers + named_timers], [heap / 1024]


@row("work-leaks", repeat=1, long=True)
def work_leaks(cluster, _):
    """Descriptors, timers and heap after 10,000 Tasks and 100,000 cycles, beside what they were before."""
    with cluster.namespace("bench") as kube, Launcher(kube) as berth:
        controller = start_workers(kube, berth, slots=32)
        before = churn(kube, controller, 500, 1000)
        after = churn(kube, controller, 10000, 100000)
    what = "after 10,000 Tasks and 100,000 cycles"
    return [
        Figure(f"descriptors {what}", "", after[0], "before", before[0], at_most=0, difference=True),
        Figure(f"timers {what}", "", after[1], "before", before[1], at_most=0, difference=True),
        Figure(f"heap {what}", "KiB", after[2], "before", before[2], at_most=1.05),
    ]
