"""The informer and its freshness waits, on ConfigMaps of the real API server."""

import itertools
import random
import threading
import time

import pytest

from harness import Cluster, consistently, eventually, in_parallel
from harness.driver import Driver, config_map
from harness.fault_proxy import FaultProxy

MORE_THAN_A_PROBE = 70
PATIENT = 60_000
PROBES = 'berth_cache_freshness_lists_total{resource="configmaps",extent="page"}'
AUDITS = 'berth_cache_freshness_lists_total{resource="configmaps",extent="all"}'
BOOKMARKS = "berth_cache_bookmark_requests_total"
LISTS = "berth_cache_lists_total"
WAITING = "berth_cache_waiting_readers"


def version(item):
    return item["metadata"]["resourceVersion"]


def on_server(kube):
    return {item["metadata"]["name"]: version(item) for item in kube.list("configmaps", "mine=yes")}


def fill(kube, count):
    in_parallel(lambda i: kube.create(config_map(f"m{i}")), range(count), threads=8)


def write_elsewhere(kube):
    """Moves etcd's revision on without an event for ConfigMaps, so that the store's version falls behind."""
    kube.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"generateName": "noise-"}})


def is_bookmark_request(request):
    return request.query.get("timeoutSeconds") == "3"


def test_the_store_follows_a_paged_list_and_every_kind_of_change(kube, cleanup):
    fill(kube, 260)
    driver = cleanup.enter_context(Driver(kube.namespace, kube.kubeconfig))
    driver.inform()
    assert driver.objects() == on_server(kube)
    kube.patch("configmap", "m1", {"data": {"text": '"}]\\' * 100_000}})
    kube.patch("configmap", "m2", {"metadata": {"labels": {"mine": None}}})
    kube.delete("configmap", "m3")
    kube.delete("configmap", "m4")
    kube.create(config_map("m4"))
    eventually(driver.objects, equals=on_server(kube))
    assert driver.metric(LISTS) == 1
    kube.delete_all("configmaps", "mine=yes")
    eventually(driver.objects, equals={})


def test_a_wait_for_a_write_that_the_watch_brings_costs_no_request(kube, proxy, driver):
    driver.inform()
    created = kube.create(config_map("a"))
    eventually(driver.objects)
    assert driver.do("wait", version=version(created))["failure"] is None
    assert [request.verb for request in proxy.requests] == ["list", "watch"]

    (changed,) = driver.begin({"do": "wait", "change": f"{kube.namespace}/a", "deadline": PATIENT})
    eventually(lambda: driver.metric(WAITING), equals=1)
    assert not changed.done()
    kube.delete("configmap", "a")
    assert (changed.result(60)["failure"], changed.result()["objects"]) == (None, {})


def test_readers_that_arrive_together_share_one_list(kube, proxy, driver):
    fill(kube, 3)
    driver.inform()
    write_elsewhere(kube)
    with proxy.hold(verb="list") as held:
        early = driver.begin({"do": "wait", "deadline": PATIENT})
        eventually(lambda: held.hits)
        late = driver.begin(*[{"do": "wait", "deadline": PATIENT}] * 100)
        eventually(lambda: driver.metric(WAITING), equals=101)
    assert {future.result(60)["failure"] for future in early + late} == {None}
    probes = proxy.seen(verb="list", status=200)[1:]
    pages = [probe for probe in probes if "labelSelector" in probe.query]
    assert len(pages) - held.hits in (0, 1) and len(pages) >= 2, "a LIST serves no reader that came after it"
    assert len(probes) - len(pages) <= held.hits, "the unrelated objects are counted once"
    assert all("PartialObjectMetadataList" in probe.headers["accept"] for probe in probes)
    assert driver.metric(BOOKMARKS) == 0


def test_a_stream_of_readers_gets_at_most_ten_lists_a_second(driver):
    driver.inform()
    began, futures = time.monotonic(), []
    while time.monotonic() < began + 1.5:
        futures += driver.begin({"do": "wait", "deadline": PATIENT})
        time.sleep(0.005)
    assert {future.result(60)["failure"] for future in futures} == {None}
    assert 2 <= driver.metric(PROBES) <= (time.monotonic() - began) * 10 + 1


