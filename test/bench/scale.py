"""Memory and CPU at scale, on control planes of their own that have no node."""

import contextlib
import subprocess
import time

from harness import UNSCHEDULABLE, Launcher, eventually, keyed_resource, merged, pool
from harness.instances import started
from harness.pools import PORT

from .client import send_all
from .frame import Figure, columns, row
from .meter import cpu_seconds, memory_mib, until_quiet
from .rig import count, empty_cluster, owned_by, running, shared_pool

MANAGER = "kube-controller-manager"


@contextlib.contextmanager
def replicaset_controller(kube):
    flags = ["--controllers=replicaset", "--leader-elect=false", "--secure-port=0"]
    flags += ["--kube-api-qps=100000", "--kube-api-burst=100000", f"--kubeconfig={kube.kubeconfig}"]
    with running(MANAGER, *flags, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        kube.create(replica_set("first", 1))
        eventually(lambda: kube.list("pods"))
        kube.delete("replicaset", "first")
        kube.delete_all("pods")
        yield process


def replica_set(name, size):
    template = merged(UNSCHEDULABLE, {"metadata": {"labels": {"app": name}}})
    spec = {"replicas": size, "selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": name}, "spec": spec}


def sized_pool(name, size):
    return pool(name, UNSCHEDULABLE, networkPolicy="None", scaling={"minInstances": size, "maxInstances": size})


def api_server_cpu(kube):
    return float(kube.request("GET", "/metrics").partition("\nprocess_cpu_seconds_total ")[2].split()[0])


def create_pods(kube, pid, make, owners, each):
    """Returns the CPU seconds, the wall seconds, the peak memory and the API server's CPU seconds that it took."""
    server_cpu = api_server_cpu(kube)
    began, cpu = time.monotonic(), cpu_seconds(pid)
    objects = [make(f"owner-{n}", each) for n in range(owners)]
    send_all(kube, [("POST", kube.path(item["kind"]), item) for item in objects], connections=4)
    eventually(lambda: count(kube, "pods"), equals=owners * each, timeout=600)
    wall = time.monotonic() - began
    server_cpu = api_server_cpu(kube) - server_cpu
    until_quiet(pid)
    return cpu_seconds(pid) - cpu, wall, memory_mib(pid, "VmHWM"), server_cpu


def relist_stall(kube, berth):
    """A new process lists 10,000 pods: the same path as a relist, into an empty store."""
    gateway = berth.gateway("--namespace=")
    stall = gateway.metric("berth_loop_longest_stall_seconds")
    gateway.stop()
    return stall * 1000


@row("pods")
def pods(_, repeat):
    """Creating 10,000 pods in 100 pools, and idle memory, beside the ReplicaSet controller."""
    ours, theirs, stalls = [], [], []
    for _ in range(repeat):
        with empty_cluster() as kube, Launcher(kube) as berth:
            controller = berth.controller("--namespace=")
            until_quiet(controller.pid)
            ours.append((memory_mib(controller.pid), *create_pods(kube, controller.pid, sized_pool, 100, 100)))
            stalls.append(relist_stall(kube, berth))
        with empty_cluster() as kube, replicaset_controller(kube) as manager:
            until_quiet(manager.pid)
            theirs.append((memory_mib(manager.pid), *create_pods(kube, manager.pid, replica_set, 100, 100)))
    (idle, cpu, wall, peak, server), peer = columns(ours), columns(theirs)
    return [
        Figure("creating 10,000 pods: peak memory", "MiB", peak, MANAGER, peer[3], at_most=1 / 6),
        Figure("creating 10,000 pods: CPU", "s", cpu, MANAGER, peer[1], at_most=0.5),
        Figure("creating 10,000 pods: wall time", "s", wall, MANAGER, peer[2], at_most=1),
        Figure("creating 10,000 pods: the API server's CPU", "s", server, MANAGER, peer[4]),
        Figure("idle memory", "MiB", idle, MANAGER, peer[0]),
        Figure("idle memory", "MiB", idle, at_most=16),
        Figure("longest loop stall while listing 10,000 pods", "ms", stalls, at_most=20),
    ]


@row("pools")
def pools(_, repeat):
    """CPU per pool with 1,000 pools of two pods, beside 100."""
    costs = {100: [], 1000: []}
    for size in list(costs) * repeat:
        with empty_cluster() as kube, Launcher(kube) as berth:
            controller = berth.controller()
            until_quiet(controller.pid)
            costs[size].append(create_pods(kube, controller.pid, sized_pool, size, 2)[0] / size * 1000)
    return [Figure("CPU per pool, of 1,000", "ms", costs[1000], "of 100", costs[100], at_most=1.3)]


def bind_keys(kube, controller, owner, numbers):
    """Returns the controller's CPU microseconds per key."""
    cpu = cpu_seconds(controller.pid)
    resources = (merged(keyed_resource("web", f"key-{n}"), {"metadata": owned_by(owner)}) for n in numbers)
    send_all(kube, (("POST", kube.path("kr"), resource) for resource in resources), connections=8)
    bound = lambda: controller.metric("berth_resource_transitions_total", phase="Ready")  # noqa: E731
    eventually(bound, equals=numbers.stop, timeout=600)
    until_quiet(controller.pid)
    return (cpu_seconds(controller.pid) - cpu) / len(numbers) * 1e6


@row("keys", repeat=1)
def keys(_, repeat):
    """CPU and memory per key with 20,000 keys, beside 2,000."""
    few, many, memory, stalls = [], [], [], []
    for _ in range(repeat):
        with empty_cluster() as kube, Launcher(kube) as berth:
            owner = kube.create(shared_pool("web", 200, PORT))
            controller = berth.controller()
            started(kube, 200)
            until_quiet(controller.pid)
            few.append(bind_keys(kube, controller, owner, range(2000)))
            before = memory_mib(controller.pid)
            bind_keys(kube, controller, owner, range(2000, 18000))
            many.append(bind_keys(kube, controller, owner, range(18000, 20000)))
            memory.append((memory_mib(controller.pid) - before) * 1024 / 18000)
            controller.stop()
            controller.start()
            eventually(lambda again=controller: again.metric("berth_triggerer_timers") >= 20000)
            stalls.append(controller.metric("berth_loop_longest_stall_seconds") * 1000)
    return [
        Figure("CPU per new key, at 20,000", "µs", many, "at 2,000", few, at_most=1.3),
        Figure("resident memory per key", "KiB", memory, at_most=1),
        Figure("longest loop stall of a new leader with 20,000 keys", "ms", stalls, at_most=20),
    ]
