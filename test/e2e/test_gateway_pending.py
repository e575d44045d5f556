"""New keys in numbers, keys that nobody waits for, and the order of a gateway's writes."""

import socket
import time

import pytest

from harness import consistently, eventually, keyed_resource
from harness.http1 import connect, message
from harness.stage import LAST_ACTIVE, held, in_flight, timestamp


@pytest.fixture
def gateway(kube, proxy, launcher):
    return launcher(kube).gateway(kubeconfig=proxy.kubeconfig)


def is_abandoned(resource):
    annotations = resource["metadata"]["annotations"]
    return annotations.get("berth.dev/abandoned") == annotations[LAST_ACTIVE]


def wanted_keys(stage):
    return [resource["spec"]["key"] for resource in stage.kube.list("kr") if not is_abandoned(resource)]


def test_clients_that_leave_at_once_keep_no_user_out(stage, berth, cleanup):
    path = stage.keyed_pool(keys={"maxPending": 20})
    gateway = berth.gateway()
    for number in range(100):
        connect(gateway).send(message(f"{path}/k{number}")).close()
    eventually(lambda: gateway.metric("berth_gateway_requests_total"), equals=100)
    user = cleanup.enter_context(connect(gateway)).send(message(f"{path}/user"))
    user.socket.shutdown(socket.SHUT_WR)
    eventually(lambda: wanted_keys(stage), equals=["user"])
    stage.bind("user", stage.instance(), create=False)
    assert user.response().status == 200


def test_a_key_gives_way_when_its_last_waiter_at_any_gateway_has_left(stage, gateway, berth, ask):
    path = stage.keyed_pool(keys={"maxPending": 2})
    stage.kube.create(keyed_resource("web", "declared", whenIdle="Delete"))
    stage.set_last_active("declared", time.time() - 3600)
    other = berth.gateway()
    first, declared = ask(f"{path}/alice"), ask(f"{path}/declared")
    eventually(lambda: stage.resource("alice"))
    second = ask(f"{path}/alice", at=other)
    eventually(lambda: held(other), equals=1)
    created = stage.last_active("alice")
    first.close(), declared.close()
    eventually(lambda: stage.last_active("alice") > created, timeout=20)
    consistently(lambda: wanted_keys(stage), equals=["alice", "declared"], duration=0.5)
    second.close()
    eventually(lambda: wanted_keys(stage), equals=["declared"])
    # Once this gateway has seen that.
    eventually(lambda: ask(f"{path}/bob") and stage.resource("bob"))


def test_a_key_that_is_deleted_while_being_woken_counts_once(stage, gateway, proxy, ask):
    path = stage.keyed_pool(keys={"maxPending": 2})
    app = stage.instance()
    stage.kube.create(keyed_resource("web", "alice"))
    stage.set_last_active("alice", time.time())
    stage.set_status("alice", phase="Released", closedActivity=timestamp(time.time()))
    stage.bind("seen", app)
    assert gateway.get(f"{path}/seen").status == 200
    with proxy.hold(verb="patch", resource="keyedresources") as wake:
        client = ask(f"{path}/alice")
        eventually(lambda: wake.hits)
        stage.kube.delete("kr", "web.alice")
        stage.set_status("seen", epoch=2)
        eventually(lambda: gateway.get(f"{path}/seen").headers["Berth-Epoch"], equals="2")
    stage.bind("alice", app, create=False)
    assert client.response().status == 200
    ask(f"{path}/bob"), ask(f"{path}/carol")
    eventually(lambda: stage.resource("bob") and stage.resource("carol"), timeout=20)


@pytest.mark.parametrize("kind", ["pool", "kr"])
def test_activity_is_recorded_at_once_when_the_idle_timeout_shrinks(stage, gateway, ask, kind):
    path = stage.keyed_pool(keys={"idleTimeout": "1h"})
    app = stage.instance(routes={"/open": lambda call: None})
    for key in ("open", "recent"):
        stage.bind(key, app)
        stage.set_last_active(key, time.time() - 600)
    began = time.time() - 0.001
    ask(f"{path}/open/open")
    assert gateway.get(f"{path}/recent").status == 200
    eventually(lambda: in_flight(gateway), equals=1)
    assert max(stage.last_active(key) for key in ("open", "recent")) < began
    if kind == "pool":
        stage.kube.patch("pool", "web", {"spec": {"keys": {"idleTimeout": "2m"}}})
    for key in ("open", "recent") if kind == "kr" else ():
        stage.kube.patch("kr", f"web.{key}", {"spec": {"idleTimeout": "2m"}})
    eventually(lambda: min(stage.last_active(key) for key in ("open", "recent")) >= began, timeout=20)


def test_routine_renewals_hold_up_neither_a_new_key_nor_one_that_nears_expiry(stage, gateway, proxy, ask):
    path = stage.keyed_pool(keys={"idleTimeout": "1h"})
    app = stage.instance(routes={"/open": lambda call: None})
    keys = [f"k{number}" for number in range(50)]
    for key in [*keys, "expiring"]:
        stage.bind(key, app)
        stage.set_last_active(key, time.time() - 1801)
    with proxy.hold(verb="patch", where=lambda call: call.name.startswith("web.k")):
        # Its renewal is routine for two more seconds.
        stage.set_last_active("expiring", time.time() - 2398)
        for key in [*keys, "expiring"]:
            ask(f"{path}/{key}/open")
        eventually(lambda: in_flight(gateway), equals=51)
        ask(f"{path}/new")
        eventually(lambda: stage.resource("new") and stage.last_active("expiring") > time.time() - 600)
        names = [call.name for call in proxy.seen(verb="write", resource="keyedresources")]
    (create,) = {name for name in names if not name or name == "web.new"}
    sent_first = names[: max(names.index(create), names.index("web.expiring"))]
    assert {f"web.{key}" for key in keys} - set(sent_first)
    eventually(lambda: min(stage.last_active(key) for key in keys) > time.time() - 600)
