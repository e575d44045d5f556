"""The clusters, pools and apps that several rows measure on."""

import contextlib
import subprocess
import time

from harness import ROOT, ApiError, Cluster, eventually, free_port, rooms_pool
from harness.instances import nodeless_keyed_pool
from harness.loopback import LoopbackServer

PROGRAMS = ROOT / "build/release"
# What the slow rows add to each write.
ADDED_SECONDS = 0.025
PROBE = {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 1}
OPEN = {"env": [{"name": "ROOMS_OPEN", "value": "1"}, {"name": "ROOMS_QUIET", "value": "1"}], "readinessProbe": PROBE}


@contextlib.contextmanager
def empty_cluster():
    with Cluster.private() as cluster:
        kube = cluster.kube
        with contextlib.suppress(ApiError):  # it may be there already
            kube.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
        yield kube


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def example_app():
    """One process that stands behind every pod without a node. Yields its port for clients and that for handlers."""
    port, handler_port = free_port(), free_port()
    settings = {"ROOMS_OPEN": "1", "ROOMS_QUIET": "1", "ROOMS_PORT": str(port), "ROOMS_HANDLER_PORT": str(handler_port)}
    with running(PROGRAMS / "rooms", env=settings, stdout=subprocess.DEVNULL):
        yield port, handler_port


class App(LoopbackServer):
    """Stands in for pods that have no node."""

    async def serve(self, reader, writer):
        while await reader.readuntil(b"\r\n\r\n"):
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


def shared_pool(name, pods, port):
    keys = {"perInstance": 100, "idleTimeout": "1h"}
    scaling = {"minInstances": pods, "maxInstances": pods}
    return nodeless_keyed_pool(name, reuse=True, port=port, keys=keys, scaling=scaling)


def single_use_pool(name="rooms", warm=0):
    keys = {"perInstance": 1, "construct": None, "close": None}
    return rooms_pool(name, OPEN, reuse=False, keys=keys, scaling={"warm": {"min": warm}})


def owned_by(owner):
    """The metadata of an object that has this controller."""
    reference = {name: owner[name] for name in ("apiVersion", "kind")}
    reference |= {"name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"], "controller": True}
    return {"ownerReferences": [reference]}


def count(kube, kind):
    page = kube.request("GET", kube.path(kind, limit=1))
    return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)


def settle(kube, warm):
    """Waits for the spares, and for the node to be done with them and with the last turn's pods."""

    def quiet():
        pods = kube.list("pods")
        ready = all(pod["status"].get("containerStatuses", [{}])[0].get("ready") for pod in pods)
        return ready and len(pods) == warm and not any("deletionTimestamp" in pod["metadata"] for pod in pods)

    eventually(quiet, timeout=180)
    time.sleep(1)
