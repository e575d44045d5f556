"""Plain kubectl and Kubernetes' own controllers can scale a pool, wait for its rollout, and find its keys and Tasks."""

import pytest

from harness import (
    ALONE,
    UNSCHEDULABLE,
    ApiError,
    condition,
    consistently,
    dig,
    eventually,
    keyed_pool,
    keyed_resource,
    merged,
    pool,
)
from harness.instances import bound, evict, nodeless_keyed_pool, set_ready, start_pending, started
from harness.work import task

RUN = {"handlers": [{"name": "run", "exec": {"command": ["true"]}}]}
NEXT = {"spec": {"template": {"metadata": {"labels": {"version": "next"}}}}}


def row(kube, name):
    """The columns of `kubectl get pool`, as the API server fills them."""
    heading, values = kube.kubectl("get", "pool", name).stdout.splitlines()
    return dict(zip(heading.split(), values.split(), strict=False))


def waiting(kube, name):
    status = kube.get("pool", name)["status"]
    return status["waitingKeys"], status["queuedTasks"]


def rolled_out(kube):
    found = condition(kube.get("pool", "web"), "RolledOut")
    return found.get("status"), found.get("reason")


def wait_for_rollout(kube, timeout):
    return kube.kubectl("wait", "pool/web", "--for=condition=RolledOut", f"--timeout={timeout}", check=False)


def test_kubectl_scales_a_pool_that_has_no_scaling_section_up_to_its_maximum(kube, berth):
    kube.create(pool(template=UNSCHEDULABLE))
    berth.controller()
    kube.kubectl("scale", "pool/web", "--replicas=2")
    pods = started(kube, 2)

    def scale():
        return kube.request("GET", kube.path("pool", "web", "scale"))

    eventually(lambda: scale()["status"]["replicas"], equals=2)
    selected = kube.list("pods", scale()["status"]["selector"])
    assert sorted(pod["metadata"]["name"] for pod in selected) == pods

    refusal = kube.kubectl("scale", "pool/web", "--replicas=101", check=False)
    assert refusal.returncode and "spec.scaling.minInstances" in refusal.stderr
    assert "must not be above maxInstances" in refusal.stderr
    assert scale()["spec"]["replicas"] == 2


def test_the_budget_protects_a_busy_instance_alone_at_any_scale(kube, berth):
    kube.create(keyed_pool(disruption={"protectBusy": True}, scaling={"warm": {"min": 1}}))
    kube.create(keyed_resource("web", "alice"))
    berth.controller()
    busy = bound(kube, "alice")["instance"]
    for replicas in (0, 3):
        kube.kubectl("scale", "pool/web", f"--replicas={replicas}")
        eventually(lambda: len(kube.instances("web", "idle")), equals=max(replicas - 1, 1))
        eventually(lambda: dig(kube.get("pod", busy), "metadata.labels").get("berth.dev/protected"))
        with pytest.raises(ApiError, match="disruption budget"):
            evict(kube, busy, dry_run=True)
        evict(kube, kube.instances("web", "idle")[0]["metadata"]["name"], dry_run=True)


def test_a_horizontal_pod_autoscaler_sets_the_minimum_and_accepts_the_selector(kube, berth):
    autoscalers = f"/apis/autoscaling/v2/namespaces/{kube.namespace}/horizontalpodautoscalers"
    berth.controller()
    for name, least in [("low", 2), ("enough", 1)]:
        kube.create(pool(name, UNSCHEDULABLE, scaling={"minInstances": 1}))
        eventually(lambda name=name: dig(kube.get("pool", name), "status.selector"))
        target = {"apiVersion": "berth.dev/v1alpha1", "kind": "Pool", "name": name}
        spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": 3}
        kube.request("POST", autoscalers, {"metadata": {"name": name}, "spec": spec})
    eventually(lambda: len(kube.instances("low")), equals=2)
    # It asks for the pods' metrics only with a good selector. This cluster has no metrics server to answer.
    eventually(
        lambda: condition(kube.request("GET", f"{autoscalers}/enough"), "ScalingActive").get("reason"),
        equals="FailedGetResourceMetric",
    )


