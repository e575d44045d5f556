"""Tasks while controllers die and hand over."""

import collections
import signal
import time

from harness import ALONE, condition, consistently, dig, eventually, in_parallel, keyed_resource, rooms_pool
from harness.instances import bound, nodeless_keyed_pool, set_ready, started
from harness.work import HANDLERS, cycle_job, finished, journal, ready_pods, run_task, status_of, task, worker_pool


def waiting_exec(name, **spec):
    script = "echo ran >>/tmp/$BERTH_TASK; until [ -e /tmp/go ]; do sleep 0.1; done; cat /tmp/$BERTH_TASK; exit 4"
    return task(name, handler="sh", args=[script], **spec)


def test_1000_tasks_over_two_pools_run_at_most_once_although_the_leader_dies_twice(kube, berth, proxy):
    for name in ("east", "west"):
        kube.create(worker_pool(name, slots=25, tasks={"queues": [{"name": "work"}]}))
    controller = berth.controller(ALONE, kubeconfig=proxy.kubeconfig)
    pods = ready_pods(kube, "east") + ready_pods(kube, "west")
    proxy.delay_watches(0.3)
    controller.stop()
    names = [f"t{number}" for number in range(1000)]
    retries = {name: number % 2 for number, name in enumerate(names)}
    in_parallel(
        lambda name: kube.create(task(name, queue="work", payload=f"?delay=30\n{name}", retries=retries[name])),
        names,
        4,
    )

    for _ in range(2):
        controller.start()
        eventually(lambda: controller.metric("berth_tasks_finished_total") > 200, timeout=120)
        controller.kill()
    controller.start()
    eventually(
        lambda: controller.metric("berth_tasks_finished_total") and not controller.metric("berth_tasks"), timeout=180
    )

    statuses = {item["metadata"]["name"]: item["status"] for item in kube.list("btask")}
    lines = journal(kube, pods, call="task")
    begun = collections.Counter((line["task"], line["attempt"]) for line in lines if line["event"] == "begin")
    answered = {(line["task"], line["attempt"], line["pod"]) for line in lines if line.get("status") == 200}
    assert max(begun.values()) == 1
    assert all(attempt <= statuses[name]["attempts"] <= retries[name] + 1 for name, attempt in begun)
    for name in names:
        status = statuses[name]
        if status["phase"] == "Succeeded":
            assert (name, status["attempts"], status["instance"]) in answered and status["result"].endswith(name)
        else:
            assert (status["phase"], status["reason"], status["attempts"]) == (
                "Failed",
                "OutcomeLost",
                retries[name] + 1,
            )
    assert 0 < sum(status["phase"] == "Failed" for status in statuses.values()) <= 100
    assert {status["pool"] for status in statuses.values()} == {"east", "west"}


def test_an_exec_and_a_202_outlive_kill_9_and_a_plain_call_is_lost(kube, berth):
    kube.create(worker_pool(slots=5))
    controller = berth.controller(ALONE)
    pods = ready_pods(kube)
    pod = pods[0]["metadata"]["name"]
    kube.create(waiting_exec("ends-unwatched"))
    kube.create(
        task(
            "ends-later", handler="sh", args=["touch /tmp/later; until [ -e /tmp/end ]; do sleep 0.1; done; echo late"]
        )
    )
    kube.create(task("cancelled-unwatched", handler="sh", args=["touch /tmp/sleeps; sleep 704"]))
    kube.create(task("plain", payload="?hang=1"))
    eventually(lambda: kube.exec(pod, "ls", "/tmp").split(), equals=["ends-unwatched", "later", "sleeps"])
    eventually(lambda: journal(kube, pods, task="plain"))
    kube.create(task("polled", handler="async", payload="?delay=4000"))
    eventually(lambda: status_of(kube, "polled")["location"])

    controller.kill()
    kube.exec(pod, "touch", "/tmp/go")
    kube.patch("btask", "cancelled-unwatched", {"spec": {"cancel": True}})
    controller.start()
    assert {"exitCode": 4, "result": "ran\n", "attempts": 1}.items() <= finished(kube, "ends-unwatched").items()
    assert finished(kube, "cancelled-unwatched")["reason"] == "Cancelled"
    assert finished(kube, "plain")["reason"] == "OutcomeLost"
    assert {"phase": "Succeeded", "result": "?delay=4000"}.items() <= finished(kube, "polled").items()
    assert "sleep 704" not in kube.exec(pod, "sh", "-c", "touch /tmp/end; ps -o args")
    assert finished(kube, "ends-later")["result"] == "late\n"
    assert [line["task"] for line in journal(kube, pods, event="begin", method="POST")] == ["plain", "polled"]


