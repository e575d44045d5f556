"""How long a new key waits for its first answer."""

import asyncio
import contextlib
import json
import statistics
import time

from harness import Launcher, dig, eventually, keyed_resource, merged
from harness.fault_proxy import FaultProxy
from harness.instances import names

from .client import MERGE_PATCH, Connection
from .frame import Figure, columns, row
from .meter import timed
from .rig import ADDED_SECONDS, owned_by, settle, single_use_pool

BURST = 30


def bare_pod(name):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, **single_use_pool()["spec"]["template"]}


@contextlib.contextmanager
def warm_pool(cluster, warm, added):
    """Yields a namespace with the pool, one for the peer, a gateway, and the proxy that slows writes down, or None."""
    with contextlib.ExitStack() as stack:
        kube, peer = (stack.enter_context(cluster.namespace(name)) for name in ("bench", "peer"))
        proxy = stack.enter_context(FaultProxy(kube)) if added else None
        berth = stack.enter_context(Launcher(kube))
        if proxy:
            proxy.delay_writes(added)
        kube.create(single_use_pool(warm=warm))
        berth.controller(kubeconfig=proxy and proxy.kubeconfig)
        yield kube, peer, berth.gateway(kubeconfig=proxy and proxy.kubeconfig), proxy


async def one_key(kube, peer, gateway, proxy, key):
    """One bare create, then one new key: both on warm connections and a quiet machine."""
    api, client = await Connection.to_api(peer, proxy), await Connection.to(gateway.address)
    await api.request("GET", "/version")
    await asyncio.sleep(0.3)
    create = await timed(api.request("POST", peer.path("kr"), keyed_resource("rooms", key)))
    await asyncio.sleep(0.3)
    began = time.monotonic()
    answer = await timed(client.request("GET", f"/{kube.namespace}/rooms/{key}/"))
    writes = proxy.seen(since=began, verb="write", resource=("keyedresources", "pods")) if proxy else []
    api.close()
    client.close()
    return answer, create, sum(write.at < began + answer / 1000 for write in writes)


def first_keys(cluster, repeat, added):
    """For each turn, the medians of the first answers and of the creates, and the most writes before an answer."""
    turns = []
    with warm_pool(cluster, 1, added) as (kube, peer, gateway, proxy):
        for turn in range(repeat):
            samples = []
            for n in range(7):
                settle(kube, 1 + turn * 7 + n)
                samples.append(asyncio.run(one_key(kube, peer, gateway, proxy, f"key-{turn}-{n}")))
            answers, creates, writes = zip(*samples, strict=True)
            turns.append((statistics.median(answers), statistics.median(creates), max(writes)))
    return columns(turns)


@row("first-key")
def first_key(cluster, repeat):
    """A new key's first answer from a warm pool, beside one create of a custom resource."""
    answers, creates, _ = first_keys(cluster, repeat, 0)
    return [Figure("a new key's first answer, p50", "ms", answers, "one create", creates, at_most=3.5)]


@row("first-key-slow")
def first_key_slow(cluster, repeat):
    """The same with 25 ms added to each write."""
    answers, creates, writes = first_keys(cluster, repeat, ADDED_SECONDS)
    return [
        Figure("the same at 25 ms more a write", "ms", answers, "one create", creates, at_most=2.4),
        Figure("writes before that answer", "", writes, at_most=2),
    ]


async def burst_through(gateway, namespace, turn):
    clients = [await Connection.to(gateway.address) for _ in range(BURST)]
    asks = (timed(client.request("GET", f"/{namespace}/rooms/key-{turn}-{n}/")) for n, client in enumerate(clients))
    times = await asyncio.gather(*asks)
    for client in clients:
        client.close()
    return statistics.median(times)


def as_a_gateway_makes_it(owner, key):
    metadata = owned_by(owner) | {"annotations": {"berth.dev/last-active": "2026-01-02T03:04:05.000Z"}}
    return merged(keyed_resource("rooms", key, whenIdle="Delete"), {"metadata": metadata})


