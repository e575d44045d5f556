"""What a volume per key costs: on a first visit, on a wake, and while the key sleeps."""

import asyncio
import time

from harness import Launcher, eventually, merged
from harness.fault_proxy import FaultProxy
from harness.volumes import CLAIM, claim_of, key_labels, new_claim, put_to_sleep, stamp

from .client import Connection, send_all
from .frame import Figure, row
from .meter import memory_mib, timed, until_quiet
from .rig import empty_cluster, settle, single_use_pool

SLEEPERS = 10_000


def disk_pool(warm=0):
    # The close window would only lengthen the pauses between turns.
    keys = {"closeWindow": "0s", "volume": {"name": "data", "claim": CLAIM}}
    item = merged(single_use_pool(warm=warm), {"spec": {"keys": keys}})
    item["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    return item


async def bare_wake(kube, claim, name):
    """Creates a pod on the claim, learns its address from a watch, and asks it until it answers."""
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]
    pod = merged(disk_pool()["spec"]["template"], {"metadata": {"name": name}, "spec": {"volumes": volumes}})
    api = await Connection.to_api(kube)
    watch = await Connection.watching(kube, "pods", resourceVersion="0", fieldSelector=f"metadata.name={name}")

    async def first_answer():
        await api.request("POST", kube.path("pods"), pod)
        await watch.reader.readuntil(b'"podIP":"')
        address = (await watch.reader.readuntil(b'"'))[:-1].decode()
        while True:
            try:
                app = await Connection.to(f"{address}:8080")
            except ConnectionRefusedError:
                await asyncio.sleep(0.002)
            else:
                await app.request("GET", "/healthz")
                return app.close()

    took = await asyncio.wait_for(timed(first_answer()), 60)
    api.close()
    watch.close()
    return took


async def ask(gateway, path):
    client = await Connection.to(gateway.address)
    took = await timed(client.request("GET", path))
    client.close()
    return took


@row("volume", repeat=11)
def volume(cluster, repeat):
    """A first visit to a pool with volumes, and a wake beside a bare pod on the same claim."""
    firsts, writes, wakes, bare = [], [], [], []
    with cluster.namespace("bench") as kube, Launcher(kube) as berth:
        kube.create(disk_pool(warm=1))
        berth.controller()
        gateway = berth.gateway()
        for turn in range(repeat):
            key = f"key-{turn}"
            path = f"/{kube.namespace}/rooms/{key}/"
            settle(kube, 1)
            with kube.watch("kr") as resources, kube.watch("pods") as pods, kube.watch("pvc") as claims:
                firsts.append(asyncio.run(ask(gateway, path)))
                eventually(lambda seen=resources: seen[-1]["object"]["status"]["phase"] == "Ready")
                settle(kube, 2)
            versions = [int(event["object"]["metadata"]["resourceVersion"]) for event in pods + claims + resources]
            writes.append(sum(version <= versions[-1] for version in versions))
            put_to_sleep(kube, key, "rooms")
            settle(kube, 1)
            bare.append(asyncio.run(bare_wake(kube, claim_of(kube, key, "rooms"), f"bare-{turn}")))
            kube.delete("pod", f"bare-{turn}")
            settle(kube, 1)
            wakes.append(asyncio.run(ask(gateway, path)))
            put_to_sleep(kube, key, "rooms")
    return [
        Figure("first answer of a key that gets a volume", "ms", firsts),
        Figure("writes before that answer", "", writes, at_most=4),
        Figure("first answer of a key that wakes", "ms", wakes, "a bare pod", bare, at_most=100, difference=True),
    ]


@row("sleeping-keys", repeat=1)
def sleeping_keys(_, repeat):
    """The controller's memory and API calls for 10,000 keys that have a volume and are closed."""
    memory, calls = [], []
    for _ in range(repeat):
        with empty_cluster() as kube, FaultProxy(kube) as proxy, Launcher(kube) as berth:
            kube.create(merged(disk_pool(), {"spec": {"keys": {"volume": {"retainFor": "720h"}}}}))
            controller = berth.controller(kubeconfig=proxy.kubeconfig)
            until_quiet(controller.pid)
            before = memory_mib(controller.pid)
            controller.stop()
            keys = [f"user-{n}@example.com" for n in range(SLEEPERS)]
            claims = [new_claim(f"rooms-{n:010}", key_labels(key, "rooms")) for n, key in enumerate(keys)]
            for claim, key in zip(claims, keys, strict=True):
                claim["metadata"]["annotations"] = {"berth.dev/key": key}
            send_all(kube, [("POST", kube.path("pvc"), claim) for claim in claims])
            controller.start()
            eventually(
                lambda c=controller: c.metric("berth_triggerer_timers", controller="retention") == SLEEPERS, timeout=600
            )
            assert all(map(stamp, kube.list("pvc")))
            memory.append((memory_mib(controller.pid) - before) * 1024 / SLEEPERS)
            since = time.monotonic()
            time.sleep(60)
            calls.append(len(proxy.seen(since, where=lambda call: call.resource != "leases" and call.verb != "watch")))
    return [
        Figure("resident memory per sleeping key, at 10,000", "KiB", memory, at_most=1),
        Figure("API calls in a minute, besides watches and the Lease", "", calls, at_most=0),
    ]
