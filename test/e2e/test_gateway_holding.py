"""Held requests, bindings that end, balancing and reports, with the test in the controller's part."""

import socket
import time

import pytest

from harness import consistently, eventually, in_parallel, keyed_resource
from harness.http1 import Gate, connect, echo, message
from harness.stage import held, in_flight, refusal, timestamp
from harness.traffic import steady_traffic


@pytest.fixture
def gateway(request, kube, launcher):
    """Behind the proxy, in the tests that have one."""
    kubeconfig = request.getfixturevalue("proxy").kubeconfig if "proxy" in request.fixturenames else None
    return launcher(kube).gateway(kubeconfig=kubeconfig)


def test_requests_for_a_new_key_share_one_create(stage, gateway, proxy, ask):
    path = stage.keyed_pool()
    clients = [ask(f"{path}/alice") for _ in range(50)]
    eventually(lambda: held(gateway), equals=50)
    stage.bind("alice", stage.instance(), create=False)
    assert {client.response().status for client in clients} == {200}
    assert len(proxy.seen(verb="write", resource="keyedresources")) == 1


def test_held_requests_are_served_in_order_across_keys(stage, gateway, ask):
    path = stage.keyed_pool(gateway={"maxConcurrency": 1})
    app = stage.instance()
    gate = app.routes["/"] = Gate()
    for key in "ab":
        stage.bind(key, app)
    clients = [ask(f"{path}/a/?0")]
    eventually(lambda: gate.inside)
    for number, key in enumerate("bbabaab", 1):
        clients.append(ask(f"{path}/{key}/?{number}"))
        eventually(lambda: held(gateway), equals=number)
    gate.open()
    assert {client.response().status for client in clients} == {200}
    assert [call.target for call in app.calls] == [f"/?{number}" for number in range(8)]


def test_a_burst_at_an_empty_pool_keeps_to_max_concurrency_and_starves_no_other(stage, gateway, ask):
    path = stage.pool(gateway={"maxConcurrency": 10, "maxHeld": 60})
    other = stage.pool("other")
    stage.instance("other")
    clients = [ask(path) for _ in range(100)]
    eventually(lambda: gateway.metric("berth_gateway_refusals_total", reason="TooManyHeld"), equals=40)
    assert gateway.get(other).status == 200
    eventually(lambda: stage.reported("held"), equals=60)

    gates = [Gate(), Gate()]
    for gate in gates:
        stage.instance(routes={"/": gate})
    eventually(lambda: [gate.inside for gate in gates], equals=[10, 10])
    for gate in gates:
        gate.open()
    answers = [client.response() for client in clients]
    assert sorted(answer.status for answer in answers) == [200] * 60 + [429] * 40
    assert all(answer.headers["Retry-After"] for answer in answers if answer.status == 429)
    assert [gate.most for gate in gates] == [10, 10]


def test_a_burst_gets_through_a_short_accept_queue_side_by_side(stage, gateway, ask):
    path = stage.pool()
    app = stage.instance(listening=False)
    gate = app.routes["/"] = Gate()
    clients = [ask(path, "Content-Length: 2", method="POST", body="ab") for _ in range(150)]
    eventually(lambda: held(gateway) + in_flight(gateway), equals=150)
    app.listen(backlog=5, pause=0.005)
    eventually(lambda: gate.inside, equals=150)
    gate.open()
    assert [client.response().json()["body"] for client in clients] == ["ab"] * 150
    assert len(app.calls) == 150


def test_keys_beyond_max_pending_are_not_created(stage, gateway, ask):
    path = stage.keyed_pool(keys={"maxPending": 60})
    for number in range(70):
        ask(f"{path}/k{number}")
    eventually(lambda: gateway.metric("berth_gateway_refusals_total", reason="TooManyPending"), equals=10)
    eventually(lambda: len(stage.kube.list("kr")), equals=60)
    stage.bind(stage.kube.list("kr")[0]["spec"]["key"], stage.instance(), create=False)
    eventually(lambda: held(gateway), equals=59)
    ask(f"{path}/late")
    eventually(lambda: stage.resource("late"))