def test_sigterm_finishes_a_plain_call_and_hands_an_exec_over(kube, berth):
    kube.create(worker_pool(slots=3))
    leader = berth.controller()
    pods = ready_pods(kube)
    berth.controller()
    kube.create(waiting_exec("handed-over"))
    kube.create(task("plain", payload="?delay=3000"))
    eventually(lambda: status_of(kube, "handed-over")["phase"] == "Running" and journal(kube, pods, task="plain"))
    leader.signal(signal.SIGTERM)
    assert leader.wait() == 0
    assert status_of(kube, "plain")["phase"] == "Succeeded"
    run_task(kube, "release", handler="sh", args=["touch /tmp/go"])
    assert {"exitCode": 4, "result": "ran\n"}.items() <= finished(kube, "handed-over").items()


def test_an_instance_whose_task_was_deleted_during_a_crash_gets_no_second(kube, berth):
    kube.create(worker_pool(size=0, reuse=False))
    controller = berth.controller(ALONE)
    kube.create(task("first", payload="?hang=1"))
    used = eventually(lambda: status_of(kube, "first")["instance"])
    controller.kill()
    kube.delete("btask", "first")
    kube.create(task("second"))
    controller.start()
    status = finished(kube, "second")
    assert status["phase"] == "Succeeded" and status["instance"] != used


def test_a_restarted_container_loses_its_tasks_and_retries_run_again(kube, berth):
    kube.create(worker_pool(slots=3))
    berth.controller(ALONE)
    [pod] = ready_pods(kube)
    script = '[ "$BERTH_ATTEMPT" = 2 ] || { touch /tmp/began; sleep 99; }'
    kube.create(task("exec", handler="sh", args=[script], retries=1))
    kube.create(task("polled", handler="async", payload="?delay=900000"))
    eventually(lambda: kube.exec(pod["metadata"]["name"], "ls", "/tmp") and status_of(kube, "polled")["location"])
    assert run_task(kube, "crash", payload="?crash=1")["reason"] == "OutcomeLost"
    assert finished(kube, "polled")["phase"] == "Failed"
    assert {"phase": "Succeeded", "attempts": 2}.items() <= finished(kube, "exec").items()
    eventually(
        lambda: dig(kube.get("pod", pod["metadata"]["name"]), "status.containerStatuses.0.restartCount"), equals=1
    )


def test_a_leader_that_loses_its_lease_stops_calling_and_picks_its_work_up_again(kube, berth, proxy):
    # Each key has been idle for longer than this, by its record, when the next term begins.
    kube.create(rooms_pool(gateway=None, keys={"idleTimeout": "4s"}, tasks={"handlers": HANDLERS}))
    controller = berth.controller(kubeconfig=proxy.kubeconfig)
    kube.create(waiting_exec("on-a-key", pool="rooms", key="study"))
    kube.create(cycle_job("tick", pool="rooms", key="lobby", timeout="2s"))
    pods = ready_pods(kube, "rooms")
    pod = pods[0]["metadata"]["name"]
    eventually(lambda: kube.exec(pod, "ls", "/tmp") and journal(kube, pods, job="tick"))

    def last_call():
        return journal(kube, pods, event="begin", job="tick")[-1]

    with kube.watch("cycle") as events:
        with proxy.outage():
            eventually(lambda: controller.metric("berth_leader_election_master_status"), equals=0)
            stopped_at = time.time() * 1000
            consistently(lambda: last_call()["time"] <= stopped_at, duration=1)
            before = last_call()
        eventually(lambda: last_call()["serial"] > before["serial"])
    assert "LeaseLost" in [condition(event["object"], "Running")["reason"] for event in events]
    assert last_call()["epoch"] == before["epoch"] and not journal(kube, pods, call="close")
    kube.exec(pod, "touch", "/tmp/go")
    assert {"exitCode": 4, "result": "ran\n"}.items() <= finished(kube, "on-a-key").items()


def test_a_task_waits_while_its_keys_instance_is_not_ready(kube, berth):
    kube.create(nodeless_keyed_pool(scaling={"minInstances": 1, "maxInstances": 1}, tasks={"handlers": HANDLERS}))
    berth.controller(ALONE)
    [pod] = started(kube, 1)
    kube.create(keyed_resource("web", "lobby"))
    bound(kube, "lobby")
    set_ready(kube, pod, ready=False)
    eventually(lambda: dig(kube.get("pool", "web"), "status.ready"), equals=0)
    status = run_task(kube, "waits", pool="web", key="lobby", queueTimeout="1s")
    assert (status["reason"], status["attempts"], status.get("instance")) == ("QueueTimeout", 0, None)
