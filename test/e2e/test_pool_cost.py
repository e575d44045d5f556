"""A pool's metrics tell what its instances cost, and how often its spares were enough."""

from harness import SLEEPER, eventually, keyed_resource, pool
from harness.instances import bound, nodeless_keyed_pool, started
from harness.volumes import put_to_sleep, shell, volume_pool
from harness.work import run_task

RUN = {"handlers": [{"name": "run", "exec": {"command": ["true"]}}]}
STATES = ["starting", "idle", "busy", "draining", "terminating"]


def starts(process, work):
    prefix = f"berth_pool_{work}_starts_total{{"
    return {name.split('"')[-2]: count for name, count in process.metrics().items() if name.startswith(prefix)}


def growth(process):
    """How fast each state's counter grows, as a share of them all."""

    def read():
        found = process.metrics().items()
        return {name.split('"')[-2]: value for name, value in found if name.startswith("berth_pool_instance_seconds")}

    before = read()
    after = eventually(lambda: (now := read()) != before and now)
    assert sorted(after) == sorted(STATES) and all(after[state] >= before[state] for state in STATES)
    total = sum(after.values()) - sum(before.values())
    return {state: round((after[state] - before[state]) / total, 1) for state in STATES if after[state] > before[state]}


def test_keys_count_as_warm_or_cold_and_seconds_go_to_each_instances_state(kube, berth):
    kube.create(nodeless_keyed_pool())
    controller = berth.controller()
    eventually(lambda: starts(controller, "key"), equals={"warm": 0, "cold": 0})
    kube.create(keyed_resource("web", "early"))
    eventually(lambda: controller.metric("berth_pool_instances", state="starting"))
    assert growth(controller) == {"starting": 1}
    started(kube, 1)
    bound(kube, "early")
    assert starts(controller, "key") == {"warm": 0, "cold": 1}

    kube.patch("pool", "web", {"spec": {"scaling": {"minInstances": 5}}})
    started(kube, 5)
    assert growth(controller) == {"busy": 0.2, "idle": 0.8}
    kube.create(keyed_resource("web", "late"))
    bound(kube, "late")
    assert starts(controller, "key") == {"warm": 1, "cold": 1}
    assert growth(controller) == {"busy": 0.4, "idle": 0.6}

    kube.delete("pool", "web")
    eventually(lambda: not any(name.startswith("berth_pool_") for name in controller.metrics()))


def test_the_first_task_starts_cold_and_the_next_warm(kube, berth):
    kube.create(pool("workers", SLEEPER, gateway=None, reuse=True, tasks=RUN))
    controller = berth.controller()
    run_task(kube, "first")
    assert starts(controller, "task") == {"warm": 0, "cold": 1}
    run_task(kube, "second")
    assert (starts(controller, "task"), starts(controller, "key")) == ({"warm": 1, "cold": 1}, {})


def test_a_key_that_returns_to_its_volume_is_a_wake_although_a_spare_is_ready(kube, berth):
    kube.create(volume_pool(scaling={"warm": {"min": 1}}, tasks=RUN))
    process = berth.run()
    eventually(lambda: kube.instances("web", "idle"))
    shell(process, kube, "alice", "true")
    assert starts(process, "key") == {"warm": 1, "cold": 0, "wake": 0}
    put_to_sleep(kube, "alice")
    eventually(lambda: kube.instances("web", "idle"))
    assert run_task(kube, "back", pool="web", key="alice")["phase"] == "Succeeded"
    assert (starts(process, "key"), starts(process, "task")) == ({"warm": 1, "cold": 0, "wake": 1}, {})
