"""Pools that are deleted and made again, backups that are restored, and objects that Git manages."""

import pytest

from harness import ALONE, condition, consistently, dig, eventually, in_parallel, keyed_resource, rooms_pool
from harness.instances import app_log, bound, follow_log, names, nodeless_keyed_pool, phase, started


def as_restored(item):
    """What Velero keeps of an object."""
    metadata = {name: value for name, value in item["metadata"].items() if name in ("name", "labels", "annotations")}
    return {name: value for name, value in item.items() if name != "status"} | {"metadata": metadata}


def test_a_key_is_never_bound_anew_under_the_owner_that_the_collector_is_about_to_delete_it_for(kube, berth):
    spec = rooms_pool(keys={"closeWindow": "0s"})
    old = kube.create(spec)["metadata"]["uid"]
    gateway = berth.run()
    keys = [f"key{n}" for n in range(90)]

    def epochs():
        answers = in_parallel(lambda key: gateway.get(f"/{kube.namespace}/rooms/{key}/"), keys, threads=16)
        assert {answer.status for answer in answers} == {200}
        return [answer.headers["Berth-Epoch"] for answer in answers]

    epochs()
    pods = names(kube.list("pods"))
    with kube.watch("kr") as events:
        kube.delete("pool", "rooms")
        kube.create(spec)
        # Without its pod, the old Pool's keys would be bound anew long before the collector has reached them all.
        kube.delete("pod", pods[0], grace=1)
        eventually(lambda: not kube.find("pod", pods[0]))
        second = eventually(epochs)
        eventually(lambda: all(dig(item, "metadata.ownerReferences.0.uid") != old for item in kube.list("kr")))
        assert epochs() == second
    doomed = [event["object"] for event in events if dig(event, "object.metadata.ownerReferences.0.uid") == old]
    assert doomed and {dig(item, "status.instance") for item in doomed} <= {None, *pods}


@pytest.mark.parametrize("controller_runs", [True, False])
def test_restored_pods_are_removed_before_their_keys_are_bound_again(kube, berth, controller_runs):
    kube.create(rooms_pool(keys={"perInstance": 1, "closeWindow": "3s"}, scaling={"warm": {"min": 1}}))
    controller = berth.controller(ALONE)
    kube.create(keyed_resource("rooms", "alice"))
    before = bound(kube, "alice", "rooms")
    eventually(lambda: len(kube.instances("rooms")), equals=2)
    kinds = ("pod", "kr", "controllerrevision", "pool")
    backup = {kind: [kube.get(kind, name) for name in names(kube.list(kind))] for kind in kinds}
    controller.kill()
    kube.delete("pool", "rooms")
    kube.delete_all("kr")
    kube.delete_all("pods", grace=1)
    eventually(lambda: [item for kind in kinds for item in kube.list(kind)], equals=[])

    if controller_runs:
        controller.start()
    for item in backup["pod"]:
        kube.create(as_restored(item))
    eventually(lambda: app_log(kube, before["instance"], event="start"))
    log = follow_log(kube, before["instance"])
    for item in backup["controllerrevision"] + backup["kr"] + backup["pool"]:
        kube.create(as_restored(item))
    if not controller_runs:
        controller.start()
    after = bound(kube, "alice", "rooms")
    assert after["epoch"] > before["epoch"]
    (construct,) = eventually(lambda: app_log(kube, after["instance"], event="begin", call="construct"))
    assert [line["event"] for line in log()] == ["start", "stop"] and log()[-1]["time"] <= construct["time"]
    eventually(lambda: not set(names(backup["pod"])) & set(names(kube.list("pods"))))
    owner = kube.get("pool", "rooms")["metadata"]["uid"]
    eventually(
        lambda: [dig(item, "metadata.ownerReferences.0.uid") for item in kube.list("controllerrevision")] == [owner]
    )


@pytest.mark.parametrize("labels", [{"berth.dev/pool": None}, {}], ids=["and its label", "alone"])
def test_a_pod_that_loses_its_owner_is_left_alone(kube, berth, labels):
    kube.create(nodeless_keyed_pool(scaling={"minInstances": 1}))
    controller = berth.controller(ALONE)
    (ready,) = started(kube, 1)
    taken_out = {"metadata": {"ownerReferences": None, "labels": labels}}
    kube.patch("pod", ready, taken_out)
    (starting,) = eventually(lambda: set(names(kube.list("pods"))) - {ready})
    kube.patch("pod", starting, taken_out)
    controller.restart()
    eventually(lambda: len(kube.list("pods")), equals=3)
    consistently(lambda: {ready, starting} <= set(names(kube.list("pods"))))


def test_a_busy_pod_that_loses_its_owner_gives_up_its_key_and_its_protection_and_is_left_alone(kube, berth):
    kube.create(nodeless_keyed_pool(reuse=True, disruption={"protectBusy": True}))
    berth.controller()
    kube.create(keyed_resource("web", "alice"))
    (pod,) = started(kube, 1)
    eventually(lambda: "berth.dev/protected" in kube.get("pod", pod)["metadata"]["labels"])
    kube.patch("pod", pod, {"metadata": {"ownerReferences": None}})
    started(kube, 2)
    assert bound(kube, "alice")["instance"] != pod
    eventually(lambda: "berth.dev/protected" not in kube.get("pod", pod)["metadata"]["labels"])
    consistently(lambda: pod in names(kube.instances("web")))


def test_a_declared_key_has_no_owner_and_loses_the_one_that_an_earlier_version_gave_it(kube, berth):
    pool = kube.create(nodeless_keyed_pool(scaling={"minInstances": 2}))["metadata"]
    owner = {"apiVersion": "berth.dev/v1alpha1", "kind": "Pool", "name": "web", "uid": pool["uid"], "controller": True}
    adopted = keyed_resource("web", "adopted")
    adopted["metadata"]["ownerReferences"] = [owner]
    kube.create(adopted)
    kube.create(keyed_resource("web", "declared"))
    berth.controller()
    started(kube, 2)
    assert bound(kube, "adopted") and bound(kube, "declared")

    def owners():
        return [dig(item, "metadata.ownerReferences") for item in kube.list("kr")]

    eventually(owners, equals=[None, None])
    consistently(owners, equals=[None, None])


def test_a_pool_that_is_deleted_without_its_dependents_leaves_its_declared_keys(kube, berth):
    kube.create(nodeless_keyed_pool())
    berth.controller()
    kube.create(keyed_resource("web", "declared"))
    eventually(lambda: kube.list("pods"))
    kube.kubectl("delete", "pool/web", "--cascade=orphan")
    eventually(lambda: condition(kube.get("kr", "web.declared"))["reason"], equals="PoolNotFound")
    consistently(lambda: phase(kube, "declared"), equals="Pending")
