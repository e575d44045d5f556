"""What one pool's flood costs another."""

import statistics
import time

from harness import Launcher, eventually, keyed_resource
from harness.fault_proxy import FaultProxy
from harness.instances import bound, started

from .client import send_all
from .frame import Figure, row
from .meter import until_quiet
from .rig import App, empty_cluster, shared_pool

FLOOD = 2000
WRITE_SECONDS = 0.05


def measure_flood(kube, berth, proxy, app):
    """Returns when each of the small pool's new keys began and ended: when quiet, during the binds, and the closes."""
    sizes = {"big": FLOOD // 100, "small": 5}
    controller = berth.controller("--leader-elect=false", kubeconfig=proxy.kubeconfig)
    gateway = berth.gateway(kubeconfig=proxy.kubeconfig)
    for name, pods in sizes.items():
        kube.create(shared_pool(name, pods, app.port))
        started(kube, pods, name)
    proxy.delay_writes(WRITE_SECONDS)
    small_keys = []

    def new_key():
        time.sleep(0.2)
        small_keys.append(f"key-{len(small_keys)}")
        began = time.monotonic()
        # A refusal counts as waiting: the client asks again.
        path = f"/{kube.namespace}/small/{small_keys[-1]}/"
        eventually(lambda: gateway.get(path, timeout=120).status, equals=200, timeout=300)
        ended = time.monotonic()
        bound(kube, small_keys[-1], "small")
        return began, ended

    def new_keys_until_all_are(phase):
        def reached():
            of_small = len(small_keys) if phase == "Ready" else 0
            return controller.metric("berth_resource_transitions_total", phase=phase) - of_small

        times, deadline = [new_key()], time.monotonic() + 600
        while reached() < FLOOD:
            assert time.monotonic() < deadline, f"the flood's keys did not become {phase}"
            times.append(new_key())
        return times

    new_key()
    quiet = [new_key() for _ in range(9)]
    # Paused, so that it finds all the keys at once.
    controller.pause()
    send_all(kube, (("POST", kube.path("kr"), keyed_resource("big", f"key-{n}")) for n in range(FLOOD)))
    controller.resume()
    binding = new_keys_until_all_are("Ready")
    until_quiet(controller.pid)
    kube.patch("pool", "big", {"spec": {"keys": {"idleTimeout": "2s"}}})
    eventually(lambda: controller.metric("berth_resource_transitions_total", phase="Closing"))
    return quiet, binding, new_keys_until_all_are("Released")


def outside_writes(proxy, began, ended):
    """The milliseconds of that span in which no write for the small pool's keys was at the proxy or the server."""
    outside, covered_until = 0, began
    for write in proxy.seen(since=began, verb="write", resource=("keyedresources", "pods")):
        if write.name.startswith("small") and write.at < ended:
            outside += max(write.at - covered_until, 0)
            covered_until = max(covered_until, write.ended)
    return (outside + max(ended - covered_until, 0)) * 1000


@row("fairness")
def fairness(_, repeat):
    """A new key's first answer while 2,000 keys of another pool bind and go idle, at 50 ms a write."""
    turns, own = [], []
    for _ in range(repeat):
        with empty_cluster() as kube, FaultProxy(kube) as proxy, App() as app, Launcher(kube) as berth:
            phases = measure_flood(kube, berth, proxy, app)
        turns.append([[(ended - began) * 1000 for began, ended in spans] for spans in phases])
        own.append([outside_writes(proxy, *span) for span in phases[1] + phases[2]])
    quiet = [statistics.median(turn[0]) for turn in turns]
    return [
        Figure(
            f"{which} new key while 2,000 others {what}",
            "ms",
            [pick(turn[index]) for turn in turns],
            "quiet",
            quiet,
            at_most=3,
        )
        for index, what in [(1, "bind"), (2, "go idle")]
        for which, pick in [("the median", statistics.median), ("the slowest", max)]
    ] + [
        Figure("of their time, outside their own writes: the median", "ms", list(map(statistics.median, own))),
        Figure("the same: the most", "ms", list(map(max, own))),
    ]
