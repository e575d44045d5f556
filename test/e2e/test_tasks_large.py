"""Tasks whose payload or arguments are too large for the cache."""

import pytest

from harness import consistently, eventually, in_parallel
from harness.process import NO_QUARANTINE
from harness.work import finished, journal, ready_pods, run_task, status_of, task, worker_pool

LARGE = 5000


@pytest.fixture(scope="module")
def controller(module_proxy, module_berth):
    return module_berth.controller(kubeconfig=module_proxy.kubeconfig)


@pytest.fixture(scope="module")
def pods(module_kube, controller):
    module_kube.create(worker_pool(slots=20))
    module_kube.create(worker_pool("other"))
    return ready_pods(module_kube) + ready_pods(module_kube, "other")


@pytest.fixture
def kube(module_kube, pods):
    return module_kube


def set_payload(kube, name, payload):
    kube.patch("btask", name, {"spec": {"payload": payload}})


def test_queued_inputs_stay_out_of_the_leader_and_the_standby(cluster, cleanup, launcher):
    kube = cleanup.enter_context(cluster.namespace("queued-inputs"))
    berth = launcher(kube)
    leader = berth.controller(env=NO_QUARANTINE)
    names = [f"queued-{number}" for number in range(48)]
    before = leader.memory()
    in_parallel(lambda name: kube.create(task(name, pool="absent", payload="p" * 262144)), names, 2)
    eventually(lambda: leader.metric("berth_tasks"), equals=len(names))
    standby = berth.controller(env=NO_QUARANTINE)
    assert max(leader.memory(), standby.memory()) < before + (8 << 20)


@pytest.mark.parametrize("size", [10, LARGE])
def test_an_edit_after_the_take_does_not_reach_that_attempt(kube, module_proxy, size):
    name = f"edited-{size}"
    with module_proxy.hold_answers(verb="patch", resource="tasks/status", name=name):
        kube.create(task(name, payload="a" * size))
        eventually(lambda: status_of(kube, name)["phase"], equals="Running")
        set_payload(kube, name, "b" * size)
    assert finished(kube, name)["result"] == "a" * size
    assert len(module_proxy.seen(verb="get", resource="tasks", name=name)) == (size == LARGE)


@pytest.mark.parametrize("fault", ["hold", "hold_answers"])
def test_an_edit_during_the_fetch_is_what_runs(kube, module_proxy, fault):
    name = fault.replace("_", "-")
    with getattr(module_proxy, fault)(verb="get", resource="tasks", name=name) as held:
        kube.create(task(name, payload="a" * LARGE))
        eventually(lambda: held.hits and (fault == "hold" or held.requests[0].status))
        late = module_proxy.delay_watches(0.5, resource="tasks")
        set_payload(kube, name, "b" * LARGE)
    with late:
        assert {"result": "b" * LARGE, "attempts": 1}.items() <= finished(kube, name).items()


def test_a_pool_holds_eight_inputs_at_a_time_and_delays_no_other(kube, module_proxy):
    names = [f"many-{number}" for number in range(12)]

    def of_many(request):
        return request.name in names

    with module_proxy.hold(verb="patch", resource="tasks/status", where=of_many):
        for name in names:
            kube.create(task(name, payload=name + " " * LARGE))
        eventually(lambda: len(module_proxy.seen(verb="get", where=of_many)), equals=8)
        assert run_task(kube, "beside", pool="other", payload="x" * LARGE)["phase"] == "Succeeded"
        assert len(module_proxy.seen(verb="get", where=of_many)) == 8
    assert [finished(kube, name)["result"].strip() for name in names] == names


def test_an_input_that_cannot_be_read_says_so_and_blocks_nobody(kube, module_proxy, pods):
    with module_proxy.refuse(403, "Forbidden", "may not get tasks", verb="get", resource="tasks") as refusal:
        kube.create(task("barred", pool="other", handler="sh", args=['printf %s "$0" | wc -c', "x" * LARGE]))
        eventually(lambda: status_of(kube, "barred")["reason"], equals="InputUnreadable")
        assert "may not get tasks" in status_of(kube, "barred")["message"]
        assert run_task(kube, "behind", pool="other")["phase"] == "Succeeded"
        eventually(lambda: refusal.hits > 1)
        consistently(
            lambda: len(module_proxy.seen(verb="write", name="barred", resource="tasks")), equals=1, duration=0.5
        )
        assert not journal(kube, pods, task="barred")
    assert {"result": f"{LARGE}\n", "attempts": 1}.items() <= finished(kube, "barred").items()
