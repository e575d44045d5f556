"""Small servers on loopback for the tests' own proxies."""

import asyncio
import contextlib
import socket
import ssl
import threading
from collections.abc import Awaitable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .kube import Kube
from .web import free_port

BROKEN = (OSError, EOFError, asyncio.LimitOverrunError)


def abort(writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(AttributeError):  # Python 3.11, for a TLS transport that is closed already
        writer.transport.abort()


async def until_first(*jobs: Awaitable[Any]) -> None:
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class LoopbackServer:
    """Serves connections on a thread of its own."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.port = free_port()
        self._tls = tls
        self._loop = asyncio.new_event_loop()
        self._connections: set[asyncio.Task[Any]] = set()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._listen())

    def _run(self, job: Any) -> None:
        asyncio.run_coroutine_threadsafe(job, self._loop).result()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        raise NotImplementedError

    async def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.current_task()
        assert task
        self._connections.add(task)
        try:
            with contextlib.suppress(asyncio.CancelledError, *BROKEN):
                if self._listener.is_serving():
                    await self.serve(reader, writer)
        finally:
            self._connections.discard(task)
            abort(writer)

    async def _listen(self) -> None:
        listening = socket.create_server(("127.0.0.1", self.port))
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._listener = await asyncio.start_server(self._accept, sock=listening, ssl=self._tls, limit=1 << 22)

    async def _hang_up(self, stop_listening: bool) -> None:
        if stop_listening:
            self._listener.close()
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def drop_connections(self) -> None:
        self._run(self._hang_up(stop_listening=False))

    @contextlib.contextmanager
    def outage(self) -> Any:
        """Cuts every connection and refuses new ones."""
        self._run(self._hang_up(stop_listening=True))
        try:
            yield
        finally:
            self._run(self._listen())

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        self._run(self._hang_up(stop_listening=True))
        self._run(self._loop.shutdown_asyncgens())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class Relay(LoopbackServer):
    """Carries TCP to one port of loopback, so TLS and HTTP/2 stay end to end. It can be a proxy for that port."""

    def __init__(self, port: int, protocol: str = "tcp") -> None:
        self._target, self._protocol = port, protocol
        self.accepted = self._frozen = 0
        self.asked_for: list[str] = []
        super().__init__()

    def freeze(self) -> None:
        """The connections that are open now swallow everything from here on. Later ones work."""
        self._frozen = self.accepted

    async def _greet(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._protocol == "http":
            self.asked_for.append((await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
            writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
        elif self._protocol == "socks5":
            await reader.readexactly((await reader.readexactly(2))[1])
            writer.write(b"\5\0")
            self.asked_for.append((await reader.read(300))[5:-2].decode("latin-1"))
            writer.write(b"\5\0\0\1" + bytes(6))

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.accepted += 1
        number = self.accepted

        async def carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
            while data := await source.read(1 << 16):
                if number > self._frozen:
                    sink.write(data)
                    await sink.drain()

        await self._greet(reader, writer)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target)
        with contextlib.closing(far_writer):
            await until_first(carry(reader, far_writer), carry(far_reader, writer))


class ApiRelay(Relay):
    """A Relay to the API server, and a `kubeconfig` in the given directory that leads through it."""

    def __init__(self, kube: Kube, directory: Path) -> None:
        super().__init__(urlsplit(kube.server).port or 443)
        self.kubeconfig = directory / "relayed-kubeconfig"
        self.kubeconfig.write_text(kube.kubeconfig.read_text().replace(kube.server, f"https://127.0.0.1:{self.port}"))
