"""A key's way to a pod and back: G1, G2 and G6."""

import json
from concurrent.futures import ThreadPoolExecutor

from harness import (
    ALONE,
    UNSCHEDULABLE,
    bare_pod,
    condition,
    consistently,
    dig,
    eventually,
    in_parallel,
    keyed_pool,
    keyed_resource,
)
from harness.instances import bound, claims, names, nodeless_keyed_pool, phase, started


def test_a_key_gets_a_warm_pod_keeps_it_and_frees_it_when_idle(kube, berth):
    kube.create(keyed_pool(scaling={"warm": {"min": 1}}, keys={"idleTimeout": "1h"}))
    gateway = berth.run()
    (spare,) = eventually(lambda: names(kube.instances("web", "idle")))

    def ask(key):
        answer = gateway.get(f"/{kube.namespace}/web/{key}/")
        assert answer.status == 200
        assert answer.text.strip() == answer.headers["Berth-Instance"]
        return answer.text.strip()

    assert [ask("alice"), ask("alice")] == [spare, spare]
    bobs = ask("bob")
    assert bobs != spare
    bound(kube, "alice")
    alice, pod = kube.get("kr", "web.alice"), kube.get("pod", spare)
    run = "app=" + dig(pod, "status.containerStatuses.0.containerID").partition("://")[2][:12]
    uid, epoch = alice["metadata"]["uid"], alice["status"]["epoch"]
    assert claims(pod) == [{"key": "alice", "uid": uid, "epoch": epoch, "containers": run, "open": True}]
    assert "finalizers" not in alice["metadata"] | pod["metadata"]

    kube.patch("kr", "web.alice", {"spec": {"idleTimeout": "1s"}})
    eventually(lambda: not kube.find("kr", "web.alice") and not kube.find("pod", spare))
    wanted = {"instances": 2, "ready": 2, "idle": 1, "busy": 1, "draining": 0, "resources": 1, "desired": 2}
    eventually(lambda: {name: kube.get("pool", "web")["status"][name] for name in wanted}, equals=wanted)
    assert ask("bob") == bobs


def test_200_first_requests_for_one_key_give_one_pod(kube, berth):
    kube.create(keyed_pool())
    berth.controller()
    gateways = [berth.gateway(), berth.gateway()]
    answers = in_parallel(lambda n: gateways[n % 2].get(f"/{kube.namespace}/web/alice/"), range(200))
    assert {(answer.status, answer.text.strip()) for answer in answers} == {(200, *names(kube.list("pods")))}


def test_50_keys_racing_for_10_pods_never_share_one(kube, berth):
    kube.create(nodeless_keyed_pool(scaling={"minInstances": 10, "maxInstances": 10}))
    berth.controller()
    with kube.watch("pods") as events:
        started(kube, 10)
        in_parallel(lambda n: kube.create(keyed_resource("web", f"key{n}")), range(50))
        reasons = ["Bound"] * 10 + ["PoolFull"] * 40
        eventually(lambda: sorted(condition(item).get("reason", "") for item in kube.list("kr")), equals=reasons)
    assert len({dig(item, "status.instance") for item in kube.list("kr")} - {None}) == 10
    assert max(len(claims(event["object"])) for event in events) == 1
    assert len(kube.list("pods")) == 10


def test_a_used_pod_is_not_handed_out_again_after_its_resource_vanished_unseen(kube, berth):
    kube.create(nodeless_keyed_pool(scaling={"maxInstances": 1}))
    controller = berth.controller()
    kube.create(keyed_resource("web", "alice"))
    (used,) = started(kube, 1)
    assert bound(kube, "alice")["instance"] == used
    controller.stop()
    kube.delete("kr", "web.alice")
    kube.create(keyed_resource("web", "bob"))
    controller.restart()
    eventually(lambda: not kube.find("pod", used))
    (fresh,) = started(kube, 1)
    assert bound(kube, "bob")["instance"] == fresh != used


def test_kill_9_keeps_every_binding_and_every_idle_timer(kube, berth):
    kube.create(nodeless_keyed_pool(reuse=True, keys={"perInstance": 5}, scaling={"minInstances": 4}))
    controller = berth.controller(ALONE)
    pods = started(kube, 4)
    keys = [f"key{n}" for n in range(18)]
    for key in keys:
        kube.create(keyed_resource("web", key))
    before = {key: bound(kube, key) for key in keys}
    assert len({status["epoch"] for status in before.values()}) == len(keys)
    controller.kill()
    kube.patch("kr", "web.key0", {"spec": {"idleTimeout": "4s"}})
    controller.restart()
    kube.create(keyed_resource("web", "late"))
    assert bound(kube, "late")["epoch"] > max(status["epoch"] for status in before.values())
    eventually(lambda: phase(kube, "key0"), equals="Released")
    assert {key: bound(kube, key) for key in keys[1:]} == {key: before[key] for key in keys[1:]}
    assert names(kube.list("pods")) == pods


def test_a_deleted_pool_takes_its_pods_and_resources_with_it(kube, berth):
    kube.create(keyed_pool())
    gateway = berth.run()
    assert gateway.get(f"/{kube.namespace}/web/alice/").status == 200
    kube.create(keyed_resource("web", "declared"))
    bound(kube, "declared")
    kube.delete("pool", "web")
    eventually(lambda: kube.list("pods") + kube.list("kr") + kube.list("networkpolicy"), equals=[], timeout=120)
    assert gateway.get(f"/{kube.namespace}/web/alice/").status == 404


