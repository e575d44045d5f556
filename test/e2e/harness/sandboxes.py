"""Templates of the sandbox API, and a client of it."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

from .agent import agent_image
from .kube import Kube, Object
from .pools import SLEEPER, berth_object, merged
from .process import ALONE, Berth, Launcher
from .sdk import run_sdk
from .volumes import CLAIM
from .web import Response, request

DOMAIN = "apps.localhost"
API_KEYS = {"ci": "key-of-ci-4f1c9a", "lab": "key-of-lab-77b2e0"}
PORTS = {"auth": {"mode": "None"}, "route": "Host", "key": {"from": "Subdomain"}, "ports": [{"from": 3000, "to": 9999}]}


def api_keys(*names: str) -> list[Object]:
    return [{"name": name, "sha256": hashlib.sha256(API_KEYS[name].encode()).hexdigest()} for name in names]


def sandbox_pool(name: str = "box", container: Object | None = None, volume: bool = False, **spec: Any) -> Object:
    """Busybox, at work in /work, which is a volume of each sandbox's own if that is asked for."""
    app = merged(SLEEPER["spec"]["containers"][0], {"workingDir": "/work", **(container or {})})
    keys: Object = {"perInstance": 1}
    if volume:
        app["volumeMounts"] = [{"name": "work", "mountPath": "/work"}]
        keys["volume"] = {"name": "work", "claim": CLAIM}
    template = merged(SLEEPER, {"spec": {"containers": [app]}})
    base = {"template": template, "keys": keys, "sandbox": {"apiKeys": api_keys("ci", "lab")}}
    return berth_object("Pool", name, merged(base, spec))


def start_controller(berth: Launcher, *flags: str, **options: Any) -> Berth:
    return berth.controller(f"--agent-image={agent_image()}", ALONE, *flags, **options)


def start_gateway(berth: Launcher, *flags: str, **options: Any) -> "SandboxApi":
    process = berth.gateway(f"--domain={DOMAIN}", *flags, **options)
    return SandboxApi(process.address, berth.kube.namespace, process=process)


def resource_of(kube: Kube, box: Object) -> Object | None:
    return kube.find("kr", f"{box['templateID']}.{box['sandboxID']}")


@dataclass(frozen=True)
class SandboxApi:
    """One gateway, called with one API key. A `box` is the answer to a create."""

    address: str
    namespace: str
    key: str = API_KEYS["ci"]
    process: Berth | None = None

    def with_key(self, key: str) -> "SandboxApi":
        return replace(self, key=key)

    @property
    def url(self) -> str:
        return f"http://{self.address}/_sandboxes/{self.namespace}"

    def control(self, method: str, path: str, body: object = None) -> Response:
        text = body if isinstance(body, bytes) or body is None else json.dumps(body)
        return request(self.address, method, f"/_sandboxes/{self.namespace}{path}", text, {"X-API-Key": self.key})

    def on(self, box: Object, method: str, action: str = "", body: object = None) -> Response:
        return self.control(method, f"/sandboxes/{box['sandboxID']}{action}", body)

    def create(self, template: str = "box", **fields: Any) -> Object:
        answer = self.control("POST", "/v2/sandboxes", {"templateID": template, **fields})
        assert answer.status == 201, answer
        return dict(answer.json())

    def data(self, box: Object, method: str, path: str, body: bytes | str | None = None, **headers: str) -> Response:
        """An underscore in a header's name stands for a dash."""
        own = {"E2b-Sandbox-Id": box["sandboxID"], "X-Access-Token": box["envdAccessToken"]}
        own |= {name.replace("_", "-"): value for name, value in headers.items()}
        return request(self.address, method, f"/_sandboxes/{self.namespace}{path}", body, own)

    def sdk(self, script: str, **given: Any) -> Any:
        """As run_sdk, against this gateway."""
        __tracebackhide__ = True
        return run_sdk(script, {"E2B_API_URL": self.url, "E2B_SANDBOX_URL": self.url, "E2B_API_KEY": self.key}, **given)

    def run(self, box: Object, command: str) -> str:
        """A command's output. Unlike a connect, it leaves the timeout alone."""
        __tracebackhide__ = True
        script = """
            const {sandboxID: sandboxId, envdVersion, envdAccessToken} = given.box
            return (await new Sandbox({sandboxId, envdVersion, envdAccessToken}).commands.run(given.command)).stdout
        """
        return str(self.sdk(script, box=box, command=command))
