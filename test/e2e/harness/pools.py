"""Builders of Berth's objects. Keyword arguments are merged into the spec as a merge patch is: None removes."""

import copy
import hashlib
import re
from typing import Any

from .cluster import Cluster
from .kube import Object
from .process import BINARY

BUSYBOX = "busybox:1.36"
PORT = 8080
ROOMS_HANDLER_PORT = 8081


def merged(base: Object, changes: Object) -> Object:
    result = copy.deepcopy(base)
    for name, value in changes.items():
        if value is None:
            result.pop(name, None)
        else:
            result[name] = merged(result.get(name, {}), value) if isinstance(value, dict) else copy.deepcopy(value)
    return result


def _template(**container: Any) -> Object:
    # Without the token's volume a pod starts sooner, and the test cluster's many Services stay out of its environment.
    return {
        "spec": {
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "containers": [{"name": "app", **container}],
        }
    }


def shell_template(script: str, **container: Any) -> Object:
    """A busybox pod that runs a script in the background and exits at once on SIGTERM."""
    command = ["sh", "-c", f"trap 'exit 0' TERM; ({script}) & wait $!"]
    return _template(**{"image": BUSYBOX, "command": command, **container})


#: Answers GET / with its pod's name and a newline, and serves the rest of /var/www.
HTTPD = shell_template(f"hostname >/var/www/index.html; exec httpd -f -p {PORT} -h /var/www")
#: Does nothing: for exec handlers.
SLEEPER = shell_template("exec sleep inf")
#: Stays Pending, at no cost to the node. No scheduler looks at it, so a test may write its status.
UNSCHEDULABLE = merged(SLEEPER, {"spec": {"schedulerName": "nobody"}})


def with_container(template: Object, **changes: Any) -> Object:
    """The template, with other fields in its only container."""
    return merged(template, {"spec": {"containers": [template["spec"]["containers"][0] | changes]}})


def bare_pod(name: str, template: Object, **metadata: Any) -> Object:
    """A Pod that no pool has made."""
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, **metadata}, **template}


def berth_object(kind: str, name: str, spec: Object) -> Object:
    return {"apiVersion": "berth.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def pool(name: str = "web", template: Object = HTTPD, **spec: Any) -> Object:
    """A pool without keys, open at /NAMESPACE/NAME/."""
    base = {"template": template, "port": PORT, "gateway": {"auth": {"mode": "None"}, "key": {"from": "None"}}}
    return berth_object("Pool", name, merged(base, spec))


def keyed_pool(name: str = "web", template: Object = HTTPD, **spec: Any) -> Object:
    """A pool of one key per instance, open at /NAMESPACE/NAME/KEY/."""
    return merged(pool(name, template, keys={"perInstance": 1}, gateway={"key": {"from": "Path"}}), {"spec": spec})


def rooms_image() -> str:
    """Loads the example app that was built beside the binary into the current cluster, and returns the image's name."""
    for directory in (BINARY.parent, BINARY.parent / "release"):
        for program in (directory / "rooms", directory / "examples/rooms/rooms"):
            if program.is_file():
                return Cluster.current().image("docker.io/library/berth-rooms", program)
    raise RuntimeError(f"the target rooms has not been built in {BINARY.parent}")


def rooms_pool(name: str = "rooms", container: Object | None = None, **spec: Any) -> Object:
    """The example app, with 100 keys per instance and its construct and close handlers."""
    handlers = {call: {"http": {"path": f"/{call}", "port": ROOMS_HANDLER_PORT}} for call in ("construct", "close")}
    template = _template(**{"image": rooms_image(), **(container or {})})
    return merged(keyed_pool(name, template, reuse=True, keys={"perInstance": 100, **handlers}), {"spec": spec})


def resource_name(pool_name: str, key: str) -> str:
    if re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", key):
        return f"{pool_name}.{key}"
    return f"{pool_name}.h.{hashlib.sha256(key.encode()).hexdigest()[:32]}"


def keyed_resource(pool_name: str, key: str, **spec: Any) -> Object:
    return berth_object("KeyedResource", resource_name(pool_name, key), {"pool": pool_name, "key": key, **spec})