def test_keys_are_packed_onto_the_fullest_instance(kube, berth):
    kube.create(nodeless_keyed_pool(reuse=True, keys={"perInstance": 4}, scaling={"minInstances": 3}))
    berth.controller()
    started(kube, 3)
    for n in range(6):
        kube.create(keyed_resource("web", f"key{n}"))
        bound(kube, f"key{n}")
    assert sorted(len(claims(pod)) for pod in kube.list("pods")) == [0, 2, 4]


def test_a_pod_whose_claims_reach_192_kib_is_full(kube, berth):
    kube.create(nodeless_keyed_pool(reuse=True, keys={"perInstance": 1000}, scaling={"minInstances": 2}))
    berth.controller()
    started(kube, 2)
    in_parallel(lambda n: kube.create(keyed_resource("web", f"{n:03}" + '"' * 253)), range(330), threads=8)
    eventually(lambda: {dig(item, "status.phase") for item in kube.list("kr")}, equals={"Ready"})
    fewer, more = sorted((claims(pod) for pod in kube.list("pods")), key=len)
    assert len(fewer) + len(more) == 330
    assert 170 * 1024 < len(json.dumps(more, separators=(",", ":"))) < 193 * 1024


def test_a_pod_that_loses_its_label_keeps_its_key(kube, berth):
    kube.create(nodeless_keyed_pool(scaling={"minInstances": 2, "maxInstances": 2}))
    controller = berth.controller()
    started(kube, 2)
    kube.create(keyed_resource("web", "alice"))
    status = bound(kube, "alice")
    for while_down in (False, True):
        if while_down:
            controller.stop()
        kube.patch("pod", status["instance"], {"metadata": {"labels": {"berth.dev/pool": None}}})
        if while_down:
            controller.restart()
        eventually(lambda: status["instance"] in names(kube.instances("web")))
        consistently(lambda: kube.get("kr", "web.alice")["status"], equals=status, duration=1)


def test_a_labelled_pod_without_the_pools_uid_is_no_instance(kube, berth):
    kube.create(nodeless_keyed_pool())
    labels = {"berth.dev/pool": "web", "berth.dev/state": "idle"}
    kube.create(bare_pod("impostor", UNSCHEDULABLE, labels=labels))
    started(kube, 1)
    berth.controller()
    kube.create(keyed_resource("web", "alice"))
    started(kube, 2)
    assert bound(kube, "alice")["instance"] != "impostor"
    assert "annotations" not in kube.get("pod", "impostor")["metadata"]


def test_a_key_on_an_orphaned_pod_moves_to_the_pool_that_takes_its_name(kube, berth):
    kube.create(nodeless_keyed_pool())
    berth.controller()
    kube.create(keyed_resource("web", "alice"))
    (orphan,) = started(kube, 1)
    bound(kube, "alice")
    kube.kubectl("delete", "pool", "web", "--cascade=orphan")
    assert bound(kube, "alice")["instance"] == orphan
    kube.create(nodeless_keyed_pool())
    eventually(lambda: not kube.find("pod", orphan))
    (fresh,) = started(kube, 1)
    assert bound(kube, "alice")["instance"] == fresh


def test_a_resource_that_cannot_be_bound_says_why_and_recovers(kube, berth):
    berth.controller()
    misnamed = keyed_resource("web", "Not A Label")
    right_name, misnamed["metadata"]["name"] = misnamed["metadata"]["name"], "web.h." + "0" * 32
    kube.create(misnamed)
    kube.create(keyed_resource("web", "early"))
    eventually(lambda: right_name in condition(kube.get("kr", "web.h." + "0" * 32))["message"])
    eventually(lambda: condition(kube.get("kr", "web.early"))["reason"], equals="PoolNotFound")
    kube.create(nodeless_keyed_pool())
    (pod,) = started(kube, 1)
    assert bound(kube, "early")["instance"] == pod


def test_create_never_serves_only_declared_keys(kube, berth):
    kube.create(keyed_pool(keys={"create": "Never"}))
    gateway = berth.run()
    assert gateway.get(f"/{kube.namespace}/web/alice/").status == 404
    assert kube.list("kr") + kube.list("pods") == []
    kube.create(keyed_resource("web", "alice"))
    assert gateway.get(f"/{kube.namespace}/web/alice/").status == 200


def test_keys_beyond_max_pending_get_429_and_those_that_wait_are_told_why(kube, berth):
    kube.create(nodeless_keyed_pool(keys={"maxPending": 2}, scaling={"maxInstances": 0}, gateway={"holdTimeout": "8s"}))
    gateway = berth.run()
    with ThreadPoolExecutor() as threads:
        waiting = [threads.submit(gateway.get, f"/{kube.namespace}/web/{key}/") for key in ("a", "b")]
        eventually(lambda: len(kube.list("kr")), equals=2)
        refused = gateway.get(f"/{kube.namespace}/web/c/")
    assert refused.status == 429
    assert "Retry-After" in refused.headers
    assert names(kube.list("kr")) == ["web.a", "web.b"]
    assert all(answer.result().status == 504 and "full" in answer.result().text for answer in waiting)