@pytest.mark.parametrize("ending", ["served", "timed out", "cancelled"])
def test_the_requester_stops_with_its_last_reader(kube, proxy, driver, ending):
    driver.inform()
    late = proxy.delay_watches(600)
    # Only a reader that waits long enough asks for a whole list.
    proxy.hold(verb="list", where=lambda request: request.query["limit"] == "500", optional=True)
    wanted = version(kube.create(config_map("a")))
    (reader,) = driver.begin({"do": "wait", "version": wanted, "deadline": 3000 if ending == "timed out" else PATIENT})
    eventually(lambda: proxy.seen(where=is_bookmark_request))
    if ending == "served":
        late.remove()
        assert reader.result(60)["failure"] is None
    elif ending == "timed out":
        have = proxy.seen(verb="watch")[0].query["resourceVersion"]
        assert reader.result(60)["failure"].endswith(f"wanted version {wanted}, have {have}")
    else:
        driver.do("state", cancel=reader.id)
    eventually(lambda: proxy.seen(where=is_bookmark_request, open=True), equals=[])
    asked = [driver.metric(name) for name in (PROBES, BOOKMARKS, AUDITS)]
    consistently(lambda: [driver.metric(name) for name in (PROBES, BOOKMARKS, AUDITS)], equals=asked, duration=2.5)
    assert driver.metric(WAITING) == 0


def test_a_silent_watch_is_replaced_by_its_deadline(kube, proxy, driver):
    driver.inform(timeout=1000)
    eventually(lambda: proxy.seen(verb="watch"))
    # No watch may be open at this moment, so the next that has anything to say goes silent.
    stalled = proxy.delay_watches(600, times=1)
    kube.create(config_map("a"))
    eventually(driver.objects, equals=on_server(kube))
    assert stalled.hits and len(proxy.seen(verb="list")) == 1


def test_a_silent_watch_is_replaced_at_once_for_a_reader(kube, proxy, driver):
    driver.inform()
    (silent,) = eventually(lambda: proxy.seen(verb="watch"))
    proxy.stall_watches()
    kube.create(config_map("a"))
    assert driver.do("wait", deadline=PATIENT)["objects"] == on_server(kube)
    eventually(lambda: not silent.open)
    kube.create(config_map("b"))
    eventually(driver.objects, equals=on_server(kube))


@pytest.mark.parametrize("in_stream", [True, False])
def test_410_brings_a_relist_with_its_deletes(kube, proxy, driver, in_stream):
    fill(kube, 3)
    driver.inform()
    with proxy.outage():
        kube.delete("configmap", "m0")
        kube.delete("configmap", "m1")
        kube.create(config_map("m1"))
        proxy.expire_watches(in_stream, times=1)
    eventually(driver.objects, equals=on_server(kube))
    assert driver.metric(LISTS) == 2


def test_a_watch_resumes_from_its_version_after_a_cut_and_a_429(kube, proxy, driver):
    driver.inform()
    eventually(lambda: proxy.seen(verb="watch"))
    cut, throttled = proxy.cut(verb="watch", times=1), proxy.throttle(1, verb="watch", times=1)
    fill(kube, 3)
    eventually(driver.objects, equals=on_server(kube))
    assert (cut.hits, throttled.hits, len(proxy.seen(verb="list"))) == (1, 1, 1)
    assert proxy.seen(verb="watch")[2].at - throttled.requests[0].at >= 0.99


def test_a_reader_is_not_fooled_by_a_server_that_has_gone_back(kube, proxy, driver):
    proxy.bookmark("9" * 15, times=1)
    driver.inform()
    eventually(lambda: proxy.seen(where=lambda request: request.query.get("resourceVersion") == "9" * 15))
    kube.create(config_map("a"))
    assert driver.do("wait", deadline=PATIENT)["objects"] == on_server(kube)


def test_a_list_that_goes_silent_is_made_again(proxy, driver):
    proxy.hold(verb="list", times=1)
    driver.do("inform")
    assert driver.do("wait", deadline=45_000)["failure"] is None


def test_an_expired_page_token_starts_the_list_again(kube, proxy, driver):
    fill(kube, 251)
    expired = proxy.refuse(410, "Expired", where=lambda request: "continue" in request.query, times=1)
    driver.inform()
    assert expired.hits == 1 and driver.objects() == on_server(kube)


