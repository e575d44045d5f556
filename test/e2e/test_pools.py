"""A pool's size, its failures, and what it says about them."""

import socket

import pytest

from harness import (
    SLEEPER,
    UNSCHEDULABLE,
    ApiError,
    bare_pod,
    condition,
    consistently,
    dig,
    eventually,
    in_parallel,
    keyed_pool,
    keyed_resource,
    merged,
    pool,
    shell_template,
    with_container,
)
from harness.instances import add_full_quota, bound, names, nodeless_keyed_pool, set_ready, start_pending, started


def test_dead_and_deleted_pods_are_replaced(kube, berth):
    kube.create(pool(template=UNSCHEDULABLE, scaling={"minInstances": 3}))
    berth.controller()
    failed, deleted, kept = started(kube, 3)
    kube.patch("pod", failed, {"status": {"phase": "Failed", "reason": "Evicted"}}, "status")
    kube.delete("pod", deleted)
    eventually(lambda: not kube.find("pod", failed))
    assert set(started(kube, 3)) & {failed, deleted, kept} == {kept}
    kube.kubectl("wait", "--for=condition=Ready", "pool/web", "--timeout=60s")


def test_the_template_reaches_the_pod_whole(kube, berth):
    spec = {"automountServiceAccountToken": None, "terminationGracePeriodSeconds": 5000000000000001}
    copied = {"berth.dev/used": "true", "berth.dev/attempts": "[]"}
    metadata = {"labels": {"team": "a"}, "annotations": {"note": "é\0", **copied}}
    template = merged(UNSCHEDULABLE, {"metadata": metadata, "spec": spec})
    kube.create(pool("p" * 63, template, scaling={"minInstances": 1}))
    berth.controller()
    (pod,) = eventually(lambda: kube.list("pods"))
    assert len(pod["metadata"]["name"]) == 63
    assert pod["metadata"]["labels"]["team"] == "a"
    own = {
        "berth.dev/port": "8080",
        "berth.dev/containers": "app",
        "berth.dev/uid": dig(pod, "metadata.ownerReferences.0.uid"),
    }
    assert pod["metadata"]["annotations"] == {"note": "é\0", **own}
    assert pod["spec"]["terminationGracePeriodSeconds"] == 5000000000000001
    assert pod["spec"]["automountServiceAccountToken"] is False


def quota(kube):
    add_full_quota(kube, "none", "pods", 0)


def restricted(kube):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    kube.patch("namespace", kube.namespace, {"metadata": {"labels": labels}})