async def three_writes(api, kube, owner, key, pod):
    """What Berth writes for one key, each as soon as the last has answered."""
    created = json.loads(await api.request("POST", kube.path("kr"), as_a_gateway_makes_it(owner, key)))["metadata"]
    claims = json.dumps([{"key": key, "uid": created["uid"], "epoch": 1767323045123}])
    held = {
        "labels": {"berth.dev/state": "busy"},
        "annotations": {"berth.dev/claims": claims, "berth.dev/used": "true"},
    }
    await api.request("PATCH", kube.path("pod", pod), {"metadata": held}, MERGE_PATCH)
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    ready = {"type": "Ready", "status": "True", "reason": "Bound", "message": "", "lastTransitionTime": now}
    status = {"phase": "Ready", "instance": pod, "instanceUID": created["uid"], "epoch": 1, "conditions": [ready]}
    patch = {"metadata": {"resourceVersion": created["resourceVersion"]}, "status": status | {"boundAt": now}}
    await api.request("PATCH", kube.path("kr", created["name"], "status"), patch, MERGE_PATCH)


async def burst_bare(kube, proxy, owner, pods, turn):
    clients = [await Connection.to_api(kube, proxy) for _ in pods]
    await asyncio.gather(*(client.request("GET", "/version") for client in clients))
    await asyncio.sleep(0.5)
    times = await asyncio.gather(
        *(timed(three_writes(api, kube, owner, f"{pod}-{turn}", pod)) for api, pod in zip(clients, pods, strict=True))
    )
    for client in clients:
        client.close()
    return statistics.median(times)


def bursts(cluster, repeat, added, what):
    ours, theirs = [], []
    with warm_pool(cluster, BURST, added) as (kube, peer, gateway, proxy):
        owner = peer.create(single_use_pool())
        pods = names([peer.create(bare_pod(f"bare-{n}")) for n in range(BURST)])
        settle(peer, BURST)
        for turn in range(repeat):
            settle(kube, BURST)
            theirs.append(asyncio.run(burst_bare(peer, proxy, owner, pods, turn)))
            time.sleep(1)
            ours.append(asyncio.run(burst_through(gateway, kube.namespace, turn)))
            kube.delete_all("kr")
    return [Figure(what, "ms", ours, "bare client", theirs, at_most=0.8)]


@row("burst", repeat=5)
def burst(cluster, repeat):
    """30 new keys at once while the pool refills, beside a bare client that makes each key's three writes."""
    return bursts(cluster, repeat, 0, f"{BURST} new keys at once, p50")


@row("burst-slow", repeat=5)
def burst_slow(cluster, repeat):
    """The same with 25 ms added to each write."""
    return bursts(cluster, repeat, ADDED_SECONDS, "the same at 25 ms more a write")


async def until_pod_has_ip(kube, start, *arguments):
    """Calls `start`, and returns the milliseconds until a new pod's IP is in the API and until `start` has ended."""
    version = kube.request("GET", kube.path("pods", limit=1))["metadata"]["resourceVersion"]
    watch = await Connection.watching(kube, "pods", resourceVersion=version)

    async def ip_appears():
        while b'"podIP":"' not in await watch.reader.readline():
            pass

    async with asyncio.timeout(120):
        times = await asyncio.gather(timed(ip_appears()), timed(asyncio.to_thread(start, *arguments)))
    watch.close()
    return times


@row("cold", repeat=7)
def cold(cluster, repeat):
    """The first answer from an empty pool, beside a pod's IP appearing in the API."""
    answers, own_ips, bare_ips = [], [], []
    with cluster.namespace("bench") as kube, cluster.namespace("peer") as peer, Launcher(kube) as berth:
        kube.create(single_use_pool())
        berth.controller()
        gateway = berth.gateway()

        def ask(key):
            answer = gateway.get(f"/{kube.namespace}/rooms/{key}/")
            assert answer.status == 200, answer.text

        for turn in range(repeat):
            settle(kube, turn)
            bare_ips.append(asyncio.run(until_pod_has_ip(peer, peer.create, bare_pod(f"bare-{turn}")))[0])
            settle(peer, turn + 1)
            own_ip, answer = asyncio.run(until_pod_has_ip(kube, ask, f"key-{turn}"))
            own_ips.append(own_ip)
            answers.append(answer)
        eventually(lambda: {dig(item, "status.phase") for item in kube.list("kr")}, equals={"Ready"})
    after_ip = [answer - ip for answer, ip in zip(answers, own_ips, strict=True)]
    return [
        Figure("first answer from an empty pool", "ms", answers, "a bare pod's IP", bare_ips, difference=True),
        Figure("of that, after its own pod's IP", "ms", after_ip, at_most=50),
    ]
