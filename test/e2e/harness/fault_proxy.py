"""A proxy in front of the real API server that records every request and makes faults.

    proxy = cleanup.enter_context(FaultProxy(kube))
    berth.run(kubeconfig=proxy.kubeconfig)
    lost = proxy.lose_answers(verb="create", resource="pods", times=1)
    with proxy.delay_watches(5, resource="pods"):
        ...
    assert lost.hits == 1 and len(proxy.seen(verb="create", resource="pods", status=201)) == 3

Each fault takes the same selectors and returns a Rule, which holds until its remove() or the end of its `with` block:

    verb       get, list, watch, create, update, patch, delete or exec; "write" for the four that write; or a tuple
    resource   "pods" takes subresources too, "tasks/status" only that one; or a tuple
    name       of the object, for creates too; or a tuple. So with any other field of Request
    where      a function of the Request
    times      how many requests it hits at most
    optional   True if the test holds whether or not the rule hits. Any other rule without a hit fails its test

`with proxy.outage():` cuts and refuses all connections, and proxy.drop_connections() only cuts them.
A request with an Authorization header goes on as it is, and any other as the cluster's administrator.
"""

import asyncio
import contextlib
import json
import math
import shutil
import ssl
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import parse_qsl, unquote, urlsplit

import yaml

from .kube import Kube, dig
from .loopback import BROKEN, LoopbackServer, abort, until_first

WRITES = ("create", "update", "patch", "delete")
_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


