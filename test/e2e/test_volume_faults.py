"""Claims that cannot be used: the key says why, the gateway says why, and nobody starts on an empty disk."""

import shutil

import pytest

from harness import SLEEPER, bare_pod, condition, dig, eventually, keyed_resource, merged
from harness.instances import add_full_quota, bound, names
from harness.volumes import CLAIM, claim_of, claims_of, key_labels, new_claim, send, shell, spare_claims, volume_pool


def bound_claim(kube, name, key):
    kube.create(new_claim(name, key_labels(key)))
    return eventually(lambda: dig(kube.get("pvc", name), "status.phase") == "Bound" and kube.get("pvc", name))


def static_disk(kube, cleanup, name, **spec):
    """A PersistentVolume of a class that is named after the namespace."""
    base = {
        "capacity": {"storage": "1Mi"},
        "accessModes": CLAIM["accessModes"],
        "storageClassName": kube.namespace,
        "hostPath": {"path": f"/tmp/hostpath_pv/{kube.namespace}-{name}", "type": "DirectoryOrCreate"},
    }
    metadata = {"name": f"{kube.namespace}-{name}"}
    kube.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": base | spec})
    cleanup.callback(kube.delete, "pv", metadata["name"])


def pending(kube, cleanup):
    kube.create(new_claim("disk", key_labels("alice"), storageClassName=kube.namespace))
    return lambda: static_disk(kube, cleanup, "late")


