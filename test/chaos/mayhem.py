"""The faults. Each series goes through a shuffled deck, so that even a short run meets most kinds."""

import contextlib
import time

from harness import ApiError, dig, request
from harness.instances import evict, names

from .history import Harm
from .traffic import SHARED_KEYS
from .world import CONTROLLERS, GATEWAYS


@contextlib.contextmanager
def harm(world, what, target):
    record = Harm(what, target, time.time())
    world.history.harms.append(record)
    try:
        yield
    finally:
        record.end = time.time()


def series(deck, rest):
    def run(world, chance, over):
        while True:
            for fault in chance.sample(deck, len(deck)):
                if over.wait(chance.uniform(*rest)):
                    return
                fault(world, chance, over)

    return run


def restart(world, name, how):
    with harm(world, how, name):
        getattr(world.processes[name], how)()
        world.processes[name].start()


def stop_leader(world, *_):
    restart(world, world.leader(), "stop")


def kill_leader(world, *_):
    restart(world, world.leader(), "kill")
    world.leader()


def freeze_leader(world, *_):
    name = world.leader()
    with harm(world, "freeze", name):
        world.processes[name].pause()
        world.leader([other for other in CONTROLLERS if other != name])
        time.sleep(2)
        world.processes[name].resume()


def restart_gateway(world, chance, _):
    restart(world, chance.choice(GATEWAYS), chance.choice(["kill", "kill", "stop"]))


def running_pod(world, chance):
    pods = world.kube.instances(chance.choice(["shared", "single", "plain", "disk"]))
    pods = [pod for pod in pods if dig(pod, "status.containerStatuses.0.ready")]
    return chance.choice(pods) if pods else None


def delete_pod(world, chance, _):
    if pod := running_pod(world, chance):
        with harm(world, "delete", pod["metadata"]["name"]):
            world.kube.delete("pod", pod["metadata"]["name"])
            time.sleep(1)


def evict_pod(world, chance, _):
    if pod := running_pod(world, chance):
        name = pod["metadata"]["name"]
        # A protected instance refuses, and is then unharmed.
        with contextlib.suppress(ApiError):
            begin = time.time()
            evict(world.kube, name)
            world.history.harms.append(Harm("evict", name, begin, time.time() + 1))


def drain_node(world, *_):
    kube = world.kube
    if not kube.find("node", "node2") or world.broken:
        return
    begin = time.time()
    kube.kubectl("cordon", "node2")
    pods = names(kube.list("pods", fields="spec.nodeName=node2"))
    drain = kube.kubectl("drain", "node2", "--pod-selector=berth.dev/pool", "--timeout=120s", check=False)
    world.history.harms += [Harm("drain", name, begin, time.time()) for name in pods]
    if drain.returncode:
        world.history.unsettled.append(f"the drain of node2 did not end: {drain.stderr[-500:]}")
    kube.kubectl("uncordon", "node2")


def crash_container(world, chance, _):
    if pod := running_pod(world, chance):
        with harm(world, "crash", pod["metadata"]["name"]):
            with contextlib.suppress(OSError):
                request(f"{pod['status']['podIP']}:8081", "POST", "/echo?crash=1", timeout=3)
            time.sleep(3)


def delete_pending_pods(world, *_):
    for pod in world.kube.instances("fixed")[:3]:
        world.kube.delete("pod", pod["metadata"]["name"])


def delete_key(world, chance, _):
    key = chance.choice(SHARED_KEYS)
    with harm(world, "delete", f"key {key} "):
        world.kube.delete("kr", f"shared.{key}")


def change_template(world, chance, _):
    pool = chance.choice(["shared", "plain", "disk"])
    with harm(world, "change", f"template {pool}"), contextlib.suppress(ApiError):
        world.kube.patch("pool", pool, {"spec": {"template": {"metadata": {"labels": {"at": str(time.time_ns())}}}}})


def api_fault(what, make, blocks_writes=True):
    def fault(world, chance, over):
        name = chance.choice(CONTROLLERS * 2 + GATEWAYS)
        # Late or lost answers excuse nothing. Only a gateway that cannot write may lose activity.
        with harm(world, what, name if blocks_writes else f"api of {name}"), make(world.proxies[name]):
            over.wait(chance.uniform(0.5, 2.5))

    return fault


def expire(proxy):
    rule = proxy.expire_watches(times=3)
    proxy.drop_connections()
    return rule


def is_no_pod_create(call):
    """A dead leader's create that lands after its successor has counted the pods is outside G3."""
    return (call.verb, call.resource) != ("create", "pods")


API_FAULTS = [
    api_fault("late watches", lambda proxy: proxy.delay_watches(2), blocks_writes=False),
    api_fault("late pods", lambda proxy: proxy.delay_watches(2, resource="pods"), blocks_writes=False),
    api_fault("late keys", lambda proxy: proxy.delay_watches(2, resource="keyedresources"), blocks_writes=False),
    api_fault(
        "late claims", lambda proxy: proxy.delay_watches(2, resource="persistentvolumeclaims"), blocks_writes=False
    ),
    api_fault("cut watches", lambda proxy: proxy.cut(verb="watch", times=3), blocks_writes=False),
    api_fault("410", expire, blocks_writes=False),
    api_fault("lost answers", lambda proxy: proxy.lose_answers(verb="write", times=5), blocks_writes=False),
    api_fault(
        "502 after commits", lambda proxy: proxy.fail(committed=True, verb="write", times=5), blocks_writes=False
    ),
    api_fault("429", lambda proxy: proxy.throttle(1, times=5)),
    api_fault("503", lambda proxy: proxy.fail(503)),
    api_fault("held writes", lambda proxy: proxy.hold(verb="write", where=is_no_pod_create)),
    api_fault("outage", lambda proxy: proxy.outage()),
]

SERIES = [
    series([stop_leader, stop_leader, kill_leader, freeze_leader], rest=(4, 7)),
    series([restart_gateway], rest=(10, 20)),
    series([delete_pod, evict_pod, evict_pod, crash_container, change_template, delete_key, delete_key], rest=(3, 6)),
    series([drain_node], rest=(10, 20)),
    series([delete_pending_pods], rest=(1, 3)),
    series(API_FAULTS, rest=(0, 1)),
]
