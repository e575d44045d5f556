"""Plain HTTP for talking to gateways, admin endpoints and pods."""

import contextlib
import http.client
import json
import secrets
import socket
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage = field(repr=False)
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        return json.loads(self.body)


def request(
    address: str,
    method: str,
    path: str,
    body: bytes | str | None = None,
    headers: Mapping[str, str] | None = None,
    timeout: float = 90,
) -> Response:
    """Makes one request to HOST:PORT on a connection of its own. The path is sent as it is."""
    with contextlib.closing(http.client.HTTPConnection(address, timeout=timeout)) as connection:
        connection.request(method, path, body.encode() if isinstance(body, str) else body, dict(headers or {}))
        answer = connection.getresponse()
        return Response(answer.status, answer.headers, answer.read())


def free_port() -> int:
    """A free loopback port, below the range that outgoing connections take theirs from."""
    while True:
        port = 10000 + secrets.randbelow(20000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def in_parallel(function: Callable[[T], R], items: Iterable[T], threads: int = 256) -> list[R]:
    """Calls function on all items at once, and returns the results in order."""
    with ThreadPoolExecutor(threads) as executor:
        return list(executor.map(function, items))
