"""Tasks, CycleJobs, pools that run them, and the example app's log."""

import operator
from collections.abc import Collection, Iterable
from typing import Any

from .instances import app_log
from .kube import Kube, Object, dig
from .pools import ROOMS_HANDLER_PORT, berth_object, merged, rooms_pool
from .wait import eventually
from .web import request

#: The example app's handlers, and a shell that takes its script from the arguments.
HANDLERS = [
    *({"name": name, "http": {"path": f"/{name}", "port": ROOMS_HANDLER_PORT}} for name in ("echo", "async", "words")),
    {"name": "sh", "allowArgs": True, "exec": {"command": ["sh", "-c"]}},
]


def worker_pool(
    name: str = "workers", size: int = 1, slots: int = 1, container: Object | None = None, **spec: Any
) -> Object:
    """`size` reusable instances of the example app, without keys or a gateway."""
    base = rooms_pool(
        name,
        container,
        keys=None,
        gateway=None,
        scaling={"minInstances": size, "maxInstances": max(size, 1)},
        tasks={"handlers": HANDLERS, "perInstance": slots},
    )
    return merged(base, {"spec": spec})


def task(name: str, **spec: Any) -> Object:
    return berth_object("Task", name, merged({} if "queue" in spec else {"pool": "workers"}, spec))


def cycle_job(name: str, **spec: Any) -> Object:
    return berth_object("CycleJob", name, merged({"pool": "workers", "delay": "100ms"}, spec))


def status_of(kube: Kube, name: str, kind: str = "btask") -> Object:
    return dict(dig(kube.get(kind, name), "status", {}))


def finished(kube: Kube, name: str, timeout: float = 60) -> Object:
    """Waits until the Task has succeeded or failed, and returns its status."""

    def final() -> Object:
        status = status_of(kube, name)
        assert status["phase"] in ("Succeeded", "Failed"), status
        return status

    return eventually(final, f"the Task {name} to finish", timeout=timeout)


def run_task(kube: Kube, name: str, **spec: Any) -> Object:
    kube.create(task(name, **spec))
    return finished(kube, name)


def ready_pods(kube: Kube, pool: str = "workers", count: int = 1) -> list[Object]:
    """Waits for that many instances of the example app to listen."""

    def listening() -> list[Object]:
        pods = kube.list("pods", f"berth.dev/pool={pool},berth.dev/state in (idle,busy)")
        assert len(pods) == count and all(dig(pod, "status.phase") == "Running" for pod in pods)
        assert all(request(f"{pod['status']['podIP']}:8080", "GET", "/healthz").status == 200 for pod in pods)
        return pods

    return eventually(listening, f"{count} instances of {pool}")


def journal(kube: Kube, pods: Iterable[Object], **fields: Any) -> list[Object]:
    """The lines of these pods' logs that have these values, by time."""
    lines = (line for pod in pods for line in app_log(kube, pod["metadata"]["name"], **fields))
    return sorted(lines, key=operator.itemgetter("time"))


def wait_for_lines(kube: Kube, pods: Collection[Object], count: int = 1, **fields: Any) -> list[Object]:
    """The journal, once it has at least `count` such lines. A line can reach the log after its call was answered."""

    def enough() -> list[Object]:
        lines = journal(kube, pods, **fields)
        assert len(lines) >= count, lines
        return lines

    return eventually(enough, f"{count} lines with {fields}")


def add_fault(pod: Object, query: str) -> None:
    """A rule of the example app: see examples/rooms/README.md."""
    assert request(f"{pod['status']['podIP']}:{ROOMS_HANDLER_PORT}", "POST", f"/faults?{query}").status == 200
