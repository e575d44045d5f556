"""HTTP/1 byte by byte: a client that may send anything, and an app that runs inside the test."""

import contextlib
import email
import http.client
import json
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .process import Berth
from .web import Response, free_port

UPGRADE = ("Connection: Upgrade", "Upgrade: websocket")
SWITCH = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"


class Peer:
    """One end of a connection, read and written byte for byte."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.socket.settimeout(60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = connection.makefile("rb")

    def send(self, data: bytes | str) -> "Peer":
        self.socket.sendall(data.encode() if isinstance(data, str) else data)
        return self

    def head(self) -> tuple[list[str], http.client.HTTPMessage] | None:
        """The first line's words and the headers, or None at the end of the stream."""
        line = self.file.readline()
        if not line:
            return None
        block = b"".join(iter(lambda: self.file.readline() or b"\r\n", b"\r\n"))
        headers: Any = email.message_from_bytes(block, http.client.HTTPMessage)
        return line.decode().split(), headers

    def pieces(self, headers: http.client.HTTPMessage, until_close: bool = False) -> Iterator[bytes]:
        """Yields the body as it comes. Trailers are added to the headers."""
        if headers["Transfer-Encoding"]:
            while size := int(self.file.readline(), 16):
                yield self.file.read(size)
                assert self.file.read(2) == b"\r\n"
            for line in iter(self.file.readline, b"\r\n"):
                name, value = line.decode().split(":", 1)
                headers[name] = value.strip()
        elif headers["Content-Length"]:
            left = int(headers["Content-Length"])
            while left:
                piece = self.file.read1(min(left, 1 << 20))
                if not piece:
                    raise ConnectionError(f"{left} bytes of the body are missing")
                left -= len(piece)
                yield piece
        elif until_close:
            yield self.file.read()

    def response(self, has_body: bool = True) -> Response:
        head = self.head()
        assert head, "the connection closed without an answer"
        words, headers = head
        assert words[0] == "HTTP/1.1"
        status = int(words[1])
        has_body = has_body and status >= 200 and status not in (204, 304)
        return Response(status, headers, b"".join(self.pieces(headers, until_close=True)) if has_body else b"")

    def is_closed(self) -> bool:
        """Waits for the next byte or the end."""
        try:
            return self.file.read(1) == b""
        except ConnectionResetError:
            return True

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.file.close()
        self.socket.close()

    def __enter__(self) -> "Peer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(gateway: Berth, host: str = "127.0.0.1") -> Peer:
    return Peer(socket.create_connection((host, gateway.port)))


def message(path: str, *headers: str, method: str = "GET", body: str = "", version: str = "1.1") -> str:
    return "\r\n".join([f"{method} {path} HTTP/{version}", "Host: test", *headers, "", body])


class Call:
    """A request as an app got it."""

    def __init__(self, peer: Peer, words: list[str], headers: http.client.HTTPMessage) -> None:
        self.peer, self.method, self.target, self.headers = peer, words[0], words[1], headers
        self.path = self.target.partition("?")[0]

    def body(self) -> bytes:
        return b"".join(self.peer.pieces(self.headers))

    def answer(self, body: bytes = b"", *headers: str) -> None:
        self.peer.send(
            "\r\n".join(["HTTP/1.1 200 OK", f"Content-Length: {len(body)}", *headers, "", ""]).encode() + body
        )


def echo(call: Call) -> None:
    body = call.body().decode("latin-1")
    headers = {name.lower(): ", ".join(call.headers.get_all(name)) for name in call.headers}
    call.answer(json.dumps({"method": call.method, "target": call.target, "headers": headers, "body": body}).encode())


class Gate:
    """A route that answers only when it is let go, and counts how many it has at once."""

    def __init__(self) -> None:
        self.passes = threading.Semaphore(0)
        self.lock = threading.Lock()
        self.inside = self.most = 0

    def __call__(self, call: Call) -> None:
        with self.lock:
            self.inside += 1
            self.most = max(self.most, self.inside)
        self.passes.acquire(timeout=60)
        with self.lock:
            self.inside -= 1
        echo(call)

    def open(self, count: int = 10000) -> None:
        self.passes.release(count)


class App:
    """Answers by `routes`, a function for each path, and echoes otherwise. One that returns True hangs up."""

    def __init__(
        self,
        host: str = "127.0.0.1",
        port: int = 0,
        listening: bool = True,
        routes: Mapping[str, Callable[[Call], object]] | None = None,
    ) -> None:
        self.listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.listener.bind((host, port or free_port()))
        self.host, self.port = host, self.listener.getsockname()[1]
        self.routes = dict(routes or {})
        self.calls: list[Any] = []
        self.peers: list[Peer] = []
        if listening:
            self.listen()

    def listen(self, backlog: int = 1024, pause: float = 0) -> None:
        self.listener.listen(backlog)
        threading.Thread(target=self._accept, args=[pause], daemon=True).start()

    def _accept(self, pause: float) -> None:
        with contextlib.suppress(OSError):
            while True:
                self.peers.append(Peer(self.listener.accept()[0]))
                threading.Thread(target=self._serve, args=[self.peers[-1]], daemon=True).start()
                time.sleep(pause)

    def _serve(self, peer: Peer) -> None:
        with peer, contextlib.suppress(OSError, ValueError):
            while head := peer.head():
                call = Call(peer, *head)
                self.calls.append(call)
                if self.routes.get(call.path, echo)(call):
                    return

    def close(self) -> None:
        for connection in [self.listener, *(peer.socket for peer in self.peers)]:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.listener.close()