@dataclass(eq=False)
class Request:
    method: str
    target: str
    headers: dict[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    at: float = field(default_factory=time.monotonic)
    status: int = 0  # the API server's; 0 if it was not asked or has not answered
    ended: float = math.inf

    def __post_init__(self) -> None:
        url = urlsplit(self.target)
        self.query = dict(parse_qsl(url.query))
        steps = [unquote(step) for step in url.path.split("/")[3 if url.path.startswith("/api/") else 4 :]]
        self.namespace = ""
        if steps[:1] == ["namespaces"] and len(steps) > 2:
            self.namespace, steps = steps[1], steps[2:]
        self.resource, self.name, self.subresource = [*steps, "", "", ""][:3]
        reading = "watch" if "watch" in self.query else "list" if self.resource and not self.name else "get"
        self.verb = "exec" if self.subresource == "exec" else _VERBS.get(self.method, reading)
        if self.verb == "create" and not self.name:
            self.name = dig(self.json, "metadata.name", "")

    @property
    def open(self) -> bool:
        return self.ended == math.inf

    @property
    def json(self) -> Any:
        return json.loads(self.body) if self.body.startswith(b"{") else {}

    def matches(
        self, verb: Any = None, resource: Any = None, where: Callable[["Request"], object] | None = None, **fields: Any
    ) -> bool:
        def among(wanted: Any, *values: object) -> bool:
            return wanted is None or not set(values).isdisjoint(wanted if isinstance(wanted, tuple) else [wanted])

        return (
            among(verb, self.verb, "write" if self.verb in WRITES else "")
            and among(resource, self.resource, f"{self.resource}/{self.subresource}")
            and all(among(wanted, getattr(self, name)) for name, wanted in fields.items())
            and (where is None or bool(where(self)))
        )


class Rule:
    _recordings: ClassVar[list[list["Rule"]]] = []

    def __init__(
        self,
        rules: list["Rule"],
        kind: str,
        value: Any,
        times: float = math.inf,
        optional: bool = False,
        **selectors: Any,
    ):
        self._rules, self.kind, self.value, self._times, self._selectors = rules, kind, value, times, selectors
        self.requests: list[Request] = []
        self.optional = optional
        for collection in (rules, *self._recordings):
            collection.append(self)

    @classmethod
    @contextlib.contextmanager
    def recording(cls) -> Iterator[list["Rule"]]:
        """Yields a list that gets every rule that is made meanwhile, on any proxy."""
        cls._recordings.append([])
        try:
            yield cls._recordings[-1]
        finally:
            cls._recordings.pop()

    def __repr__(self) -> str:
        return f"<Rule {self.kind} {self._selectors}>"

    @property
    def hits(self) -> int:
        return len(self.requests)

    @property
    def active(self) -> bool:
        return self in self._rules

    def claim(self, request: Request) -> bool:
        if request.verb == "watch" and request in self.requests:
            return True
        hit = self.hits < self._times and request.matches(**self._selectors)
        if hit:
            self.requests.append(request)
        return hit

    def remove(self) -> None:
        with contextlib.suppress(ValueError):
            self._rules.remove(self)

    def __enter__(self) -> "Rule":
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def _status(code: int, reason: str, message: str) -> dict[str, Any]:
    return {
        "kind": "Status",
        "apiVersion": "v1",
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": message,
    }


def _answer(code: int, body: bytes, *headers: str) -> bytes:
    return "\r\n".join([f"HTTP/1.1 {code} Fault", f"Content-Length: {len(body)}", *headers, "", ""]).encode() + body


def _headers(head: bytes) -> dict[str, str]:
    lines = (line.partition(":") for line in head.decode("latin-1").split("\r\n")[1:] if line)
    return {name.lower(): value.strip() for name, _, value in lines}


async def _pieces(reader: asyncio.StreamReader, headers: dict[str, str]) -> AsyncIterator[bytes]:
    """A body, with its framing."""
    if headers.get("transfer-encoding") != "chunked":
        yield await reader.readexactly(int(headers.get("content-length", 0)))
        return
    size = 1
    while size:
        line = await reader.readuntil(b"\r\n")
        size = int(line, 16)
        yield line + await reader.readexactly(size + 2)


class FaultProxy(LoopbackServer):
    def __init__(self, kube: Kube) -> None:
        self.requests: list[Request] = []
        self._rules: list[Rule] = []
        self._upstream = urlsplit(kube.server)
        self._as_administrator = ssl.create_default_context(cafile=kube.state / "ca.crt")
        self._as_administrator.load_cert_chain(kube.state / "admin.crt", kube.state / "admin.key")
        self._as_nobody = ssl.create_default_context(cafile=kube.state / "ca.crt")
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=kube.state / "ca.crt")
        tls.load_cert_chain(kube.state / "server.crt", kube.state / "server.key")
        tls.verify_mode = ssl.CERT_OPTIONAL
        super().__init__(tls)
        self.server = f"https://127.0.0.1:{self.port}"
        config = yaml.safe_load(kube.kubeconfig.read_text())
        config["clusters"][0]["cluster"]["server"] = self.server
        self.kubeconfig = Path(tempfile.mkdtemp(prefix="berth-proxy-")) / "kubeconfig"
        self.kubeconfig.write_text(yaml.safe_dump(config))

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        shutil.rmtree(self.kubeconfig.parent)

    def seen(self, since: float = 0, **selectors: Any) -> list[Request]:
        """Takes a fault's selectors, any field of Request, and an instant of time.monotonic()."""
        return [request for request in list(self.requests) if request.at >= since and request.matches(**selectors)]

    def clear(self) -> None:
        """Removes every rule."""
        self._rules.clear()

    def delay_watches(self, seconds: float, **selectors: Any) -> Rule:
        """Events arrive this late, on open watches too."""
        return Rule(self._rules, "delay", seconds, verb="watch", **selectors)

    def delay_writes(self, seconds: float, verb: Any = "write", **selectors: Any) -> Rule:
        """Each write waits this long before it goes on, as on a server with a distant etcd."""
        return Rule(self._rules, "delay write", seconds, verb=verb, **selectors)

    def stall_watches(self, **selectors: Any) -> Rule:
        """The watches that are open now go silent without closing. Later ones work."""
        now = time.monotonic()
        return Rule(self._rules, "stall", None, verb="watch", where=lambda request: request.at <= now, **selectors)

    def cut(self, **selectors: Any) -> Rule:
        """The connection breaks in the middle of a watch's next event, or of any other answer's body."""
        return Rule(self._rules, "cut", None, **selectors)

    def hold(self, **selectors: Any) -> Rule:
        """Requests wait until the rule is removed. Then they go on, even if their sender has gone."""
        return Rule(self._rules, "hold", None, **selectors)

    def hold_answers(self, **selectors: Any) -> Rule:
        """Requests go on at once, and their answers wait until the rule is removed."""
        return Rule(self._rules, "hold answer", None, **selectors)

    def lose_answers(self, **selectors: Any) -> Rule:
        """The request reaches the API server, and the connection breaks in place of its answer."""
        return Rule(self._rules, "lose", None, **selectors)

    def rewrite(self, change: Callable[[Any], object], **selectors: Any) -> Rule:
        """`change` edits the request's JSON body in place."""
        return Rule(self._rules, "rewrite", change, **selectors)

    def refuse(self, code: int, reason: str = "", message: str = "refused by the proxy", **selectors: Any) -> Rule:
        """Answers with a Status, without asking the API server."""
        body = json.dumps(_status(code, reason, message)).encode()
        return Rule(self._rules, "answer", _answer(code, body, "Content-Type: application/json"), **selectors)

    def throttle(self, retry_after: int = 1, **selectors: Any) -> Rule:
        answer = _answer(429, b"Too many requests, please try again later.\n", f"Retry-After: {retry_after}")
        return Rule(self._rules, "answer", answer, **selectors)

    def fail(self, code: int = 502, committed: bool = False, **selectors: Any) -> Rule:
        """A load balancer's HTML error, in place of the request or, if `committed`, only of its answer."""
        answer = _answer(code, b"<html><h1>Bad Gateway</h1></html>\n", "Content-Type: text/html")
        return Rule(self._rules, "lose" if committed else "answer", answer, **selectors)

    def expire_watches(self, in_stream: bool = True, **selectors: Any) -> Rule:
        """New watches get 410, as an ERROR event or as their HTTP status."""
        status = _status(410, "Expired", "too old resource version")
        body = json.dumps({"type": "ERROR", "object": status} if in_stream else status).encode() + b"\n"
        return Rule(self._rules, "answer", _answer(200 if in_stream else 410, body), verb="watch", **selectors)

    def bookmark(self, version: str, **selectors: Any) -> Rule:
        """New watches get this bookmark and end. One from the future leaves a cache as a restored etcd does."""
        event = {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": version}}}
        return Rule(self._rules, "answer", _answer(200, json.dumps(event).encode()), verb="watch", **selectors)

    def _claim(self, kind: str, request: Request) -> Rule | None:
        return next((rule for rule in list(self._rules) if rule.kind == kind and rule.claim(request)), None)

    async def _wait_out(self, kind: str, request: Request) -> None:
        rule = self._claim(kind, request)
        while rule and rule.active:
            await asyncio.sleep(0.02)

    async def _pass_piece(self, request: Request, piece: bytes, writer: asyncio.StreamWriter) -> None:
        if len(piece) > 8 and self._claim("cut", request):
            writer.write(piece[: len(piece) // 2])
            raise ConnectionAbortedError
        writer.write(piece)
        await writer.drain()

    async def _pass_watch(self, request: Request, pieces: AsyncIterator[bytes], writer: asyncio.StreamWriter) -> None:
        queue: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

        async def collect() -> None:
            with contextlib.suppress(*BROKEN):
                async for piece in pieces:
                    queue.put_nowait((time.monotonic(), piece))
            queue.put_nowait((time.monotonic(), b""))
            await asyncio.Event().wait()

        async def deliver() -> None:
            piece = b"first"
            while piece:
                arrived, piece = await queue.get()
                while (rule := self._claim("delay", request)) and (left := arrived + rule.value - time.monotonic()) > 0:
                    await asyncio.sleep(min(left, 0.2))
                if self._claim("stall", request):
                    await asyncio.Event().wait()
                await self._pass_piece(request, piece, writer)

        await until_first(collect(), deliver())

    async def _pass_upgrade(self, request: Request, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
            await self._wait_out("hold answer", request)

    async def _exchange(self, request: Request, head: bytes, client: Any, upstream: Any) -> bool:
        """Tells whether the connection may be used again."""
        reader, writer = client
        body = request.body
        if rule := self._claim("rewrite", request):
            rule.value(changed := request.json)
            body = json.dumps(changed).encode()
            head = head.replace(b"Length: %d\r" % len(request.body), b"Length: %d\r" % len(body))
        upstream[1].write(head + body)
        answer_head = await upstream[0].readuntil(b"\r\n\r\n")
        request.status = int(answer_head.split()[1])
        await self._wait_out("hold answer", request)
        if rule := self._claim("lose", request):
            writer.write((rule.value or b"").replace(b"\r\n", b"\r\nConnection: close\r\n", 1))
            return False
        pieces = _pieces(upstream[0], _headers(answer_head))
        if request.status == 101:
            writer.write(answer_head)
            await until_first(
                self._pass_upgrade(request, reader, upstream[1]), self._pass_upgrade(request, upstream[0], writer)
            )
            return False
        if request.verb == "watch" and request.status == 200:
            writer.write(answer_head.replace(b"\r\n", b"\r\nConnection: close\r\n", 1))
            await until_first(self._pass_watch(request, pieces, writer), reader.read(1))
            return False
        writer.write(answer_head)
        async for piece in pieces:
            await self._pass_piece(request, piece, writer)
        return True

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        upstream, reusable = None, True
        certified = bool(writer.get_extra_info("peercert"))
        with contextlib.ExitStack() as stack:
            while reusable:
                head = await reader.readuntil(b"\r\n\r\n")
                method, target, _ = head.decode("latin-1").split(" ", 2)
                headers = _headers(head)
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                request = Request(method, target, headers, body)
                self.requests.append(request)
                try:
                    await self._wait_out("hold", request)
                    if rule := self._claim("delay write", request):
                        await asyncio.sleep(rule.value)
                    if rule := self._claim("answer", request):
                        writer.write(rule.value)
                        continue
                    if not upstream or upstream[0].at_eof():
                        tls = (
                            self._as_administrator if certified and "authorization" not in headers else self._as_nobody
                        )
                        upstream = await asyncio.open_connection(self._upstream.hostname, self._upstream.port, ssl=tls)
                        stack.callback(abort, upstream[1])
                    reusable = await self._exchange(request, head, (reader, writer), upstream)
                finally:
                    request.ended = time.monotonic()
            # Lets the last bytes leave before the connection is aborted.
            writer.close()
            await asyncio.wait_for(writer.wait_closed(), 5)
