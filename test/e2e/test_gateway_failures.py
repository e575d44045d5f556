"""Apps that crash, and instances that fail their connections."""

import itertools
import socket
import time

import pytest

from harness import consistently, dig, eventually, rooms_pool
from harness.http1 import connect, message
from harness.stage import held, refusal, timestamp
from harness.traffic import steady_traffic


@pytest.fixture
def gateway(berth):
    return berth.gateway()


def hang_up(_):
    return True


def set_runs(stage, app, run, **status):
    container = {"name": "app", "image": "x", "imageID": "x", "ready": True, "restartCount": run}
    container |= {"containerID": f"test://run{run}", "state": {"running": {}}}
    stage.kube.patch("pod", app.name, {"status": {"containerStatuses": [container], **status}}, "status")


def bind_in_first_run(stage, app, *keys):
    set_runs(stage, app, 0)
    for key in keys:
        stage.bind(key, app)
        stage.set_status(key, containers="app=run0", containersEpoch=1)


def test_no_request_reaches_a_crashed_app_before_construct(kube, berth, gateway):
    berth.controller()
    kube.create(rooms_pool(scaling={"minInstances": 1, "maxInstances": 1}))
    eventually(lambda: dig(kube.get("pool", "rooms"), "status.ready"))
    path = f"/{kube.namespace}/rooms"
    first = gateway.get(f"{path}/bob/").headers["Berth-Epoch"]
    with steady_traffic(lambda: gateway.get(f"{path}/bob/"), pause=0.02) as answers:
        assert refusal(gateway.post(f"{path}/alice/?crash=1")) == (502, "InstanceBrokeOff")
        eventually(lambda: answers[-1].headers["Berth-Epoch"] not in (first, None))
    # The app answers 409 to a key that it does not know. One request may have been under way when it died.
    assert [answer.status for answer in answers if answer.status != 200] in ([], [502])


@pytest.mark.parametrize("restarted", [True, False])
def test_an_idle_connection_that_dies_with_the_app_holds_its_keys_until_the_pod_tells(stage, gateway, restarted):
    path = stage.keyed_pool(gateway={"passivePaths": [{"prefix": "/probe"}]})
    app = stage.instance()
    bind_in_first_run(stage, app, "alice", "bob")
    assert gateway.get(f"{path}/alice").status == 200
    app.close()
    # As long as a container takes to start. Any request would show the gateway the closed port.
    time.sleep(1)
    successor = stage.app(port=app.port)
    with connect(gateway).send(message(f"{path}/bob")) as client:
        eventually(lambda: held(gateway) or successor.calls)
        assert refusal(gateway.get(f"{path}/alice/probe")) == (503, "Asleep")
        if restarted:
            set_runs(stage, app, 1)
            consistently(lambda: successor.calls, equals=[], duration=0.5)
            stage.set_status("bob", epoch=2, containers="app=run1", containersEpoch=2)
        assert client.response().headers["Berth-Epoch"] == ("2" if restarted else "1")


def test_a_gateway_that_has_not_used_the_instance_takes_a_refusal_for_a_crash_only_long_after_construct(stage, gateway):
    path = stage.keyed_pool(keys={"construct": {"exec": {"command": ["true"]}}})
    for key, age, probes in (("old", 60, 1), ("new", -60, 0)):
        app = stage.instance(listening=False)
        ready = {"type": "Ready", "status": "True", "reason": "Bound", "message": ""}
        stage.bind(key, app)
        stage.set_status(key, epoch=2, conditions=[{**ready, "lastTransitionTime": timestamp(int(time.time()) - age)}])
        stage.bind(f"after-{key}", stage.instance())
        assert gateway.get(f"{path}/after-{key}").status == 200
        with connect(gateway).send(message(f"{path}/{key}")) as client:
            eventually(lambda: held(gateway), equals=1)
            app.listen()
            assert client.response().status == 200
        assert len(app.peers) == 1 + probes


