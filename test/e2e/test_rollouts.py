"""A new template reaches a pool without harm to its keys: G4."""

import itertools
from datetime import datetime

from harness import (
    ALONE,
    HTTPD,
    UNSCHEDULABLE,
    condition,
    consistently,
    dig,
    eventually,
    keyed_resource,
    pool,
    rooms_pool,
    with_container,
)
from harness.instances import bound, event_reasons, names, nodeless_keyed_pool, phase, set_ready, start_pending, started
from harness.traffic import steady_traffic

NEXT = with_container(UNSCHEDULABLE, image="busybox:next")


def progress(kube, name="web"):
    return condition(kube.get("pool", name), "Progressing").get("reason")


def test_a_new_image_replaces_spares_one_by_one_and_waits_for_busy_pods(kube, berth):
    kube.create(nodeless_keyed_pool(scaling={"warm": {"min": 3}}, rollout={"delay": "2s"}))
    controller = berth.controller(ALONE)
    for n in range(7):
        kube.create(keyed_resource("web", f"old{n}"))
    old = started(kube, 10)
    busy = {f"old{n}": bound(kube, f"old{n}") for n in range(7)}
    spares = set(old) - {status["instance"] for status in busy.values()}

    with kube.watch("pods") as events, steady_traffic(lambda: start_pending(kube), pause=0.2):
        kube.patch("pool", "web", {"spec": {"template": NEXT}})
        eventually(lambda: dig(kube.get("pool", "web"), "status.rollout.lastStepAt"))
        controller.restart()
        numbers = itertools.count()

        def arrive():
            key = f"new{next(numbers)}"
            kube.create(keyed_resource("web", key))
            return bound(kube, key)["instance"]

        with steady_traffic(arrive, pause=0.5) as homes:
            eventually(lambda: homes and not spares & set(names(kube.list("pods"))))
        assert not set(homes) & set(old)
        eventually(lambda: progress(kube), equals="WaitingForOldInstances")
        assert {key: bound(kube, key) for key in busy} == busy
        for key in busy:
            kube.delete("kr", f"web.{key}")
        eventually(lambda: progress(kube), equals="Complete")

    drains = {
        event["object"]["metadata"]["name"]: event["object"]["metadata"]["annotations"].get("berth.dev/draining-since")
        for event in events
    }
    times = sorted(datetime.fromisoformat(drains[name]).timestamp() for name in spares)
    # The delay runs from the decision, and the annotation is stamped a moment after it.
    assert all(later - earlier > 1.5 for earlier, later in itertools.pairwise(times))
    eventually(lambda: {pod["spec"]["containers"][0]["image"] for pod in kube.list("pods")}, equals={"busybox:next"})


def test_a_revision_that_never_gets_ready_leaves_the_old_one_serving(kube, berth):
    kube.create(pool(scaling={"minInstances": 1}, rollout={"progressDeadline": "2s"}))
    gateway = berth.run()
    (old,) = eventually(lambda: names(kube.instances("web", "idle")))
    with steady_traffic(lambda: gateway.get(f"/{kube.namespace}/web/"), pause=0.1) as answers:
        broken = with_container(HTTPD, image="absent:1", imagePullPolicy="Never")
        kube.patch("pool", "web", {"spec": {"template": broken}})
        eventually(lambda: progress(kube), equals="ProgressDeadlineExceeded")
        eventually(lambda: "absent:1" in condition(kube.get("pool", "web"), "Progressing")["message"])
        assert condition(kube.get("pool", "web"), "Available")["status"] == "True"
        kube.patch("pool", "web", {"spec": {"template": HTTPD}})
        eventually(lambda: names(kube.instances("web")), equals=[old])
    assert {(answer.status, answer.text.strip()) for answer in answers} == {(200, old)}


def test_new_keys_go_to_old_spares_until_a_new_instance_has_been_ready(kube, berth):
    kube.create(nodeless_keyed_pool(scaling={"warm": {"min": 2}}))
    berth.controller()
    old = started(kube, 2)
    kube.patch("pool", "web", {"spec": {"template": NEXT}})
    eventually(lambda: progress(kube), equals="RollingOut")
    kube.create(keyed_resource("web", "alice"))
    assert bound(kube, "alice")["instance"] in old
    for pod in old:
        set_ready(kube, pod, ready=False)
    consistently(lambda: set(old) <= set(names(kube.instances("web"))))


def test_a_pool_without_keys_rolls_under_load_without_a_failure(kube, berth):
    probe = {"readinessProbe": {"httpGet": {"path": "/healthz", "port": 8080}}}
    scaling = {"minInstances": 2, "maxInstances": 2}
    kube.create(rooms_pool(container=probe, keys=None, gateway={"key": {"from": "None"}}, scaling=scaling))
    berth.controller()
    gateway = berth.gateway()
    eventually(lambda: len(kube.instances("rooms", "idle")), equals=2)
    old = names(kube.instances("rooms"))
    with steady_traffic(lambda: gateway.post(f"/{kube.namespace}/rooms/echo?delay=300", "x"), threads=4) as answers:
        kube.patch("pool", "rooms", {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})
        eventually(lambda: not set(old) & set(names(kube.list("pods"))))
    assert {answer.status for answer in answers} == {200}
    assert [pod["metadata"]["labels"]["version"] for pod in kube.list("pods")] == ["2", "2"]


def test_busy_deadline_moves_the_keys_of_old_instances(kube, berth):
    spec = {"keys": {"perInstance": 5}, "scaling": {"maxInstances": 1}, "rollout": {"busyDeadline": "3s"}}
    kube.create(nodeless_keyed_pool(reuse=True, **spec))
    berth.controller()
    kube.create(keyed_resource("web", "alice"))
    (old,) = started(kube, 1)
    before = bound(kube, "alice")
    kube.patch("pool", "web", {"spec": {"template": NEXT}})
    eventually(lambda: old not in start_pending(kube) and phase(kube, "alice") == "Ready")
    after = bound(kube, "alice")
    assert after["instance"] != old
    assert after["epoch"] > before["epoch"]
    eventually(lambda: "BusyDeadlinePassed" in event_reasons(kube, "web"))