def test_waking_released_keys_counts_toward_max_pending(stage, gateway, ask):
    path = stage.keyed_pool(keys={"maxPending": 3, "create": "Never"})
    keys = [f"k{number}" for number in range(8)]
    for key in keys:
        stage.kube.create(keyed_resource("web", key))
        stage.set_last_active(key, time.time())
        stage.set_status(key, phase="Released", closedActivity=timestamp(time.time()))
    before = [stage.last_active(key) for key in keys]
    stage.bind("last", stage.instance())
    assert gateway.get(f"{path}/last").status == 200
    for key in keys:
        ask(f"{path}/{key}")
    eventually(lambda: gateway.metric("berth_gateway_refusals_total", reason="TooManyPending"), equals=5)
    eventually(lambda: sum(stage.last_active(key) != at for key, at in zip(keys, before, strict=True)), equals=3)


def test_a_request_that_is_connecting_to_a_pod_that_fails_goes_to_another(stage, gateway, ask, cleanup):
    path = stage.pool()
    # A full accept queue leaves further connections unanswered, as a lost node does.
    lost = stage.instance(listening=False)
    lost.listener.listen(0)
    cleanup.enter_context(socket.create_connection((lost.host, lost.port)))
    client = ask(path)
    eventually(lambda: in_flight(gateway), equals=1)
    stage.kube.patch("pod", lost.name, {"status": {"phase": "Failed"}}, "status")
    successor = stage.instance()
    assert client.response().headers["Berth-Instance"] == successor.name


def test_a_hold_timeout_says_why(stage, gateway):
    path = stage.keyed_pool(gateway={"holdTimeout": "1s"})
    stage.kube.create(keyed_resource("web", "alice"))
    stage.set_status("alice", phase="Pending", reason="PoolFull", message="all 3 instances are taken")
    eventually(lambda: "PoolFull: all 3 instances are taken" in gateway.get(f"{path}/alice").text)
    stage.bind("bob", stage.instance(listening=False))
    eventually(lambda: "does not accept connections" in gateway.get(f"{path}/bob").text)
    assert refusal(gateway.get(stage.pool("empty", gateway={"holdTimeout": "100ms"}))) == (504, "HoldTimeout")


def test_a_failed_construct_answers_held_and_new_requests(stage, gateway, ask):
    path = stage.keyed_pool()
    client = ask(f"{path}/alice")
    eventually(lambda: stage.resource("alice"))
    stage.set_status("alice", reason="ConstructFailed", message="exit 3", retryAt=timestamp(time.time() + 600))
    for answer in (client.response(), gateway.get(f"{path}/alice")):
        assert (answer.status, answer.json()) == (503, {"reason": "ConstructFailed", "message": "exit 3"})
        assert 400 < int(answer.headers["Retry-After"]) <= 600


def test_a_client_that_leaves_is_no_longer_held(stage, gateway, ask):
    path = stage.pool()
    clients = [ask(path), ask(path, "Content-Length: 100000", method="POST", body="a" * 1000)]
    eventually(lambda: held(gateway), equals=2)
    for client in clients:
        client.close()
    eventually(lambda: held(gateway), equals=0)


def test_a_client_that_leaves_while_its_pool_is_looked_up_is_counted(stage, gateway, proxy, ask):
    def unanswered():
        return gateway.metric("berth_gateway_requests_total", pool="", code="none")

    path, before = stage.pool(), unanswered()
    with proxy.hold(verb="list", resource="pools") as lookup:
        client = ask(f"{path}-none/")
        eventually(lambda: lookup.hits)
        client.close()
        eventually(unanswered, equals=before + 1)


