"""A first answer before the key's status, and activity in batches."""

import datetime
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ALONE, consistently, dig, eventually, in_parallel, rooms_pool
from harness.instances import ask_room, bound
from harness.traffic import steady_traffic

OPEN = {"env": [{"name": "ROOMS_OPEN", "value": "1"}]}
STATUS = {"verb": "patch", "resource": "keyedresources/status"}
RENEWAL = {"verb": "patch", "resource": "keyedresources"}


def plain_pool(kube, **keys):
    kube.create(rooms_pool(container=OPEN, keys={"construct": None, **keys}, scaling={"minInstances": 1}))


def visit(gateway, kube, key, query=""):
    answer = ask_room(gateway, kube, key, query)
    return answer.status, answer.headers["Berth-Instance"], answer.headers["Berth-Epoch"]


def age_of_own_record(kube, key):
    time = kube.get("kr", f"rooms.{key}")["metadata"]["annotations"]["berth.dev/last-active"]
    return (datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(time)).total_seconds()


def test_a_key_is_served_before_its_status_and_the_next_leader_keeps_that_binding(kube, berth, proxy):
    plain_pool(kube)
    controller = berth.controller(ALONE, kubeconfig=proxy.kubeconfig)
    first, second = berth.gateway(), berth.gateway()
    eventually(lambda: kube.instances("rooms", "idle"))
    with proxy.refuse(403, **STATUS) as refusals:
        served = visit(first, kube, "ann")
        assert served[0] == 200 and visit(second, kube, "ann") == served
        eventually(lambda: refusals.hits)
        controller.kill()
    assert "status" not in kube.get("kr", "rooms.ann")
    controller.start()
    status = bound(kube, "ann", "rooms")
    assert (status["instance"], str(status["epoch"])) == served[1:]


def test_keys_that_are_served_before_their_status_do_not_count_as_pending(kube, berth, proxy):
    plain_pool(kube, maxPending=2)
    refusals = proxy.refuse(403, **STATUS)
    berth.controller(kubeconfig=proxy.kubeconfig)
    gateway = berth.gateway()
    assert [visit(gateway, kube, key)[0] for key in "abcd"] == [200] * 4
    eventually(lambda: refusals.hits)


def test_a_key_with_a_construct_handler_waits_for_its_status(kube, berth, proxy):
    kube.create(rooms_pool(scaling={"minInstances": 1}, gateway={"holdTimeout": "2s"}))
    berth.controller(kubeconfig=proxy.kubeconfig)
    gateway = berth.gateway()
    eventually(lambda: kube.instances("rooms", "idle"))
    with proxy.refuse(403, **STATUS) as refusals:
        assert visit(gateway, kube, "ann")[0] == 504
        eventually(lambda: refusals.hits and kube.instances("rooms", "busy"))
        assert visit(gateway, kube, "ann")[0] == 504, "also for a request that surely came after the claim"


def test_a_request_that_came_before_the_status_finishes_when_its_pod_is_evicted(kube, berth, proxy):
    plain_pool(kube)
    berth.controller(kubeconfig=proxy.kubeconfig)
    gateway = berth.gateway()
    (pod,) = eventually(lambda: kube.instances("rooms", "idle"))
    with ThreadPoolExecutor() as threads:
        with proxy.refuse(403, **STATUS) as refusals:
            slow = threads.submit(visit, gateway, kube, "ann", "?delay=3000")
            eventually(lambda: refusals.hits and gateway.metric("berth_gateway_requests_in_flight"))
            kube.delete("pod", pod["metadata"]["name"])
        assert slow.result()[:2] == (200, pod["metadata"]["name"])


def test_batches_keep_keys_awake_without_a_write_of_their_own_and_then_go(kube, berth, proxy):
    plain_pool(kube, idleTimeout="6s")
    controller = berth.controller(ALONE)
    gateways = [berth.gateway("--batch-activity", kubeconfig=proxy.kubeconfig) for _ in range(2)]
    keys = [f"key-{n}" for n in range(20)]
    eventually(lambda: kube.instances("rooms", "idle"))

    def visit_all():
        return frozenset((key, *visit(gateway, kube, key)) for key in keys for gateway in gateways)

    with steady_traffic(visit_all, pause=0.2) as rounds:
        eventually(lambda: rounds and age_of_own_record(kube, keys[-1]) > 7)
        controller.restart()
        seen = len(proxy.seen(verb="create", resource="activityrecords"))
        eventually(lambda: len(proxy.seen(verb="create", resource="activityrecords")) > seen + 2)
    assert len(set(rounds)) == 1 and {answer[1] for answer in rounds[0]} == {200} and len(rounds[0]) == len(keys)
    assert len(proxy.seen(**RENEWAL)) < len(keys)
    eventually(lambda: kube.list("kr") + kube.list("activityrecords"), equals=[])


