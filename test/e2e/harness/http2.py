"""HTTP/2 frame by frame: a client that may break any rule, and an app that runs inside the test."""

import contextlib
import json
import socket
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import h2.config
import h2.connection
import h2.events
import h2.exceptions
import h2.settings
import hpack

from .http1 import App, Peer

Fields = Sequence[tuple[str, str]]

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, PRIORITY, RST_STREAM, SETTINGS, PUSH_PROMISE, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = range(10)
END_STREAM = ACK = 1
END_HEADERS, PADDED, HAS_PRIORITY = 4, 8, 32
NO_ERROR, PROTOCOL_ERROR, INTERNAL_ERROR, FLOW_CONTROL_ERROR, _, STREAM_CLOSED, FRAME_SIZE_ERROR = range(7)
REFUSED_STREAM, CANCEL, COMPRESSION_ERROR, _, ENHANCE_YOUR_CALM = range(7, 12)
ENABLE_PUSH, MAX_CONCURRENT_STREAMS, INITIAL_WINDOW_SIZE, MAX_FRAME_SIZE, MAX_HEADER_LIST_SIZE = range(2, 7)
FRAME_LIMIT = 16384


def word(number: int) -> bytes:
    return struct.pack(">I", number)


def frame(kind: int, stream: int = 0, payload: bytes = b"", flags: int = 0) -> bytes:
    return word(len(payload))[1:] + bytes([kind, flags]) + word(stream) + payload


GREETING = PREFACE + frame(SETTINGS)


def setting(name: int, value: int) -> bytes:
    return frame(SETTINGS, 0, struct.pack(">HI", name, value))


def block(fields: Fields) -> bytes:
    """Encodes a header block that refers to no earlier one."""
    return bytes(hpack.Encoder().encode([(name, value, True) for name, value in fields], huffman=False))


def head(stream: int, fields: Fields, end: bool = True) -> bytes:
    """HEADERS, and as many CONTINUATION frames as they take."""
    encoded = block(fields)
    pieces = [encoded[at : at + FRAME_LIMIT] for at in range(0, len(encoded), FRAME_LIMIT)]
    flags = [0] * (len(pieces) - 1) + [END_HEADERS]
    rest = (frame(CONTINUATION, stream, *piece) for piece in zip(pieces[1:], flags[1:], strict=True))
    return frame(HEADERS, stream, pieces[0], flags[0] | end) + b"".join(rest)


def request_fields(path: str, method: str = "GET", authority: str = "test") -> list[tuple[str, str]]:
    return [(":method", method), (":scheme", "http"), (":authority", authority), (":path", path)]


@dataclass
class Answer:
    headers: dict[str, str] = field(default_factory=dict)
    body: bytearray = field(default_factory=bytearray, repr=False)
    trailers: dict[str, str] = field(default_factory=dict)
    ended: bool = False
    reset: int | None = None

    @property
    def status(self) -> int:
        return int(self.headers[":status"])

    def json(self) -> Any:
        return json.loads(self.body)


class Client:
    """Reads only while a test waits. It gives credit back for every stream that is not in `stalled`."""

    def __init__(self, port: int, greeting: bytes = GREETING) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self.socket.makefile("rb")
        self.decoder, self.next_stream = hpack.Decoder(1 << 20), 1
        self.answers: dict[int, Answer] = {}
        self.credit: dict[int, int] = {}
        self.stalled: set[int] = set()
        self.settings: dict[int, int] = {}
        self.goaways: list[tuple[int, ...]] = []
        self.pongs: list[bytes] = []
        self.closed = False
        self.send(greeting)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()
        self.socket.close()

    def send(self, data: bytes) -> None:
        with contextlib.suppress(ConnectionError):
            self.socket.sendall(data)

    def answer(self, stream: int) -> Answer:
        return self.answers.setdefault(stream, Answer())

    def _receive_message(self, kind: int, flags: int, stream: int, payload: bytes) -> None:
        answer = self.answer(stream)
        if kind == HEADERS:
            (answer.trailers if answer.headers else answer.headers).update(self.decoder.decode(payload))
        elif payload:
            answer.body += payload
            for target in {0, stream} - self.stalled:
                self.send(frame(WINDOW_UPDATE, target, word(len(payload))))
        answer.ended = bool(flags & END_STREAM)

    def _receive(self) -> None:
        try:
            header = self.file.read(9)
        except ConnectionResetError:
            header = b""
        if not header:
            self.closed = True
            return
        kind, flags, stream = struct.unpack(">BBI", header[3:])
        payload = self.file.read(int.from_bytes(header[:3]))
        if kind in (HEADERS, DATA):
            self._receive_message(kind, flags, stream, payload)
        elif kind == RST_STREAM:
            self.answer(stream).reset = int.from_bytes(payload)
        elif kind == WINDOW_UPDATE:
            self.credit[stream] = self.credit.get(stream, 65535) + int.from_bytes(payload)
        elif kind == GOAWAY:
            self.goaways.append(struct.unpack(">II", payload[:8]))
        elif kind == PING and flags & ACK:
            self.pongs.append(payload)
        elif kind in (PING, SETTINGS) and not flags & ACK:
            for name, value in struct.iter_unpack(">HI", payload if kind == SETTINGS else b""):
                self.settings[name] = value
            self.send(frame(kind, 0, payload if kind == PING else b"", ACK))

    def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            assert not self.closed, f"the connection has closed, after {self.goaways}"
            self._receive()

    def sync(self) -> None:
        """Returns when the gateway has dealt with all that was sent."""
        count = len(self.pongs)
        self.send(frame(PING, 0, bytes(8)))
        self.until(lambda: len(self.pongs) > count)

    def open(
        self, path: str, *fields: tuple[str, str], method: str = "GET", authority: str = "test", end: bool = True
    ) -> int:
        stream, self.next_stream = self.next_stream, self.next_stream + 2
        self.send(head(stream, [*request_fields(path, method, authority), *fields], end))
        return stream

    def upload(self, stream: int, data: bytes) -> int:
        """Sends as much as the stream's credit allows now, and returns how much that was."""
        length = min(len(data), self.credit.setdefault(stream, 65535))
        self.credit[stream] -= length
        self.send(
            b"".join(
                frame(DATA, stream, data[at : min(at + FRAME_LIMIT, length)]) for at in range(0, length, FRAME_LIMIT)
            )
        )
        return length

    def finish(self, stream: int) -> Answer:
        answer = self.answer(stream)
        self.until(lambda: answer.ended or answer.reset is not None)
        return answer

    def get(self, path: str, *fields: tuple[str, str], **options: Any) -> Answer:
        return self.finish(self.open(path, *fields, **options))

    def post(self, path: str, body: bytes, *fields: tuple[str, str], trailers: Fields = ()) -> Answer:
        stream = self.open(path, *fields, method="POST", end=False)
        while body := body[self.upload(stream, body) :]:
            self.until(lambda: self.credit[stream])
        self.send(head(stream, trailers) if trailers else frame(DATA, stream, flags=END_STREAM))
        return self.finish(stream)

    def error(self) -> tuple[str, int]:
        """Waits for a reset or for the end of the connection, and returns ("stream" or "connection", its code)."""

        def resets() -> list[int]:
            return [answer.reset for answer in self.answers.values() if answer.reset]

        self.until(lambda: self.closed or resets())
        return ("stream", resets()[0]) if resets() else ("connection", self.goaways[-1][1])