def test_no_404_comes_from_a_late_cache(stage, gateway, proxy):
    with proxy.delay_watches(1, resource=("pools", "keyedresources")):
        path = stage.keyed_pool(keys={"create": "Never"})
        assert refusal(gateway.get(f"{path}/alice")) == (404, "NoSuchKey")
        stage.bind("alice", stage.instance())
        assert gateway.get(f"{path}/alice").status == 200
    with proxy.outage():
        answers = in_parallel(gateway.get, [f"{path}/bob", f"{path}-none/bob"])
    assert [refusal(answer) for answer in answers] == [(503, "APIUnavailable")] * 2
    assert len(stage.kube.list("kr")) == 1


def test_a_refused_connection_is_tried_again_after_one_look_at_the_pod(stage, gateway, proxy, ask):
    path = stage.keyed_pool()
    app = stage.instance(listening=False)
    stage.bind("alice", app)
    clients = [ask(f"{path}/alice", "Content-Length: 2", method="POST", body="ab") for _ in range(10)]
    eventually(lambda: proxy.seen(verb="get", resource="pods"))
    consistently(lambda: len(proxy.seen(verb="get", resource="pods")), equals=1, duration=0.5)
    app.listen()
    assert [client.response().json()["body"] for client in clients] == ["ab"] * 10
    assert (len(app.calls), len(proxy.seen(verb="get", resource="pods"))) == (10, 1)


def test_the_address_of_a_pod_that_has_gone_is_left_alone(stage, gateway, proxy, ask):
    path = stage.pool()
    gone = stage.instance()
    assert gateway.get(path).status == 200

    def not_found():
        return gateway.metric("berth_rest_client_requests_total", code="404")

    before = not_found()
    with proxy.stall_watches(resource="pods"):
        stage.kube.delete("pod", gone.name, grace=0)
        gone.close()
        successor = stage.instance(listening=False)
        client = ask(path)
        eventually(lambda: proxy.seen(verb="get", resource="pods", status=404) and not_found() > before)
        stranger = stage.app(port=gone.port)
        consistently(lambda: stranger.peers, equals=[], duration=1)
    successor.listen()
    assert client.response().headers["Berth-Instance"] == successor.name


@pytest.mark.parametrize("ending", ["phase", "epoch", "deleted"])
def test_the_end_of_a_binding_cuts_its_connections_and_no_others(stage, gateway, ask, ending):
    path = stage.keyed_pool()
    app = stage.instance()
    app.routes["/stream"] = lambda call: call.peer.send("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\na") and None
    app.routes["/wait"] = lambda call: None
    for key in ("alice", "bob"):
        stage.bind(key, app)
    stream, waiting, other = ask(f"{path}/alice/stream"), ask(f"{path}/alice/wait"), ask(f"{path}/bob/wait")
    eventually(lambda: len(app.calls), equals=3)
    stream.head()
    if ending == "deleted":
        stage.kube.delete("kr", "web.alice")
    else:
        stage.set_status("alice", **{"phase": {"phase": "Closing"}, "epoch": {"epoch": 2}}[ending])
    assert stream.file.read() == b"a"
    assert refusal(waiting.response()) == (502, "InstanceBrokeOff")
    echo(next(call for call in app.calls if call.headers["Berth-Key"] == "bob"))
    assert other.response().status == 200


def test_a_restarted_container_gets_no_request_until_the_key_is_constructed_again(stage, gateway, ask):
    path = stage.keyed_pool(gateway={"passivePaths": [{"prefix": "/probe"}]})
    app = stage.instance()
    stage.bind("alice", app)
    assert gateway.get(f"{path}/alice").status == 200
    container = {"name": "app", "image": "x", "imageID": "x", "ready": True, "restartCount": 1}
    stage.kube.patch("pod", app.name, {"status": {"containerStatuses": [container]}}, "status")
    eventually(lambda: gateway.get(f"{path}/alice/probe").status, equals=503)
    client = ask(f"{path}/alice")
    eventually(lambda: held(gateway), equals=1)
    stage.set_status("alice", epoch=2, restarts=1)
    assert client.response().headers["Berth-Epoch"] == "2"


