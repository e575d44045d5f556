"""One pool's flood, or its webhook, holds back no other pool (G10), and says why it is stuck (G9)."""

import math
import time
from collections import Counter

import pytest

from harness import (
    ALONE,
    UNSCHEDULABLE,
    Cluster,
    condition,
    dig,
    eventually,
    in_parallel,
    keyed_resource,
    merged,
    pool,
    resource_name,
)
from harness.driver import config_map
from harness.instances import bound, nodeless_keyed_pool, started
from harness.webhook import ALLOW, HANG, Webhook, deny, mutate

BAD = merged(UNSCHEDULABLE, {"metadata": {"labels": {"bad": "yes"}}})
FLOOD = 300


def shared_pool(name, pods=1):
    scaling = {"minInstances": pods, "maxInstances": pods}
    return nodeless_keyed_pool(name, reuse=True, keys={"perInstance": 100, "idleTimeout": "1h"}, scaling=scaling)


def bad_pool(name="web", size=1):
    return pool(name, BAD, networkPolicy="None", scaling={"minInstances": size})


def if_bad(verdict):
    return lambda request: verdict if dig(request, "object.metadata.labels.bad") else ALLOW


def ready_message(kube):
    return condition(kube.get("pool", "web"))["message"]


def test_a_new_key_passes_another_pools_keys_as_they_bind_and_as_they_go_idle(kube, proxy, launcher):
    kube.create(shared_pool("big", FLOOD // 100))
    kube.create(shared_pool("small"))
    controller = launcher(kube).controller(ALONE, kubeconfig=proxy.kubeconfig)
    started(kube, FLOOD // 100, "big")
    started(kube, 1, "small")

    def writes(phase):
        return proxy.seen(resource="keyedresources/status", where=lambda r: dig(r.json, "status.phase") == phase)

    def keys_written(phase, before=math.inf):
        return len({write.name for write in writes(phase) if write.name.startswith("big.") and write.at < before})

    def passes_the_flood(key, phase):
        eventually(lambda: keys_written(phase))
        kube.create(keyed_resource("small", key))
        bound(kube, key, "small")
        passing = next(write for write in writes("Ready") if write.name == resource_name("small", key))
        assert keys_written(phase, before=passing.at) < FLOOD

    controller.pause()
    in_parallel(lambda n: kube.create(keyed_resource("big", f"k{n}")), range(FLOOD), threads=4)
    with proxy.delay_writes(0.4):
        controller.resume()
        passes_the_flood("first", "Ready")
    eventually(lambda: keys_written("Ready"), equals=FLOOD)
    with proxy.delay_writes(0.4):
        kube.patch("pool", "big", {"spec": {"keys": {"idleTimeout": "2s"}}})
        passes_the_flood("second", "Closing")
    eventually(lambda: keys_written("Closing"), equals=FLOOD)


def test_calls_start_by_priority_and_pool_and_not_by_arrival(proxy, driver):

    def calls(name, count, **options):
        return [driver.call("delete", f"{name}-{n}", patience=90_000, **options) for n in range(count)]

    proxy.delay_writes(0.05)
    driver.all(
        *calls("chore", 130, pool="big", background=True),
        *calls("big", 200, pool="big"),
        *calls("small", 3, pool="small"),
    )
    # Calls that are in flight together reach the proxy in any order.
    first_half = Counter(request.name.partition("-")[0] for request in proxy.requests[:130])
    assert first_half["small"] == 3 and 4 <= first_half["chore"] < first_half["big"]


def test_events_that_hang_or_overflow_in_one_namespace_hold_back_no_others(kube, cluster, proxy, driver, cleanup):
    other = cleanup.enter_context(cluster.namespace("calm"))
    held = proxy.hold(resource="events", namespace=kube.namespace)
    noisy = ({"metadata": {"name": f"m{n}", "namespace": kube.namespace, "uid": str(n)}} for n in range(600))
    driver.all(*({"do": "event", "about": about, "message": "noise"} for about in noisy))
    eventually(lambda: held.hits)
    driver.do("event", about=other.create(config_map("calm")), message="heard")
    eventually(lambda: other.events("calm"))


@pytest.fixture(scope="module")
def own_cluster():
    """For a controller that watches every namespace."""
    with Cluster.private() as cluster:
        yield cluster


@pytest.mark.xdist_group("hanging-creates")
@pytest.mark.parametrize("namespace_count", [1, 32])
def test_keys_bind_while_the_creates_of_32_pools_hang(own_cluster, launcher, cleanup, namespace_count):
    homes = [cleanup.enter_context(own_cluster.namespace()) for _ in range(namespace_count)]
    kube = homes[0]
    for home in homes:
        cleanup.callback(home.delete_all, "pools")
    launcher(kube).controller("--namespace=")
    webhook = cleanup.enter_context(Webhook(kube, if_bad(HANG), namespaces=[home.namespace for home in homes]))
    for n in range(32):
        homes[n % namespace_count].create(bad_pool(f"bad-{n}"))

    def asked():
        return {request["uid"] for request in webhook.requests if dig(request, "object.metadata.labels.bad")}

    def binds_before_any_create_ends(name):
        eventually(lambda: webhook.hanging >= 32)
        hung = asked()
        kube.create(shared_pool(name, 20))
        started(kube, 20, name)
        kube.create(keyed_resource(name, "alice"))
        bound(kube, "alice", name)
        return (webhook.hanging, asked()) == (32, hung)

    # The API server ends a hang after 30 s, which a busy machine can outlast. The creates then come again.
    assert any(binds_before_any_create_ends(f"good-{n}") for n in range(3))


def test_a_pool_tells_what_a_webhook_did_to_its_pod_and_recovers(kube, berth, cleanup):
    controller = berth.controller()
    webhook = cleanup.enter_context(Webhook(kube, if_bad(deny("code 500", 500)), timeout=2))
    kube.create(bad_pool())
    for size, code in enumerate([500, 401, 404, 409, 429, 503], start=1):
        webhook.review = if_bad(deny(f"code {code}", code))
        kube.patch("pool", "web", {"spec": {"scaling": {"minInstances": size}}})  # a new spec ends the backoff
        eventually(lambda code=code: ready_message(kube).endswith(f"denied the request: code {code}"))
    eventually(lambda: any("denied the request: code 500" in event["message"] for event in kube.events("web")))
    assert "credentials" not in controller.log

    webhook.review = if_bad(HANG)
    eventually(lambda: "failed calling webhook" in ready_message(kube) and "deadline" in ready_message(kube))
    with webhook.outage():
        kube.patch("pool", "web", {"spec": {"scaling": {"minInstances": 1}}})
        eventually(lambda: "connection refused" in ready_message(kube))

    kube.patch("pool", "web", {"spec": {"template": {"metadata": {"labels": {"bad": None}}}}})
    started(kube, 1)
    eventually(lambda: condition(kube.get("pool", "web"))["status"], equals="True")


def test_a_pool_that_is_made_again_is_rid_of_the_old_ones_denial(kube, berth, cleanup):
    berth.controller()
    cleanup.enter_context(Webhook(kube, if_bad(deny("no such team", 500))))
    kube.create(bad_pool())
    eventually(lambda: "no such team" in ready_message(kube))
    kube.delete("pool", "web")
    kube.create(shared_pool("web"))
    started(kube, 1)


def test_a_create_that_was_given_up_and_commits_late_makes_no_second_pod(kube, proxy, launcher, cleanup):
    launcher(kube).controller(kubeconfig=proxy.kubeconfig)
    # The server answers a patch that it cannot apply with a plain 500, which does not say that nothing was stored.
    webhook = cleanup.enter_context(Webhook(kube, if_bad(mutate({"op": "remove", "path": "/no/such"}))))
    kube.create(bad_pool())
    eventually(lambda: "/no/such" in ready_message(kube))
    first = proxy.seen(verb="create", resource="pods")[0]
    with proxy.hold(verb="create", resource="pods") as again:
        eventually(lambda: again.hits)
        webhook.review = lambda _: ALLOW
        kube.create(first.json)  # the first try commits after all
    started(kube, 1)
    eventually(lambda: condition(kube.get("pool", "web"))["status"], equals="True")
    assert {request.name for request in proxy.seen(verb="create", resource="pods")} == {first.name}


def test_a_patch_that_always_fails_ends_and_is_decided_again(kube, proxy, launcher):
    kube.create(shared_pool("web"))
    controller = launcher(kube).controller(kubeconfig=proxy.kubeconfig)
    started(kube, 1)
    with proxy.refuse(500, "InternalError", "out of order", resource="keyedresources/status"):
        kube.create(keyed_resource("web", "alice"))
        eventually(lambda: "out of order" in controller.log)
    bound(kube, "alice")


def test_refusals_make_no_cache_list(kube, proxy, launcher, cleanup):
    launcher(kube).controller(kubeconfig=proxy.kubeconfig)
    webhook = cleanup.enter_context(Webhook(kube, if_bad(deny("no"))))
    kube.create(bad_pool())
    eventually(lambda: "denied" in ready_message(kube))
    since, asked = time.monotonic(), len(webhook.requests)
    eventually(lambda: len(webhook.requests) >= asked + 2)
    assert proxy.seen(since, verb="list", resource="pods") == []
