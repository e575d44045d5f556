"""CycleJobs, checked against what the example app saw."""

import collections
import datetime
import itertools
import json
import signal
import time

import pytest

from harness import condition, consistently, eventually, rooms_pool
from harness.instances import event_reasons
from harness.work import HANDLERS, add_fault, cycle_job, journal, ready_pods, status_of, wait_for_lines, worker_pool


@pytest.fixture(scope="module")
def pods(module_kube, module_proxy, module_berth):
    module_kube.create(worker_pool(size=2))
    module_berth.controller(kubeconfig=module_proxy.kubeconfig)
    return ready_pods(module_kube, count=2)


@pytest.fixture
def shared(module_kube, pods):
    yield module_kube
    module_kube.delete_all("cycle")


def change(kube, name, **spec):
    kube.patch("cycle", name, {"spec": spec})


def wait_for(kube, name, reason):
    eventually(lambda: condition(kube.get("cycle", name), "Running")["reason"], equals=reason)
    return status_of(kube, name, "cycle")


def suspend(kube, name):
    change(kube, name, suspend=True)
    return wait_for(kube, name, "Suspended")


def first_cycle(kube, name):
    return eventually(lambda: status_of(kube, name, "cycle")["history"][-1])


def wait_for_calls(kube, pods, count, **fields):
    return wait_for_lines(kube, pods, count, event="end", **fields)


def assert_paced(lines, delay):
    """One call at a time, with rising serials, each at least the delay after the last one's end."""
    begins, ends = ([line for line in lines if line["event"] == event] for event in ("begin", "end"))
    for end, begin in zip(ends, begins[1:], strict=False):
        assert begin["serial"] > end["serial"] and begin["time"] - end["time"] >= delay, (end, begin)


def counted(status, field):
    return status["today"][field] + status["yesterday"][field]


def test_a_blocked_run_gives_no_overlap_and_no_burst_and_the_last_report_is_exact(shared, pods, module_proxy):
    began = time.monotonic()
    shared.create(cycle_job("steady"))
    wait_for_calls(shared, pods, 3, job="steady")
    for pod in pods:
        add_fault(pod, "job=steady&delay=5000&times=1")
    before = len(journal(shared, pods, event="end", job="steady"))
    wait_for_calls(shared, pods, before + 12, job="steady")
    status = suspend(shared, "steady")
    count = counted(status, "total")
    lines = wait_for_calls(shared, pods, count, job="steady") and journal(shared, pods, job="steady")
    assert_paced(lines, 100)
    assert max(b["time"] - a["time"] for a, b in itertools.pairwise(lines)) >= 5000
    assert [line["serial"] for line in lines[::2]] == list(range(1, count + 1))
    assert (status["serial"], counted(status, "succeeded"), counted(status, "calls")) == (count, count, count)
    assert [record["serial"] for record in status["history"]] == list(range(count, count - 10, -1))
    assert status["history"][0]["instances"] == [{"name": lines[-1]["pod"], "succeeded": 1, "failed": 0}]
    assert "running" not in status and status["lastSuccessTime"] >= status["history"][0]["startedAt"]
    assert len(module_proxy.seen(verb="write", name="steady")) <= 6 + (time.monotonic() - began) // 10

    quiet_since = time.monotonic()
    consistently(lambda: len(journal(shared, pods, job="steady")), equals=len(lines), duration=1)
    assert not module_proxy.seen(quiet_since, verb="write", name="steady")
    change(shared, "steady", suspend=False, payload="changed")
    assert eventually(lambda: journal(shared, pods, job="steady", payload="changed"))[0]["serial"] == count + 1