class Http2App(App):
    """Speaks only HTTP/2. It answers as http1.echo does, and ends with a trailer.

    `/deaf` gives its stream no credit, and `/hoard` gives the connection none either. `/large` answers with 64 kB.
    Each of `faults` meets one request.
    """

    def __init__(self) -> None:
        self.faults: list[str] = []
        self.hoarded, self.most_streams = 0, 256
        super().__init__()

    def _serve(self, peer: Peer) -> None:
        connection = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False, header_encoding="utf-8"))
        connection.local_settings = h2.settings.Settings(False, {MAX_CONCURRENT_STREAMS: self.most_streams})
        connection.initiate_connection()
        requests: dict[int, Any] = {}
        unsent: dict[int, bytes] = {}
        with peer, contextlib.suppress(OSError, ValueError, h2.exceptions.ProtocolError):
            while data := peer.send(connection.data_to_send()).file.read1(1 << 16):
                for event in connection.receive_data(data):
                    self._take(connection, event, requests, unsent)
                for stream in list(unsent):
                    self._send_some(connection, stream, unsent)

    def _take(self, connection: Any, event: Any, requests: dict[int, Any], unsent: dict[int, bytes]) -> None:
        if isinstance(event, h2.events.RequestReceived):
            headers = dict(event.headers)
            requests[event.stream_id] = {"target": headers[":path"], "headers": headers, "body": ""}
            self.calls.append(requests[event.stream_id])
            if self.faults:
                self._fail(connection, event.stream_id, self.faults.pop())
                del requests[event.stream_id]
        elif isinstance(event, h2.events.StreamEnded) and event.stream_id not in requests:
            pass
        elif isinstance(event, h2.events.DataReceived) and requests[event.stream_id]["target"] == "/hoard":
            self.hoarded += len(event.data)
        elif isinstance(event, h2.events.TrailersReceived):
            requests[event.stream_id]["headers"].update(event.headers)
        elif isinstance(event, h2.events.DataReceived) and event.data:
            connection.increment_flow_control_window(len(event.data))
            if requests[event.stream_id]["target"] != "/deaf":
                requests[event.stream_id]["body"] += event.data.decode("latin-1")
                with contextlib.suppress(h2.exceptions.StreamClosedError):
                    connection.increment_flow_control_window(len(event.data), event.stream_id)
        elif isinstance(event, h2.events.StreamEnded):
            connection.send_headers(event.stream_id, [(":status", "200")])
            request = requests.pop(event.stream_id)
            unsent[event.stream_id] = bytes(64_000) if request["target"] == "/large" else json.dumps(request).encode()
        elif isinstance(event, h2.events.StreamReset):
            unsent.pop(event.stream_id, None)

    @staticmethod
    def _fail(connection: Any, stream: int, fault: str) -> None:
        if fault == "go-away":
            connection.close_connection(last_stream_id=stream - 2)
        else:
            connection.reset_stream(stream, REFUSED_STREAM if fault == "refuse" else INTERNAL_ERROR)

    @staticmethod
    def _send_some(connection: Any, stream: int, unsent: dict[int, bytes]) -> None:
        while length := min(connection.local_flow_control_window(stream), FRAME_LIMIT, len(unsent[stream])):
            connection.send_data(stream, unsent[stream][:length])
            unsent[stream] = unsent[stream][length:]
        if not unsent[stream]:
            connection.send_headers(stream, [("x-checksum", "good")], end_stream=True)
            del unsent[stream]
