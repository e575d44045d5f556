"""Berth as pods."""

from .cluster import ROOT
from .kube import Kube

MANIFESTS = ROOT / "manifests"
DEPLOYMENTS = ["berth-controller", "berth-gateway"]


def wait_for_rollout(system: Kube) -> None:
    for name in DEPLOYMENTS:
        system.kubectl("rollout", "status", f"deployment/{name}", "--timeout=180s")