def test_a_batch_outlives_its_gateway_and_no_edit_shortens_it(kube, berth):
    plain_pool(kube, idleTimeout="1h")
    berth.controller()
    gateway = berth.gateway("--batch-activity")
    visit(gateway, kube, "ann")
    bound(kube, "ann", "rooms")
    visit(gateway, kube, "ann")
    gateway.stop()
    (record,) = kube.list("activityrecords")
    assert record["spec"]["keys"] == 1 and not kube.list("gatewayreports")
    kube.patch("pool", "rooms", {"spec": {"keys": {"idleTimeout": "100ms"}}})
    consistently(lambda: dig(kube.find("kr", "rooms.ann"), "status.phase"), equals="Ready")


@pytest.mark.parametrize("fault", ["refused", "unanswered"])
def test_a_key_whose_batch_fails_is_renewed_by_itself(kube, berth, proxy, fault):
    plain_pool(kube, idleTimeout="8s")
    berth.controller()
    gateway = berth.gateway("--batch-activity", kubeconfig=proxy.kubeconfig)
    with (
        proxy.refuse(404, resource="activityrecords") if fault == "refused" else proxy.hold(resource="activityrecords")
    ):
        assert visit(gateway, kube, "ann", "?delay=10000")[0] == 200
    assert proxy.seen(**RENEWAL) and ("cannot write an ActivityRecord" in gateway.log or fault == "unanswered")


def test_keys_close_under_a_controller_that_may_not_read_batches(kube, berth, proxy):
    plain_pool(kube, idleTimeout="1s")
    proxy.refuse(404, resource="activityrecords")
    berth.controller(kubeconfig=proxy.kubeconfig)
    assert visit(berth.gateway(), kube, "ann")[0] == 200
    eventually(lambda: kube.list("kr"), equals=[])


def test_no_key_closes_as_idle_while_the_leader_may_not_read_a_gateways_batches(kube, berth, proxy):
    plain_pool(kube, idleTimeout="2s")
    proxy.refuse(403, resource="activityrecords")
    gateway = berth.gateway("--batch-activity")
    controller = berth.controller(kubeconfig=proxy.kubeconfig)
    assert visit(gateway, kube, "ann", "?delay=5000")[0] == 200
    eventually(lambda: "cannot read ActivityRecords" in controller.log)
    assert dig(kube.get("kr", "rooms.ann"), "status.phase") == "Ready"


def test_a_stopping_gateway_flushes_for_as_long_as_that_takes_and_says_when_it_falls_behind(kube, berth, proxy):
    plain_pool(kube, idleTimeout="1h", perInstance=200)
    berth.controller()
    gateway = berth.gateway(kubeconfig=proxy.kubeconfig)
    keys = [f"key-{n}" for n in range(130)]
    assert {answer[0] for answer in in_parallel(lambda key: visit(gateway, kube, key), keys, threads=16)} == {200}
    eventually(lambda: {dig(item, "status.phase") for item in kube.list("kr")}, equals={"Ready"})
    # At 48 writes at a time, that is 12 s, in which nothing seems to move for 4 s.
    with proxy.delay_writes(4, **RENEWAL):
        gateway.stop()
    assert {request.name for request in proxy.seen(status=200, **RENEWAL)} == {f"rooms.{key}" for key in keys}

    proxy.delay_writes(1.3, **RENEWAL)
    gateway.start()
    in_parallel(lambda key: visit(gateway, kube, key), keys, threads=16)
    kube.patch("pool", "rooms", {"spec": {"keys": {"idleTimeout": "4s"}}})
    eventually(lambda: gateway.metric("berth_gateway_late_renewals_total"))
    assert "falling behind" in gateway.log
