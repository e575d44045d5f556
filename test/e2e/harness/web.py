"""Plain HTTP for talking to gateways, admin endpoints and pods."""

import contextlib
import http.client
import itertools
import json
import os
import random
import socket
from collections.abc import Callable, Iterable, Iterator, Mapping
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


def _own_ports() -> Iterator[int]:
    """Below the range that outgoing connections take theirs from. No two of pytest's workers have one in common."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = list(range(10000 + worker, 30000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))))
    random.SystemRandom().shuffle(ports)
    return itertools.cycle(ports)


_PORTS = _own_ports()


def free_port() -> int:
    """A free loopback port, which no other test is given although it may stay unbound for a while."""
    while True:
        port = next(_PORTS)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def in_parallel(function: Callable[[T], R], items: Iterable[T], threads: int = 256) -> list[R]:
    """Calls function on all items at once, and returns the results in order."""
    with ThreadPoolExecutor(threads) as executor:
        return list(executor.map(function, items))
