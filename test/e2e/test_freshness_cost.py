"""What waiting for a fresh cache costs the API server, on a cluster whose metrics no other test moves."""

import itertools
import re

import pytest

from harness import UNSCHEDULABLE, Cluster, bare_pod, consistently, eventually, in_parallel
from harness.driver import Driver, config_map
from harness.fault_proxy import FaultProxy
from harness.loopback import ApiRelay

pytestmark = pytest.mark.xdist_group("freshness-cost")

UNRELATED = 300
PATIENT = 60_000


def server_metric(kube, name, *labels):
    lines = re.findall(rf"^{name}{{(.*)}} (\S+)$", kube.request("GET", "/metrics"), re.MULTILINE)
    return sum(float(value) for series, value in lines if all(re.search(label, series) for label in labels))


def crowd(kube):
    in_parallel(lambda n: kube.create(bare_pod(f"other-{n}", UNSCHEDULABLE)), range(UNRELATED), threads=4)
    kube.create(bare_pod("z", UNSCHEDULABLE, labels={"mine": "yes"}))
    return kube


@pytest.fixture(scope="module")
def crowded():
    with Cluster.private(etcd_progress="200ms") as cluster, cluster.namespace() as kube:
        yield crowd(kube)


def test_short_waits_are_served_among_unrelated_pods_with_etcds_default_progress_interval(private_cluster, cleanup):
    kube = crowd(cleanup.enter_context(private_cluster(etcd_progress="10m").namespace()))
    proxy = cleanup.enter_context(FaultProxy(kube))
    driver = cleanup.enter_context(Driver(kube.namespace, proxy.kubeconfig))
    driver.inform(plural="pods")
    # An etcd that reports progress on request would make a bookmark current after all.
    proxy.delay_watches(600, optional=True)
    noise = itertools.count()

    def served(deadline):
        kube.create(config_map(f"noise-{next(noise)}"))
        return driver.do("wait", deadline=deadline)["failure"] is None

    eventually(lambda: served(3000), timeout=60)  # as a gateway waits
    proxy.delay_writes(3.5, verb="list", where=lambda request: request.query["limit"] == "500")
    eventually(lambda: served(10_000), timeout=60)  # as a new leader waits


@pytest.mark.parametrize("all_namespaces", [False, True])
def test_a_wait_makes_the_server_read_no_unrelated_pods(crowded, cleanup, all_namespaces):
    driver = cleanup.enter_context(Driver(crowded.namespace, crowded.kubeconfig))
    driver.inform(plural="pods", **{"namespace": None} if all_namespaces else {})

    def read():
        return server_metric(crowded, "apiserver_storage_list_fetched_objects_total", "pods")

    before = read()
    for n in range(2):
        version = crowded.patch("pod", "z", {"metadata": {"labels": {"n": f"{all_namespaces}-{n}"}}})["metadata"]
        crowded.create(config_map(f"noise-{all_namespaces:d}-{n}"))
        assert driver.do("wait", deadline=PATIENT)["objects"] == {"z": version["resourceVersion"]}
    assert read() - before < 10


def test_a_list_whose_reader_has_left_is_no_server_error(crowded, cleanup):
    driver = cleanup.enter_context(Driver(crowded.namespace, crowded.kubeconfig))
    driver.inform(plural="pods", selector=None)

    def lists(code):
        return server_metric(crowded, "apiserver_request_total", 'verb="LIST"', 'resource="pods"', f'code="{code}"')

    served, failed = lists("200"), lists("[45]..")
    probes = 0
    while probes < 10:
        driver.do("wait", deadline=4)
        probes = driver.metric("berth_cache_freshness_lists_total")
    eventually(lambda: lists("...") - served - failed >= probes)
    assert lists("[45]..") == failed


def test_a_slow_list_or_write_cuts_no_watch(proxy, driver):
    driver.inform()
    (watch,) = eventually(lambda: proxy.seen(verb="watch"))
    with proxy.hold(verb=("list", "create"), times=2):
        (reader,) = driver.begin({"do": "wait", "deadline": PATIENT})
        assert driver.send("create", body=config_map("a"), patience=1500)["outcome"] == "unavailable"
        assert reader.result(60)["failure"] is None
        consistently(lambda: watch.open, duration=1)


def test_watches_on_a_dead_connection_are_replaced_after_a_silent_write(kube, cleanup, tmp_path):
    relay = cleanup.enter_context(ApiRelay(kube, tmp_path))
    driver = cleanup.enter_context(Driver(kube.namespace, relay.kubeconfig))
    driver.inform()
    kube.create(config_map("a"))
    eventually(driver.objects)
    relay.freeze()
    kube.delete("configmap", "a")
    assert driver.send("create", body=config_map("b"), patience=1500)["outcome"] == "unavailable"
    eventually(driver.objects, equals={})
