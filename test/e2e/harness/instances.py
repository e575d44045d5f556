"""Looking at instances and bindings, and standing in for the kubelet of pods that have no node."""

import contextlib
import functools
import http.client
import json
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from .kube import Kube, Object, condition, dig
from .pools import SLEEPER, UNSCHEDULABLE, bare_pod, keyed_pool, resource_name
from .process import Berth
from .wait import eventually
from .web import Response


def names(items: list[Object]) -> list[str]:
    return sorted(item["metadata"]["name"] for item in items)


def claims(pod: Object) -> list[Object]:
    return list(json.loads(dig(pod, "metadata.annotations", {}).get("berth.dev/claims", "[]")))


def phase(kube: Kube, key: str, pool: str = "web") -> str | None:
    return str(dig(kube.find("kr", resource_name(pool, key)), "status.phase", "")) or None


def bound(kube: Kube, key: str, pool: str = "web") -> Object:
    """Waits until the key is Ready, and returns its status."""

    def ready() -> Object:
        status = kube.get("kr", resource_name(pool, key))["status"]
        return dict(status) if status["phase"] == "Ready" else {}

    return eventually(ready, f"{key} to be bound")


def nodeless_keyed_pool(name: str = "web", **spec: Any) -> Object:
    return keyed_pool(name, UNSCHEDULABLE, **spec)


def set_ready(kube: Kube, pod: str, ready: bool = True, ip: str = "127.0.0.1") -> None:
    changed = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    conditions = [{"type": "Ready", "status": str(ready), "lastTransitionTime": changed}]
    status = {"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}], "conditions": conditions}
    kube.patch("pod", pod, {"status": status}, "status")


def start_pending(kube: Kube, pool: str = "web") -> list[str]:
    """Makes every pod of the pool that is still Pending ready, and returns the names of all."""
    pods = kube.instances(pool)
    for pod in pods:
        if pod["status"]["phase"] == "Pending":
            set_ready(kube, pod["metadata"]["name"])
    return names(pods)


def started(kube: Kube, count: int, pool: str = "web") -> list[str]:
    """Waits until the pool has exactly that many pods, makes them ready, and waits until Berth has seen that."""
    eventually(lambda: len(kube.instances(pool)), f"the pods of {pool}", equals=count)
    pods = start_pending(kube, pool)
    eventually(lambda: not set(names(kube.instances(pool, "starting"))) & set(pods))
    return pods


def _select(log: str, **fields: object) -> list[Object]:
    lines = (json.loads(line) for line in log.splitlines() if line.startswith("{"))
    return [line for line in lines if all(line.get(name) == value for name, value in fields.items())]


def app_log(kube: Kube, pod: str, **fields: object) -> list[Object]:
    """The lines of the example app's log that have these fields."""
    return _select(kube.logs(pod, "app"), **fields)


def follow_log(kube: Kube, pod: str) -> Callable[..., list[Object]]:
    """For a pod that is about to go. The result is called as app_log is, and waits until the container has ended."""
    connection = http.client.HTTPSConnection(urlsplit(kube.server).netloc, context=kube.tls, timeout=120)
    connection.request("GET", kube.path("pod", pod, "log", container="app", follow="true"))
    stream = connection.getresponse()
    assert stream.status == 200, stream.read()

    @functools.cache
    def whole() -> str:
        with contextlib.closing(connection):
            return stream.read().decode()

    return lambda **fields: _select(whole(), **fields)


def ask_room(gateway: Berth, kube: Kube, key: str, rest: str = "") -> Response:
    """Asks for a key of rooms_pool()."""
    return gateway.get(f"/{kube.namespace}/rooms/{key}/{rest}")


def start_sleeper(kube: Kube, name: str) -> None:
    """A pod of no pool, to exec into."""
    kube.create(bare_pod(name, SLEEPER))
    eventually(lambda: condition(kube.get("pod", name)).get("status") == "True", timeout=120)


def add_full_quota(kube: Kube, name: str, resource: str, count: int) -> None:
    """A quota that the `count` objects of that resource which exist now use up."""
    hard = {resource: str(count)}
    kube.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": name}, "spec": {"hard": hard}})
    eventually(lambda: dict(kube.get("quota", name)["status"]["used"]), equals=hard)


def evict(kube: Kube, pod: str, dry_run: bool = False) -> None:
    """Raises ApiError with status 429 if a budget refuses."""
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    kube.request("POST", kube.path("pod", pod, "eviction", dryRun=dry_run and "All"), eviction)


def event_reasons(kube: Kube, name: str) -> set[str]:
    return {event["reason"] for event in kube.events(name)}
