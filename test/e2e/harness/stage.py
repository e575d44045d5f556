"""For testing a gateway alone: apps that run inside the test, behind pods whose status the test writes.

No controller runs. The test plays its part, so it can stop at any state and look at every byte.
"""

import datetime
import time
from typing import Any

from .http1 import App
from .kube import Kube, Object, dig
from .pools import UNSCHEDULABLE, keyed_pool, keyed_resource, pool, resource_name
from .process import Berth
from .wait import eventually
from .web import Response

LAST_ACTIVE = "berth.dev/last-active"


def timestamp(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


class Stage:
    """Writes what the controller and the kubelet would."""

    def __init__(self, kube: Kube) -> None:
        self.kube = kube
        self.apps: list[Any] = []

    def pool(self, name: str = "web", **spec: Any) -> str:
        """Creates a pool without keys, and returns its path."""
        self.kube.create(pool(name, UNSCHEDULABLE, **spec))
        return f"/{self.kube.namespace}/{name}"

    def keyed_pool(self, name: str = "web", **spec: Any) -> str:
        self.kube.create(keyed_pool(name, UNSCHEDULABLE, **spec))
        return f"/{self.kube.namespace}/{name}"

    def app(self, **options: Any) -> App:
        self.apps.append(app := App(**options))
        return app

    def instance(self, pool_name: str = "web", **options: Any) -> Any:
        """An App behind a ready pod, which is its attribute `pod`."""
        return self.host(self.app(**options), pool_name)

    def host(self, app: Any, pool_name: str = "web") -> Any:
        """The same for any server that has `host` and `port`."""
        app.pod = self.pod(pool_name, app.host, app.port)
        app.name = app.pod["metadata"]["name"]
        return app

    def pod(self, pool_name: str, ip: str, port: int) -> Object:
        owner = self.kube.get("pool", pool_name)
        uid, protocol = owner["metadata"]["uid"], dig(owner, "spec.gateway.protocol", "HTTP1")
        metadata = {
            "generateName": f"{pool_name}-",
            "labels": {"berth.dev/pool": pool_name, "berth.dev/state": "idle", "berth.dev/revision": "staged"},
            "annotations": {"berth.dev/port": str(port), "berth.dev/protocol": protocol},
            "ownerReferences": [
                {"apiVersion": "berth.dev/v1alpha1", "kind": "Pool", "name": pool_name, "uid": uid, "controller": True}
            ],
        }
        created = self.kube.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, **UNSCHEDULABLE})
        status = {"phase": "Running", "podIP": ip, "conditions": [{"type": "Ready", "status": "True"}]}
        return self.kube.patch("pod", created["metadata"]["name"], {"status": status}, "status")

    def drain(self, app: Any) -> Object:
        return self.kube.patch("pod", app.name, {"metadata": {"labels": {"berth.dev/state": "draining"}}})

    def resource(self, key: str, pool_name: str = "web") -> Object | None:
        return self.kube.find("kr", resource_name(pool_name, key))

    def keys(self, pool_name: str = "web") -> list[str]:
        """Those that have a resource."""
        return [item["spec"]["key"] for item in self.kube.list("kr") if item["spec"]["pool"] == pool_name]

    def set_status(
        self, key: str, pool_name: str = "web", reason: str = "", message: str = "", **status: Any
    ) -> Object:
        if reason:
            ready = {"type": "Ready", "status": "False", "reason": reason, "message": message}
            status["conditions"] = [{**ready, "lastTransitionTime": "2026-01-01T00:00:00Z"}]
        return self.kube.patch("kr", resource_name(pool_name, key), {"status": status}, "status")

    def bind(self, key: str, app: Any, pool_name: str = "web", epoch: int = 1, create: bool = True) -> Object:
        """Makes the key Ready on the app. Unless `create` is set, a gateway must make its resource."""
        if create:
            resource = keyed_resource(pool_name, key)
            resource["metadata"]["annotations"] = {LAST_ACTIVE: timestamp(time.time())}
            self.kube.create(resource)
        eventually(lambda: self.resource(key, pool_name))
        where = {"instance": app.name, "instanceUID": app.pod["metadata"]["uid"]}
        return self.set_status(key, pool_name, phase="Ready", epoch=epoch, conditions=None, **where)

    def last_active(self, key: str, pool_name: str = "web") -> float:
        text = self.kube.get("kr", resource_name(pool_name, key))["metadata"]["annotations"][LAST_ACTIVE]
        return datetime.datetime.fromisoformat(text).timestamp()

    def set_last_active(self, key: str, seconds: float, pool_name: str = "web") -> Object:
        annotations = {LAST_ACTIVE: timestamp(seconds)}
        return self.kube.patch("kr", resource_name(pool_name, key), {"metadata": {"annotations": annotations}})

    def report(self) -> Object:
        """The spec of the only GatewayReport."""
        reports = self.kube.list("gatewayreports")
        assert len(reports) == 1
        return dict(reports[0]["spec"])

    def reported(self, field: str, pool_name: str = "web") -> Any:
        return next((dig(entry, field, 0) for entry in self.report()["pools"] if entry["name"] == pool_name), None)

    def __enter__(self) -> "Stage":
        return self

    def __exit__(self, *_: object) -> None:
        for app in self.apps:
            app.close()


def held(gateway: Berth, pool_name: str = "web") -> float:
    return gateway.metric("berth_gateway_requests_held", pool=pool_name)


def in_flight(gateway: Berth, pool_name: str = "web") -> float:
    return gateway.metric("berth_gateway_requests_in_flight", pool=pool_name)


def refusal(response: Response) -> tuple[int, str]:
    return response.status, response.json()["reason"]
