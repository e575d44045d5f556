"""A bare asynchronous HTTP/1.1 client: it adds far less to a measurement than http.client and threads would."""

import asyncio
import json
from urllib.parse import urlsplit

MERGE_PATCH = "application/merge-patch+json"


class Connection:
    """One request at a time, on a connection that is kept."""

    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    @classmethod
    async def to(cls, address, tls=None):
        host, _, port = address.rpartition(":")
        return cls(*await asyncio.open_connection(host, int(port), ssl=tls))

    @classmethod
    async def to_api(cls, kube, proxy=None):
        return await cls.to(urlsplit((proxy or kube).server).netloc, kube.tls)

    @classmethod
    async def watching(cls, kube, kind, **query):
        """A watch that has begun. Its events come from `reader`."""
        connection = await cls.to_api(kube)
        connection.writer.write(f"GET {kube.path(kind, watch=1, **query)} HTTP/1.1\r\nHost: bench\r\n\r\n".encode())
        head = await connection.reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), head
        return connection

    def close(self):
        self.writer.close()

    async def request(self, method, path, body=None, content_type="application/json", headers=None):
        """Returns the body of a 2xx answer, and raises for any other. `body` is sent as JSON, unless it is bytes."""
        payload = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
        head = f"{method} {path} HTTP/1.1\r\nHost: bench\r\nContent-Type: {content_type}\r\n"
        head += "".join(f"{name}: {value}\r\n" for name, value in (headers or {}).items())
        self.writer.write(f"{head}Content-Length: {len(payload)}\r\n\r\n".encode() + payload)
        answer = (await self.reader.readuntil(b"\r\n\r\n")).lower()
        if b"transfer-encoding: chunked" in answer:
            content = b""
            while size := int(await self.reader.readline(), 16):
                content += (await self.reader.readexactly(size + 2))[:-2]
            await self.reader.readline()
        else:
            content = await self.reader.readexactly(int(answer.partition(b"content-length:")[2].split()[0]))
        if answer[9:10] != b"2":
            raise RuntimeError(f"{method} {path}: {answer[9:12].decode()} {content[:300]}")
        return content


def send_all(kube, requests, connections=16):
    """Sends (method, path, body[, content type]) tuples to the API server, over several connections."""
    pending = iter(requests)

    async def drain():
        connection = await Connection.to_api(kube)
        for request in pending:
            await connection.request(*request)
        connection.close()

    async def run():
        await asyncio.gather(*(drain() for _ in range(connections)))

    asyncio.run(run())