def test_kubectl_waits_for_the_rollout_of_the_last_edit(kube, berth):
    kube.create(pool(template=UNSCHEDULABLE, rollout={"progressDeadline": "1s"}))
    controller = berth.controller(ALONE)
    eventually(lambda: rolled_out(kube), equals=("True", "ScaledToZero"))
    kube.patch("pool", "web", {"spec": {"scaling": {"minInstances": 1}}})
    eventually(lambda: rolled_out(kube), equals=("False", "Starting"))
    started(kube, 1)
    eventually(lambda: rolled_out(kube), equals=("True", "Complete"))

    # No controller has seen this edit, so the condition still holds, but for the generation before.
    controller.stop()
    kube.patch("pool", "web", NEXT)
    assert rolled_out(kube) == ("True", "Complete")
    assert "timed out" in wait_for_rollout(kube, "1s").stderr

    berth.controller(ALONE)
    eventually(lambda: rolled_out(kube), equals=("False", "ProgressDeadlineExceeded"))
    assert wait_for_rollout(kube, "0").returncode
    start_pending(kube)
    assert wait_for_rollout(kube, "60s").returncode == 0
    eventually(lambda: [dig(pod, "metadata.labels.version") for pod in kube.list("pods")], equals=["next"])


def test_the_columns_count_what_waits_and_cost_no_write_at_rest(kube, berth):
    kube.create(nodeless_keyed_pool(scaling={"maxInstances": 1}, tasks=RUN))
    for name in ("big", "small"):
        queued = merged(RUN, {"queues": [{"name": "jobs"}]})
        kube.create(pool(name, UNSCHEDULABLE, gateway=None, tasks=queued, scaling={"maxInstances": 0}))
    for key in ("a", "b", "c"):
        kube.create(keyed_resource("web", key))
    for item in (task("own", pool="big"), task("shared", queue="jobs"), task("keyed", pool="web", key="c")):
        kube.create(item)
    controller = berth.controller()
    names = ("web", "big", "small")
    eventually(lambda: [waiting(kube, name) for name in names], equals=[(3, 1), (0, 2), (0, 1)])
    assert row(kube, "web").items() >= {"MAX": "1", "WAITING": "3", "QUEUED": "1"}.items()
    assert controller.metric("berth_pool_queued_tasks", pool="big") == 2

    kube.delete("btask", "keyed")
    kube.delete("btask", "shared")
    set_ready(kube, eventually(lambda: kube.instances("web"))[0]["metadata"]["name"])
    eventually(lambda: [waiting(kube, name) for name in names], equals=[(2, 0), (0, 1), (0, 0)])
    eventually(lambda: condition(kube.get("pool", "web"))["reason"], equals="PoolFull")

    def versions():
        return [item["metadata"]["resourceVersion"] for item in kube.list("pools")]

    consistently(versions, equals=versions())


def test_keys_and_tasks_are_selected_by_pool_key_and_phase(kube):
    if int(kube.request("GET", "/version")["minor"]) < 31:
        pytest.skip("Kubernetes 1.30 drops selectableFields")
    bob, other = (kube.create(keyed_resource(name, "bob@example.com"))["metadata"]["name"] for name in ("web", "other"))
    kube.create(keyed_resource("web", "alice"))
    kube.patch("kr", other, {"status": {"phase": "Pending"}}, "status")
    for item in (task("keyed", pool="web", key="bob@example.com"), task("shared", queue="jobs")):
        kube.create(item)
    kube.patch("btask", "shared", {"status": {"phase": "Running"}}, "status")

    def select(kind, fields):
        return kube.kubectl("get", kind, f"--field-selector={fields}", "-o=jsonpath={.items[*].metadata.name}").stdout

    assert select("kr", "spec.pool=web,spec.key=bob@example.com") == bob
    assert select("kr", "status.phase=Pending") == other
    assert select("btask", "spec.pool=web,spec.key=bob@example.com") == "keyed"
    assert select("btask", "status.phase=Running") == "shared"
