"""A volume per key: first visits, wakes, room in the pool, and what outlives what."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ApiError, bare_pod, condition, consistently, dig, eventually, in_parallel, keyed_resource, merged
from harness.instances import bound, names
from harness.volumes import (
    CLAIM,
    claim_of,
    claims_of,
    count_runs,
    disk_template,
    key_labels,
    new_claim,
    put_to_sleep,
    send,
    shell,
    spare_claims,
    stamp,
    volume_pool,
)

WARM = {"warm": {"min": 1}}


def test_a_first_visit_is_warm_and_the_next_finds_its_files(kube, berth, proxy):
    kube.create(volume_pool(scaling=WARM))
    gateway = berth.run(kubeconfig=proxy.kubeconfig)
    (spare,) = eventually(lambda: names(kube.instances("web", "idle")))

    first = send(gateway, kube, "Ann%20L%C3%A9e", "echo dear diary >note")
    assert (first.status, first.headers["Berth-Instance"]) == (200, spare)
    (claim,) = claims_of(kube, "Ann Lée")
    assert claim["metadata"]["labels"] == key_labels("Ann Lée") and "ownerReferences" not in claim["metadata"]
    assert claim["metadata"]["annotations"]["berth.dev/key"] == "Ann Lée"
    adoption = proxy.seen(verb="patch", resource="persistentvolumeclaims", status=200)[0]
    ready = proxy.seen(verb="patch", resource="keyedresources/status")[0]
    assert adoption.ended <= ready.at and dig(ready.json, "status.phase") == "Ready"
    header, row = kube.kubectl("get", "kr").stdout.splitlines()
    assert row[header.index("VOLUME") :].split()[0] == claim["metadata"]["name"]

    kube.patch("pool", "web", {"spec": {"keys": {"idleTimeout": "3s"}}})
    eventually(lambda: not kube.find("pod", spare) and not kube.list("kr"))
    assert shell(gateway, kube, "bob", "ls") == ""
    assert shell(gateway, kube, "Ann%20L%C3%A9e", "cat note") == "dear diary"
    assert names(claims_of(kube, "Ann Lée")) == [claim["metadata"]["name"]]


def test_a_pod_with_a_volume_always_has_a_grace_period(kube, berth):
    kube.create(
        volume_pool(template=merged(disk_template(), {"spec": {"terminationGracePeriodSeconds": 0}}), scaling=WARM)
    )
    berth.controller()
    assert eventually(lambda: kube.list("pods"))[0]["spec"]["terminationGracePeriodSeconds"] == 1


@pytest.mark.parametrize("close", [None, {"exec": {"command": ["true"]}}], ids=["without close", "with close"])
def test_a_request_that_races_the_close_sees_what_the_app_wrote_on_sigterm(kube, berth, close):
    kube.create(volume_pool(template=disk_template(linger=3), keys={"close": close, "closeWindow": "0s"}, scaling=WARM))
    gateway = berth.run()
    shell(gateway, kube, "alice", "true")
    pod = bound(kube, "alice")["instance"]
    kube.delete("kr", "web.alice")
    eventually(lambda: dig(kube.get("pod", pod), "metadata.deletionTimestamp"))
    assert count_runs(shell(gateway, kube, "alice", "cat .runs")) == 2


def test_construct_runs_after_the_adoption_and_again_on_each_wake(kube, berth, proxy):
    construct = {"exec": {"command": ["sh", "-c", "echo $BERTH_EPOCH >>/data/epochs"]}}
    kube.create(volume_pool(keys={"construct": construct}, scaling=WARM))
    gateway = berth.run(kubeconfig=proxy.kubeconfig)
    with proxy.delay_writes(2, verb="patch", resource="persistentvolumeclaims", times=1) as adoption:
        first = send(gateway, kube, "alice", "true").headers["Berth-Epoch"]
    assert adoption.requests[0].ended <= proxy.seen(verb="exec")[0].at
    put_to_sleep(kube, "alice")
    second = send(gateway, kube, "alice", "cat epochs")
    assert second.text.split() == [first, second.headers["Berth-Epoch"]] and int(second.text.split()[1]) > int(first)


def test_the_data_outlives_the_resource_the_pool_and_berth(kube, berth):
    spec = volume_pool(scaling=WARM)
    kube.create(spec)
    gateway = berth.run()
    shell(gateway, kube, "alice", "echo kept >note")
    claim = claim_of(kube, "alice")
    put_to_sleep(kube, "alice")
    assert shell(gateway, kube, "alice", "cat note") == "kept"

    kube.kubectl("delete", "pool/web", "--cascade=foreground")
    eventually(lambda: names(kube.list("pvc")), "the spares' claims to go", equals=[claim])
    kube.create(spec)
    assert eventually(lambda: shell(gateway, kube, "alice", "cat note")) == "kept"

    gateway.stop()
    kube.delete("pool", "web")
    kube.delete_all("leases")
    eventually(lambda: kube.list("pods") + kube.list("kr"), equals=[])
    kube.create(spec)
    assert count_runs(shell(berth.run(), kube, "alice", "cat .runs")) == 4
    assert claim_of(kube, "alice") == claim


def test_a_claim_that_is_labelled_by_hand_is_used(kube, berth):
    kube.create(new_claim("imported.from.elsewhere", {}))
    writer = bare_pod("import", disk_template(command=["sh", "-c", "echo imported >/data/note"]))
    source = {"name": "data", "persistentVolumeClaim": {"claimName": "imported.from.elsewhere"}}
    kube.create(merged(writer, {"spec": {"volumes": [source], "restartPolicy": "Never"}}))
    kube.create(volume_pool(scaling=WARM))
    gateway = berth.run()
    eventually(lambda: dig(kube.get("pod", "import"), "status.phase"), equals="Succeeded")
    labels = key_labels("alice")
    labels["berth.dev/key-hash"] = labels["berth.dev/key-hash"].upper()
    kube.patch("pvc", "imported.from.elsewhere", {"metadata": {"labels": labels}})
    assert shell(gateway, kube, "alice", "cat note") == "imported"
    assert bound(kube, "alice")["volume"] == claim_of(kube, "alice") == "imported.from.elsewhere"


def test_deleting_a_claim_is_how_a_key_starts_afresh(kube, berth):
    kube.create(volume_pool(scaling=WARM))
    kube.create(keyed_resource("web", "declared", idleTimeout="1s"))
    gateway = berth.run()
    in_parallel(lambda key: shell(gateway, kube, key, "touch old"), ["asleep", "awake", "declared"])
    put_to_sleep(kube, "asleep")
    eventually(lambda: dig(kube.get("kr", "web.declared"), "status.phase"), equals="Released")
    assert kube.get("kr", "web.declared")["status"]["volume"] == claim_of(kube, "declared")
    old = [claim_of(kube, key) for key in ("asleep", "awake", "declared")]
    for name in old:
        kube.delete("pvc", name)
    eventually(lambda: not set(old) & set(names(kube.list("pvc"))))
    eventually(lambda: "volume" not in kube.get("kr", "web.declared")["status"])
    for key in ("asleep", "awake"):
        assert eventually(lambda key=key: shell(gateway, kube, key, "ls; echo empty")) == "empty"


def test_a_new_claim_spec_replaces_the_spares_and_leaves_every_key_alone(kube, berth):
    kube.create(volume_pool(scaling={"warm": {"min": 2}}))
    gateway = berth.run()
    in_parallel(lambda key: shell(gateway, kube, key, "touch old"), ["asleep", "awake"])
    put_to_sleep(kube, "asleep")
    awake = bound(kube, "awake")

    def sizes(claims):
        return [dig(claim, "spec.resources.requests.storage") for claim in claims]

    kube.patch(
        "pool", "web", {"spec": {"keys": {"volume": {"claim": {"resources": {"requests": {"storage": "2Mi"}}}}}}}
    )
    eventually(lambda: sizes(spare_claims(kube)), equals=["2Mi", "2Mi"])
    assert [shell(gateway, kube, key, "ls") for key in ("asleep", "awake", "new")] == ["old", "old", ""]
    assert [sizes(claims_of(kube, key)) for key in ("asleep", "awake", "new")] == [["1Mi"], ["1Mi"], ["2Mi"]]
    assert bound(kube, "awake") == awake


def test_waking_keys_count_toward_the_limit_and_spares_make_way(kube, berth):
    sleepers = ["ann", "bob", "cy"]
    for key in sleepers:
        kube.create(new_claim(key, key_labels(key)))
    kube.create(volume_pool(scaling={"maxInstances": 2, "warm": {"min": 2}}))
    gateway = berth.run()
    eventually(lambda: len(kube.instances("web", "idle")), equals=2)
    live = set(names(kube.instances("web")))
    with kube.watch("pods") as events, ThreadPoolExecutor() as executor:
        shell(gateway, kube, "ann", "true")
        eventually(lambda: len(spare_claims(kube)), equals=1)
        shell(gateway, kube, "bob", "true")
        third = executor.submit(shell, gateway, kube, "cy", "echo served")
        eventually(lambda: condition(kube.get("kr", "web.cy"))["reason"], equals="PoolFull")
        put_to_sleep(kube, "ann")
        assert third.result() == "served"
    for event in events:
        metadata = event["object"]["metadata"]
        (live.discard if "deletionTimestamp" in metadata else live.add)(metadata["name"])
        assert len(live) <= 2
    assert {bound(kube, key)["instance"] for key in ("bob", "cy")} == live


def test_a_broken_rollout_locks_no_sleeping_key_out(kube, berth):
    kube.create(volume_pool())
    gateway = berth.run()
    shell(gateway, kube, "alice", "echo kept >note")
    put_to_sleep(kube, "alice")
    kube.patch("pool", "web", {"spec": {"template": disk_template(image="missing:1", imagePullPolicy="Never")}})
    assert shell(gateway, kube, "alice", "cat note") == "kept"
    eventually(lambda: condition(kube.get("pool", "web"))["reason"], equals="ErrImageNeverPull")


def test_a_pool_that_gains_volumes_gives_no_key_a_spare_without_one(kube, berth):
    plain = volume_pool(template=disk_template(volumeMounts=[]), keys={"volume": None}, scaling=WARM)
    kube.create(plain)
    gateway = berth.run()
    eventually(lambda: kube.instances("web", "idle"))
    kube.create(new_claim("waiting", key_labels("alice")))
    kube.patch("pool", "web", {"spec": volume_pool()["spec"]})
    eventually(lambda: dig(kube.get("pool", "web"), "status.observedGeneration"), equals=2)
    in_parallel(lambda key: shell(gateway, kube, key, "true"), ["alice", "bob"])
    assert [bound(kube, key)["volume"] for key in ("alice", "bob")] == ["waiting", claim_of(kube, "bob")]


def test_sleeping_keys_cost_no_traffic(kube, berth, proxy):
    in_parallel(lambda n: kube.create(new_claim(f"c{n}", key_labels(f"k{n}"), storageClassName="")), range(50), 8)
    kube.create(volume_pool(keys={"volume": {"retainFor": "1h"}}))
    berth.controller(kubeconfig=proxy.kubeconfig)
    eventually(lambda: all(map(stamp, kube.list("pvc"))))

    def writes():
        return len(proxy.seen(verb="write", resource="persistentvolumeclaims", status=200))

    eventually(lambda: writes() >= 50)
    consistently(writes, equals=50)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"keys": {"failoverAfter": "1m"}}, "two running pods on one volume"),
        ({"reuse": True}, "does not go with spec.reuse"),
        ({"keys": {"perInstance": 2}}, "needs spec.reuse"),
        ({"keys": {"volume": {"claim": {"volumeName": "shared"}}}}, "every key the same disk"),
        ({"keys": {"volume": {"claim": None}}}, "claim: Required"),
        ({"keys": {"volume": {"retainFor": "30d"}}}, "must be a duration"),
        ({"keys": {"volume": {"retainFor": "0s"}}}, "must be a duration"),
    ],
)
def test_an_unsafe_pool_is_refused(module_kube, change, message):
    with pytest.raises(ApiError, match=message):
        module_kube.create(volume_pool(**change), dry_run=True)


def test_a_pool_says_what_is_wrong_with_its_volume(kube, berth):
    defined = merged(disk_template(), {"spec": {"volumes": [{"name": "data", "emptyDir": {}}]}})
    kube.create(volume_pool("unmounted", disk_template(volumeMounts=[])))
    kube.create(volume_pool("defined", defined))
    kube.create(volume_pool("typo", keys={"volume": {"claim": CLAIM | {"storageClass": "fast"}}}, scaling=WARM))
    berth.controller()
    for name, reason, words in [
        ("unmounted", "Invalid", 'no container of the template mounts "data"'),
        ("defined", "Invalid", "which Berth adds"),
        ("typo", "InvalidClaim", 'unknown field "spec.storageClass"'),
    ]:
        eventually(lambda name=name: condition(kube.get("pool", name))["reason"], equals=reason)
        assert words in condition(kube.get("pool", name))["message"]
    kube.patch("pool", "typo", {"spec": {"keys": {"volume": {"claim": {"storageClass": None}}}}})
    eventually(lambda: condition(kube.get("pool", "typo"))["reason"], equals="Ready")
