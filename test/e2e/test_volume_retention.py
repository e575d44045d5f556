"""retainFor deletes the claim of a key that has been closed that long, and no other."""

import time
from datetime import datetime

from harness import condition, consistently, dig, eventually, keyed_resource
from harness.instances import bound, event_reasons
from harness.volumes import claim_of, claims_of, key_labels, new_claim, put_to_sleep, shell, stamp, volume_pool
from harness.work import task

CLAIMS = "persistentvolumeclaims"
LONG_AGO = "2020-01-01T00:00:00Z"


def retaining(duration, **spec):
    return volume_pool(keys={"volume": {"retainFor": duration}}, **spec)


def closed_long_ago(kube, key):
    uid = kube.create(new_claim(key, key_labels(key)))["metadata"]["uid"]
    subject = ".".join([uid, *key_labels(key).values()])
    kube.patch(
        "pvc", key, {"metadata": {"annotations": {"berth.dev/closed-at": LONG_AGO, "berth.dev/closed-for": subject}}}
    )
    eventually(lambda: dig(kube.get("pvc", key), "status.phase"), equals="Bound")


def stays(kube, name):
    return "deletionTimestamp" not in kube.get("pvc", name)["metadata"]


def test_only_a_claim_whose_key_has_been_closed_that_long_is_deleted(kube, berth):
    kube.create(retaining("4s"))
    kube.create(new_claim("no-key", {"berth.dev/pool": "web"}))
    kube.create(new_claim("no-pool", key_labels("alice", "gone")))
    gateway = berth.run()
    shell(gateway, kube, "awake", "true")
    shell(gateway, kube, "alice", "true")
    name = claim_of(kube, "alice")
    consistently(lambda: stays(kube, name), duration=5)
    with kube.watch("pvc", f"berth.dev/key-hash={key_labels('alice')['berth.dev/key-hash']}") as events:
        asked_at = time.time()
        kube.delete("kr", "web.alice")
        eventually(lambda: not claims_of(kube, "alice"))
    deleted = next(event["object"] for event in events if "deletionTimestamp" in event["object"]["metadata"])
    closed_at = datetime.fromisoformat(stamp(deleted)).timestamp()
    # The time of a deletion is cut to whole seconds.
    assert asked_at <= closed_at < datetime.fromisoformat(deleted["metadata"]["deletionTimestamp"]).timestamp() - 3
    assert all(stays(kube, other) for other in (claim_of(kube, "awake"), "no-key", "no-pool"))
    eventually(lambda: "VolumeExpired" in event_reasons(kube, "web"))


def test_a_key_that_waits_to_wake_keeps_its_claim(kube, berth):
    closed_long_ago(kube, "alice")
    closed_long_ago(kube, "bob")
    kube.create(retaining("1h", scaling={"maxInstances": 0}))
    kube.create(keyed_resource("web", "alice"))
    berth.controller()
    eventually(lambda: not claims_of(kube, "bob"))
    eventually(lambda: condition(kube.get("kr", "web.alice"))["reason"], equals="PoolFull")
    eventually(lambda: not stamp(kube.get("pvc", "alice")))
    assert stays(kube, "alice")


def test_a_key_that_only_a_task_waits_for_keeps_its_claim(kube, berth, proxy):
    closed_long_ago(kube, "alice")
    closed_long_ago(kube, "bob")
    kube.create(retaining("1h", tasks={"handlers": [{"name": "run", "exec": {"command": ["true"]}}]}))
    kube.create(task("job", pool="web", key="alice", handler="run"))
    with proxy.fail(503, verb="create", resource="keyedresources") as failures:
        berth.controller(kubeconfig=proxy.kubeconfig)
        eventually(lambda: failures.hits and not claims_of(kube, "bob"))
    assert bound(kube, "alice")["volume"] == "alice"


def test_the_time_starts_again_for_a_claim_that_is_imported_again_or_for_another_key(kube, berth):
    closed_long_ago(kube, "alice")
    closed_long_ago(kube, "bob")
    kube.patch("pvc", "alice", {"metadata": {"labels": dict.fromkeys(key_labels("alice"))}})
    kube.patch("pvc", "bob", {"metadata": {"labels": key_labels("cy")}})
    kube.create(retaining("1h"))
    berth.controller()
    eventually(lambda: stamp(kube.get("pvc", "bob")) != LONG_AGO)
    kube.patch("pvc", "alice", {"metadata": {"labels": key_labels("alice")}})
    eventually(lambda: stamp(kube.get("pvc", "alice")) != LONG_AGO)
    assert stays(kube, "alice") and stays(kube, "bob")


def test_a_wake_that_a_late_watch_has_not_shown_keeps_its_claim(kube, berth, proxy):
    closed_long_ago(kube, "alice")
    kube.create(volume_pool())
    berth.controller(kubeconfig=proxy.kubeconfig)
    eventually(lambda: condition(kube.get("pool", "web")))
    with proxy.delay_watches(5, resource="keyedresources"):
        kube.create(keyed_resource("web", "alice"))
        kube.patch("pool", "web", {"spec": retaining("1h")["spec"]})
        assert bound(kube, "alice")["volume"] == "alice"
    assert not proxy.seen(verb="delete", resource=CLAIMS)


def test_a_delete_that_arrives_after_the_wake_fails(kube, berth, proxy):
    closed_long_ago(kube, "alice")
    kube.create(retaining("1h"))
    with proxy.hold(verb="delete", resource=CLAIMS) as late:
        berth.controller(kubeconfig=proxy.kubeconfig)
        eventually(lambda: late.hits)
        kube.create(keyed_resource("web", "alice"))
        assert bound(kube, "alice")["volume"] == "alice"
    assert eventually(lambda: late.requests[0].status) == 409 and stays(kube, "alice")


def test_a_restored_claim_is_found_and_its_time_starts_again(kube, berth):
    kube.create(volume_pool())
    first = berth.run()
    shell(first, kube, "alice", "echo kept >note")
    put_to_sleep(kube, "alice")
    first.stop()
    (backup,) = claims_of(kube, "alice")
    name, disk = backup["metadata"]["name"], backup["spec"]["volumeName"]
    kube.patch("pv", disk, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    kube.delete("pool", "web")
    kube.delete("pvc", name)
    eventually(lambda: kube.list("pvc"), equals=[])

    # A restore gives new UIDs. The disk stays reserved by name, or another test's claim could take it.
    kube.patch("pv", disk, {"spec": {"claimRef": {"uid": None, "resourceVersion": None}}})
    restored = new_claim(name, backup["metadata"]["labels"], **backup["spec"])
    annotations = {
        key: value for key, value in backup["metadata"]["annotations"].items() if key.startswith("berth.dev/")
    }
    restored["metadata"]["annotations"] = annotations | {"berth.dev/closed-at": LONG_AGO}
    kube.create(restored)
    kube.create(retaining("1h"))
    second = berth.run()
    eventually(lambda: stamp(kube.get("pvc", name)) > stamp(backup))
    assert shell(second, kube, "alice", "cat note") == "kept"
    kube.patch("pv", disk, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})
