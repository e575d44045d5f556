"""These tests install and remove Berth cluster-wide, in order. `hack/test install` gives them a cluster of their own,
on which hack/demo has loaded the images."""

import pytest

from harness.deployed import MANIFESTS, wait_for_rollout


@pytest.fixture(autouse=True, scope="session")
def own_cluster(cluster):
    if not cluster.name.startswith("install"):
        pytest.exit(f"these tests would wreck the cluster '{cluster.name}': run hack/test install")


@pytest.fixture
def system(cluster):
    cluster.kube.within("").kubectl("apply", "-k", MANIFESTS)
    client = cluster.kube.within("berth-system")
    wait_for_rollout(client)
    return client
