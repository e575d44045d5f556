"""Tasks that are deleted while no controller runs, and Tasks that come back from a backup."""

import itertools
import json
import time

import pytest

from harness import ALONE, condition, consistently, dig, eventually, rooms_pool
from harness.work import HANDLERS, finished, journal, ready_pods, run_task, status_of, task, wait_for_lines, worker_pool


def noted(kube, pod):
    text = dig(kube.get("pod", pod), "metadata.annotations", {}).get("berth.dev/attempts", "[]")
    return sorted(note["task"] for note in json.loads(text))


def sleepers(kube, pod):
    return sorted(line for line in kube.exec(pod, "ps", "-o", "args").splitlines() if line.startswith("sleep 70"))


def test_notes_that_land_after_the_leader_has_looked_are_cleared(kube, berth):
    kube.create(worker_pool(slots=3))
    berth.controller(ALONE)
    pod = ready_pods(kube)[0]["metadata"]["name"]
    notes = json.dumps([{"task": "gone", "uid": "1", "handler": "sh", "attempt": 1}])
    late = {"labels": {"berth.dev/has-attempts": "true"}, "annotations": {"berth.dev/attempts": notes}}
    kube.patch("pod", pod, {"metadata": late})
    eventually(lambda: noted(kube, pod), equals=[])
    assert kube.list("pods", labels="berth.dev/has-attempts") == []


@pytest.mark.parametrize(("keyed", "ending"), [(False, "kill"), (True, "kill"), (False, "stop")])
def test_the_next_leader_stops_deleted_tasks_before_it_gives_their_slots_out(kube, berth, proxy, keyed, ending):
    tasks = {"handlers": HANDLERS, "perInstance": 3}
    kube.create(rooms_pool("workers", gateway=None, tasks=tasks) if keyed else worker_pool(slots=3))
    key = {"key": "ключ"} if keyed else {}
    controller = berth.controller(ALONE, kubeconfig=proxy.kubeconfig)
    kube.create(task("exec", handler="sh", args=["exec sleep 701"], **key))
    kube.create(task("kept", handler="sh", args=["exec sleep 702"], **key))
    kube.create(task("polled", handler="async", payload="?delay=900000", **key))
    location = eventually(lambda: status_of(kube, "polled")["location"])
    pods = ready_pods(kube)
    pod = pods[0]["metadata"]["name"]
    eventually(lambda: sleepers(kube, pod), equals=["sleep 701", "sleep 702"])
    if ending == "kill":
        eventually(lambda: noted(kube, pod), equals=["exec", "kept", "polled"])
    getattr(controller, ending)()

    kube.delete("btask", "exec")
    kube.delete("btask", "polled")
    # One takes the name of a deleted Task, and none can start while the first three hold the slots.
    for name in ("exec", "second"):
        kube.create(task(name, payload="?hang=1", **key))
    with proxy.hold(verb="exec"):
        controller.start()
        eventually(lambda: journal(kube, pods, event="begin", method="DELETE", path=location))
        eventually(lambda: status_of(kube, "exec")["phase"], equals="Running")
        consistently(lambda: status_of(kube, "second")["phase"], equals="Queued", duration=1)
    eventually(lambda: status_of(kube, "second")["phase"], equals="Running")
    assert sleepers(kube, pod) == ["sleep 702"]
    calls = [(line["method"], line["task"]) for line in journal(kube, pods, event="begin", call="task")]
    assert calls.index(("DELETE", "polled")) < calls.index(("POST", "exec"))

    eventually(lambda: noted(kube, pod), equals=["kept"])
    kube.delete_all("btask")
    eventually(lambda: "berth.dev/has-attempts" not in kube.get("pod", pod)["metadata"]["labels"])
    assert noted(kube, pod) == []


