"""Handlers around a key's life, and what happens to it when its pod misbehaves: G1 and G5."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from harness import condition, consistently, dig, eventually, keyed_resource, rooms_pool
from harness.instances import (
    app_log,
    ask_room,
    bound,
    claims,
    event_reasons,
    evict,
    names,
    nodeless_keyed_pool,
    phase,
    set_ready,
    started,
)
from harness.process import NO_QUARANTINE
from harness.work import add_fault

SLOW_TO_STOP = {"env": [{"name": "ROOMS_STOP_DELAY", "value": "25000"}]}
IDLE_CHECK = {"http": {"path": "/idle-check", "port": 8081}}


def calls(kube, pod, key):
    """The handler calls that a key has had on a pod, as (call, epoch, status)."""
    ends = app_log(kube, pod, event="end", key=key)
    return [(line["call"], int(line["epoch"]), line["status"]) for line in ends if line["call"] != "request"]


@pytest.fixture(scope="module")
def shared(module_kube, module_berth):
    """One instance, for tests that each use keys of their own."""
    keys = {"idleCheck": IDLE_CHECK, "construct": {"timeout": "3s"}}
    module_kube.create(rooms_pool(keys=keys, scaling={"minInstances": 1, "maxInstances": 1}))
    gateway = module_berth.run()
    (pod,) = eventually(lambda: names(module_kube.instances("rooms", "idle")))
    return module_kube, gateway, pod


def test_a_declared_key_is_released_when_idle_and_woken_by_activity(shared):
    kube, gateway, pod = shared
    kube.create(keyed_resource("rooms", "kept", payload="a topic", idleTimeout="2s"))
    eventually(lambda: phase(kube, "kept", "rooms"), equals="Released")
    first = kube.get("kr", "rooms.kept")["status"]["epoch"]
    wanted = [(call, first, 200) for call in ("construct", "idle-check", "close")]
    eventually(lambda: calls(kube, pod, "kept"), equals=wanted)
    eventually(lambda: "kept" not in [claim["key"] for claim in claims(kube.get("pod", pod))])

    answer = ask_room(gateway, kube, "kept")
    assert answer.json()["topic"] == "a topic"
    assert int(answer.headers["Berth-Epoch"]) > first
    eventually(lambda: phase(kube, "kept", "rooms"), equals="Released")
    renewal = {"berth.dev/last-active": datetime.now(UTC).isoformat()}
    kube.patch("kr", "rooms.kept", {"metadata": {"annotations": renewal}})
    eventually(lambda: [call for call, _, _ in calls(kube, pod, "kept")].count("construct"), equals=3)


def test_large_payloads_stay_out_of_the_caches_and_reach_construct_whole(kube, berth):
    kube.create(rooms_pool())
    process = berth.run(env=NO_QUARANTINE)
    payload = "é" * 60_000 + "\0and more"
    kube.create(keyed_resource("rooms", "large", payload=payload))
    pod = bound(kube, "large", "rooms")["instance"]
    (construct,) = eventually(lambda: app_log(kube, pod, event="begin", key="large"))
    assert construct["bytes"] == len(payload.encode())
    before = process.memory()
    for n in range(80):
        kube.create(keyed_resource("absent", f"key{n}", payload="x" * 250_000))
    eventually(lambda: phase(kube, "key79", "absent"))
    assert process.memory() - before < 10 << 20


def test_a_payload_that_cannot_be_read_holds_its_key_up_and_fails_no_construct(kube, berth, proxy):
    kube.create(rooms_pool())
    berth.controller(kubeconfig=proxy.kubeconfig)
    gateway = berth.gateway()
    with ThreadPoolExecutor() as executor:
        with proxy.refuse(403, "Forbidden", "not for clients", verb="get", resource="keyedresources") as refused:
            kube.create(keyed_resource("rooms", "large", payload="x" * 5000))
            eventually(lambda: condition(kube.get("kr", "rooms.large"))["reason"], equals="PayloadUnreadable")
            waiting = kube.get("kr", "rooms.large")
            assert "not for clients" in condition(waiting)["message"]
            answer = executor.submit(ask_room, gateway, kube, "large")
            eventually(lambda: refused.hits >= 2)
        assert answer.result().status == 200
    epoch = waiting["status"]["epoch"]
    assert int(answer.result().headers["Berth-Epoch"]) == epoch
    eventually(lambda: calls(kube, waiting["status"]["instance"], "large"), equals=[("construct", epoch, 200)])


def test_a_key_lives_for_as_long_as_its_idle_check_refuses(shared):
    kube, gateway, pod = shared
    assert gateway.post(f"/{kube.namespace}/rooms/working/busy").status == 200
    epoch = bound(kube, "working", "rooms")["epoch"]
    kube.patch("kr", "rooms.working", {"spec": {"idleTimeout": "1s"}})
    eventually(lambda: calls(kube, pod, "working").count(("idle-check", epoch, 423)) >= 5)
    assert bound(kube, "working", "rooms")["epoch"] == epoch
    assert gateway.request("DELETE", f"/{kube.namespace}/rooms/working/busy").status == 200
    eventually(lambda: not kube.find("kr", "rooms.working"))
    eventually(lambda: calls(kube, pod, "working")[-2:], equals=[("idle-check", epoch, 200), ("close", epoch, 200)])


def test_an_unanswered_idle_check_keeps_a_key_three_times(shared):
    kube, _, pod = shared
    kube.create(keyed_resource("rooms", "idle-check-drop", idleTimeout="2s"))
    eventually(lambda: phase(kube, "idle-check-drop", "rooms"), equals="Released")
    wanted = ["construct", *["idle-check"] * 4, "close"]
    eventually(lambda: [call for call, _, _ in calls(kube, pod, "idle-check-drop")], equals=wanted)


def test_a_failing_or_hanging_construct_is_reported_closed_and_delays_no_other_key(shared):
    kube, gateway, pod = shared
    with ThreadPoolExecutor() as threads:
        hanging = threads.submit(ask_room, gateway, kube, "construct-hang")
        eventually(lambda: app_log(kube, pod, call="construct", key="construct-hang"))
        assert ask_room(gateway, kube, "healthy").status == 200
        failed = ask_room(gateway, kube, "construct-fail")
    for answer, cause in ((failed, "500"), (hanging.result(), "3s")):
        assert (answer.status, answer.json()["reason"]) == (503, "ConstructFailed")
        assert cause in answer.json()["message"]
    eventually(lambda: len(calls(kube, pod, "construct-fail")) >= 3)
    first, close, second = calls(kube, pod, "construct-fail")[:3]
    assert (first[0], close[:2], second[0]) == ("construct", ("close", first[1]), "construct")
    assert second[1] > first[1]
    kube.delete("kr", "rooms.construct-hang")
    kube.delete("kr", "rooms.construct-fail")


def test_a_deleted_resource_is_closed_before_its_key_is_constructed_again(shared):
    kube, gateway, pod = shared
    first = int(ask_room(gateway, kube, "close-slow").headers["Berth-Epoch"])
    kube.delete("kr", "rooms.close-slow")
    kube.create(keyed_resource("rooms", "close-slow"))
    second = bound(kube, "close-slow", "rooms")["epoch"]
    wanted = [("construct", first, 200), ("close", first, 200), ("construct", second, 200)]
    eventually(lambda: calls(kube, pod, "close-slow"), equals=wanted)


def test_a_new_resource_says_that_it_waits_for_the_construct_of_a_deleted_one(kube, berth):
    construct = {"http": None, "exec": {"command": ["sleep", "500"]}, "timeout": "10m"}
    kube.create(rooms_pool(keys={"construct": construct}))
    berth.controller()
    kube.create(keyed_resource("rooms", "alice"))
    pod = eventually(lambda: dig(kube.get("kr", "rooms.alice"), "status.instance"))
    eventually(lambda: "sleep 500" in kube.exec(pod, "ps", "-o", "args").splitlines())
    kube.delete("kr", "rooms.alice")
    kube.create(keyed_resource("rooms", "alice"))
    eventually(lambda: condition(kube.get("kr", "rooms.alice")).get("reason"), equals="WaitingForClose")


def test_max_lifetime_ends_an_active_key(kube, berth):
    kube.create(nodeless_keyed_pool(reuse=True, keys={"maxLifetime": "2s"}, scaling={"minInstances": 1}))
    berth.controller()
    started(kube, 1)
    began = time.monotonic()
    kube.create(keyed_resource("web", "alice"))
    eventually(lambda: phase(kube, "alice"), equals="Released")
    assert time.monotonic() - began >= 2
    eventually(lambda: "MaxLifetime" in event_reasons(kube, "web.alice"))


def test_a_restarted_container_is_constructed_again_with_a_new_epoch(kube, berth):
    kube.create(rooms_pool())
    gateway = berth.run()
    first = ask_room(gateway, kube, "lobby")
    assert gateway.post(f"/{kube.namespace}/rooms/lobby/?crash=1").status == 502
    eventually(lambda: dig(kube.get("kr", "rooms.lobby"), "status.restarts"), equals=1)
    second = ask_room(gateway, kube, "lobby")
    assert (second.status, second.headers["Berth-Instance"]) == (200, first.headers["Berth-Instance"])
    assert int(second.headers["Berth-Epoch"]) > int(first.headers["Berth-Epoch"])


def test_an_evicted_pod_gets_its_close_calls_and_its_keys_move(kube, berth):
    kube.create(rooms_pool(container=SLOW_TO_STOP))
    gateway = berth.run()
    before = {key: ask_room(gateway, kube, key).headers for key in ("a", "b")}
    pod = before["a"]["Berth-Instance"]
    evict(kube, pod)
    for key, headers in before.items():
        eventually(lambda key=key: bound(kube, key, "rooms")["instance"] != pod)
        eventually(lambda key=key: calls(kube, pod, key)[-1], equals=("close", int(headers["Berth-Epoch"]), 200))
        assert ask_room(gateway, kube, key).status == 200
    kube.delete("pod", pod, grace=1)


def test_a_close_that_keeps_failing_costs_the_instance_after_its_other_keys_are_closed(kube, berth):
    kube.create(rooms_pool(container=SLOW_TO_STOP, scaling={"drainTimeout": "3s"}))
    gateway = berth.run()
    pod = ask_room(gateway, kube, "stuck").headers["Berth-Instance"]
    epoch = int(ask_room(gateway, kube, "neighbour").headers["Berth-Epoch"])
    add_fault(kube.get("pod", pod), "call=close&key=stuck&status=500")
    kube.patch("kr", "rooms.stuck", {"spec": {"idleTimeout": "1s"}})
    eventually(lambda: dig(kube.get("pod", pod), "metadata.deletionTimestamp"))
    eventually(lambda: calls(kube, pod, "neighbour")[-1], equals=("close", epoch, 200))
    assert [status for call, _, status in calls(kube, pod, "stuck") if call == "close"][:2] == [500, 500]
    # Its containers still run, so the key may not move yet.
    assert (phase(kube, "stuck", "rooms"), dig(kube.get("kr", "rooms.stuck"), "status.instance")) == ("Closing", pod)
    kube.delete("pod", pod, grace=1)
    eventually(lambda: not kube.find("kr", "rooms.stuck"))
    eventually(lambda: "CloseFailed" in event_reasons(kube, "rooms.stuck"))


def test_a_single_use_pod_keeps_its_key_until_its_containers_have_stopped(kube, berth):
    keys = {"perInstance": 1, "close": None}
    kube.create(rooms_pool(container=SLOW_TO_STOP, reuse=False, keys=keys))
    berth.controller()
    kube.create(keyed_resource("rooms", "alice"))
    pod = bound(kube, "alice", "rooms")["instance"]
    kube.delete("kr", "rooms.alice")
    kube.create(keyed_resource("rooms", "alice"))
    eventually(lambda: dig(kube.get("pod", pod), "metadata.deletionTimestamp"))
    eventually(lambda: condition(kube.get("kr", "rooms.alice"))["reason"], equals="WaitingForClose")
    consistently(lambda: phase(kube, "alice", "rooms"), equals="Pending")
    kube.delete("pod", pod, grace=1)
    assert bound(kube, "alice", "rooms")["instance"] != pod


def test_an_unreachable_pod_keeps_its_keys_unless_the_pool_opts_into_failover(kube, berth):
    kube.create(nodeless_keyed_pool(scaling={"warm": {"min": 1}}))
    berth.controller()
    (pod,) = started(kube, 1)
    kube.create(keyed_resource("web", "alice"))
    before = bound(kube, "alice")
    started(kube, 2)
    kube.patch("pod", pod, {"metadata": {"finalizers": ["test.berth.dev/node-lost"]}})
    set_ready(kube, pod, ready=False)
    consistently(lambda: kube.get("kr", "web.alice")["status"], equals=before, duration=3)
    kube.patch("pool", "web", {"spec": {"keys": {"failoverAfter": "1s"}}})
    eventually(lambda: bound(kube, "alice")["instance"] != pod)
    assert bound(kube, "alice")["epoch"] > before["epoch"]
    assert claims(kube.get("pod", pod)) == []
    kube.patch("pod", pod, {"metadata": {"finalizers": None}})