def dead_webhook(kube):
    webhook = {
        "name": "dead.berth.dev",
        "clientConfig": {"service": {"namespace": kube.namespace, "name": "absent"}},
        "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": kube.namespace}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    uid = kube.get("namespace", kube.namespace)["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "Namespace", "name": kube.namespace, "uid": uid}
    body = {"metadata": {"name": kube.namespace, "ownerReferences": [owner]}, "webhooks": [webhook]}
    kube.request("POST", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", body)

    def refuses():
        try:
            kube.create(bare_pod("trial", SLEEPER), dry_run=True)
        except ApiError as error:
            return error.status == 500
        return False

    eventually(refuses)


CAUSES = {
    "webhook": (SLEEPER, dead_webhook, "CreateRefused", "failed calling webhook"),
    "image": (
        with_container(SLEEPER, image="absent:1", imagePullPolicy="Never"),
        None,
        "ErrImageNeverPull",
        "absent:1",
    ),
    "crash": (with_container(SLEEPER, command=["false"]), None, "CrashLoopBackOff|ContainerExited", "app"),
    "node": (merged(SLEEPER, {"spec": {"nodeSelector": {"no": "such"}}}), None, "Unschedulable", "node affinity"),
    "quota": (SLEEPER, quota, "QuotaExceeded", "exceeded quota: none"),
    "security": (SLEEPER, restricted, "PodSecurityViolation", "allowPrivilegeEscalation"),
    "typo": (
        with_container(SLEEPER, comand=["true"]),
        None,
        "InvalidTemplate",
        'unknown field "spec.containers[0].comand"',
    ),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_the_pool_and_the_waiting_key_name_the_cause(kube, berth, cause):
    template, prepare, reasons, words = CAUSES[cause]
    if prepare:
        prepare(kube)
    probed = [
        container | {"readinessProbe": {"tcpSocket": {"port": 1}}} for container in template["spec"]["containers"]
    ]
    kube.create(keyed_pool(template=merged(template, {"spec": {"containers": probed}})))
    controller = berth.controller()

    def named(kind, name):
        ready = condition(kube.get(kind, name))
        return ready["status"] == "False" and ready["reason"] in reasons.split("|") and words in ready["message"]

    with kube.watch("pods") as events:
        kube.create(keyed_resource("web", "alice"))
        eventually(lambda: named("pool", "web") and named("kr", "web.alice"))
        eventually(lambda: [event for event in kube.events("web") if words in event["message"]])
        assert sum(words in line for line in kube.kubectl("get", "berth").stdout.splitlines()) == 2
    assert len({event["object"]["metadata"]["uid"] for event in events}) <= 1
    assert controller.metrics()[f'berth_pool_ready{{namespace="{kube.namespace}",pool="web"}}'] == 0


def test_pods_that_keep_failing_are_replaced_with_backoff(kube, berth):
    kube.create(pool(template=UNSCHEDULABLE, scaling={"minInstances": 1}))
    berth.controller()
    for _ in range(5):
        (pod,) = eventually(lambda: names(kube.instances("web")))
        kube.patch("pod", pod, {"status": {"phase": "Failed", "reason": "OutOfcpu", "message": "no room"}}, "status")
        eventually(lambda pod=pod: not kube.find("pod", pod))
    # After the fifth failure the pause is 8 s.
    consistently(lambda: kube.list("pods"), equals=[], duration=2)
    eventually(lambda: condition(kube.get("pool", "web"))["message"], equals="pods keep failing: no room")
    eventually(lambda: kube.list("pods"))


def test_an_invalid_pool_gets_a_condition_and_affects_no_other(kube, berth):
    auth = {"mode": "Token", "publicKeys": [{"pem": "-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----\n"}]}
    kube.create(nodeless_keyed_pool("broken", gateway={"auth": auth}, scaling={"minInstances": 1}))
    kube.create(nodeless_keyed_pool(scaling={"minInstances": 1}))
    berth.controller()
    started(kube, 1)
    ready = eventually(lambda: condition(kube.get("pool", "broken")))
    assert (ready["status"], ready["reason"]) == ("False", "Invalid")
    assert "spec.gateway.auth.publicKeys[0].pem" in ready["message"]
    assert kube.instances("broken") == []
    kube.patch("pool", "broken", {"spec": {"gateway": {"auth": {"mode": "None", "publicKeys": None}}}})
    started(kube, 1, "broken")


def test_the_network_policy_follows_the_pool(kube, berth):
    kube.create(pool())
    berth.controller()
    berths = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": kube.namespace}},
        "podSelector": {"matchLabels": {"app.kubernetes.io/name": "berth"}},
    }
    wanted = {
        "podSelector": {"matchLabels": {"berth.dev/pool": "web"}},
        "policyTypes": ["Ingress"],
        "ingress": [{"from": [berths]}],
    }
    eventually(lambda: kube.get("networkpolicy", "berth-web")["spec"], equals=wanted)
    tampering = {"ingress": [{}], "egress": [{}], "podSelector": {"matchLabels": {"other": "x"}}}
    kube.patch("networkpolicy", "berth-web", {"spec": tampering})
    eventually(lambda: kube.get("networkpolicy", "berth-web")["spec"], equals=wanted)
    kube.patch("pool", "web", {"spec": {"networkPolicy": "None"}})
    eventually(lambda: kube.list("networkpolicy"), equals=[])


def test_spares_grow_with_the_rate_of_claims_and_shrink_after_it(kube, berth):
    scaling = {"warm": {"min": 1, "max": 4}, "scaleDownDelay": "1s", "scaleToZeroAfter": "3s"}
    kube.create(nodeless_keyed_pool(scaling=scaling))
    berth.controller()
    in_parallel(lambda n: kube.create(keyed_resource("web", f"key{n}")), range(20))
    # A slow start is what makes spares worth their cost.
    consistently(lambda: kube.instances("web", "busy"), equals=[], duration=2)
    eventually(lambda: start_pending(kube) and len(kube.instances("web", "idle")), equals=4)
    assert all(bound(kube, f"key{n}") for n in range(20))
    kube.delete_all("kr")
    eventually(lambda: len(start_pending(kube)), equals=1)


def test_berth_probes_a_starting_pod_before_the_kubelet_does(kube, berth):
    # The kubelet's first probe fails, and its next is an hour away.
    probe = {"httpGet": {"path": "/", "port": "http"}, "periodSeconds": 3600}
    script = "hostname >/var/www/index.html; sleep 4; exec httpd -f -p 8080 -h /var/www"
    template = shell_template(script, readinessProbe=probe, ports=[{"name": "http", "containerPort": 8080}])
    kube.create(pool(template=template))
    assert berth.run().get(f"/{kube.namespace}/web/").status == 200
    (pod,) = kube.list("pods")
    assert "berth.dev/probed" in pod["metadata"]["annotations"]


def test_berths_probe_stops_counting_if_the_kubelet_never_agrees(kube, berth, cleanup):
    listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    probe = {"tcpSocket": {"port": listener.getsockname()[1]}, "periodSeconds": 1}
    template = merged(with_container(SLEEPER, readinessProbe=probe), {"spec": {"schedulerName": "nobody"}})
    kube.create(pool(template=template, scaling={"minInstances": 1}))
    berth.controller()
    (pod,) = eventually(lambda: names(kube.list("pods")))
    running = {"name": "app", "state": {"running": {}}, "ready": False, "restartCount": 0, "image": "", "imageID": ""}
    set_ready(kube, pod, ready=False)
    kube.patch("pod", pod, {"status": {"containerStatuses": [running]}}, "status")
    eventually(lambda: dig(kube.get("pool", "web"), "status.ready"), equals=1)
    eventually(lambda: dig(kube.get("pool", "web"), "status.ready"), equals=0)


@pytest.mark.parametrize("controller_runs", [True, False])
def test_a_namespace_with_100_active_resources_is_deleted(kube, berth, controller_runs):
    name = f"{kube.namespace[-50:].strip('-')}-doomed"
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    doomed = kube.within(name)
    eventually(lambda: doomed.find("serviceaccount", "default"))
    doomed.create(nodeless_keyed_pool(reuse=True, keys={"perInstance": 50}, scaling={"minInstances": 2}))
    controller = berth.controller(f"--namespace={name}")
    started(doomed, 2)
    in_parallel(lambda n: doomed.create(keyed_resource("web", f"key{n}")), range(100), threads=8)
    eventually(lambda: {dig(item, "status.phase") for item in doomed.list("kr")}, equals={"Ready"})
    if not controller_runs:
        controller.kill()
    kube.delete("namespace", name)
    eventually(lambda: not kube.find("namespace", name), timeout=120)


def test_one_pools_hanging_creates_do_not_stop_another_from_growing(kube, berth, proxy):
    berth.controller(kubeconfig=proxy.kubeconfig)
    with proxy.hold(verb="create", resource="pods", where=lambda request: b'"slow-' in request.body) as held:
        for n in range(10):
            kube.create(pool(f"slow-{n}", UNSCHEDULABLE, scaling={"minInstances": 1}))
        eventually(lambda: held.hits >= 10)
        kube.create(pool(template=UNSCHEDULABLE, scaling={"minInstances": 3}))
        eventually(lambda: len(kube.instances("web")), equals=3, timeout=25)
    eventually(lambda: len(kube.list("pods")), equals=13)