def test_notes_that_are_slow_to_read_hold_back_only_their_own_pool(kube, berth, proxy):
    kube.create(worker_pool())
    kube.create(worker_pool("other"))
    controller = berth.controller(ALONE, kubeconfig=proxy.kubeconfig)
    kube.create(task("deleted", handler="sh", args=["exec sleep 704"]))
    pod = eventually(lambda: status_of(kube, "deleted")["instance"])
    eventually(lambda: noted(kube, pod), equals=["deleted"])
    controller.kill()
    kube.delete("btask", "deleted")
    kube.create(task("next"))
    with proxy.hold(verb="get", resource="pods", name=pod) as held:
        controller.start()
        assert run_task(kube, "elsewhere", pool="other")["phase"] == "Succeeded"
        assert held.hits and not status_of(kube, "next").get("attempts")
    assert finished(kube, "next")["instance"] == pod
    assert sleepers(kube, pod) == []
    assert not proxy.seen(verb="list", where=lambda request: "has-attempts" in request.target)


def test_a_short_attempt_is_not_noted_and_a_deleted_direct_exec_costs_its_instance(kube, berth):
    direct = {"name": "direct", "exec": {"command": ["sleep", "703"], "direct": True}}
    kube.create(worker_pool(tasks={"handlers": [*HANDLERS, direct]}))
    controller = berth.controller(ALONE)
    pod = ready_pods(kube)[0]["metadata"]["name"]
    tries = itertools.count()

    def short_task():
        """On a busy machine an attempt may last long enough to be noted, and then it shows nothing."""
        name, began = f"try-{next(tries)}-short", time.monotonic()
        assert run_task(kube, name, handler="async")["phase"] == "Succeeded"
        return time.monotonic() - began < 1.5 and name

    with kube.watch("pods") as events:
        short = eventually(short_task)
        kube.create(task("long", handler="direct"))
        eventually(lambda: noted(kube, pod), equals=["long"])
    assert short not in json.dumps([event["object"]["metadata"].get("annotations") for event in events])
    controller.kill()
    kube.delete("btask", "long")
    controller.start()
    assert run_task(kube, "next")["instance"] != pod


def from_backup(item, name=None):
    """As Velero restores it: without a status, an owner or its UID."""
    metadata = {"name": name or item["metadata"]["name"], "annotations": item["metadata"].get("annotations", {})}
    return {"apiVersion": item["apiVersion"], "kind": item["kind"], "metadata": metadata, "spec": item["spec"]}


def outcome(status):
    return {name: status.get(name) for name in ("phase", "reason", "finishedAt", "attempts", "exitCode", "httpStatus")}


def test_a_restored_task_stays_finished_and_a_copy_runs(kube, berth):
    kube.create(rooms_pool("workers", gateway=None, tasks={"handlers": HANDLERS}))
    # As a version that wrote no annotation left it.
    kube.create(task("older", key="a"))
    earlier = {"phase": "Succeeded", "attempts": 1, "httpStatus": 200, "observedGeneration": 1}
    kube.patch("btask", "older", {"status": {**earlier, "finishedAt": "2026-01-01T00:00:00.123Z"}}, "status")
    controller = berth.controller(ALONE)
    run_task(kube, "answered", key="a", payload="hello")
    run_task(kube, "zero", key="a", handler="sh", args=["echo ran >>/tmp/runs"])
    run_task(kube, "failed", key="a", handler="sh", args=["echo ran >>/tmp/runs; exit 3"], retries=1)
    run_task(kube, "expired", pool="absent", queueTimeout="1ms")
    eventually(lambda: all(item["metadata"]["annotations"]["berth.dev/outcome"] for item in kube.list("btask")))
    backup = {item["metadata"]["name"]: item for item in kube.list("btask")}
    pods = ready_pods(kube)

    controller.kill()
    kube.delete_all("btask")
    for item in backup.values():
        kube.create(from_backup(item))
    kube.create(from_backup(backup["answered"], "copy"))
    controller.start()
    for name, item in backup.items():
        status = finished(kube, name)
        assert outcome(status) == outcome(item["status"])
        assert condition({"status": status}, item["status"]["conditions"][0]["type"] if name != "older" else "Complete")
    assert finished(kube, "copy")["result"] == "hello"
    calls = wait_for_lines(kube, pods, 2, event="begin", call="task")
    assert [line["task"] for line in calls] == ["answered", "copy"]
    assert kube.exec(pods[0]["metadata"]["name"], "cat", "/tmp/runs") == "ran\n" * 3
    eventually(lambda: '"copy"' in kube.get("btask", "copy")["metadata"]["annotations"]["berth.dev/outcome"])
    assert controller.metric("berth_tasks_finished_total") == 1