def test_a_late_result_for_an_old_serial_changes_nothing(shared, pods):
    # It reports success only once it has been told to stop.
    late = 'trap "exit 0" TERM; sleep 707 & wait; exit 0'
    shared.create(cycle_job("late-exec", handler="sh", args=[late], timeout="2s", delay="1h"))
    for pod in pods:
        add_fault(pod, "job=late&delay=1500&times=1")
    shared.create(cycle_job("late", timeout="1s", delay="500ms"))
    for name in ("late", "late-exec"):
        first = first_cycle(shared, name)
        assert (first["serial"], first["success"], first["reason"]) == (1, False, "TimedOut")
    wait_for_calls(shared, pods, 5, job="late")
    status = suspend(shared, "late")
    assert (counted(status, "failed"), counted(status, "succeeded")) == (1, status["serial"] - 1)
    assert counted(suspend(shared, "late-exec"), "succeeded") == 0


def test_progress_is_reported_and_suspending_or_deleting_stops_the_calls(shared, pods):
    shards = [{"payload": "quick"}, {"payload": "?hang=1"}, {"payload": "?hang=1"}]
    shared.create(cycle_job("hung", mode="Sharding", shards=shards, post={}, timeout="5m"))
    shared.create(cycle_job("deleted", mode="Broadcast", handler="sh", args=["sleep 705"], timeout="5m"))
    progress = {"serial": 1, "step": "run", "callsDone": 1, "callsToDo": 3}
    eventually(lambda: progress.items() <= status_of(shared, "hung", "cycle")["running"].items())
    status = suspend(shared, "hung")
    assert (counted(status, "failed"), counted(status, "calls"), status["history"][0]["reason"]) == (1, 3, "Cancelled")
    assert sorted(line["status"] for line in wait_for_calls(shared, pods, 3, job="hung")) == [0, 0, 200]

    def sleeping():
        return sum("sleep 705" in shared.exec(pod["metadata"]["name"], "ps", "-o", "args") for pod in pods)

    eventually(sleeping, equals=2)
    shared.delete("cycle", "deleted")
    eventually(sleeping, equals=0)


def test_shards_spread_between_pre_and_post_which_hears_of_failures(shared, pods):
    shards = [{"payload": "a"}, {"payload": "?status=500&body=broken"}, {}, {"payload": "d"}]
    hooks = {"pre": {"handler": "words"}, "post": {}}
    shared.create(cycle_job("sharded", mode="Sharding", shards=shards, payload="two words", delay="1h", **hooks))
    [post] = eventually(lambda: journal(shared, pods, event="begin", job="sharded", step="post"))
    outcomes = [(o["step"], o.get("shard"), o["success"], o["result"]) for o in json.loads(post["payload"])]
    assert outcomes == [
        ("pre", None, True, "2"),
        ("run", 0, True, "a"),
        ("run", 1, False, "broken"),
        ("run", 2, True, "two words"),
        ("run", 3, True, "d"),
    ]
    runs = journal(shared, pods, event="begin", job="sharded", step="run", shards=4)
    assert list(collections.Counter(line["pod"] for line in runs).values()) == [2, 2]
    last = eventually(lambda: condition(shared.get("cycle", "sharded"), "Succeeding"))
    assert last["status"] == "False" and "status 500: broken" in last["message"]
    steps = status_of(shared, "sharded", "cycle")["history"][0]["steps"]
    assert [tuple(step[field] for field in ("name", "succeeded", "failed")) for step in steps] == [
        ("pre", 1, 0),
        ("run", 3, 1),
        ("post", 1, 0),
    ]
    row = shared.kubectl("get", "cycle", "sharded", "--no-headers").stdout.split()
    assert row[:8] == ["sharded", "workers", "Sharding", "1h", "Running", "HandlerFailed", "1", "1"]


def test_a_bad_map_answer_fails_that_cycle_alone(shared, pods):
    for pod in pods:
        add_fault(pod, "job=mapped&step=map&body=%5B1%5D&times=1")
    shared.create(cycle_job("mapped", mode="MapReduce", handler="words", payload="a b\nc", delay="1s"))
    first = first_cycle(shared, "mapped")
    assert first["reason"] == "BadMapAnswer" and "item 0 of the answer is not a string" in first["message"]
    assert wait_for_calls(shared, pods, 1, job="mapped", step="reduce")[0]["count"] == "3"
    status = suspend(shared, "mapped")
    assert (counted(status, "failed"), status["history"][0]["success"]) == (1, True)


