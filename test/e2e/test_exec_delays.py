"""Execs that are slow to reach their container, or cannot reach it yet."""

from harness import ALONE, consistently, dig, eventually
from harness.work import HANDLERS, finished, ready_pods, status_of, task, worker_pool


def test_execs_that_hang_on_their_way_cost_neither_the_instance_nor_the_timeout(kube, berth, proxy):
    kube.create(worker_pool(slots=2))
    berth.controller(ALONE, kubeconfig=proxy.kubeconfig)
    pod = ready_pods(kube)[0]["metadata"]["name"]
    kube.create(task("long", handler="sh", args=["exec sleep 600"]))
    eventually(lambda: "sleep 600" in kube.exec(pod, "ps"))
    with proxy.hold(verb="exec") as held:
        kube.patch("btask", "long", {"spec": {"cancel": True}})
        kube.create(task("brief", handler="sh", args=["echo ran"], timeout="5s"))
        eventually(lambda: held.hits >= 2)
        consistently(lambda: status_of(kube, "long")["phase"], equals="Running", duration=12)
    assert {"phase": "Succeeded", "result": "ran\n"}.items() <= finished(kube, "brief").items()
    assert finished(kube, "long")["reason"] == "Cancelled"
    assert "sleep 600" not in kube.exec(pod, "ps")
    assert not dig(kube.get("pod", pod), "metadata.deletionTimestamp")


def test_sigterm_queues_a_task_again_whose_exec_has_not_started(kube, berth, proxy):
    direct = {"name": "direct", "exec": {"command": ["true"], "direct": True}}
    kube.create(worker_pool(slots=2, tasks={"handlers": [*HANDLERS, direct]}))
    controller = berth.controller(ALONE, kubeconfig=proxy.kubeconfig)
    pod = ready_pods(kube)[0]["metadata"]["name"]
    with proxy.refuse(500, message="error dialing backend: connection refused", verb="exec"):
        kube.create(task("wrapped", handler="sh", args=["true"]))
        kube.create(task("direct", handler="direct"))
        eventually(lambda: [status_of(kube, name)["phase"] for name in ("wrapped", "direct")], equals=["Running"] * 2)
        controller.stop()
    assert [status_of(kube, name)["phase"] for name in ("wrapped", "direct")] == ["Queued"] * 2
    controller.start()
    for name in "wrapped", "direct":
        assert {"phase": "Succeeded", "attempts": 1, "instance": pod}.items() <= finished(kube, name).items()
