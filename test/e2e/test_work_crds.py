"""What the API server makes of Tasks and CycleJobs before any controller sees them."""

import pytest

from harness import ApiError
from harness.work import cycle_job, task

REFUSED = {
    "a task for nobody": (task("t", pool=None), "exactly one of pool and queue"),
    "a task for both": (task("t", pool="a", queue="b"), "exactly one of pool and queue"),
    "a pool's name with a slash": (task("t", pool="other/workers"), "spec.pool"),
    "a key with a newline": (task("t", key="a\nb"), "spec.key"),
    "a key of 257 bytes": (task("t", key="é" * 128 + "a"), "spec.key"),
    "a payload above 256 KiB": (task("t", payload="é" * 131072 + "a"), "at most 256 KiB"),
    "no time to run": (task("t", timeout="0s"), "spec.timeout"),
    "a bare number as duration": (task("t", queueTimeout="5"), "spec.queueTimeout"),
    "a negative ttl": (task("t", ttlAfterFinished="-1s"), "spec.ttlAfterFinished"),
    "negative retries": (task("t", retries=-1), "spec.retries"),
    "a job without a delay": (cycle_job("j", delay=None), "spec.delay: Required"),
    "a delay below 1ms": (cycle_job("j", delay="0.5ms"), "spec.delay"),
    "an unknown mode": (cycle_job("j", mode="Random"), "spec.mode"),
    "sharding without shards": (cycle_job("j", mode="Sharding"), "spec.shards"),
    "shards without sharding": (cycle_job("j", shards=[{}]), "spec.shards"),
    "a broadcast on a key": (cycle_job("j", mode="Broadcast", key="a"), "spec.key"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_bad_work_is_refused_by_its_field(cluster, case):
    item, message = REFUSED[case]
    with pytest.raises(ApiError, match=message):
        cluster.kube.create(item, dry_run=True)


def test_a_task_is_queued_without_a_write_and_cannot_be_redirected(kube):
    created = kube.create(task("t", payload="a" * 262144, ttlAfterFinished="0s"))
    assert created["status"] == {"phase": "Queued", "attempts": 0}
    for change in ({"pool": "other"}, {"pool": None, "queue": "q"}, {"key": "a"}, {"handler": "sh"}):
        with pytest.raises(ApiError, match="immutable"):
            kube.patch("btask", "t", {"spec": change})
    assert kube.patch("btask", "t", {"spec": {"priority": 3, "cancel": True}})["metadata"]["generation"] == 2


def test_defaults_of_work(cluster):
    specs = [cluster.kube.create(item, dry_run=True)["spec"] for item in (task("t"), cycle_job("j"))]
    assert specs == [
        {"pool": "workers", "priority": 0, "retries": 0, "cancel": False, "ttlAfterFinished": "1h"},
        {"pool": "workers", "delay": "100ms", "mode": "Standalone", "suspend": False},
    ]