@pytest.mark.parametrize("phase", ["Closing", "Released"])
def test_a_request_wakes_a_closed_key(stage, gateway, ask, phase):
    path = stage.keyed_pool()
    app = stage.instance()
    stage.kube.create(keyed_resource("web", "alice"))
    # From a gateway whose clock is ahead.
    closed = time.time() + 30
    stage.set_last_active("alice", closed)
    stage.set_status("alice", phase=phase, closedActivity=timestamp(closed))
    closed = stage.last_active("alice")
    client = ask(f"{path}/alice")
    eventually(lambda: stage.last_active("alice") > closed)
    stage.kube.delete("kr", "web.alice")
    stage.bind("alice", app, epoch=7, create=False)
    assert client.response().headers["Berth-Epoch"] == "7"


def test_the_least_loaded_instance_is_chosen_and_a_draining_one_is_reported(stage, gateway, ask):
    path = stage.pool()
    busy, gate = stage.instance(), Gate()
    busy.routes["/slow"] = gate
    slow = ask(f"{path}/slow")
    eventually(lambda: gate.inside)
    free = stage.instance()
    eventually(lambda: gateway.get(path).headers["Berth-Instance"], equals=free.name)
    assert {gateway.get(path).headers["Berth-Instance"] for _ in range(5)} == {free.name}

    version = int(stage.drain(busy)["metadata"]["resourceVersion"])
    eventually(lambda: int(stage.report()["podVersion"]) >= version)
    assert stage.report()["draining"] == [busy.pod["metadata"]["uid"]]
    gate.open()
    assert slow.response().status == 200
    eventually(lambda: stage.report()["draining"], equals=[])
    assert {gateway.get(path).headers["Berth-Instance"] for _ in range(5)} == {free.name}
    eventually(lambda: in_flight(gateway), equals=0)


def test_load_is_reported_for_each_instance_of_a_pool_that_limits_it(stage, ask):
    path = stage.keyed_pool(scaling={"maxInstanceLoad": 5})
    app = stage.instance(routes={"/": lambda call: None})
    stage.bind("alice", app)
    for _ in range(3):
        ask(f"{path}/alice")
    eventually(lambda: stage.reported("instances"), equals=[{"uid": app.pod["metadata"]["uid"], "inFlight": 3}])


def test_the_report_is_paced_and_quiet_at_rest(stage, gateway, proxy):
    path = stage.pool()
    stage.instance()
    count = 0
    # Far more requests than writes are allowed, spread over several reports.
    while count < 200 or len(proxy.seen(verb="write", resource="gatewayreports")) < 4:
        assert gateway.get(path).status == 200
        count += 1
    eventually(lambda: stage.reported("finished"), equals=count)
    assert stage.reported("timed") == count and stage.reported("durationSum") > 0
    writes = proxy.seen(verb="write", resource="gatewayreports")
    assert len(writes) <= 4 * (writes[-1].at - writes[0].at + 1) + 1

    rest_began = time.monotonic()
    eventually(lambda: stage.report()["pools"], equals=[])
    calls = [(call.verb, call.resource) for call in proxy.seen(since=rest_began) if call.verb != "watch"]
    assert calls in ([("patch", "gatewayreports")], [("patch", "gatewayreports")] * 2)


def test_the_report_comes_before_serving_is_made_again_and_goes_at_the_end(stage, proxy, berth):
    path = stage.pool()
    stage.instance()
    with proxy.refuse(403, verb="create", resource="gatewayreports") as refused:
        gateway = berth.gateway(kubeconfig=proxy.kubeconfig, ready=False, env={"POD_NAME": "front"})
        eventually(lambda: refused.hits > 1)
        assert not gateway.is_ready()
        assert refusal(gateway.get(path)) == (503, "APIUnavailable")
    gateway.wait_ready()
    assert gateway.log.count("cannot write the GatewayReport") == 1
    (name,) = (report["metadata"]["name"] for report in stage.kube.list("gatewayreports"))
    assert name.startswith("front-")
    stage.kube.delete("gatewayreports", name)
    assert gateway.get(path).status == 200
    eventually(lambda: stage.reported("finished"), equals=1)
    gateway.stop()
    assert stage.kube.list("gatewayreports") == []


