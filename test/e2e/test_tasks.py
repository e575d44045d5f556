"""Tasks under one controller. The tests share two instances, and leave them as they found them."""

import hashlib
import json
import time

import pytest

from harness import condition, consistently, dig, eventually, in_parallel, keyed_resource, resource_name, rooms_pool
from harness.work import HANDLERS, finished, journal, ready_pods, run_task, status_of, task, wait_for_lines, worker_pool

AWKWARD = "-n 'a' \"b\" $(touch /dev/shm/spliced) `id` $HOME \\ %41 a/../b * ключ 鍵 🗝"
LARGEST = (AWKWARD + "\r\n\0\t").encode() * (262144 // len((AWKWARD + "\r\n\0\t").encode()))
LOCKED_DOWN = {"securityContext": {"readOnlyRootFilesystem": True, "runAsUser": 1000}}
MORE_HANDLERS = [
    {"name": "direct", "allowArgs": True, "exec": {"command": ["sh", "-c"], "direct": True}},
    {"name": "missing", "exec": {"command": ["/no/such/program"]}},
    {"name": "print", "allowArgs": True, "exec": {"command": ["printf", "[%s]", "$(BERTH_KEY)", "$(BERTH_TASK)"]}},
    {"name": "deaf", "http": {"path": "/", "port": 1}, "timeout": "1s"},
]


@pytest.fixture(scope="module")
def controller(module_proxy, module_berth):
    return module_berth.controller(kubeconfig=module_proxy.kubeconfig)


@pytest.fixture(scope="module")
def pods(module_kube, controller):
    module_kube.create(worker_pool(slots=4, container=LOCKED_DOWN, tasks={"handlers": HANDLERS + MORE_HANDLERS}))
    module_kube.create(worker_pool("single", tasks={"queues": [{"name": "shared"}]}))
    return ready_pods(module_kube) + ready_pods(module_kube, "single")


@pytest.fixture
def kube(module_kube, pods):
    return module_kube


def shell(kube, name, script, *args, **spec):
    return run_task(kube, name, handler="sh", args=[script, *args], **spec)


def processes(kube, pod):
    return kube.exec(pod, "ps", "-o", "args").splitlines()


def block(kube, name, pods, **spec):
    """Takes a slot until it is cancelled."""
    kube.create(task(name, payload="?hang=1", **spec))
    eventually(lambda: journal(kube, pods, event="begin", task=name))


def cancel(kube, name):
    kube.patch("btask", name, {"spec": {"cancel": True}})


def test_a_task_takes_three_writes_and_kubectl_can_wait_for_it(kube, pods, module_proxy):
    kube.create(task("plain", payload="hello"))
    kube.kubectl("wait", "--for=condition=Complete", "btask/plain", "--timeout=60s")
    status = status_of(kube, "plain")
    pod = pods[0]["metadata"]
    expected = {"phase": "Succeeded", "result": "hello", "attempts": 1, "httpStatus": 200, "instance": pod["name"]}
    assert expected.items() <= status.items() and status["startedAt"] <= status["finishedAt"]
    eventually(lambda: kube.get("btask", "plain")["metadata"]["annotations"]["berth.dev/outcome"])
    requests = [(request.verb, request.subresource) for request in module_proxy.seen(resource="tasks", name="plain")]
    assert requests == [("patch", "status"), ("patch", "status"), ("patch", "")]
    [call] = journal(kube, pods, event="begin", task="plain")
    assert (call["call"], call["attempt"], call["uid"]) == ("task", 1, pod["uid"])
    kube.patch("btask", "plain", {"spec": {"ttlAfterFinished": "2h"}})
    kube.kubectl("wait", "--for=condition=Complete", "btask/plain", "--timeout=60s")
    assert status_of(kube, "plain")["finishedAt"] == status["finishedAt"]
    row = kube.kubectl("get", "btask", "plain", "--no-headers").stdout.split()
    assert row[:5] == ["plain", "workers", "Succeeded", "1", pod["name"]]


def test_tasks_back_to_back_share_a_slot_which_is_then_given_back(kube, pods, module_proxy):
    began = time.monotonic()
    block(kube, "gate", pods, pool="single")
    for number in range(20):
        kube.create(task(f"next-{number}", pool="single"))
    cancel(kube, "gate")
    assert finished(kube, "next-19")["phase"] == "Succeeded"
    eventually(lambda: kube.instances("single", "idle"))
    assert len(module_proxy.seen(began, verb="write", resource="pods", name=pods[1]["metadata"]["name"])) <= 4


def test_an_exec_reports_its_streams_and_code(kube):
    status = shell(kube, "streams", 'cat; echo "$BERTH_CALL $BERTH_TASK $BERTH_ATTEMPT" >&2; exit 7', payload="in")
    expected = {
        "phase": "Failed",
        "reason": "HandlerFailed",
        "result": "in",
        "stderr": "task streams 1\n",
        "exitCode": 7,
    }
    assert expected.items() <= status.items()
    assert condition({"status": status}, "Failed")["status"] == "True"
    eventually(lambda: "code 7" in kube.events("streams")[0]["message"])
    assert run_task(kube, "absent", handler="missing")["exitCode"] == 127
    assert run_task(kube, "bare", handler="direct", args=["cat; exit 0"], payload="in")["result"] == "in"


def test_the_largest_payload_and_any_argument_arrive_byte_for_byte(kube, pods):
    digest = hashlib.sha256(LARGEST).hexdigest()
    for handler in ("sh", "direct"):
        status = run_task(kube, f"large-{handler}", handler=handler, args=["sha256sum"], payload=LARGEST.decode())
        assert status["result"].split()[0] == digest
    status = run_task(kube, "large-http", payload=LARGEST.decode())
    assert LARGEST.decode().replace("\0", "\ufffd").endswith(status["result"]) and len(status["result"]) > 8000
    assert wait_for_lines(kube, pods, event="begin", task="large-http")[0]["bytes"] == len(LARGEST)
    args = [AWKWARD, "", "$(BERTH_TASK)", "two\nlines", "--", "é" * 4000]
    status = run_task(kube, "args", handler="print", args=args)
    assert status["result"] == "".join(f"[{word}]" for word in ["", "args", *args])
    assert shell(kube, "most-args", 'printf %s "$0" | wc -c', "%" * 65000)["result"] == "65000\n"


def test_binary_and_huge_output_give_a_valid_cut_result_in_bounded_memory(kube, controller):
    shell(kube, "warm-up", "true")
    before = controller.memory("VmHWM")
    flood = "dd if=/dev/zero bs=1M count=100 2>/dev/null; printf '\\377end'; seq 9000 >&2"
    results = {
        "http": run_task(kube, "flood-http", payload="?noise=102400"),
        "exec": shell(kube, "flood-exec", flood),
    }
    for status in results.values():
        assert status["phase"] == "Succeeded" and status["resultTruncated"]
        assert 16380 <= len(status["result"].encode()) <= 16384
    assert results["exec"]["result"].endswith("\ufffd\ufffdend")
    assert results["exec"]["stderrTruncated"] and results["exec"]["stderr"].endswith("8999\n9000\n")
    assert controller.memory("VmHWM") - before < 20 * 2**20
    assert "resultTruncated" not in shell(kube, "just-fits", "yes | head -c 16384")


def test_a_dropped_connection_is_not_called_again_without_retries(kube, pods):
    status = run_task(kube, "dropped", payload="?drop=1")
    assert (status["phase"], status["reason"]) == ("Failed", "OutcomeLost")
    status = run_task(kube, "retried", payload="?attempt=1&drop=1", retries=5)
    assert (status["phase"], status["attempts"], status.get("reason")) == ("Succeeded", 2, None)
    assert len(journal(kube, pods, event="begin", task="dropped")) == 1
    first, second = wait_for_lines(kube, pods, 2, event="begin", task="retried")
    assert (first["attempt"], second["attempt"]) == (1, 2) and second["time"] - first["time"] >= 1000


def test_retries_end(kube):
    status = run_task(kube, "hopeless", payload="?status=503&body=busy", retries=1)
    assert {"phase": "Failed", "attempts": 2, "httpStatus": 503, "result": "busy"}.items() <= status.items()
    status = run_task(kube, "unheard", handler="deaf")
    assert status["reason"] == "NotStarted" and "port 1" in status["message"]


@pytest.mark.parametrize("how", ["timeout", "cancel", "delete"])
def test_a_stopped_exec_takes_its_children_and_nothing_else(kube, pods, how):
    pod, name, file = pods[0]["metadata"]["name"], f"stopped-by-{how}", f"/dev/shm/{how}"
    neighbour = f"until [ -e {file}.go ]; do sleep 0.1; done; cat {file}"
    kube.create(task(f"beside-{how}", handler="sh", args=[neighbour]))
    script = f"echo kept >{file}; echo so far; setsid sleep 701 & sleep 702 & sleep 703"
    kube.create(task(name, handler="sh", args=[script], timeout="3s" if how == "timeout" else "5m"))
    if how != "timeout":
        eventually(lambda: {"sleep 701", "sleep 702", "sleep 703"} <= set(processes(kube, pod)))
    if how == "delete":
        kube.delete("btask", name)
    else:
        if how == "cancel":
            cancel(kube, name)
        status = finished(kube, name)
        assert (status["reason"], status["result"]) == ("TimedOut" if how == "timeout" else "Cancelled", "so far\n")
    eventually(lambda: [line for line in processes(kube, pod) if "sleep 70" in line], equals=[])
    shell(kube, f"release-{how}", f"touch {file}.go")
    assert finished(kube, f"beside-{how}")["result"] == "kept\n"


def test_execs_leave_no_files_or_processes(kube, pods):
    pod = pods[0]["metadata"]["name"]
    assert shell(kube, "tidy", "true")["exitCode"] == 0
    eventually(lambda: [name for name in kube.exec(pod, "ls", "-A", "/dev/shm").split() if "berth" in name], equals=[])
    eventually(lambda: len(processes(kube, pod)), equals=len(["the heading", "rooms", "ps"]))


def test_an_exec_whose_connection_breaks_is_found_again(kube, pods, module_proxy):
    kube.create(task("severed", handler="sh", args=["until [ -e /dev/shm/mend ]; do sleep 0.07; done; echo whole"]))
    eventually(lambda: "sleep 0.07" in processes(kube, pods[0]["metadata"]["name"]))
    module_proxy.drop_connections()
    shell(kube, "mend", "touch /dev/shm/mend")
    assert {"result": "whole\n", "attempts": 1}.items() <= finished(kube, "severed").items()


def test_a_202_is_polled_and_cancelled_by_delete(kube, pods):
    assert run_task(kube, "polled", handler="async", payload="?delay=300")["result"] == "?delay=300"
    assert run_task(kube, "polled-badly", handler="async", payload="?delay=50&status=500")["httpStatus"] == 500
    assert run_task(kube, "overdue", handler="async", payload="?delay=900000", timeout="2s")["reason"] == "TimedOut"
    kube.create(task("unwanted", handler="async", payload="?delay=900000"))
    location = eventually(lambda: status_of(kube, "unwanted")["location"])
    cancel(kube, "unwanted")
    assert finished(kube, "unwanted")["reason"] == "Cancelled"
    deletes = eventually(lambda: journal(kube, pods, event="end", method="DELETE", task="unwanted"))
    assert [(line["path"], line["status"]) for line in deletes] == [(location, 200)]
    assert len(journal(kube, pods, event="end", method="DELETE", task="overdue")) == 1


@pytest.mark.parametrize(
    ("spec", "reason", "cause"),
    [
        ({"queue": "nowhere"}, "UnknownQueue", "nowhere"),
        ({"pool": "nobody"}, "UnknownPool", "nobody"),
        ({"handler": "nothing"}, "UnknownHandler", "nothing"),
        ({"queue": "shared", "handler": "print"}, "UnknownHandler", "single"),
        ({"args": ["-x"]}, "ArgsNotAllowed", "echo"),
        ({"key": "alice"}, "KeyNotAllowed", "workers"),
    ],
)
def test_a_task_that_no_pool_serves_says_why(kube, spec, reason, cause):
    name = f"{reason.lower()}-{cause}"
    kube.create(task(name, **spec))
    eventually(lambda: status_of(kube, name)["reason"], equals=reason)
    assert status_of(kube, name)["phase"] == "Queued" and cause in status_of(kube, name)["message"]
    kube.patch("btask", name, {"spec": {"queueTimeout": "1ms"}})
    status = finished(kube, name)
    assert (status["reason"], status["attempts"]) == ("QueueTimeout", 0) and cause in status["message"]


def test_a_task_runs_once_a_pool_serves_its_queue(kube):
    kube.create(task("early", queue="later"))
    eventually(lambda: status_of(kube, "early")["reason"], equals="UnknownQueue")
    kube.patch("pool", "workers", {"spec": {"tasks": {"queues": [{"name": "later"}]}}})
    assert {"phase": "Succeeded", "pool": "workers"}.items() <= finished(kube, "early").items()


def test_what_cannot_be_passed_on_or_stored_fails_the_task(kube):
    assert "no room for the status" in run_task(kube, "swollen", payload="<" * 250000)["message"]
    for name, escaped in ("separators", "\u2028" * 20000), ("quotes", '"\n' * 30000):
        assert "1320000 bytes as JSON" in run_task(kube, name, payload="<" * 200000 + escaped)["message"]
    assert "65536" in shell(kube, "wordy", "a" * 40000, "b" * 40000)["message"]
    status = shell(kube, "nul", "a\0b")
    assert (status["reason"], status["attempts"]) == ("Invalid", 0) and "NUL" in status["message"]


def test_a_finished_task_is_deleted_after_its_ttl(kube):
    with kube.watch("btask") as events:
        kube.create(task("brief", ttlAfterFinished="1s"))
        last = eventually(lambda: [event for event in events if event["type"] == "DELETED"])[0]
    assert dig(last, "object.status.phase") == "Succeeded"


def test_priority_goes_first_and_500_tasks_do_not_hold_back_anothers_one(kube, pods, controller):
    block(kube, "dam", pods, pool="single")
    bulk = [task(f"bulk-{number}", queue="shared", submitter="bulk", payload="?hang=1") for number in range(500)]
    for item in bulk:
        item["metadata"]["labels"] = {"bulk": "yes"}
    for item in bulk[:2]:
        kube.create({**item, "spec": {**item["spec"], "payload": ""}})
    in_parallel(kube.create, bulk[2:], threads=4)
    kube.create(task("other", pool="single", submitter="other"))
    kube.create(task("low", pool="single", submitter="third", priority=-1))
    kube.create(task("urgent", pool="single", submitter="bulk", priority=1))
    eventually(lambda: controller.metric("berth_tasks", phase="Queued"), equals=503)
    cancel(kube, "dam")
    finished(kube, "bulk-1")
    calls = eventually(
        lambda: journal(kube, pods[1:], event="begin", task="bulk-1") and journal(kube, pods[1:], event="begin")
    )
    order = [line["task"] for line in calls]
    assert order[order.index("dam") :][:5] == ["dam", "urgent", "bulk-0", "other", "bulk-1"]
    assert status_of(kube, "low")["phase"] == "Queued"
    cancel(kube, "low")
    assert (finished(kube, "low")["reason"], finished(kube, "low")["attempts"]) == ("Cancelled", 0)
    kube.delete_all("btask", "bulk=yes")
    eventually(lambda: controller.metric("berth_tasks"), equals=0)


def test_a_take_whose_answer_is_lost_still_runs_once(kube, pods, module_proxy):
    with module_proxy.lose_answers(verb="patch", resource="tasks/status", name="unsure", times=1) as lost:
        assert run_task(kube, "unsure")["phase"] == "Succeeded"
    assert lost.hits == 1 and len(wait_for_lines(kube, pods, event="begin", task="unsure")) == 1


def test_a_refused_take_calls_nothing_and_blocks_nobody(kube, pods, module_proxy):
    with module_proxy.refuse(403, "Forbidden", verb="patch", resource="tasks/status", name="barred") as refusal:
        kube.create(task("barred", pool="single"))
        eventually(lambda: refusal.hits)
        assert run_task(kube, "behind", pool="single")["phase"] == "Succeeded"
        assert not journal(kube, pods, task="barred")
    assert finished(kube, "barred")["attempts"] == 1


def test_one_task_and_a_slow_start_give_one_pod_and_one_run(kube):
    slow = {
        "env": [{"name": "ROOMS_START_DELAY", "value": "2500"}],
        "readinessProbe": {"httpGet": {"path": "/healthz", "port": 8080}},
    }
    with kube.watch("pods", "berth.dev/pool in (slow-a,slow-b)") as events:
        for name in ("slow-a", "slow-b"):
            kube.create(
                worker_pool(name, 0, container=slow, scaling={"maxInstances": 5}, tasks={"queues": [{"name": "slow"}]})
            )
        status = run_task(kube, "patient", queue="slow")
        consistently(
            lambda: {dig(event, "object.metadata.name") for event in events}, equals={status["instance"]}, duration=1
        )
    assert len(journal(kube, kube.instances(status["pool"]), event="begin", task="patient")) == 1
    for name in ("slow-a", "slow-b"):
        kube.delete("pool", name)


def test_without_reuse_each_task_has_a_fresh_instance_and_the_backlog_grows_the_pool(kube):
    kube.create(worker_pool("fresh", 0, reuse=False, scaling={"maxInstances": 3}))
    script = "ls /tmp; touch /tmp/used"
    with kube.watch("pods", "berth.dev/pool=fresh") as events:
        statuses = in_parallel(lambda number: shell(kube, f"fresh-{number}", script, pool="fresh"), range(4))
        eventually(lambda: kube.list("pods", "berth.dev/pool=fresh"), equals=[])
    assert [(status["phase"], status["result"]) for status in statuses] == [("Succeeded", "")] * 4
    assert len({status["instance"] for status in statuses}) == 4
    assert len({dig(event, "object.metadata.name") for event in events}) == 4


def test_a_direct_exec_that_times_out_costs_the_instance_and_a_deleted_pod_loses_its_task(kube):
    kube.create(worker_pool("frail", 0, tasks={"handlers": HANDLERS + MORE_HANDLERS}))
    status = run_task(kube, "stuck", pool="frail", handler="direct", args=["sleep 99"], timeout="2s")
    assert status["reason"] == "TimedOut"
    eventually(lambda: kube.find("pod", status["instance"]), equals=None)

    kube.create(task("doomed", pool="frail", handler="async", payload="?delay=900000"))
    eventually(lambda: status_of(kube, "doomed")["location"])
    kube.delete("pool", "frail")
    assert finished(kube, "doomed")["reason"] == "OutcomeLost"


def test_a_task_wakes_its_key_and_keeps_it_awake(kube):
    tasks = {"handlers": HANDLERS + MORE_HANDLERS}
    kube.create(rooms_pool(gateway=None, keys={"idleTimeout": "1s"}, scaling={"maxInstances": 1}, tasks=tasks))
    kube.create(task("keyless", pool="rooms"))
    eventually(lambda: status_of(kube, "keyless")["reason"], equals="KeyRequired")
    kube.delete("btask", "keyless")

    spec = {"pool": "rooms", "key": AWKWARD}
    kube.create(task("long", payload="?delay=2500", **spec))
    kube.create(task("short", payload=AWKWARD, **spec))
    statuses = [finished(kube, "long"), finished(kube, "short")]
    eventually(lambda: kube.find("kr", resource_name("rooms", AWKWARD)), equals=None)
    lines = wait_for_lines(kube, kube.instances("rooms"), 8, key=AWKWARD)
    assert [line["call"] for line in lines] == ["construct"] * 2 + ["task"] * 4 + ["close"] * 2
    assert [line["event"] for line in lines] == ["begin", "end"] * 4, "tasks.perInstance is 1"
    assert {line["epoch"] for line in lines} == {status["epoch"] for status in statuses}
    assert lines[6]["time"] - lines[5]["time"] >= 1000 and statuses[1]["result"] == AWKWARD

    assert run_task(kube, "by-argument", handler="print", **spec)["result"] == f"[{AWKWARD}][by-argument]"
    assert shell(kube, "by-variable", 'printf %s "$BERTH_KEY"; ls /dev/shm', **spec)["result"] == AWKWARD

    kube.create(task("evicted", pool="rooms", key="lobby", payload="?hang=1"))
    eventually(lambda: journal(kube, kube.instances("rooms"), task="evicted"))
    kube.delete("kr", "rooms.lobby")
    assert finished(kube, "evicted")["reason"] == "KeyClosed"


def test_keys_and_payloads_reach_construct_and_close_by_exec_byte_for_byte(kube):
    script = 'printf "%s\\n" "$BERTH_CALL" "$0" "$BERTH_KEY" "$(sha256sum)" >>/tmp/calls'
    handler = {"http": None, "exec": {"command": ["sh", "-c", script, "$(BERTH_KEY)"]}}
    kube.create(rooms_pool("scripted", gateway=None, keys={"construct": handler, "close": handler}))
    name = kube.create(keyed_resource("scripted", AWKWARD, payload=LARGEST.decode()))["metadata"]["name"]
    eventually(lambda: status_of(kube, name, "kr")["phase"], equals="Ready")
    pod = status_of(kube, name, "kr")["instance"]
    kube.delete("kr", name)
    expected = [
        line
        for call, payload in (("construct", LARGEST), ("close", b""))
        for line in (call, AWKWARD, AWKWARD, f"{hashlib.sha256(payload).hexdigest()}  -")
    ]
    eventually(lambda: kube.exec(pod, "cat", "/tmp/calls").splitlines(), equals=expected)
    assert "spliced" not in kube.exec(pod, "ls", "/dev/shm")


def test_a_pool_that_cannot_start_pods_is_named_by_its_waiting_task(kube):
    kube.create(worker_pool("broken", 0, container={"image": "absent:1", "imagePullPolicy": "Never"}))
    kube.create(task("stranded", pool="broken"))
    eventually(lambda: "absent:1" in json.dumps(status_of(kube, "stranded")))
    kube.delete("btask", "stranded")
    kube.delete("pool", "broken")


def test_a_rollout_spares_a_running_task_and_sends_new_ones_to_the_new_revision(kube):
    kube.create(worker_pool("rolling", slots=2, scaling={"maxInstances": 2}))
    [old] = ready_pods(kube, "rolling")
    block(kube, "veteran", [old], pool="rolling")
    kube.patch("pool", "rolling", {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})
    ready_pods(kube, "rolling", 2)
    assert run_task(kube, "recruit", pool="rolling")["instance"] != old["metadata"]["name"]
    assert status_of(kube, "veteran")["phase"] == "Running"
    cancel(kube, "veteran")
    assert finished(kube, "veteran")["reason"] == "Cancelled"
    eventually(lambda: kube.find("pod", old["metadata"]["name"]), equals=None)
