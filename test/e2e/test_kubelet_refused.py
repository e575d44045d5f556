"""Execs while the API server cannot reach the kubelet."""

import pytest

from harness import SLEEPER, consistently, dig, eventually, keyed_pool, keyed_resource, merged
from harness.instances import bound, names, phase
from harness.work import cycle_job, finished, status_of, task


@pytest.fixture(scope="module")
def cluster(two_nodes):
    return two_nodes


def test_execs_wait_for_a_kubelet_that_refuses_and_say_why(cluster, kube, berth):
    echo = {"exec": {"command": ["sh", "-c", 'echo ran; sleep "${1:-0}"', "sh"]}}
    tasks = {"perInstance": 5, "handlers": [{"name": "run", "allowArgs": True, **echo}]}
    template = merged(SLEEPER, {"spec": {"nodeName": "node"}})
    kube.create(keyed_pool("web", template, reuse=True, keys={"perInstance": 5, "construct": echo}, tasks=tasks))
    berth.controller()
    kube.create(task("long", pool="web", key="old", args=["600"]))
    instance = bound(kube, "old")["instance"]
    eventually(lambda: "sleep 600" in kube.exec(instance, "ps"))

    cluster.refuse_kubelet("node")
    kube.create(keyed_resource("web", "new"))
    kube.create(task("plain", pool="web", key="old"))
    kube.create(task("wordy", pool="web", key="old", args=["0", *["é" * 2000] * 8]))
    kube.patch("btask", "long", {"spec": {"cancel": True}})
    kube.create(cycle_job("tick", pool="web", key="old", delay="1h"))
    consistently(lambda: phase(kube, "new") != "Ready" and instance in names(kube.instances("web")), duration=13)
    message = eventually(lambda: dig(status_of(kube, "tick", "cycle"), "history")[0]["message"])
    cluster.restore_kubelet("node")

    assert message.endswith("cannot start the handler: the API server cannot reach the kubelet: connection refused")
    assert bound(kube, "new")["instance"] == instance
    for name in "plain", "wordy":
        status = finished(kube, name)
        assert (status["phase"], status["attempts"], status["result"]) == ("Succeeded", 1, "ran\n")
    assert finished(kube, "long")["reason"] == "Cancelled"
    assert "sleep 600" not in kube.exec(instance, "ps")
    assert not dig(kube.get("pod", instance), "metadata.deletionTimestamp")
