"""Crashes, late watches and races while a key takes over its spare's claim."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ALONE, condition, consistently, dig, eventually, in_parallel, keyed_resource
from harness.instances import bound, names
from harness.volumes import claim_of, claims_of, key_labels, new_claim, put_to_sleep, shell, spare_claims, volume_pool
from harness.webhook import ALLOW, Webhook, deny

CLAIMS = "persistentvolumeclaims"


def assert_tidy(kube, keys):
    """Each key has one claim, and every other claim is that of a spare which exists."""

    def tidy():
        pods = sorted(pod["metadata"]["uid"] for pod in kube.instances("web", "idle"))
        assert sorted(claim["metadata"]["labels"]["berth.dev/spare-of"] for claim in spare_claims(kube)) == pods
        assert len({claim_of(kube, key) for key in keys}) == len(keys) == len(kube.list("pvc")) - len(pods)
        return True

    eventually(tidy)


STEPS = {
    "the spare's pod": {"verb": "create", "resource": "pods"},
    "the spare's claim": {"verb": "create", "resource": CLAIMS},
    "the key on the pod": {"verb": "patch", "resource": "pods", "where": lambda request: b"alice" in request.body},
    "the adoption": {"verb": "patch", "resource": CLAIMS},
    "the status": {
        "verb": "patch",
        "resource": "keyedresources/status",
        "where": lambda request: b'"Bound"' in request.body,
    },
}


@pytest.mark.parametrize("step", STEPS)
def test_kill_9_before_and_after_each_write_of_a_first_visit_leaves_one_claim(kube, berth, proxy, step):
    kube.create(volume_pool())
    gateway = berth.gateway()
    with ThreadPoolExecutor() as executor:
        answer = executor.submit(shell, gateway, kube, "alice", "echo kept >note")
        with proxy.fail(503, **STEPS[step]) as before:
            controller = berth.controller(ALONE, kubeconfig=proxy.kubeconfig)
            eventually(lambda: before.hits)
            controller.kill()
        with proxy.hold_answers(times=1, **STEPS[step]) as after:
            controller.start()
            eventually(lambda: after.requests[0].status)
            controller.kill()
        controller.start()
        answer.result()
    assert_tidy(kube, ["alice"])
    put_to_sleep(kube, "alice")
    assert shell(gateway, kube, "alice", "cat note") == "kept"


@pytest.mark.parametrize("pod_goes", [False, True], ids=["its resource goes", "its pod goes"])
def test_a_dead_leaders_late_adoption_gives_no_key_a_second_claim(kube, berth, proxy, pod_goes):
    kube.create(volume_pool(scaling={"warm": {"min": 2}}))
    dead = berth.controller(ALONE, kubeconfig=proxy.kubeconfig)
    eventually(lambda: len(kube.instances("web", "idle")), equals=2)
    with proxy.hold(verb="patch", resource=CLAIMS, times=1) as late:
        kube.create(keyed_resource("web", "alice"))
        doubtful = eventually(lambda: late.requests[0].name)
        dead.kill()
        kube.delete("kr", "web.alice")
        if pod_goes:
            kube.delete("pod", doubtful)
            eventually(lambda: not kube.find("pod", doubtful))
        kube.create(keyed_resource("web", "alice"))
        with proxy.refuse(403, "Forbidden", verb="delete", resource=CLAIMS):
            berth.controller(ALONE, kubeconfig=proxy.kubeconfig)
            eventually(lambda: "has to be deleted first" in condition(kube.get("kr", "web.alice"))["message"])
            assert claims_of(kube, "alice") == []
        volume = bound(kube, "alice")["volume"]
    assert eventually(lambda: late.requests[0].status) in (404, 409)
    assert claim_of(kube, "alice") == volume != doubtful
    assert_tidy(kube, ["alice"])


def test_a_claim_that_a_late_watch_has_not_shown_is_still_the_keys(kube, berth, proxy):
    kube.create(volume_pool(scaling={"warm": {"min": 1}}))
    berth.controller(kubeconfig=proxy.kubeconfig)
    gateway = berth.gateway()
    eventually(lambda: kube.instances("web", "idle"))
    with proxy.delay_watches(4, resource=CLAIMS):
        kube.create(new_claim("restored", key_labels("alice")))
        shell(gateway, kube, "alice", "true")
    assert bound(kube, "alice")["volume"] == "restored"
    assert proxy.seen(verb="patch", resource=CLAIMS, where=lambda request: request.name != "restored"), "no adoption"
    assert_tidy(kube, ["alice"])


def test_a_leader_that_dies_with_a_late_watch_starts_no_key_on_an_empty_claim(kube, berth, proxy):
    kube.create(volume_pool(scaling={"warm": {"min": 1}}))
    dead = berth.controller(ALONE, kubeconfig=proxy.kubeconfig)
    (spare,) = eventually(lambda: names(kube.instances("web", "idle")))
    proxy.delay_watches(60, resource=CLAIMS)
    kube.create(new_claim("restored", key_labels("alice")))
    kube.create(keyed_resource("web", "alice"))
    eventually(lambda: len(claims_of(kube, "alice")), equals=2)
    dead.kill()
    berth.controller(ALONE)
    eventually(lambda: condition(kube.get("kr", "web.alice"))["reason"], equals="VolumeDoubled")
    kube.delete("pvc", spare)
    assert bound(kube, "alice")["volume"] == "restored"


def test_a_claim_that_has_gone_to_another_key_unseen_is_not_mounted(kube, berth, proxy):
    kube.create(volume_pool(scaling={"warm": {"min": 1}}))
    berth.controller(kubeconfig=proxy.kubeconfig)
    gateway = berth.gateway()
    shell(gateway, kube, "alice", "touch secret")
    put_to_sleep(kube, "alice")
    with proxy.delay_watches(4, resource=CLAIMS):
        metadata = {"labels": key_labels("bob"), "annotations": {"berth.dev/key": "bob"}}
        kube.patch("pvc", claim_of(kube, "alice"), {"metadata": metadata})
        assert shell(gateway, kube, "alice", "ls") == ""
    assert shell(gateway, kube, "bob", "ls") == "secret"


def test_racing_gateways_late_watches_and_lost_answers_give_each_key_one_claim(kube, berth, proxy):
    keys = [f"key{n}" for n in range(5)]
    kube.create(volume_pool(scaling={"warm": {"min": 2}}))
    berth.controller(kubeconfig=proxy.kubeconfig)
    gateways = [berth.gateway(), berth.gateway()]
    proxy.delay_watches(0.7, resource=CLAIMS)
    proxy.delay_watches(0.3, resource="pods")
    proxy.lose_answers(verb="patch", resource=CLAIMS, times=3)
    proxy.lose_answers(verb="create", resource=CLAIMS, times=2)
    visits = [(gateway, key) for key in keys for gateway in gateways * 3]
    in_parallel(lambda visit: shell(visit[0], kube, visit[1], f"echo {visit[1]} >>visitors"), visits)
    assert [shell(gateways[0], kube, key, "cat visitors").split() for key in keys] == [[key] * 6 for key in keys]
    assert_tidy(kube, keys)


def test_a_wake_whose_pod_create_commits_late_starts_no_second_pod(kube, berth, proxy):
    kube.create(new_claim("disk", key_labels("alice")))
    kube.create(volume_pool())
    dead = berth.controller(ALONE, kubeconfig=proxy.kubeconfig)
    with proxy.hold(verb="create", resource="pods", times=1) as late:
        kube.create(keyed_resource("web", "alice"))
        eventually(lambda: late.hits)
        dead.kill()
        berth.controller(ALONE)
        instance = bound(kube, "alice")["instance"]
    assert eventually(lambda: late.requests[0].status) == 409
    assert names(kube.list("pods")) == [instance]


def test_a_wake_keeps_its_room_for_as_long_as_its_pod_may_come(kube, berth, proxy):
    kube.create(new_claim("disk", key_labels("alice")))
    kube.create(volume_pool(scaling={"maxInstances": 1}))
    berth.controller(kubeconfig=proxy.kubeconfig)
    with proxy.hold(verb="create", resource="pods", times=1) as late:
        kube.create(keyed_resource("web", "alice"))
        eventually(lambda: late.hits)
        kube.delete("kr", "web.alice")
        kube.create(keyed_resource("web", "bob"))
        consistently(lambda: len(proxy.seen(verb="create", resource="pods")), equals=1, duration=3)
    assert eventually(lambda: late.requests[0].status) == 201
    assert bound(kube, "bob")["volume"] != "disk"


def test_a_key_whose_adoption_is_refused_says_so_and_does_not_start(kube, berth, cleanup):
    def review(request):
        return deny("labels are frozen") if "berth.dev/key-hash" in dig(request, "object.metadata.labels") else ALLOW

    webhook = cleanup.enter_context(Webhook(kube, review, resources=[CLAIMS], operations=["UPDATE"]))
    kube.create(volume_pool())
    berth.controller()
    kube.create(keyed_resource("web", "alice"))
    eventually(lambda: condition(kube.get("kr", "web.alice"))["reason"], equals="VolumeUpdateRefused")
    consistently(lambda: "labels are frozen" in condition(kube.get("kr", "web.alice"))["message"])
    webhook.review = lambda _: ALLOW
    assert bound(kube, "alice")["volume"] == claim_of(kube, "alice")