@pytest.mark.parametrize("seed", [1, 2])
def test_a_read_after_a_wait_misses_no_earlier_write(kube, proxy, driver, seed):
    """Seed 2 has more objects than a probe's page. The driver also checks every notification against its store."""
    names = [f"m{i}" for i in range(8)]
    fill(kube, 8 if seed == 1 else MORE_THAN_A_PROBE)
    history = {name: [on_server(kube)[name]] for name in names}  # versions, and None for absence
    driver.inform()
    stop = threading.Event()

    def write(chance):
        while not stop.wait(chance.choice([0, 0.01, 0.03, 0.3])):
            name = chance.choice(names)
            if history[name][-1] is None:
                history[name].append(version(kube.create(config_map(name))))
            elif chance.random() < 0.3:
                kube.delete("configmap", name)
                history[name].append(None)
            else:
                history[name].append(version(kube.patch("configmap", name, {"data": {"n": str(chance.random())}})))

    # Chance decides which of them meet a request.
    faults = [
        lambda: proxy.delay_watches(0.4, optional=True),
        lambda: proxy.delay_watches(5, optional=True),
        lambda: proxy.stall_watches(optional=True),
        lambda: proxy.cut(times=2, optional=True),
        lambda: proxy.fail(times=2, optional=True),
        lambda: proxy.lose_answers(times=2, optional=True),
        lambda: proxy.throttle(1, times=1, optional=True),
        lambda: (proxy.expire_watches(times=1, optional=True), proxy.drop_connections()),
    ] * 2
    chance = random.Random(seed)
    chance.shuffle(faults)
    writer = threading.Thread(target=write, args=[random.Random(-seed)])
    writer.start()
    reads = []
    try:
        for fault in faults:
            proxy.clear()
            fault()
            futures = []
            for _ in range(4):
                time.sleep(chance.random() * 0.15)
                committed = {name: len(history[name]) - 1 for name in names}
                futures.append((committed, *driver.begin({"do": "wait", "deadline": PATIENT})))
            reads += [(committed, future.result(90)) for committed, future in futures]
    finally:
        stop.set()
        writer.join()
    assert sum(map(len, history.values())) > 30
    for (committed, read), name in itertools.product(reads, names):
        assert read["failure"] is None
        assert read["objects"].get(name) in history[name][committed[name] :]


def fall_behind_on_a_large_collection(cluster, cleanup):
    kube = cleanup.enter_context(cluster.namespace())
    fill(kube, MORE_THAN_A_PROBE)
    proxy = cleanup.enter_context(FaultProxy(kube))
    driver = cleanup.enter_context(Driver(kube.namespace, proxy.kubeconfig))
    driver.inform()
    write_elsewhere(kube)
    return proxy, driver


def test_a_requested_bookmark_releases_a_reader(private_cluster, cleanup):
    proxy, driver = fall_behind_on_a_large_collection(private_cluster(etcd_progress="100ms"), cleanup)
    # If the bookmark is slow, a whole list must not release the reader in its place.
    proxy.hold(verb="list", where=lambda request: request.query["limit"] == "500", optional=True)
    assert driver.do("wait", deadline=20_000)["failure"] is None
    assert driver.metric(BOOKMARKS) >= 1 and driver.metric(LISTS) == 1


@pytest.fixture(scope="module")
def quiet_cluster():
    with Cluster.private(etcd_progress="10m") as cluster:
        yield cluster


@pytest.mark.xdist_group("quiet-cluster")
def test_a_whole_list_releases_a_reader_when_bookmarks_are_old(quiet_cluster, cleanup):
    proxy, driver = fall_behind_on_a_large_collection(quiet_cluster, cleanup)
    # An etcd that reports progress on request would make the bookmark current after all.
    proxy.delay_watches(600, where=is_bookmark_request, optional=True)
    assert driver.do("wait", deadline=PATIENT)["failure"] is None
    assert driver.metric(AUDITS) >= 1 and driver.metric(LISTS) == 1


@pytest.mark.xdist_group("quiet-cluster")
def test_the_store_equals_the_server_after_a_restart_and_a_compaction(quiet_cluster, cleanup):
    kube = cleanup.enter_context(quiet_cluster.namespace())
    fill(kube, 6)
    direct = cleanup.enter_context(Driver(kube.namespace, kube.kubeconfig))
    proxy = cleanup.enter_context(FaultProxy(kube))
    absent = cleanup.enter_context(Driver(kube.namespace, proxy.kubeconfig))
    direct.inform()
    absent.inform()
    with proxy.outage():
        kube.delete("configmap", "m0")
        kube.patch("configmap", "m1", {"data": {"n": "1"}})
        kube.create(config_map("new"))
        quiet_cluster.compact()
        quiet_cluster.stop_api()
        quiet_cluster.start_api()
        kube.delete("configmap", "m2")
    for driver in (direct, absent):
        eventually(driver.objects, equals=on_server(kube))
    assert absent.metric(LISTS) >= 2
