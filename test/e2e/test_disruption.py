"""Drains, node autoscalers and lost nodes, on a cluster with two nodes."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ALONE, ApiError, condition, dig, eventually, keyed_resource, rooms_pool
from harness.instances import app_log, bound, event_reasons, evict, follow_log, names, nodeless_keyed_pool, started
from harness.traffic import steady_traffic
from harness.work import finished, status_of, task, worker_pool

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
EVICTABLE, PROTECTED, UNMARKED = (None, "true", None), ("true", "false", "true"), (None, None, None)
ON_NODE2 = {
    "weight": 100,
    "preference": {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["node2"]}]},
}
PREFERS_NODE2 = {
    "spec": {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [ON_NODE2]}}}
}


@pytest.fixture(scope="module")
def cluster(two_nodes):
    return two_nodes


@pytest.fixture(autouse=True)
def both_nodes_take_pods(cluster):
    cluster.restore_node2()
    cluster.kube.patch("node", "node2", {"spec": {"unschedulable": None, "taints": None}})
    eventually(lambda: condition(cluster.kube.get("node", "node2"))["status"], equals="True")
    eventually(lambda: not dig(cluster.kube.get("node", "node2"), "spec.taints"))


def marks(pod):
    annotations = pod["metadata"]["annotations"]
    label = pod["metadata"]["labels"].get("berth.dev/protected")
    return label, annotations.get(SAFE_TO_EVICT), annotations.get(DO_NOT_DISRUPT)


def nodes_of(kube, pool="rooms", state=""):
    return sorted(dig(pod, "spec.nodeName", "") for pod in kube.instances(pool, state))


def can_be_evicted(kube, pod):
    try:
        evict(kube, pod, dry_run=True)
    except ApiError as error:
        assert error.status == 429
        return False
    return True


def disruption_ready(kube, pool):
    return condition(kube.get("pool", pool), "DisruptionReady").get("reason")


def test_a_drain_takes_spares_at_once_and_a_protected_key_at_its_deadline(kube, berth):
    spec = {"keys": {"perInstance": 1, "closeWindow": "2s"}, "scaling": {"warm": {"min": 1}}}
    kube.create(rooms_pool(template=PREFERS_NODE2, disruption={"protectBusy": True, "deadline": "20s"}, **spec))
    controller, gateway = berth.controller(ALONE), berth.gateway()
    busy = gateway.get(f"/{kube.namespace}/rooms/alice/").headers["Berth-Instance"]
    eventually(lambda: nodes_of(kube, state="idle") + nodes_of(kube, state="busy"), equals=["node2", "node2"])
    eventually(lambda: disruption_ready(kube, "rooms"), equals="WatchingNodes")
    (spare,) = names(kube.instances("rooms", "idle"))
    log = follow_log(kube, busy)

    with (
        steady_traffic(lambda: gateway.get(f"/{kube.namespace}/rooms/alice/?delay=100"), threads=2) as answers,
        ThreadPoolExecutor() as threads,
    ):
        cordoned_at = time.time()
        drain = threads.submit(kube.kubectl, "drain", "node2", "--pod-selector=berth.dev/pool=rooms", "--timeout=120s")
        eventually(lambda: nodes_of(kube, state="idle"), equals=["node"])
        assert spare not in names(kube.instances("rooms")) and busy in names(kube.instances("rooms", "busy"))
        # The deadline outlasts its leader.
        eventually(lambda: "berth.dev/cordoned-since" in kube.get("pod", busy)["metadata"]["annotations"])
        since = kube.get("pod", busy)["metadata"]["annotations"]["berth.dev/cordoned-since"]
        with kube.watch("pods") as events:
            controller.restart()
            assert "disruption budget" in drain.result().stderr
        shown = (event["object"]["metadata"] for event in events if event["object"]["metadata"]["name"] == busy)
        assert {metadata["annotations"]["berth.dev/cordoned-since"] for metadata in shown} == {since}
        eventually(lambda: answers[-1].headers["Berth-Instance"] != busy)

    assert {answer.status for answer in answers} == {200}
    home = bound(kube, "alice", "rooms")["instance"]
    assert kube.get("pod", home)["spec"]["nodeName"] == "node" and not kube.find("pod", busy)
    (close,) = log(event="begin", call="close")
    assert close["time"] / 1000 >= cordoned_at + 20
    assert [(line["event"], line.get("call"), line.get("status")) for line in log()[-4:]] == [
        ("end", "request", 200),
        ("begin", "close", None),
        ("end", "close", 200),
        ("stop", None, None),
    ]
    assert close["time"] < app_log(kube, home, call="construct")[0]["time"]
    eventually(lambda: "DisruptionDeadlinePassed" in event_reasons(kube, "rooms"))


@pytest.mark.parametrize("taint", ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"])
def test_an_autoscalers_taint_moves_new_work_away_and_lets_a_task_finish(kube, berth, taint):
    kube.create(worker_pool(slots=5, template=PREFERS_NODE2, disruption={"protectBusy": True}))
    berth.controller()
    kube.create(task("long", handler="async", payload="?delay=600000"))
    pod = eventually(lambda: status_of(kube, "long")["location"] and status_of(kube, "long")["instance"])
    eventually(lambda: marks(kube.get("pod", pod)), equals=PROTECTED)
    eventually(lambda: not can_be_evicted(kube, pod))
    kube.patch("node", "node2", {"spec": {"taints": [{"key": taint, "effect": "NoSchedule"}]}})
    eventually(lambda: "berth.dev/cordoned-since" in kube.get("pod", pod)["metadata"]["annotations"])
    kube.create(task("new"))
    assert kube.get("pod", finished(kube, "new")["instance"])["spec"]["nodeName"] == "node"
    assert status_of(kube, "long")["phase"] == "Running"
    kube.patch("btask", "long", {"spec": {"cancel": True}})
    eventually(lambda: not kube.find("pod", pod))


def test_a_cordon_replaces_an_instance_that_serves_requests_new_before_old_and_can_be_taken_back(kube, berth):
    plain = {"keys": None, "gateway": {"key": {"from": "None"}}, "scaling": {"minInstances": 1, "maxInstances": 1}}
    kube.create(rooms_pool(template=PREFERS_NODE2, disruption={}, **plain))
    kube.create(rooms_pool("keyed", template=PREFERS_NODE2, disruption={}))
    kube.create(rooms_pool("indifferent", template=PREFERS_NODE2, scaling={"minInstances": 1}))
    gateway = berth.run()
    home = gateway.get(f"/{kube.namespace}/keyed/alice/").headers["Berth-Instance"]
    eventually(lambda: nodes_of(kube, state="idle") + nodes_of(kube, "indifferent", "idle"), equals=["node2"] * 2)
    with kube.watch("pods", "berth.dev/pool=rooms") as events:
        kube.kubectl("cordon", "node2")
        eventually(lambda: nodes_of(kube), equals=["node"])
    states = [
        (dig(event, "object.spec.nodeName"), event["object"]["metadata"]["labels"]["berth.dev/state"])
        for event in events
    ]
    assert states.index(("node", "idle")) < states.index(("node2", "draining"))
    assert nodes_of(kube, "indifferent") == ["node2"]

    kube.kubectl("uncordon", "node2")
    eventually(lambda: "berth.dev/cordoned-since" not in kube.get("pod", home)["metadata"]["annotations"])
    assert gateway.get(f"/{kube.namespace}/keyed/bob/").headers["Berth-Instance"] == home


def test_marks_follow_the_pool_and_its_keys_and_a_templates_own_annotation_wins(kube, berth):
    spec = {"reuse": True, "scaling": {"minInstances": 1}, "disruption": {"protectBusy": True}}
    kube.create(nodeless_keyed_pool(**spec))
    kube.create(nodeless_keyed_pool("own", **spec))
    kube.patch("pool", "own", {"spec": {"template": {"metadata": {"annotations": {SAFE_TO_EVICT: "no"}}}}})
    berth.controller()
    eventually(lambda: disruption_ready(kube, "web"), equals="WatchingNodes")
    assert marks(eventually(lambda: kube.instances("web"))[0]) == EVICTABLE
    (pod,), (own,) = started(kube, 1), started(kube, 1, "own")
    with kube.watch("pods", "berth.dev/pool=web") as events:
        kube.create(keyed_resource("web", "alice"))
        kube.create(keyed_resource("own", "alice"))
        assert bound(kube, "alice") and bound(kube, "alice", "own")
        assert marks(eventually(lambda: events)[0]["object"]) == PROTECTED, "the claim and the mark are one write"
    assert marks(kube.get("pod", own)) == ("true", "no", "true")
    eventually(lambda: not can_be_evicted(kube, pod))
    kube.delete("kr", "web.alice")
    eventually(lambda: marks(kube.get("pod", pod)), equals=EVICTABLE)
    assert can_be_evicted(kube, pod)

    for name in ("web", "own"):
        kube.patch("pool", name, {"spec": {"disruption": None}})
    eventually(lambda: [marks(kube.get("pod", name)) for name in (pod, own)], equals=[UNMARKED, (None, "no", None)])
    eventually(lambda: kube.list("pdb"), equals=[])
    eventually(lambda: disruption_ready(kube, "web"), equals=None)


def test_without_access_to_nodes_nothing_is_protected_and_the_pool_says_so(kube, berth, proxy):
    proxy.refuse(403, "Forbidden", resource="nodes")
    kube.create(nodeless_keyed_pool(disruption={"protectBusy": True}))
    berth.controller(kubeconfig=proxy.kubeconfig)
    kube.create(keyed_resource("web", "alice"))
    started(kube, 1)
    eventually(lambda: disruption_ready(kube, "web"), equals="NodesForbidden")
    pod = bound(kube, "alice")["instance"]
    assert marks(kube.get("pod", pod)) == EVICTABLE and can_be_evicted(kube, pod)
    proxy.clear()
    eventually(lambda: marks(kube.get("pod", pod)), equals=PROTECTED)
    eventually(lambda: disruption_ready(kube, "web"), equals="WatchingNodes")


def test_a_node_that_is_cut_off_keeps_its_keys_unless_they_may_fail_over(cluster, kube, berth):
    spec = {"template": PREFERS_NODE2, "gateway": {"holdTimeout": "3s"}}
    kube.create(rooms_pool("waits", keys={"idleTimeout": "1h"}, **spec))
    kube.create(rooms_pool("moves", keys={"idleTimeout": "1h", "failoverAfter": "2s"}, **spec))
    kube.create(rooms_pool("spare", scaling={"warm": {"min": 1}, "maxInstances": 1}, **spec))
    gateway = berth.run()
    for name in ("waits", "moves"):
        kube.create(keyed_resource(name, "alice"))
    before = {name: bound(kube, "alice", name) for name in ("waits", "moves")}
    eventually(
        lambda: nodes_of(kube, "spare", "idle") + nodes_of(kube, "waits") + nodes_of(kube, "moves"),
        equals=["node2"] * 3,
    )

    cluster.cut_node2()
    eventually(lambda: nodes_of(kube, "moves", "busy"), equals=["node"], timeout=150)
    moved = eventually(lambda: (answer := gateway.get(f"/{kube.namespace}/moves/alice/")).status == 200 and answer)
    assert int(moved.headers["Berth-Epoch"]) > before["moves"]["epoch"]
    eventually(lambda: nodes_of(kube, "spare", "idle"), equals=["node"])
    eventually(lambda: condition(kube.get("kr", "waits.alice"))["reason"], equals="InstanceNotReady")
    assert gateway.get(f"/{kube.namespace}/waits/alice/").status == 504

    cluster.restore_node2()
    back = eventually(lambda: (answer := gateway.get(f"/{kube.namespace}/waits/alice/")).status == 200 and answer)
    assert (back.headers["Berth-Instance"], int(back.headers["Berth-Epoch"])) == (
        before["waits"]["instance"],
        before["waits"]["epoch"],
    )
    eventually(lambda: condition(kube.get("kr", "waits.alice"))["reason"], equals="Bound")
