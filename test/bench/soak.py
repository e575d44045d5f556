"""Whether memory, descriptors and metric series level off under churn."""

import contextlib
import itertools
import socket
import statistics
import time

from harness import UNSCHEDULABLE, ApiError, Launcher, keyed_pool
from harness.instances import set_ready
from harness.traffic import steady_traffic
from harness.work import finished, task

from .client import send_all
from .frame import Figure, row
from .meter import memory_mib
from .rig import empty_cluster, example_app

MINUTES = 15


def churning_pool(name, port, handler_port):
    def handler(path):
        return {"http": {"path": path, "port": handler_port}}

    keys = {"perInstance": 5, "idleTimeout": "1s", "construct": handler("/construct"), "close": handler("/close")}
    tasks = {"handlers": [{"name": "echo", **handler("/echo")}]}
    scaling = {"warm": {"min": 1}, "scaleDownDelay": "1s"}
    return keyed_pool(name, UNSCHEDULABLE, port=port, reuse=True, keys=keys, tasks=tasks, scaling=scaling)


def abort_request(gateway, path):
    with socket.create_connection(("127.0.0.1", gateway.port)) as client:
        client.sendall(f"POST {path} HTTP/1.1\r\nHost: soak\r\nContent-Length: 100\r\n\r\nhalf".encode())
        time.sleep(0.02)


def one_pools_life(kube, gateway, name, ports):
    """Returns how many requests and Tasks did not succeed."""

    def start_pods():
        for pod in kube.instances(name, "starting"):
            with contextlib.suppress(ApiError):
                set_ready(kube, pod["metadata"]["name"])

    failures = 0
    kube.create(churning_pool(name, *ports))
    with steady_traffic(start_pods, pause=0.3):
        for number in range(20):
            key = f"{name}-{number}"
            abort_request(gateway, f"/{kube.namespace}/{name}/{key}/echo")
            failures += gateway.get(f"/{kube.namespace}/{name}/{key}/").status != 200
            abort_request(gateway, f"/{kube.namespace}/{name}/{key}/?hang=1")
            kube.create(task(key, pool=name, key=key, payload=key, ttlAfterFinished="3s"))
            failures += finished(kube, key)["phase"] != "Succeeded"
            time.sleep(0.2)
    # No garbage collector runs here.
    kube.delete("pool", name)
    kube.delete_all("pods", f"berth.dev/pool={name}")
    kube.delete_all("networkpolicy")
    kube.delete_all("kr")
    return failures


def add_unrelated_pods(kube):
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "unrelated"}})
    other = kube.within("unrelated")
    other.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
    pods = ({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"p{n}"}, **UNSCHEDULABLE} for n in range(10000))
    send_all(other, (("POST", other.path("pods"), pod) for pod in pods))


@row("soak", repeat=1, long=True)
def soak(_, repeat):
    """15 minutes of pools, keys, Tasks and aborted requests, beside 10,000 unrelated pods."""
    samples, failures = [], []
    with empty_cluster() as kube, example_app() as ports, Launcher(kube) as berth:
        add_unrelated_pods(kube)
        both = [berth.controller("--namespace="), berth.gateway("--namespace=")]
        until = time.monotonic() + MINUTES * 60 * repeat
        for turn in itertools.takewhile(lambda _: time.monotonic() < until, itertools.count()):
            failures.append(one_pools_life(kube, both[1], f"pool{turn}", ports))
            memory = sum(memory_mib(process.pid) for process in both)
            descriptors = sum(process.metric("berth_process_open_fds") for process in both)
            heap = sum(process.metric("berth_process_heap_bytes") for process in both) / 2**20
            samples.append((memory, heap, descriptors, sum(len(process.metrics()) for process in both)))
    third = len(samples) // 3
    figures = [
        Figure(f"failures among the {20 * len(samples):,} keys and as many Tasks", "", [sum(failures)], at_most=0)
    ]
    for index, (what, unit) in enumerate(
        [("resident memory", "MiB"), ("heap", "MiB"), ("descriptors", ""), ("metric series", "")]
    ):
        middle, last = (
            [statistics.mean(sample[index] for sample in part)] for part in (samples[third:-third], samples[-third:])
        )
        figures.append(Figure(f"{what} of both roles, last third", unit, last, "middle third", middle, at_most=1.05))
    return figures
