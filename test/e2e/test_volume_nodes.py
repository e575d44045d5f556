"""A key's files through sleeps, a rollout, a move to another node and a change of leader."""

import pytest

from harness import dig, eventually
from harness.instances import bound, evict
from harness.volumes import claim_of, count_runs, disk_template, shell, volume_pool
from harness.work import run_task

CHECK = "sha256sum -c sums >/dev/null && wc -l <sums"


@pytest.fixture(scope="module")
def cluster(two_nodes):
    return two_nodes


def grow(directory):
    """Adds 20 files of random bytes, and their checksums."""
    files = f"for n in `seq 20`; do head -c ${{n}}000 /dev/urandom >'{directory}/sub dir/'$n; done"
    return f"mkdir -p '{directory}/sub dir'; {files}; sha256sum '{directory}/sub dir/'* >>sums"


def test_five_sleeps_and_wakes_keep_a_tree_whole(kube, berth):
    handlers = [{"name": "sh", "allowArgs": True, "exec": {"command": ["sh", "-c"]}}]
    kube.create(volume_pool(keys={"idleTimeout": "2s"}, tasks={"handlers": handlers}, scaling={"warm": {"min": 1}}))
    leader, gateway = berth.controller(), berth.gateway()
    shell(gateway, kube, "alice", grow(0))
    claim = claim_of(kube, "alice")
    rounds = 0

    def wake(by_task=False):
        nonlocal rounds
        rounds += 1
        script = f"cd /data; {CHECK}; {grow(rounds)}"
        if by_task:
            output = run_task(kube, f"round{rounds}", pool="web", key="alice", args=[script])["result"]
        else:
            output = shell(gateway, kube, "alice", script)
        assert int(output) == 20 * rounds

    def sleep():
        eventually(lambda: not kube.find("kr", "web.alice") and not kube.find("pod", claim))

    sleep()
    wake()
    sleep()
    wake(by_task=True)
    sleep()

    kube.patch("pool", "web", {"spec": {"template": disk_template(linger=0.5)}})
    wake()
    assert shell(gateway, kube, "alice", "echo $LINGER") == "0.5"
    sleep()

    berth.controller()
    leader.stop()
    wake(by_task=True)
    sleep()

    kube.patch("pool", "web", {"spec": {"keys": {"idleTimeout": "5m"}}})
    wake()
    pod = kube.get("pod", bound(kube, "alice")["instance"])
    kube.kubectl("cordon", pod["spec"]["nodeName"])
    evict(kube, pod["metadata"]["name"])
    eventually(lambda: dig(kube.get("kr", "web.alice"), "status.instanceUID") != pod["metadata"]["uid"])
    wake()
    assert kube.get("pod", bound(kube, "alice")["instance"])["spec"]["nodeName"] != pod["spec"]["nodeName"]
    assert count_runs(shell(gateway, kube, "alice", "cat .runs")) >= 7 and claim_of(kube, "alice") == claim
