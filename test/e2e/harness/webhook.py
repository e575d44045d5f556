"""A real admission webhook on loopback, which a test drives with a function.

    def review(request):
        return deny("no such team", code=500) if "bad" in dig(request, "object.metadata.labels") else ALLOW

    webhook = cleanup.enter_context(Webhook(kube, review))

The function gets the AdmissionReview's `request`, on the webhook's own thread, and returns ALLOW, HANG, deny() or
mutate(). While it returns HANG it is asked again, so a test ends a hang by changing its mind or `webhook.review`.
The webhook is in force once its `with` block is entered. `with webhook.outage():` makes it unreachable.
"""

import asyncio
import base64
import contextlib
import json
import secrets
import ssl
from collections.abc import Callable, Sequence

from .kube import ApiError, Kube, Object, dig
from .loopback import LoopbackServer
from .wait import eventually

ALLOW: Object = {"allowed": True}
HANG: Object = {}

_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"


def deny(message: str, code: int = 403) -> Object:
    return {"allowed": False, "status": {"code": code, "message": message}}


def mutate(*operations: Object) -> Object:
    """Allows it, with the operations of a JSON patch."""
    return {**ALLOW, "patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(operations).encode()).decode()}


class Webhook(LoopbackServer):
    def __init__(
        self,
        kube: Kube,
        review: Callable[[Object], Object],
        *,
        resources: Sequence[str] = ("pods",),
        operations: Sequence[str] = ("CREATE",),
        namespaces: Sequence[str] = (),
        timeout: int = 30,
    ) -> None:
        """It covers the client's namespace and those named. A subresource is written "tasks/status"."""
        self.review = review
        self.requests: list[Object] = []
        self.hanging = 0
        self._kube = kube
        self._name = f"test-{secrets.token_hex(4)}"
        self._canary = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": self._name}}
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(kube.state / "server.crt", kube.state / "server.key")
        super().__init__(tls)
        covered = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": [kube.namespace, *namespaces]}
        anywhere = {"apiGroups": ["*"], "apiVersions": ["*"]}
        self._webhook = {
            "name": "test.berth.dev",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": timeout,
            "namespaceSelector": {"matchExpressions": [covered]},
            "rules": [
                {**anywhere, "resources": list(resources), "operations": list(operations)},
                {**anywhere, "resources": ["configmaps"], "operations": ["CREATE"]},
            ],
            "clientConfig": {
                "url": f"https://127.0.0.1:{self.port}/",
                "caBundle": base64.b64encode((kube.state / "ca.crt").read_bytes()).decode(),
            },
        }
        self._watches_config_maps = "configmaps" in resources

    def _in_force(self) -> bool:
        """The server loads its webhooks a moment late. This one shows itself by denying a dry run."""
        try:
            self._kube.create(self._canary, dry_run=True)
        except ApiError as error:
            if self._name not in error.message:
                raise
            return True
        return False

    def __enter__(self) -> "Webhook":
        self._kube.request("POST", _CONFIGURATIONS, {"metadata": {"name": self._name}, "webhooks": [self._webhook]})
        eventually(self._in_force)
        return self

    def __exit__(self, *_: object) -> None:
        self.review = lambda _: ALLOW
        with contextlib.ExitStack() as stack:
            stack.callback(super().__exit__)
            self._kube.request("DELETE", f"{_CONFIGURATIONS}/{self._name}")
            eventually(self._in_force, equals=False)

    async def _decide(self, request: Object, reader: asyncio.StreamReader) -> Object:
        if dig(request, "object.metadata.name") == self._name:
            return deny(self._name)
        if request["resource"]["resource"] == "configmaps" and not self._watches_config_maps:
            return ALLOW
        self.requests.append(request)
        while (verdict := self.review(request)) is HANG:
            if reader.at_eof() or reader.exception():
                raise EOFError("the API server has given up")
            self.hanging += 1
            try:
                await asyncio.sleep(0.1)
            finally:
                self.hanging -= 1
        return verdict

    async def _answer(self, review: Object, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        request = review.pop("request")
        body = json.dumps(
            {**review, "response": {"uid": request["uid"], **await self._decide(request, reader)}}
        ).encode()
        head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(body)
        writer.write(head + body)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            length = int(head.partition(b"content-length:")[2].split()[0])
            await self._answer(json.loads(await reader.readexactly(length)), reader, writer)