def test_a_word_count_is_right_although_a_pod_is_deleted_in_mid_cycle(shared):
    shared.create(worker_pool("counters", size=2))
    victim, survivor = ready_pods(shared, "counters", 2)
    add_fault(victim, "step=run&hang=1")
    text = "\n".join("word " * length for length in range(1, 101))
    shared.create(
        cycle_job("count", pool="counters", mode="MapReduce", handler="words", payload=text, delay="1h", timeout="5m")
    )
    eventually(lambda: journal(shared, [victim], step="run"))
    shared.delete("pod", victim["metadata"]["name"])
    record = first_cycle(shared, "count")
    assert record["success"] and {"name": "run", "succeeded": 100, "failed": 0} in record["steps"]
    assert wait_for_calls(shared, [survivor], 1, step="reduce")[0]["count"] == "5050"
    shared.delete("pool", "counters")


def test_a_broadcast_reaches_each_ready_instance_once_while_the_pool_grows_and_shrinks(shared, cleanup):
    cleanup.callback(shared.delete_all, "pods", "berth.dev/pool=choir", grace=0)
    cleanup.callback(shared.delete, "pool", "choir")
    probed = {
        "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1},
        "env": [{"name": "ROOMS_STOP_DELAY", "value": "600000"}],
    }
    # A pod that is shed stays up, so that its log can be read.
    lasting = {"spec": {"terminationGracePeriodSeconds": 600}}
    scaling = {"scaleDownDelay": "1ms", "maxInstances": 3}
    shared.create(worker_pool("choir", size=0, container=probed, template=lasting, scaling=scaling))
    shared.create(cycle_job("all", pool="choir", mode="Broadcast", payload="?delay=60", delay="20ms"))
    wait_for(shared, "all", "NoWorker")
    consistently(lambda: shared.instances("choir"), "a Broadcast to wake nothing", equals=[], duration=1)
    pods = {}
    for size in (1, 3, 1):
        shared.patch("pool", "choir", {"spec": {"scaling": {"minInstances": size}}})
        eventually(lambda: len(shared.instances("choir")), equals=size)
        current = ready_pods(shared, "choir", size)
        pods |= {pod["metadata"]["name"]: pod for pod in current}
        for pod in current:
            wait_for_calls(shared, [pod], len(journal(shared, [pod], event="end")) + 3)
    status = suspend(shared, "all")
    calls = wait_for_calls(shared, pods.values(), counted(status, "calls"), job="all")
    assert len(calls) == counted(status, "calls") and counted(status, "failed") == 0
    for name in pods:
        serials = [line["serial"] for line in calls if line["pod"] == name]
        assert serials == list(range(serials[0], serials[-1] + 1)), "once in each cycle, from its first to its last"
    reach = collections.Counter(line["serial"] for line in calls)
    assert (reach[1], max(reach.values()), reach[status["serial"]]) == (1, 3, 1)


def test_a_job_stops_with_the_cause_and_resumes_unaided(shared):
    shared.create(cycle_job("hopeful", pool="later", handler="extra"))
    wait_for(shared, "hopeful", "UnknownPool")
    shared.create(worker_pool("later", size=0, scaling={"scaleDownDelay": "1ms", "scaleToZeroAfter": "1ms"}))
    assert "extra" in condition({"status": wait_for(shared, "hopeful", "UnknownHandler")}, "Running")["message"]
    shared.patch("pool", "later", {"spec": {"tasks": {"handlers": [{**HANDLERS[0], "name": "extra"}]}}})
    wait_for_calls(shared, ready_pods(shared, "later"), 10, job="hopeful")
    causes = {"UnknownPool", "UnknownHandler", "NoWorker"}
    eventually(lambda: causes <= event_reasons(shared, "hopeful"))
    suspend(shared, "hopeful")
    eventually(lambda: shared.instances("later"), equals=[])


