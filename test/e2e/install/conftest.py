"""These tests install and remove Berth cluster-wide, in order. `hack/test install` gives them a cluster of their own,
on which hack/demo has loaded the images."""

import pytest


@pytest.fixture(autouse=True, scope="session")
def own_cluster(cluster):
    if not cluster.name.startswith("install"):
        pytest.exit(f"these tests would wreck the cluster '{cluster.name}': run hack/test install")