def in_another_zone(kube, cleanup):
    zone = {"key": f"example.com/{kube.namespace}", "operator": "Exists"}
    static_disk(kube, cleanup, "far", nodeAffinity={"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}})
    kube.create(new_claim("disk", key_labels("alice"), storageClassName=kube.namespace))
    cleanup.callback(kube.patch, "node", "node", {"metadata": {"labels": {zone["key"]: None}}})
    return lambda: kube.patch("node", "node", {"metadata": {"labels": {zone["key"]: "here"}}})


def terminating(kube, _):
    bound_claim(kube, "disk", "alice")
    kube.patch("pvc", "disk", {"metadata": {"finalizers": ["example.com/backup"]}})
    kube.delete("pvc", "disk")
    return lambda: kube.patch("pvc", "disk", {"metadata": {"finalizers": None}})


def lost(kube, _):
    disk = bound_claim(kube, "disk", "alice")["spec"]["volumeName"]
    kube.delete("pv", disk)
    eventually(lambda: not kube.find("pv", disk) or not kube.patch("pv", disk, {"metadata": {"finalizers": None}}))
    eventually(lambda: dig(kube.get("pvc", "disk"), "status.phase"), equals="Lost")
    return lambda: kube.delete("pvc", "disk")


def doubled(kube, _):
    bound_claim(kube, "disk", "alice")
    bound_claim(kube, "copy", "alice")
    return lambda: kube.delete("pvc", "copy")


def mislabelled(kube, _):
    claim = new_claim("disk", key_labels("alice\n"))
    kube.create(merged(claim, {"metadata": {"annotations": {"berth.dev/key": "alice"}}}))
    return lambda: kube.patch("pvc", "disk", {"metadata": {"labels": key_labels("alice")}})


@pytest.mark.parametrize(
    ("fault", "status", "reason", "words", "is_kept"),
    [
        (pending, 504, "VolumePending", "disk is Pending", True),
        (in_another_zone, 504, "Unschedulable", "node affinity", True),
        (terminating, 503, "VolumeTerminating", "disk is being deleted", False),
        (lost, 503, "VolumeLost", "disk has lost", False),
        (doubled, 503, "VolumeDoubled", "copy and disk", True),
        (mislabelled, 503, "VolumeInvalid", key_labels("alice")["berth.dev/key-hash"], True),
    ],
)
def test_a_claim_that_cannot_be_used_shows_its_cause(kube, berth, cleanup, fault, status, reason, words, is_kept):
    cure = fault(kube, cleanup)
    kube.create(volume_pool(scaling={"warm": {"min": 1}}, gateway={"holdTimeout": "2s"}))
    gateway = berth.run()
    kube.create(keyed_resource("web", "alice"))
    eventually(lambda: condition(kube.get("kr", "web.alice"))["reason"], equals=reason)
    assert words in condition(kube.get("kr", "web.alice"))["message"]
    answer = send(gateway, kube, "alice", "true")
    assert answer.status == status and words in answer.json()["message"]

    eventually(lambda: kube.instances("web", "idle"))
    eventually(lambda: shell(gateway, kube, "bob", "echo served"), equals="served")  # it may outlast the short hold
    eventually(lambda: condition(kube.get("pool", "web"))["reason"], equals="Ready")
    assert set(names(claims_of(kube, "alice"))) <= {"disk", "copy"}
    cure()
    assert (bound(kube, "alice")["volume"] == "disk") == is_kept


def test_a_quota_on_claims_stops_new_keys_and_no_other(kube, berth):
    bound_claim(kube, "disk", "alice")
    add_full_quota(kube, "disks", "persistentvolumeclaims", 1)
    kube.create(volume_pool(scaling={"maxInstances": 2}, gateway={"holdTimeout": "2s"}))
    gateway = berth.run()
    for key in ("bob", "cy"):
        kube.create(keyed_resource("web", key))
        eventually(lambda key=key: condition(kube.get("kr", f"web.{key}"))["reason"], equals="QuotaExceeded")
    answer = send(gateway, kube, "bob", "true")
    assert answer.status == 504 and "exceeded quota: disks" in answer.json()["message"]

    kube.create(keyed_resource("web", "alice"))
    assert bound(kube, "alice")["volume"] == "disk"
    kube.delete("quota", "disks")
    assert bound(kube, "bob")["volume"] == claim_of(kube, "bob")


def test_a_wake_that_a_quota_on_pods_refuses_says_so_and_recovers(kube, berth):
    bound_claim(kube, "disk", "alice")
    add_full_quota(kube, "q", "pods", 0)
    kube.create(volume_pool())
    berth.controller()
    kube.create(keyed_resource("web", "alice"))
    eventually(lambda: condition(kube.get("kr", "web.alice"))["reason"], equals="QuotaExceeded")
    kube.delete("quota", "q")
    assert bound(kube, "alice")["volume"] == "disk"


def test_a_wake_whose_pod_name_is_taken_says_so_and_recovers(kube, berth):
    kube.create(volume_pool(scaling={"warm": {"min": 1}}))
    berth.controller()
    bound_claim(kube, "web-home", "alice")
    kube.create(bare_pod("web-home", SLEEPER))
    kube.create(keyed_resource("web", "alice"))
    eventually(lambda: "exists" in condition(kube.get("kr", "web.alice"))["message"])
    kube.delete("pod", "web-home")
    assert bound(kube, "alice")["volume"] == "web-home"


def test_a_controller_that_may_not_see_claims_starts_no_key(kube, berth, proxy):
    kube.create(volume_pool(scaling={"warm": {"min": 1}}))
    proxy.refuse(403, "Forbidden", resource="persistentvolumeclaims")
    gateway = berth.run(kubeconfig=proxy.kubeconfig)
    answer = send(gateway, kube, "alice", "true")
    assert (answer.status, answer.json()["reason"]) == (503, "VolumeUnusable") and "VolumesForbidden" in answer.text
    eventually(lambda: condition(kube.get("pool", "web"))["reason"], equals="VolumesForbidden")


def test_a_spare_whose_claim_is_deleted_is_replaced(kube, berth):
    kube.create(volume_pool(scaling={"warm": {"min": 1}}))
    berth.controller()
    (spare,) = eventually(lambda: names(kube.instances("web", "idle")))
    kube.delete("pvc", spare)
    eventually(
        lambda: names(spare_claims(kube)) == names(kube.instances("web", "idle")) != [] and not kube.find("pod", spare)
    )


def test_a_class_that_waits_for_the_first_consumer_works(kube, berth, cleanup):
    storage_class = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    kube.create(
        {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": kube.namespace},
            **storage_class,
        }
    )
    cleanup.callback(kube.delete, "sc", kube.namespace)
    for name in "abc":
        static_disk(kube, cleanup, name)
    kube.create(new_claim("unbound", key_labels("bob"), storageClassName=kube.namespace))
    kube.create(volume_pool(keys={"idleTimeout": "2s", "volume": {"claim": {"storageClassName": kube.namespace}}}))
    gateway = berth.run()
    for key in ("alice", "bob"):
        shell(gateway, kube, key, f"echo {key} >note")
    eventually(lambda: kube.list("pods"), equals=[])
    assert [shell(gateway, kube, key, "cat note") for key in ("alice", "bob")] == ["alice", "bob"]


def test_a_claim_with_a_data_source_starts_as_a_copy(kube, berth, cleanup):
    """The cluster has no CSI driver, so the test clones the source as one would: into a disk that names the claim."""
    source = {"kind": "PersistentVolumeClaim", "name": "golden"}
    kube.create(new_claim("golden", key_labels("author")))
    kube.create(volume_pool(keys={"volume": {"claim": {"storageClassName": kube.namespace, "dataSource": source}}}))
    gateway = berth.run()
    shell(gateway, kube, "author", "echo welcome >readme")

    kube.create(keyed_resource("web", "alice"))
    (clone,) = eventually(lambda: spare_claims(kube))
    assert clone["spec"]["dataSource"] == source | {"apiGroup": None}
    eventually(lambda: condition(kube.get("kr", "web.alice"))["reason"], equals="VolumePending")
    disks = f"/proc/{int((kube.state / 'pid').read_text())}/root"
    golden = kube.get("pv", kube.get("pvc", "golden")["spec"]["volumeName"])["spec"]["hostPath"]["path"]
    shutil.copytree(disks + golden, f"{disks}/tmp/hostpath_pv/{kube.namespace}-clone")
    static_disk(kube, cleanup, "clone", claimRef={"namespace": kube.namespace, "name": clone["metadata"]["name"]})
    assert shell(gateway, kube, "alice", "cat readme; echo mine >readme") == "welcome"
    assert shell(gateway, kube, "author", "cat readme") == "welcome"