def test_a_job_on_a_key_keeps_it_awake(shared):
    shared.create(rooms_pool(gateway=None, keys={"idleTimeout": "1s"}, tasks={"handlers": HANDLERS}))
    shared.create(cycle_job("keyless", pool="rooms"))
    shared.create(cycle_job("split", pool="rooms", mode="MapReduce"))
    shared.create(cycle_job("tick", pool="rooms", key="lobby", delay="1500ms"))
    wait_for(shared, "keyless", "KeyRequired")
    wait_for(shared, "split", "ModeNotAllowed")
    pods = ready_pods(shared, "rooms")
    calls = wait_for_calls(shared, pods, 3, job="tick")
    epoch = status_of(shared, "rooms.lobby", "kr")["epoch"]
    assert {(line["key"], line["epoch"], line["status"]) for line in calls} == {("lobby", epoch, 200)}
    suspend(shared, "tick")

    add_fault(pods[0], "job=evicted&step=pre&hang=1")
    shared.create(cycle_job("evicted", pool="rooms", key="lobby", pre={}, post={}, timeout="5m", delay="1h"))
    eventually(lambda: journal(shared, pods, job="evicted"))
    shared.delete("kr", "rooms.lobby")
    assert first_cycle(shared, "evicted")["reason"] == "KeyClosed"
    assert {line["step"] for line in journal(shared, pods, job="evicted")} == {"pre"}
    suspend(shared, "evicted")
    eventually(lambda: shared.list("kr"), equals=[])
    shared.delete("pool", "rooms")


def test_a_direct_exec_that_times_out_on_a_terminating_pod_fails_its_cycle(shared, cleanup):
    cleanup.callback(shared.delete_all, "pods", "berth.dev/pool=leaving", grace=0)
    cleanup.callback(shared.delete, "pool", "leaving")
    handlers = [{"name": "sleep", "exec": {"command": ["sleep", "706"], "direct": True}}]
    lasting = {"env": [{"name": "ROOMS_STOP_DELAY", "value": "600000"}]}
    shared.create(worker_pool("leaving", container=lasting, tasks={"handlers": handlers}))
    pod = ready_pods(shared, "leaving")[0]["metadata"]["name"]
    shared.create(cycle_job("stuck", pool="leaving", mode="Broadcast", timeout="5s", delay="1h"))
    eventually(lambda: "sleep 706" in shared.exec(pod, "ps", "-o", "args"))
    shared.delete("pod", pod)
    assert first_cycle(shared, "stuck")["reason"] == "TimedOut"


def test_serials_rise_across_a_handover_a_crash_and_the_wait_for_its_lease(kube, berth):
    kube.create(worker_pool())
    first = berth.controller()
    pods = ready_pods(kube)
    second = berth.controller()
    kube.create(cycle_job("tick", timeout="3s"))
    wait_for_calls(kube, pods, 3, job="tick")
    first.signal(signal.SIGTERM)
    assert first.wait() == 0
    lines = wait_for_calls(kube, pods, len(journal(kube, pods, event="end")) + 3, job="tick")
    assert [line["serial"] for line in lines] == list(range(1, len(lines) + 1)), "a handover skips nothing"

    second.kill()
    reported = status_of(kube, "tick", "cycle")
    with kube.watch("cycle") as events:
        # The Lease outlasts the call timeout and a hundred delays. Neither may count for the next leader.
        third = berth.controller()
        eventually(lambda: third.metric("berth_leader_election_master_status"))
        (lease,) = kube.list("lease")
        led_from = datetime.datetime.fromisoformat(lease["spec"]["acquireTime"]).timestamp() * 1000

        def calls_since():
            return [line for line in journal(kube, pods, event="begin", job="tick") if line["time"] >= led_from]

        eventually(lambda: len(calls_since()) >= 3)
    resumed = calls_since()[0]
    assert "LeaseLost" in [condition(event["object"], "Running")["reason"] for event in events]
    assert resumed["serial"] > reported["reservedSerial"] and resumed["time"] >= led_from + 3000
    status = suspend(kube, "tick")
    assert_paced(journal(kube, pods, job="tick"), 100)
    assert counted(status, "total") == counted(reported, "total") + status["serial"] - reported["reservedSerial"]
