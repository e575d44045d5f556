"""Growing with load, and shrinking without harm: G4."""

import time
from concurrent.futures import ThreadPoolExecutor

from harness import consistently, dig, eventually, in_parallel, keyed_resource, rooms_pool
from harness.instances import app_log, bound, claims, names, nodeless_keyed_pool, phase, started
from harness.traffic import steady_traffic


def keyless_rooms(**spec):
    return rooms_pool(keys=None, gateway={"key": {"from": "None"}}, **spec)


def test_a_pool_long_at_zero_wakes_on_one_request_and_sleeps_again(kube, berth):
    kube.create(keyless_rooms(scaling={"scaleDownDelay": "1s", "scaleToZeroAfter": "2s"}))
    controller, gateway = berth.controller(), berth.gateway()
    assert gateway.get(f"/{kube.namespace}/rooms/").status == 200
    eventually(lambda: kube.list("pods"), equals=[])
    eventually(lambda: dig(kube.get("pool", "rooms"), "status.desired"), equals=0)
    # Longer than the silence limit of a gateway's report, the longest window there is.
    consistently(lambda: kube.list("pods"), equals=[], duration=35)
    assert controller.metric("berth_pool_load", pool="rooms") == 0
    assert gateway.get(f"/{kube.namespace}/rooms/").status == 200


def test_the_last_instance_stays_until_scale_to_zero_after(kube, berth):
    scaling = {"minInstances": 3, "scaleDownDelay": "0s", "scaleToZeroAfter": "1h"}
    kube.create(nodeless_keyed_pool(scaling=scaling))
    berth.controller()
    started(kube, 3)
    kube.patch("pool", "web", {"spec": {"scaling": {"minInstances": 0}}})
    eventually(lambda: len(kube.list("pods")), equals=1)
    consistently(lambda: len(kube.list("pods")), equals=1)
    kube.patch("pool", "web", {"spec": {"scaling": {"scaleToZeroAfter": "1s"}}})
    eventually(lambda: kube.list("pods"), equals=[])


def test_ten_pods_shrink_to_the_three_that_are_busy(kube, berth):
    scaling = {"minInstances": 1, "scaleDownDelay": "1s"}
    kube.create(nodeless_keyed_pool(reuse=True, scaling=scaling))
    berth.controller()
    pods = []
    for n in range(10):
        kube.create(keyed_resource("web", f"key{n}"))
        started(kube, n + 1)
        pods.append(bound(kube, f"key{n}")["instance"])
    for n in set(range(10)) - {0, 4, 9}:
        kube.delete("kr", f"web.key{n}")
    eventually(lambda: names(kube.list("pods")), equals=sorted([pods[0], pods[4], pods[9]]))
    assert [phase(kube, f"key{n}") for n in (0, 4, 9)] == ["Ready"] * 3


def test_a_claim_that_races_a_drain_never_lands_on_the_draining_pod(kube, berth):
    kube.create(nodeless_keyed_pool(reuse=True, scaling={"minInstances": 10, "scaleDownDelay": "0s"}))
    berth.controller()
    with kube.watch("pods") as events:
        for turn in range(5):
            kube.patch("pool", "web", {"spec": {"scaling": {"minInstances": 10}}})
            started(kube, 10)
            racers = [
                lambda: kube.patch("pool", "web", {"spec": {"scaling": {"minInstances": 0}}}),
                lambda turn=turn: kube.create(keyed_resource("web", f"key{turn}")),
            ]
            in_parallel(lambda racer: racer(), racers)
            pods = started(kube, turn + 1)
            assert sorted(bound(kube, f"key{n}")["instance"] for n in range(turn + 1)) == pods
    draining = [event["object"] for event in events if "draining" in event["object"]["metadata"]["labels"].values()]
    assert draining
    assert not any(claims(pod) for pod in draining)


