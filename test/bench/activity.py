"""What it costs to keep many keys active, with --batch-activity. No node runs."""

import asyncio
import contextlib
import re
import time

from harness import Launcher
from harness.fault_proxy import FaultProxy
from harness.instances import started

from .client import Connection
from .frame import Figure, row
from .meter import memory_mib, until_quiet
from .rig import ADDED_SECONDS, App, empty_cluster, shared_pool

PER_POD = 100
CREATORS = 32
# Each gateway gets a request for each key this many times in an idle timeout.
VISITS = 2.5


def activity_writes(kube):
    """Of KeyedResources and ActivityRecords, by anyone, failed ones too."""
    series = r'(?m)^apiserver_request_total\{.*resource="(?:keyedresources|activityrecords)".*verb="(\w+)".*\} (\S+)$'
    counts = re.findall(series, kube.request("GET", "/metrics"))
    return sum(float(count) for verb, count in counts if verb in {"POST", "PATCH", "PUT", "DELETE"})


async def keep_visiting(gateway, paths, period):
    """Goes round the keys that exist so far, and fails if it cannot keep its pace."""
    clients = [await Connection.to(gateway.address) for _ in range(4)]
    while True:
        began, count = time.monotonic(), len(paths)
        for at in range(0, count, len(clients)):
            await asyncio.gather(*(c.request("GET", path) for c, path in zip(clients, paths[at:count], strict=False)))
            await asyncio.sleep(began + period * at / count - time.monotonic())
        assert time.monotonic() - began < 2 * period, "the visitor cannot keep up"
        await asyncio.sleep(0 if count else 0.1)


async def create_and_keep(kube, controller, gateways, keys, idle, timeouts):
    """Returns the writes of that many idle timeouts, once all keys exist."""
    paths, numbers = [], iter(range(keys))

    async def create():
        clients = [await Connection.to(gateway.address) for gateway in gateways]
        for n in numbers:
            for client in clients:
                await client.request("GET", f"/{kube.namespace}/big/key-{n}/")
            paths.append(f"/{kube.namespace}/big/key-{n}/")

    async with asyncio.TaskGroup() as group:
        visitors = [group.create_task(keep_visiting(gateway, paths, idle / VISITS)) for gateway in gateways]
        await asyncio.gather(*(create() for _ in range(CREATORS)))
        async with asyncio.timeout(600):
            while await asyncio.to_thread(controller.metric, "berth_resource_transitions_total", phase="Ready") < keys:
                await asyncio.sleep(1)
        before = await asyncio.to_thread(activity_writes, kube)
        await asyncio.sleep(idle * timeouts)
        for visitor in visitors:
            visitor.cancel()
    return activity_writes(kube) - before


def measure(keys, idle, timeouts, delay=0):
    """Returns the writes per gateway and idle timeout, the keys that closed, and KiB per key in each process."""
    with empty_cluster() as kube, App() as app, contextlib.ExitStack() as stack:
        proxy = stack.enter_context(FaultProxy(kube)) if delay else None
        berth = stack.enter_context(Launcher(kube))
        spec = shared_pool("big", keys // PER_POD, app.port)
        spec["spec"]["keys"] |= {"idleTimeout": f"{idle}s", "maxPending": 10000}
        kube.create(spec)
        controller = berth.controller("--leader-elect=false")
        gateways = [berth.gateway("--batch-activity", kubeconfig=proxy and proxy.kubeconfig) for _ in range(2)]
        started(kube, keys // PER_POD, "big")
        until_quiet(controller.pid)
        if proxy:
            proxy.delay_writes(delay)
        processes = [controller, *gateways]
        before = [memory_mib(process.pid) for process in processes]
        writes = asyncio.run(create_and_keep(kube, controller, gateways, keys, idle, timeouts))
        memory = [(memory_mib(p.pid) - start) * 1024 / keys for p, start in zip(processes, before, strict=True)]
        closed = controller.metric("berth_resource_transitions_total", phase="Closing")
    return writes / timeouts / len(gateways), closed, memory


@row("active-keys", repeat=1)
def active_keys(_, repeat):
    """The writes for 20,000 keys that stay active at two gateways, with 25 ms added to each of theirs."""
    turns = [measure(20_000, 60, 2, ADDED_SECONDS) for _ in range(repeat)]
    return [
        Figure("writes per gateway and idle timeout, for 20,000 active keys", "", [t[0] for t in turns], at_most=200),
        Figure("of those keys, closed early", "", [t[1] for t in turns], at_most=0),
    ]


@row("many-keys", repeat=1, long=True)
def many_keys(_, repeat):
    """100,000 active keys on 1,000 pods, at two gateways, for three idle timeouts of 3m."""
    turns = [measure(100_000, 180, 3) for _ in range(repeat)]
    return [
        Figure("of 100,000 active keys, closed early", "", [t[1] for t in turns], at_most=0),
        Figure("writes per gateway and idle timeout", "", [t[0] for t in turns], at_most=1000),
        Figure("resident memory per key, in the controller", "KiB", [t[2][0] for t in turns], at_most=1),
        Figure("the same in a gateway", "KiB", [max(t[2][1:]) for t in turns], at_most=1),
    ]
