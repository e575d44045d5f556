"""Only the app's own containers hold a key's memory, and a key is live in one app at a time: G1."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ALONE, BUSYBOX, ApiError, eventually, keyed_resource, rooms_pool
from harness.instances import app_log, ask_room, bound, claims, nodeless_keyed_pool
from harness.webhook import Webhook, mutate
from harness.work import HANDLERS, add_fault, finished, ready_pods, status_of, task

#: Exits once, when it is told to.
HELPER = {
    "name": "helper",
    "image": BUSYBOX,
    "command": ["sh", "-c", "trap 'exit 0' TERM; until [ -e /tmp/exit ]; do sleep 0.1; done"],
}


def with_helper(item, field="containers", **changes):
    item["spec"]["template"]["spec"].setdefault(field, []).append(HELPER | changes)
    return item


def restart_helper(kube, pod):
    def helper():
        status = kube.get("pod", pod)["status"]
        statuses = status["containerStatuses"] + status.get("initContainerStatuses", [])
        return next(item for item in statuses if item["name"] == "helper")

    kube.kubectl("exec", pod, "-c", "helper", "--", "touch", "/tmp/exit", check=False)
    eventually(lambda: helper()["restartCount"] == 1 and helper()["ready"])


@pytest.mark.parametrize("helper", ["native sidecar", "injected", "not named"])
def test_nobody_notices_the_restart_of_a_container_that_is_not_the_app(kube, berth, cleanup, helper):
    spec = rooms_pool(tasks={"handlers": HANDLERS})
    if helper == "native sidecar":
        with_helper(spec, "initContainers", restartPolicy="Always")
    elif helper == "injected":
        cleanup.enter_context(
            Webhook(kube, lambda _: mutate({"op": "add", "path": "/spec/containers/-", "value": HELPER}))
        )
    else:
        with_helper(spec)["spec"]["appContainers"] = ["app"]
    kube.create(spec)
    gateway = berth.run()
    first = ask_room(gateway, kube, "lobby").headers
    pod = first["Berth-Instance"]
    kube.create(task("long", pool="rooms", key="lobby", handler="async", payload="?delay=600000"))
    eventually(lambda: status_of(kube, "long")["location"])
    with ThreadPoolExecutor() as threads:
        stream = threads.submit(ask_room, gateway, kube, "lobby", "stream?n=40&every=200")
        eventually(lambda: app_log(kube, pod, path="/stream"))
        restart_helper(kube, pod)
    assert stream.result().status == 200
    assert ask_room(gateway, kube, "lobby").headers["Berth-Epoch"] == first["Berth-Epoch"]
    assert status_of(kube, "long")["phase"] == "Running"
    assert len(app_log(kube, pod, event="begin", call="construct")) == 1
    if helper == "native sidecar":
        uid = kube.kubectl("exec", pod, "-c", "helper", "--", "sh", "-c", "echo $BERTH_INSTANCE_UID").stdout.strip()
        assert uid == kube.get("pod", pod)["metadata"]["uid"]


def test_the_restart_of_any_app_container_constructs_the_key_again(kube, berth):
    kube.create(with_helper(rooms_pool(tasks={"handlers": HANDLERS})))
    gateway = berth.run()
    first = ask_room(gateway, kube, "lobby").headers
    kube.create(task("long", pool="rooms", key="lobby", handler="async", payload="?delay=600000"))
    eventually(lambda: status_of(kube, "long")["location"])
    restart_helper(kube, first["Berth-Instance"])
    eventually(lambda: bound(kube, "lobby", "rooms")["epoch"] > int(first["Berth-Epoch"]))
    assert ask_room(gateway, kube, "lobby").headers["Berth-Instance"] == first["Berth-Instance"]
    assert finished(kube, "long")["phase"] == "Failed"


def test_a_pod_whose_app_has_ended_is_replaced_although_another_container_runs_on(kube, berth):
    spec = rooms_pool(template={"spec": {"restartPolicy": "Never"}}, keys={"closeWindow": "2s"})
    kube.create(with_helper(spec))
    gateway = berth.run()
    pod = ask_room(gateway, kube, "lobby").headers["Berth-Instance"]
    assert gateway.post(f"/{kube.namespace}/rooms/lobby/?crash=1").status == 502
    again = ask_room(gateway, kube, "lobby")
    assert again.status == 200 and again.headers["Berth-Instance"] != pod
    eventually(lambda: not kube.find("pod", pod))


def test_app_containers_must_name_containers_that_keep_running(kube):
    spec = with_helper(nodeless_keyed_pool(appContainers=["helper"]), "initContainers")
    with pytest.raises(ApiError, match="each must name a container or a native sidecar"):
        kube.create(spec, dry_run=True)
    kube.create(with_helper(nodeless_keyed_pool(appContainers=["helper"]), "initContainers", restartPolicy="Always"))


def test_a_key_whose_http_construct_went_unanswered_is_never_bound_elsewhere_while_that_app_runs(kube, berth):
    keys = {"perInstance": 2, "construct": {"timeout": "2s"}, "closeWindow": "0s"}
    kube.create(rooms_pool(keys=keys, scaling={"minInstances": 2, "maxInstances": 2}))
    controller = berth.controller(ALONE)
    ready_pods(kube, "rooms", 2)
    kube.create(keyed_resource("rooms", "neighbour"))
    pod = bound(kube, "neighbour", "rooms")["instance"]
    add_fault(kube.get("pod", pod), "call=construct&key=slow&hang=1&times=1")
    kube.create(keyed_resource("rooms", "slow"))
    assert bound(kube, "slow", "rooms")["instance"] == pod
    ends = {"event": "end", "call": "construct", "key": "slow"}
    eventually(lambda: [line["status"] for line in app_log(kube, pod, **ends)], equals=[0, 200])

    # Its place stays its own after it has closed, for the next leader too.
    kube.delete("kr", "rooms.slow")
    eventually(lambda: len(app_log(kube, pod, event="end", call="close", key="slow")), equals=2)
    controller.restart()
    kube.create(keyed_resource("rooms", "other"))
    assert bound(kube, "other", "rooms")["instance"] != pod
    kube.create(keyed_resource("rooms", "slow"))
    assert bound(kube, "slow", "rooms")["instance"] == pod
    assert bound(kube, "neighbour", "rooms")["instance"] == pod

    # Once nobody else is there, the pod goes and the key is free.
    kube.delete("kr", "rooms.slow")
    kube.delete("kr", "rooms.neighbour")
    eventually(lambda: not kube.find("pod", pod))
    kube.create(keyed_resource("rooms", "slow"))
    home = bound(kube, "slow", "rooms")["instance"]
    assert not any(claim.get("unsettled") for claim in claims(kube.get("pod", home)))