def test_neither_a_late_listener_nor_a_key_that_drops_connections_nor_a_sidecar_holds_anyone(stage, gateway):
    path = stage.keyed_pool(gateway={"passivePaths": [{"prefix": "/probe"}]})
    app = stage.instance(listening=False, routes={"/drop": hang_up})
    bind_in_first_run(stage, app, "alice", "bob")
    with connect(gateway).send(message(f"{path}/bob")) as client:
        eventually(lambda: held(gateway), equals=1)
        app.listen()
        assert client.response().status == 200
    # A doubt would have had the port probed before the request.
    assert len(app.peers) == 1

    sidecar = {"name": "sidecar", "image": "x", "imageID": "x", "ready": True, "restartCount": 1}
    set_runs(stage, app, 0, initContainerStatuses=[sidecar])
    with steady_traffic(lambda: gateway.post(f"{path}/alice/drop").status, pause=0.01) as dropped:
        # A passive request is refused where another would be held.
        consistently(lambda: gateway.get(f"{path}/bob/probe").status, equals=200, duration=1)
    assert set(dropped) == {502}


def broken_instance(stage, cleanup, how):
    if how == "hangs up":
        return stage.instance(routes={"/": hang_up})
    app = stage.instance(listening=False)
    if how == "says nothing":
        app.listener.listen(0)
        cleanup.enter_context(socket.create_connection((app.host, app.port)))
    return app


@pytest.mark.parametrize("how", ["hangs up", "refuses", "says nothing"])
def test_an_instance_that_fails_every_connection_is_passed_over_and_reported(stage, gateway, cleanup, how):
    path = stage.pool()
    stage.instance(), stage.instance()
    broken = broken_instance(stage, cleanup, how)
    with steady_traffic(lambda: gateway.get(path).status, threads=2, pause=0.04) as statuses:
        eventually(lambda: stage.report().get("failing"), equals=[broken.pod["metadata"]["uid"]])
    assert set(statuses) == {200}
    assert [gateway.post(path).status for _ in range(20)].count(200) >= 19


def test_an_instance_that_recovers_is_used_again_and_a_post_is_never_repeated(stage, gateway):
    path = stage.pool()
    sound, broken = stage.instance(), stage.instance(routes={"/": hang_up})
    eventually(lambda: gateway.post(path).status, equals=502)
    statuses = [502, *(gateway.post(path).status for _ in range(40))]
    assert statuses.count(502) == len(broken.calls) < 15
    assert statuses.count(200) <= len(sound.calls)
    broken.routes.clear()
    eventually(lambda: gateway.get(path).headers["Berth-Instance"], equals=broken.name)
    assert broken.name in {gateway.get(path).headers["Berth-Instance"] for _ in range(2)}


def begin_stream(call):
    call.peer.send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")


def test_only_the_instance_on_which_several_keys_fail_is_reported(stage, gateway, cleanup):
    path = stage.keyed_pool()
    apps = {
        ("good",): stage.instance(),
        ("bad-key",): stage.instance(routes={"/": hang_up}),
        ("a/bad-path", "b/bad-path", "c/bad-path"): stage.instance(routes={"/bad-path": hang_up}),
        ("d", "e", "f"): stage.instance(routes={"/": lambda call: call.peer.send("HTTP/1.1 500 No\r\n\r\n")}),
        ("p", "q", "r"): (streaming := stage.instance(routes={"/stream": begin_stream, "/": hang_up})),
        ("x", "y", "z"): (broken := stage.instance(routes={"/": hang_up})),
    }
    for targets, app in apps.items():
        for target in targets:
            stage.bind(target.partition("/")[0], app)
    stage.bind("listener", streaming)
    assert cleanup.enter_context(connect(gateway)).send(message(f"{path}/listener/stream")).head()[0][1] == "200"
    # In another pool, an app without a readiness probe is still starting.
    other = stage.pool("other")
    stage.instance("other")
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": timestamp(int(time.time()))}
    stage.kube.patch(
        "pod", stage.instance("other", listening=False).name, {"status": {"conditions": [ready]}}, "status"
    )

    paths = itertools.cycle(
        [other, *(f"{path}/{target}" for targets in apps for target in targets)] + [f"{path}/good"] * 20
    )
    with steady_traffic(lambda: gateway.get(next(paths)), pause=0.01):
        wanted = [broken.pod["metadata"]["uid"]]
        eventually(lambda: stage.report().get("failing"), equals=wanted)
        consistently(lambda: stage.report()["failing"], equals=wanted, duration=2)