def test_activity_is_written_once_per_half_timeout_and_never_backwards(stage, gateway, proxy):
    path = stage.keyed_pool(keys={"idleTimeout": "2s"})
    stage.bind("alice", stage.instance())
    began = time.time()
    consistently(lambda: gateway.get(f"{path}/alice").status, equals=200, duration=3)
    last = time.time()
    assert gateway.get(f"{path}/alice").status == 200
    eventually(lambda: stage.last_active("alice") >= last - 0.001)
    assert len(proxy.seen(verb="patch", resource="keyedresources", status=200)) <= time.time() - began + 2

    with proxy.stall_watches(resource="keyedresources"):
        stage.set_last_active("alice", time.time() + 3600)
        ahead = stage.last_active("alice")
        client = connect(gateway).send(message(f"{path}/alice"))
        eventually(lambda: proxy.seen(verb="patch", resource="keyedresources", status=409))
    with client:
        assert client.response().status == 200
    gateway.stop()
    assert stage.last_active("alice") == ahead


def test_activity_is_flushed_on_shutdown(stage, gateway):
    path = stage.keyed_pool(keys={"idleTimeout": "1h"})
    stage.bind("alice", stage.instance())
    recorded = stage.last_active("alice")
    before = time.time()
    assert gateway.get(f"{path}/alice").status == 200
    after = time.time()
    assert stage.last_active("alice") == recorded
    gateway.stop()
    assert before <= stage.last_active("alice") <= after + 1


def test_an_outage_is_ridden_out_and_then_fails_closed(stage, gateway, proxy):
    path = stage.keyed_pool(keys={"idleTimeout": "1h"}, gateway={"holdTimeout": "2s"})
    app = stage.instance()
    for key in ("fresh", "active", "stale"):
        stage.bind(key, app)
    # Their margin of five seconds begins in three.
    margin_at = time.time() + 3
    for key in ("active", "stale"):
        stage.set_last_active(key, margin_at + 5 - 3600)
    stage.bind("last", app)
    eventually(lambda: gateway.get(f"{path}/last").status, equals=200)
    with proxy.outage():
        with steady_traffic(lambda: (time.time(), gateway.get(f"{path}/active").status), pause=0.1) as answers:
            eventually(lambda: answers[-1][1], equals=503)
        assert all(sent_at < margin_at for sent_at, status in answers if status == 200)
        assert refusal(gateway.get(f"{path}/stale")) == (503, "APIUnavailable")
        assert refusal(gateway.get(f"{path}/new")) == (503, "APIUnavailable")
        assert gateway.get(f"{path}/fresh").status == 200
    assert "stale" not in {call.headers["Berth-Key"] for call in app.calls}
    eventually(lambda: gateway.get(f"{path}/stale").status, equals=200)


def test_a_close_that_the_cache_has_not_seen_wins_over_a_late_request(stage, gateway, proxy, ask):
    path = stage.keyed_pool(keys={"idleTimeout": "1h"})
    app = stage.instance()
    stage.bind("alice", app)
    stage.set_last_active("alice", time.time() - 3600)
    stage.bind("bob", app)
    assert gateway.get(f"{path}/bob").status == 200
    with proxy.stall_watches(resource="keyedresources"):
        stage.set_status("alice", phase="Closing", closedActivity=timestamp(stage.last_active("alice")))
        client = ask(f"{path}/alice")
        eventually(lambda: proxy.seen(verb="patch", name="web.alice", status=409))
    eventually(lambda: stage.last_active("alice") > time.time() - 600)
    assert len(app.calls) == 1
    stage.set_status("alice", phase="Ready", epoch=2)
    assert client.response().headers["Berth-Epoch"] == "2"