def test_load_grows_the_pool_and_a_second_burst_avoids_draining_pods(kube, berth):
    scaling = {"maxInstances": 4, "maxInstanceLoad": 2, "scaleDownDelay": "1s", "scaleToZeroAfter": "1h"}
    kube.create(keyless_rooms(scaling=scaling))
    berth.controller()
    gateway, lagging = berth.gateway(), berth.gateway()
    path = f"/{kube.namespace}/rooms/?delay=200"
    with steady_traffic(lambda: gateway.get(path), threads=8) as first:
        eventually(lambda: len({answer.headers.get("Berth-Instance") for answer in first}), equals=4)
    # A gateway that has not seen the drain holds it open, so the second burst surely meets it.
    lagging.pause()
    kube.patch("pool", "rooms", {"spec": {"scaling": {"maxInstanceLoad": 1000}}})
    eventually(lambda: len(kube.instances("rooms", "draining")), equals=3)
    draining = kube.instances("rooms", "draining")
    newest = max(int(pod["metadata"]["resourceVersion"]) for pod in draining)
    eventually(lambda: any(int(report["spec"]["podVersion"]) >= newest for report in kube.list("gatewayreport")))
    second = in_parallel(lambda _: gateway.get(path), range(30))
    lagging.resume()
    assert {answer.status for answer in first + second} == {200}
    assert not {answer.headers["Berth-Instance"] for answer in second} & set(names(draining))
    eventually(lambda: len(kube.instances("rooms")), equals=1)


def test_a_request_in_flight_holds_a_drain_until_its_deadline(kube, berth):
    kube.create(keyless_rooms(scaling={"minInstances": 1, "scaleDownDelay": "0s"}))
    berth.controller()
    gateway = berth.gateway()
    (pod,) = eventually(lambda: names(kube.instances("rooms", "idle")))
    with ThreadPoolExecutor() as threads:
        hanging = threads.submit(gateway.get, f"/{kube.namespace}/rooms/?hang=1")
        eventually(lambda: app_log(kube, pod, call="request"))
        kube.patch("pool", "rooms", {"spec": {"scaling": {"minInstances": 0, "maxInstances": 0}}})
        eventually(lambda: names(kube.instances("rooms", "draining")), equals=[pod])
        consistently(lambda: names(kube.instances("rooms")), equals=[pod], duration=3)
        kube.patch("pool", "rooms", {"spec": {"scaling": {"drainTimeout": "1s"}}})
        assert hanging.result().status == 502


def test_a_dead_gateways_load_expires_and_its_requests_are_waited_out(kube, berth):
    scaling = {"minInstances": 1, "scaleDownDelay": "0s", "scaleToZeroAfter": "1s", "drainTimeout": "5s"}
    kube.create(nodeless_keyed_pool(keys=None, gateway={"key": {"from": "None"}}, scaling=scaling))
    berth.controller()
    started(kube, 1)
    entry = {"namespace": kube.namespace, "name": "web", "since": 1, "inFlight": 25}
    report = {"metadata": {"name": "dead"}, "spec": {"podVersion": "1", "pools": [entry]}}
    reported_at = time.monotonic()
    kube.create({"apiVersion": "berth.dev/v1alpha1", "kind": "GatewayReport", **report})
    started(kube, 3)
    eventually(lambda: len(kube.instances("web")), equals=1, timeout=90)
    assert time.monotonic() - reported_at > 35
    eventually(lambda: kube.list("gatewayreport"), equals=[])


def test_an_overloaded_instance_takes_no_new_key(kube, berth):
    kube.create(rooms_pool(scaling={"maxInstanceLoad": 1}))
    controller, gateway = berth.controller(), berth.gateway()
    with steady_traffic(lambda: gateway.get(f"/{kube.namespace}/rooms/hot/?delay=500"), threads=4):
        hot = bound(kube, "hot", "rooms")["instance"]
        eventually(
            lambda: any(dig(item, "spec.pools.0.instances.0.inFlight", 0) > 1 for item in kube.list("gatewayreport"))
        )
        eventually(lambda: controller.metric("berth_pool_load", pool="rooms") > 1)
        assert gateway.get(f"/{kube.namespace}/rooms/cool/").headers["Berth-Instance"] != hot


def test_applying_the_same_pool_again_under_load_changes_nothing(kube, berth):
    manifest = rooms_pool(scaling={"minInstances": 1})
    kube.apply(manifest)
    gateway = berth.run()
    with steady_traffic(lambda: gateway.get(f"/{kube.namespace}/rooms/lobby/?delay=20"), threads=2) as answers:
        eventually(lambda: answers)
        for _ in range(6):
            consistently(lambda: kube.get("pool", "rooms")["metadata"]["generation"], equals=1, duration=1)
            kube.apply(manifest)
    (pod,) = kube.list("pods")
    assert dig(pod, "status.containerStatuses.0.restartCount") == 0
    served = {(answer.status, answer.headers["Berth-Instance"], answer.headers["Berth-Epoch"]) for answer in answers}
    assert served == {(200, pod["metadata"]["name"], answers[0].headers["Berth-Epoch"])}
