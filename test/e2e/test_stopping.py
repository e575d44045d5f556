"""Whoever stops a pod, it stops in order: requests finish, sockets end, `close` runs, and then comes SIGTERM."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import websockets

from harness import ALONE, UNSCHEDULABLE, condition, eventually, in_parallel, merged, rooms_pool
from harness.instances import app_log, ask_room, claims, event_reasons, evict, follow_log, nodeless_keyed_pool
from harness.work import HANDLERS, finished, task

KEYS = [f"key{n}" for n in range(20)]
CLOSES = {
    "http": {"http": {"path": "/close?delay=200", "port": 8081}},
    "exec": {
        "http": None,
        "exec": {"command": ["sh", "-c", """sleep 0.2; echo '{"saved": "'$BERTH_KEY'"}' >/proc/1/fd/1"""]},
    },
}


@pytest.mark.parametrize("transport", CLOSES)
@pytest.mark.parametrize("ending", ["eviction", "pool deletion"])
def test_every_key_is_closed_before_an_app_that_exits_on_sigterm_gets_it(kube, berth, transport, ending):
    # How many execs fit into the default window depends on how busy the machine is.
    window = "90s" if transport == "exec" else None
    kube.create(rooms_pool(keys={"close": CLOSES[transport], "closeWindow": window}, scaling={"maxInstances": 1}))
    controller, gateway = berth.controller(ALONE), berth.gateway()
    (pod,) = {
        answer.headers["Berth-Instance"] for answer in in_parallel(lambda key: ask_room(gateway, kube, key), KEYS)
    }
    log = follow_log(kube, pod)
    # The kubelet gets a head start. Otherwise a quick `close` could beat SIGTERM by luck.
    controller.pause()
    if ending == "eviction":
        evict(kube, pod)
    else:
        kube.delete("pool", "rooms")
    eventually(lambda: "deletionTimestamp" in kube.get("pod", pod)["metadata"])
    # On a busy node the kubelet's Events can lag by more than the whole window.
    latest = time.monotonic() + 4
    eventually(lambda: "Killing" in event_reasons(kube, pod) or time.monotonic() > latest)
    controller.resume()
    eventually(lambda: not claims(kube.find("pod", pod)))
    # The kubelet sleeps through the whole window, even if the grace period is cut, so the test ends the app.
    kube.exec(pod, "kill", "1", check=False)
    closed = [line["key"] for line in log(event="end", call="close", status=200)]
    kube.delete("pod", pod, grace=0)
    assert sorted(closed + [line["saved"] for line in log() if "saved" in line]) == sorted(KEYS)
    assert ask_room(gateway, kube, KEYS[0]).status == (200 if ending == "eviction" else 404)


def test_an_open_request_outlasts_an_eviction_and_new_ones_wait_for_the_next_pod(kube, berth):
    finishes_requests = {"env": [{"name": "ROOMS_STOP_DELAY", "value": "10000"}]}
    kube.create(rooms_pool(container=finishes_requests, keys={"close": None}))
    berth.controller()
    gateway = berth.gateway()
    pod = ask_room(gateway, kube, "alice").headers["Berth-Instance"]
    with ThreadPoolExecutor() as threads:
        slow = threads.submit(gateway.post, f"/{kube.namespace}/rooms/alice/echo?delay=6000", "work")
        streamed = threads.submit(gateway.post, f"/{kube.namespace}/rooms/alice/stream?n=70&every=100")
        eventually(lambda: all(app_log(kube, pod, event="begin", path=path) for path in ("/echo", "/stream")))
        evict(kube, pod)
        eventually(lambda: condition(kube.get("kr", "rooms.alice"))["reason"], equals="InstanceLeaving")
        later = ask_room(gateway, kube, "alice")
    assert (slow.result().status, slow.result().text) == (200, "work")
    assert streamed.result().status == 200
    assert later.status == 200 and later.headers["Berth-Instance"] != pod


def test_close_follows_a_keys_own_requests_and_tasks_and_waits_for_no_other_key(kube, berth):
    kube.create(rooms_pool(keys={"closeWindow": "16s"}, tasks={"handlers": HANDLERS}))
    gateway = berth.run()
    (pod,) = {
        ask_room(gateway, kube, key).headers["Berth-Instance"] for key in ("quiet", "asking", "working", "endless")
    }
    log = follow_log(kube, pod)
    kube.create(task("job", pool="rooms", key="working", payload="?delay=5000"))
    eventually(lambda: app_log(kube, pod, event="begin", call="task"))
    with ThreadPoolExecutor() as threads:
        asking = threads.submit(ask_room, gateway, kube, "asking", "?delay=4000")
        endless = threads.submit(ask_room, gateway, kube, "endless", "?hang=1")
        eventually(lambda: len(app_log(kube, pod, event="begin", call="request")), equals=4 + 2)
        evict(kube, pod)
    assert (asking.result().status, endless.result().status, finished(kube, "job")["phase"]) == (200, 502, "Succeeded")
    ends = [(line["key"], line["call"]) for line in log(event="end", status=200)][8:]
    assert ends[0] == ("quiet", "close") and ends[-1] == ("endless", "close")
    assert ends.index(("asking", "request")) < ends.index(("asking", "close"))
    assert ends.index(("working", "task")) < ends.index(("working", "close"))


def test_a_drain_that_cannot_be_written_gives_open_requests_their_time_and_no_more(kube, berth, proxy):
    kube.create(rooms_pool(rollout={"busyDeadline": "1s"}, scaling={"drainTimeout": "16s"}))
    berth.controller(kubeconfig=proxy.kubeconfig)
    gateway = berth.gateway()
    pod = ask_room(gateway, kube, "lobby").headers["Berth-Instance"]
    refused = proxy.refuse(403, "Forbidden", verb="patch", resource="pods", name=pod)
    with ThreadPoolExecutor() as threads:
        endless = threads.submit(ask_room, gateway, kube, "lobby", "?hang=1")
        kube.patch("pool", "rooms", {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})
        eventually(lambda: any(b"draining" in request.body for request in refused.requests))
        assert ask_room(gateway, kube, "lobby", "?delay=2000").headers["Berth-Instance"] == pod
        assert not endless.done()
    assert endless.result().status == 502


def test_a_websocket_gets_a_close_frame_at_the_busy_deadline(kube, berth):
    kube.create(rooms_pool(rollout={"busyDeadline": "1s"}))
    gateway = berth.run()

    async def chat():
        async with websockets.connect(
            f"ws://{gateway.address}/{kube.namespace}/rooms/lobby/", open_timeout=60
        ) as socket:
            await socket.send("hello")
            assert await socket.recv() == "hello"
            kube.patch("pool", "rooms", {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})
            await asyncio.wait_for(socket.wait_closed(), 60)
            return socket.close_code, socket.response_headers["Berth-Instance"]

    code, pod = asyncio.run(chat())
    assert code == 1012
    assert ask_room(gateway, kube, "lobby").headers["Berth-Instance"] != pod


def test_deleting_a_pool_in_the_foreground_waits_for_its_pods_and_a_new_leader_still_closes(kube, berth):
    kube.create(rooms_pool(keys={"closeWindow": "15s"}))
    controller, gateway = berth.controller(ALONE), berth.gateway()
    pod = ask_room(gateway, kube, "alice").headers["Berth-Instance"]
    log = follow_log(kube, pod)
    controller.kill()
    kube.kubectl("delete", "pool/rooms", "--cascade=foreground", "--wait=false")
    controller.start()
    eventually(lambda: not kube.find("pool", "rooms"))
    assert kube.list("pods") == []
    assert [line["key"] for line in log(event="end", call="close", status=200)] == ["alice"]


OWN_HOOK = {"preStop": {"exec": {"command": ["true"]}}}
CLOSE = {"http": {"path": "/close", "port": 8081}}
WINDOWS = {
    "by default": ({"keys": {"close": CLOSE}}, {"app": 10, "helper": 10}, 40),
    "rounded up": (
        {"keys": {"close": CLOSE, "closeWindow": "2500ms"}, "template": {"spec": {"terminationGracePeriodSeconds": 0}}},
        {"app": 3, "helper": 3},
        3,
    ),
    "for the app only": ({"keys": {"close": CLOSE}, "appContainers": ["app"]}, {"app": 10}, 40),
    "where close runs": (
        {"keys": {"close": {"exec": {"command": ["true"], "container": "helper"}}}, "appContainers": ["app"]},
        {"app": 10, "helper": 10},
        40,
    ),
    "turned off": ({"keys": {"close": CLOSE, "closeWindow": "0s"}}, {}, 30),
    "without close": ({}, {}, 30),
}


def test_the_close_window_is_a_sleep_for_containers_without_a_hook_and_changes_no_revision(kube, berth):
    (app,) = UNSCHEDULABLE["spec"]["containers"]
    containers = [app, app | {"name": "helper"}, app | {"name": "hooked", "lifecycle": OWN_HOOK}]
    berth.controller()
    revisions = set()
    for number, (title, (spec, sleeps, grace)) in enumerate(WINDOWS.items()):
        base = nodeless_keyed_pool(f"web{number}", scaling={"minInstances": 1})
        kube.create(merged(merged(base, {"spec": {"template": {"spec": {"containers": containers}}}}), {"spec": spec}))
        (pod,) = eventually(lambda number=number: kube.instances(f"web{number}"))
        hooks = {item["name"]: item["lifecycle"] for item in pod["spec"]["containers"] if "lifecycle" in item}
        wanted = {name: {"preStop": {"sleep": {"seconds": seconds}}} for name, seconds in sleeps.items()}
        assert (hooks, pod["spec"]["terminationGracePeriodSeconds"]) == (wanted | {"hooked": OWN_HOOK}, grace), title
        if "template" not in spec:
            revisions.add(pod["metadata"]["labels"]["berth.dev/revision"])
    assert len(revisions) == 1
