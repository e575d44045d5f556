"""While a pool has room and pods can start, waiting work is served, and what cannot proceed says why: G9."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from harness import (
    ALONE,
    HTTPD,
    SLEEPER,
    UNSCHEDULABLE,
    bare_pod,
    condition,
    consistently,
    dig,
    eventually,
    keyed_pool,
    keyed_resource,
    merged,
    pool,
    rooms_pool,
    with_container,
)
from harness.instances import (
    bound,
    claims,
    event_reasons,
    names,
    nodeless_keyed_pool,
    phase,
    set_ready,
    start_pending,
    started,
)
from harness.traffic import steady_traffic
from harness.webhook import ALLOW, Webhook, deny
from harness.work import add_fault, finished, ready_pods, status_of, task, worker_pool


def declare(kube, key, name="web", **spec):
    kube.create(keyed_resource(name, key, **spec))
    return bound(kube, key, name)["instance"]


def relabel(kube, version):
    kube.patch("pool", "web", {"spec": {"template": {"metadata": {"labels": {"version": version}}}}})


def test_a_full_pool_of_old_busy_instances_still_takes_new_keys(kube, berth):
    scaling = {"maxInstances": 2, "scaleDownDelay": "1s"}
    kube.create(nodeless_keyed_pool(reuse=True, keys={"perInstance": 2}, scaling=scaling))
    berth.controller()
    with steady_traffic(lambda: start_pending(kube), pause=0.2):
        old = {declare(kube, key) for key in ("a", "gone", "b")}
        kube.delete("kr", "web.gone")
        relabel(kube, "2")
        eventually(lambda: dig(kube.get("pool", "web"), "status.readyRevision") not in revisions_of(kube, old))
        eventually(lambda: set(names(kube.list("pods"))), equals=old)
        # The new revision gets one instance beyond the limit, and only when that is full do the old ones take keys.
        first, second, third, fourth = (declare(kube, key) for key in "cdef")
        assert first == second and first not in old and {third, fourth} == old
        kube.create(keyed_resource("web", "g"))
        eventually(lambda: condition(kube.get("kr", "web.g"))["reason"], equals="PoolFull")
        assert len(kube.list("pods")) == 3

        # The extra instance is taken, and a further revision must still be tried, or its deadline would never apply.
        kube.delete("kr", "web.g")
        template = {"metadata": {"labels": {"version": "3"}}}
        kube.patch("pool", "web", {"spec": {"rollout": {"busyDeadline": "1s"}, "template": template}})
        eventually(lambda: {dig(pod, "metadata.labels.version") for pod in kube.list("pods")}, equals={"3"})


def revisions_of(kube, pods):
    return {kube.get("pod", name)["metadata"]["labels"]["berth.dev/revision"] for name in pods}


@pytest.mark.parametrize("were_ready", [True, False])
def test_spares_that_end_together_are_refilled_at_once(kube, berth, were_ready):
    kube.create(nodeless_keyed_pool(scaling={"warm": {"min": 10}}))
    berth.controller()
    # Ten failures in a row would mean a pause of 256 s. Healthy pods may end again and again.
    for _ in range(8 if were_ready else 2):
        eventually(lambda: len(kube.instances("web")), equals=10, timeout=30)
        pods = started(kube, 10) if were_ready else names(kube.instances("web"))
        controller_sees = {"status": {"phase": "Failed", "reason": "DeadlineExceeded", "message": "its time is up"}}
        for pod in pods:
            kube.patch("pod", pod, controller_sees, "status")
        eventually(lambda pods=pods: not set(pods) & set(names(kube.list("pods"))))
    eventually(lambda: len(kube.instances("web")), equals=10, timeout=30)
    if were_ready:
        assert "keep failing" not in condition(kube.get("pool", "web"))["message"]


def test_real_spares_that_reach_their_active_deadline_are_no_failures(kube, berth):
    template = merged(SLEEPER, {"spec": {"activeDeadlineSeconds": 12}})
    kube.create(keyed_pool(template=template, scaling={"warm": {"min": 2}}))
    berth.controller()
    with kube.watch("pools") as statuses, kube.watch("pods") as events:
        eventually(lambda: len({dig(event, "object.metadata.uid") for event in events}) >= 6, timeout=120)
    assert not any("keep failing" in condition(event["object"]).get("message", "") for event in statuses)


@pytest.mark.parametrize("key_waits", [True, False])
def test_a_spare_that_turns_unready_is_replaced(kube, berth, key_waits):
    kube.create(nodeless_keyed_pool(scaling={"warm": {"min": 1}, "maxInstances": 1}))
    berth.controller()
    (lost,) = started(kube, 1)
    set_ready(kube, lost, ready=False)
    eventually(lambda: dig(kube.get("pool", "web"), "status.ready"), equals=0)
    if key_waits:
        kube.create(keyed_resource("web", "alice"))
    eventually(lambda: not kube.find("pod", lost))
    (pod,) = started(kube, 1)
    if key_waits:
        assert bound(kube, "alice")["instance"] == pod
    eventually(lambda: "InstanceNotReady" in event_reasons(kube, "web"))


@pytest.mark.parametrize("calls", ["call=construct&", ""], ids=["only that", "and close too"])
def test_a_pod_that_fails_every_construct_fails_no_client_and_is_replaced(kube, berth, calls):
    kube.create(rooms_pool(keys={"closeWindow": "1s"}, scaling={"minInstances": 3, "maxInstances": 3}))
    gateway = berth.run()
    pods = ready_pods(kube, "rooms", 3)
    # The oldest is picked first, and the test cannot know which that is.
    bad = gateway.get(f"/{kube.namespace}/rooms/first/").headers["Berth-Instance"]
    kube.delete("kr", "rooms.first")
    eventually(lambda: not claims(kube.get("pod", bad)))
    add_fault(kube.get("pod", bad), f"{calls}status=500")
    assert {gateway.get(f"/{kube.namespace}/rooms/key{n}/").status for n in range(30)} == {200}
    eventually(lambda: bad not in names(kube.instances("rooms")))
    assert set(names(pods)) - set(names(kube.instances("rooms"))) == {bad}
    about, reason = ("rooms", "InstanceFailing") if calls else ("rooms.key0", "CloseFailed")
    assert bad in eventually(lambda: [item for item in kube.events(about) if item["reason"] == reason])[0]["message"]
    assert gateway.metric("berth_instances_failing_total") == bool(calls)


def test_a_pod_that_fails_every_task_costs_no_task_with_retries_and_is_replaced(kube, berth):
    kube.create(worker_pool(size=3))
    berth.controller()
    pods = ready_pods(kube, count=3)
    add_fault(pods[0], "call=task&status=500")
    for n in range(40):
        kube.create(task(f"job{n}", retries=2, payload="?delay=100"))
    results = [finished(kube, f"job{n}") for n in range(40)]
    assert {(status["phase"], status["attempts"]) for status in results} == {("Succeeded", 1), ("Succeeded", 2)}
    eventually(lambda: set(names(pods)) - set(names(kube.instances("workers"))), equals={pods[0]["metadata"]["name"]})
    eventually(lambda: "InstanceFailing" in event_reasons(kube, "workers"))


def test_bad_keys_and_tasks_condemn_no_pod(kube, berth):
    kube.create(rooms_pool(scaling={"minInstances": 2, "maxInstances": 2}))
    kube.create(worker_pool(size=2))
    gateway = berth.run()
    pods = names(ready_pods(kube, "rooms", 2) + ready_pods(kube, count=2))
    for n in range(8):
        kube.create(task(f"bad{n}", retries=2, payload="?status=500"))
        kube.create(task(f"good{n}"))
        assert gateway.get(f"/{kube.namespace}/rooms/construct-fail-{n}/").json()["reason"] == "ConstructFailed"
        assert gateway.get(f"/{kube.namespace}/rooms/good{n}/").status == 200
    assert [finished(kube, f"bad{n}")["attempts"] for n in range(8)] == [3] * 8
    assert {finished(kube, f"good{n}")["phase"] for n in range(8)} == {"Succeeded"}
    assert names(kube.instances("rooms") + kube.instances("workers")) == pods
    assert gateway.metric("berth_instances_failing_total") == 0


def test_a_key_that_keeps_failing_on_the_only_pod_is_tried_on_a_new_one(kube, berth):
    kube.create(rooms_pool(scaling={"minInstances": 1}))
    berth.controller()
    (bad,) = ready_pods(kube, "rooms")
    add_fault(bad, "call=construct&status=500")
    assert declare(kube, "alice", "rooms") != bad["metadata"]["name"]


TYPOS = {
    "refused": ({"comand": ["true"]}, "InvalidTemplate"),
    "never starts": ({"image": "absent:1", "imagePullPolicy": "Never"}, "ErrImageNeverPull"),
}


@pytest.mark.parametrize("typo", TYPOS)
def test_the_last_good_template_goes_on_making_pods(kube, berth, typo):
    change, reason = TYPOS[typo]
    kube.create(keyed_pool(scaling={"warm": {"min": 1}, "maxInstances": 3}))
    controller, gateway = berth.controller(ALONE), berth.gateway()
    eventually(lambda: dig(kube.get("pool", "web"), "status.readyRevision") and kube.list("controllerrevisions"))
    kube.patch("pool", "web", {"spec": {"template": with_container(HTTPD, **change), "port": 9}})
    eventually(lambda: condition(kube.get("pool", "web"))["reason"], equals=reason)
    homes = {gateway.get(f"/{kube.namespace}/web/{key}/").headers["Berth-Instance"] for key in "ab"}
    assert {bound(kube, key)["instance"] for key in "ab"} == homes
    controller.restart()
    homes.add(gateway.get(f"/{kube.namespace}/web/c/").headers["Berth-Instance"])
    assert len(homes) == 3 and revisions_of(kube, homes) == {kube.get("pool", "web")["status"]["readyRevision"]}
    eventually(lambda: condition(kube.get("pool", "web"))["reason"], equals=reason)
    assert len(kube.instances("web")) <= 4


def test_history_keeps_the_newest_templates_and_the_last_good_one(kube, berth):
    kube.create(nodeless_keyed_pool(scaling={"minInstances": 1}, rollout={"historyLimit": 3}))
    berth.controller()
    started(kube, 1)

    def history():
        kept = sorted(kube.list("controllerrevisions", "berth.dev/pool=web"), key=lambda item: item["revision"])
        return [dig(item, "data.metadata.labels.version", "good") for item in kept]

    eventually(lambda: dig(kube.get("pool", "web"), "status.readyRevision") and history())
    for version in "12343":
        relabel(kube, version)
        eventually(lambda: history()[-1], equals=version)
    eventually(history, equals=["good", "4", "3"])
    kube.delete("pool", "web")
    eventually(history, equals=[])


def test_a_kept_template_can_be_patched_whatever_it_holds(kube, berth):
    note = {"note": 'a & b <c> "é" \\ \0 \b \f \x1b \x7f \u2028 \u2029 😀'}
    numbers = {"terminationGracePeriodSeconds": 5000000000000001, "overhead": {"cpu": 0.25}}
    template = merged(UNSCHEDULABLE, {"metadata": {"annotations": note}, "spec": numbers})
    kube.create(pool(template=template))
    berth.controller()
    (name,) = eventually(lambda: names(kube.list("controllerrevisions")))
    assert kube.patch("controllerrevision", name, {"metadata": {"labels": {"team": "a"}}})["data"] == template


def test_a_key_whose_claim_is_refused_tries_another_pod_says_why_and_idles_out(kube, berth, cleanup):
    kube.create(nodeless_keyed_pool(scaling={"warm": {"min": 2}, "maxInstances": 3}))
    berth.controller()
    pods = started(kube, 2)
    refused = []

    def review(request):
        annotations = dig(request, "object.metadata.annotations", {})
        if "berth.dev/claims" in annotations and not refused:
            refused.append(request["name"])
        denied = "berth.dev/claims" in annotations and (request["name"] in refused or "bob" in json.dumps(annotations))
        return deny("no claims here") if denied else ALLOW

    cleanup.enter_context(Webhook(kube, review, operations=["UPDATE"]))
    assert {declare(kube, "alice"), *refused} == set(pods)
    kube.create(keyed_resource("web", "bob", idleTimeout="6s"))

    def cause(kind, name):
        ready = condition(kube.get(kind, name))
        return ready["reason"], "no claims here" in ready["message"]

    eventually(lambda: cause("kr", "web.bob"), equals=("PodUpdateRefused", True))
    eventually(lambda: cause("pool", "web"), equals=("PodUpdateRefused", True))
    eventually(lambda: phase(kube, "bob"), equals="Released")
    assert set(pods) <= set(names(kube.instances("web"))), "a refused claim used a pod up"


def test_a_forged_epoch_moves_no_other_keys_epochs(kube, berth):
    forged = {"key": "mallory", "uid": "none", "epoch": 2**53 - 1}
    metadata = {"labels": {"berth.dev/pool": "web"}, "annotations": {"berth.dev/claims": json.dumps([forged])}}
    kube.create(nodeless_keyed_pool(reuse=True, keys={"perInstance": 5}, scaling={"minInstances": 1}))
    berth.controller()
    started(kube, 1)
    kube.create(bare_pod("forged", UNSCHEDULABLE, **metadata))
    kube.create(keyed_resource("web", "eve", idleTimeout="1s"))
    eventually(lambda: phase(kube, "eve"), equals="Released")
    kube.patch("kr", "web.eve", {"spec": {"idleTimeout": "1h"}})
    eventually(lambda: kube.get("kr", "web.eve")["status"]["observedGeneration"], equals=2)
    kube.patch("kr", "web.eve", {"status": {"epoch": 2**53 - 1, "phase": "Pending"}}, "status")
    assert bound(kube, "eve")["epoch"] == 2**53
    declare(kube, "alice")
    assert bound(kube, "alice")["epoch"] < (datetime.now(UTC) + timedelta(minutes=1)).timestamp() * 1000


def test_a_declared_key_that_no_request_can_name_is_refused_with_the_reason(kube, berth):
    gateway = {"route": "Host", "key": {"from": "Subdomain"}}
    tasks = {"handlers": [{"name": "run", "exec": {"command": ["true"]}}]}
    kube.create(nodeless_keyed_pool(gateway=gateway, tasks=tasks, scaling={"minInstances": 3}))
    berth.controller()
    started(kube, 3)
    name = kube.create(keyed_resource("web", "AnnLee"))["metadata"]["name"]
    declare(kube, "annlee")
    ready = eventually(lambda: condition(kube.get("kr", name)))
    assert ready["reason"] == "Invalid" and "DNS label in lower case" in ready["message"]
    kube.create(task("job", pool="web", key="OnlyTasks"))
    assert bound(kube, "OnlyTasks")
    kube.patch("pool", "web", {"spec": {"gateway": {"route": "Path", "key": {"from": "Path"}}}})
    assert bound(kube, "AnnLee")


@pytest.mark.parametrize("edited", ["pool", "resource", "pool, between leaders"])
def test_lowering_the_idle_timeout_closes_no_key_with_an_open_stream(kube, berth, edited):
    kube.create(rooms_pool(keys={"idleTimeout": "1h", "close": None}))
    controller, gateway = berth.controller(ALONE), berth.gateway()
    keys = [f"key{n}" for n in range(10)]
    for key in keys:
        assert gateway.get(f"/{kube.namespace}/rooms/{key}/").status == 200
    epochs = [bound(kube, key, "rooms")["epoch"] for key in keys]
    with ThreadPoolExecutor(len(keys)) as threads:
        streams = [threads.submit(gateway.get, f"/{kube.namespace}/rooms/{key}/stream?n=30&every=500") for key in keys]

        def age():
            newest = max(datetime.fromisoformat(item["status"]["boundAt"]) for item in kube.list("kr"))
            return datetime.now(UTC) - newest

        eventually(lambda: age() > timedelta(seconds=5))
        if edited == "resource":
            for key in keys:
                kube.patch("kr", f"rooms.{key}", {"spec": {"idleTimeout": "5s"}})
        elif edited == "pool":
            kube.patch("pool", "rooms", {"spec": {"keys": {"idleTimeout": "5s"}}})
        else:
            controller.kill()
            gateway.pause()
            kube.patch("pool", "rooms", {"spec": {"keys": {"idleTimeout": "5s"}}})
            controller.start()
            eventually(lambda: kube.get("pool", "rooms")["status"]["observedGeneration"], equals=2)
            gateway.resume()
    assert [int(stream.result().headers["Berth-Epoch"]) for stream in streams] == epochs
    eventually(lambda: kube.list("kr"), equals=[])


def test_a_leader_whose_watch_misses_a_raised_idle_timeout_closes_no_key_by_the_old_one(kube, berth, proxy):
    kube.create(rooms_pool(keys={"idleTimeout": "2s"}, scaling={"minInstances": 1}))
    berth.controller(kubeconfig=proxy.kubeconfig)
    eventually(lambda: kube.instances("rooms", "idle"))
    proxy.stall_watches(resource="pools")
    # A conflict over the Pool's status would show the leader that its cache is behind.
    proxy.hold(verb="patch", resource="pools/status")
    kube.patch("pool", "rooms", {"spec": {"keys": {"idleTimeout": "1h"}}})
    epoch = int(berth.gateway().get(f"/{kube.namespace}/rooms/alice/").headers["Berth-Epoch"])
    assert bound(kube, "alice", "rooms")["epoch"] == epoch
    consistently(lambda: kube.get("kr", "rooms.alice")["status"]["phase"], equals="Ready", duration=6)


def test_hanging_writes_for_one_pools_tasks_hold_up_no_other_pools(kube, berth, proxy):
    berth.controller(kubeconfig=proxy.kubeconfig)
    with proxy.hold(verb="write", resource="tasks", where=lambda request: request.name.startswith("stuck")) as held:
        for n in range(40):
            kube.create(task(f"stuck{n}", pool="absent"))
        eventually(lambda: held.hits >= 16)
        kube.create(task("other", pool="unknown"))
        eventually(lambda: status_of(kube, "other")["reason"], equals="UnknownPool", timeout=25)
    eventually(lambda: {dig(item, "status.reason") for item in kube.list("btask")}, equals={"UnknownPool"})
