"""What RFC 9113 and RFC 7541 ask of a server, by their sections."""

import pytest

from harness.http1 import connect
from harness.http2 import (
    ACK,
    CANCEL,
    COMPRESSION_ERROR,
    CONTINUATION,
    DATA,
    ENABLE_PUSH,
    END_HEADERS,
    END_STREAM,
    FLOW_CONTROL_ERROR,
    FRAME_SIZE_ERROR,
    GOAWAY,
    HAS_PRIORITY,
    HEADERS,
    INITIAL_WINDOW_SIZE,
    MAX_FRAME_SIZE,
    PADDED,
    PING,
    PREFACE,
    PRIORITY,
    PROTOCOL_ERROR,
    PUSH_PROMISE,
    RST_STREAM,
    SETTINGS,
    STREAM_CLOSED,
    WINDOW_UPDATE,
    Client,
    block,
    frame,
    head,
    request_fields,
    setting,
    word,
)

GET = request_fields("/readyz")
POST = request_fields("/readyz", "POST")
OPEN, WHOLE = head(1, POST, end=False), head(1, GET)
BEGUN = frame(HEADERS, 1, block(GET), END_STREAM)
RESET = OPEN + frame(RST_STREAM, 1, word(CANCEL))
LAST = frame(CONTINUATION, 1, block([("x", "y")]), END_HEADERS)
MOST = 2**31 - 1


def raw_block(data):
    return frame(HEADERS, 1, data, END_HEADERS | END_STREAM)


def without(name):
    return head(1, [field for field in GET if field[0] != name])


CONNECTION_ERRORS = {
    "4.2 DATA above the frame size": (OPEN + frame(DATA, 1, bytes(16385)), FRAME_SIZE_ERROR),
    "4.2 HEADERS above the frame size": (raw_block(block([*GET, ("x", "y" * 16384)])), FRAME_SIZE_ERROR),
    "4.3 a cut block": (raw_block(b"\x40"), COMPRESSION_ERROR),
    "4.3 PRIORITY inside a block": (BEGUN + frame(PRIORITY, 1, word(0) + b"\1"), PROTOCOL_ERROR),
    "4.3 another stream inside a block": (BEGUN + head(3, GET), PROTOCOL_ERROR),
    "5.1 DATA on an idle stream": (frame(DATA, 1, b"x"), PROTOCOL_ERROR),
    "5.1 RST_STREAM on an idle stream": (frame(RST_STREAM, 1, word(CANCEL)), PROTOCOL_ERROR),
    "5.1 WINDOW_UPDATE on an idle stream": (frame(WINDOW_UPDATE, 1, word(1)), PROTOCOL_ERROR),
    "5.1 CONTINUATION on an idle stream": (LAST, PROTOCOL_ERROR),
    "5.1 DATA after the end": (WHOLE + frame(DATA, 1, b"x"), STREAM_CLOSED),
    "5.1 HEADERS after the end": (WHOLE + WHOLE, STREAM_CLOSED),
    "5.1 DATA after a reset": (RESET + frame(DATA, 1, b"x"), STREAM_CLOSED),
    "5.1 HEADERS after a reset": (RESET + WHOLE, PROTOCOL_ERROR),
    "5.1 CONTINUATION after a reset": (RESET + LAST, PROTOCOL_ERROR),
    "5.1.1 an even stream": (head(2, GET), PROTOCOL_ERROR),
    "5.1.1 a lower stream": (head(5, GET) + head(3, GET), PROTOCOL_ERROR),
    "5.5 an unknown frame inside a block": (BEGUN + frame(0x42), PROTOCOL_ERROR),
    "6.1 DATA on stream 0": (frame(DATA, 0, b"x"), PROTOCOL_ERROR),
    "6.1 too much padding": (OPEN + frame(DATA, 1, b"\6test", PADDED), PROTOCOL_ERROR),
    "6.2 HEADERS on stream 0": (head(0, GET), PROTOCOL_ERROR),
    "6.2 too much padding": (frame(HEADERS, 1, b"\xff" + block(GET), PADDED | END_HEADERS), PROTOCOL_ERROR),
    "6.3 PRIORITY on stream 0": (frame(PRIORITY, 0, word(1) + b"\1"), PROTOCOL_ERROR),
    "6.3 a short PRIORITY": (OPEN + frame(PRIORITY, 1, word(0)), FRAME_SIZE_ERROR),
    "6.3 a stream that depends on itself": (frame(PRIORITY, 1, word(1) + b"\1"), PROTOCOL_ERROR),
    "6.4 RST_STREAM on stream 0": (frame(RST_STREAM, 0, word(CANCEL)), PROTOCOL_ERROR),
    "6.4 a short RST_STREAM": (OPEN + frame(RST_STREAM, 1, bytes(3)), FRAME_SIZE_ERROR),
    "6.5 an acknowledgement with a payload": (frame(SETTINGS, 0, bytes(6), ACK), FRAME_SIZE_ERROR),
    "6.5 SETTINGS on a stream": (frame(SETTINGS, 1), PROTOCOL_ERROR),
    "6.5 a cut setting": (frame(SETTINGS, 0, bytes(3)), FRAME_SIZE_ERROR),
    "6.5.2 push neither on nor off": (setting(ENABLE_PUSH, 2), PROTOCOL_ERROR),
    "6.5.2 too large a window": (setting(INITIAL_WINDOW_SIZE, MOST + 1), FLOW_CONTROL_ERROR),
    "6.5.2 too small a frame size": (setting(MAX_FRAME_SIZE, 16383), PROTOCOL_ERROR),
    "6.5.2 too large a frame size": (setting(MAX_FRAME_SIZE, 1 << 24), PROTOCOL_ERROR),
    "6.7 PING on a stream": (frame(PING, 1, bytes(8)), PROTOCOL_ERROR),
    "6.7 a short PING": (frame(PING, 0, bytes(6)), FRAME_SIZE_ERROR),
    "6.8 GOAWAY on a stream": (frame(GOAWAY, 1, bytes(8)), PROTOCOL_ERROR),
    "6.9 no credit": (frame(WINDOW_UPDATE, 0, word(0)), PROTOCOL_ERROR),
    "6.9 no credit for a stream": (OPEN + frame(WINDOW_UPDATE, 1, word(0)), PROTOCOL_ERROR),
    "6.9 a short WINDOW_UPDATE": (frame(WINDOW_UPDATE, 0, bytes(3)), FRAME_SIZE_ERROR),
    "6.9.1 too much credit": (frame(WINDOW_UPDATE, 0, word(MOST)), FLOW_CONTROL_ERROR),
    "6.10 DATA inside a block": (BEGUN + frame(DATA, 1, b"x"), PROTOCOL_ERROR),
    "6.10 CONTINUATION on stream 0": (BEGUN + frame(CONTINUATION, 0, flags=END_HEADERS), PROTOCOL_ERROR),
    "6.10 CONTINUATION after a whole block": (OPEN + LAST, PROTOCOL_ERROR),
    "8.4 a push from the client": (OPEN + frame(PUSH_PROMISE, 1, word(2) + block(GET), END_HEADERS), PROTOCOL_ERROR),
    "HPACK 2.3.3 an index past the tables": (raw_block(block(GET) + b"\xc6"), COMPRESSION_ERROR),
    "HPACK 4.2 a table size after a field": (raw_block(block(GET) + b"\x21"), COMPRESSION_ERROR),
    "HPACK 5.2 wrong padding": (raw_block(block(GET) + b"\0\1x\x81\0"), COMPRESSION_ERROR),
    "HPACK 6.1 the index 0": (raw_block(block(GET) + b"\x80"), COMPRESSION_ERROR),
    "HPACK 6.3 too large a table": (raw_block(b"\x3f\xe2\x1f" + block(GET)), COMPRESSION_ERROR),
}
MALFORMED = {
    "8.1 trailers that do not end": OPEN + head(1, [("x", "y")], end=False),
    "8.1.1 a wrong length": head(1, [*POST, ("content-length", "1")], end=False) + frame(DATA, 1, b"xx", END_STREAM),
    "8.2.1 a name in upper case": head(1, [*GET, ("X", "y")]),
    "8.2.1 a line break in a value": head(1, [*GET, ("x", "y\r\nberth-key: bob")]),
    "8.2.1 a colon in a name": head(1, [*GET, ("x:y", "z")]),
    "8.2.2 Connection": head(1, [*GET, ("connection", "keep-alive")]),
    "8.2.2 Transfer-Encoding": head(1, [*GET, ("transfer-encoding", "chunked")]),
    "8.2.2 TE with more than trailers": head(1, [*GET, ("te", "trailers, deflate")]),
    "8.3 an unknown pseudo-field": head(1, [*GET, (":x", "y")]),
    "8.3 a response's pseudo-field": head(1, [*GET, (":status", "200")]),
    "8.3 a pseudo-field in trailers": OPEN + head(1, [(":method", "POST")]),
    "8.3 a pseudo-field after a field": head(1, [("x", "y"), *GET]),
    "8.3.1 an empty path": head(1, request_fields("")),
    "8.3.1 a space in the method": head(1, request_fields("/", "GET /other")),
    **{f"8.3.1 no {name}": without(name) for name in (":method", ":scheme", ":path")},
    **{f"8.3.1 {field[0]} twice": head(1, [*GET, field]) for field in GET},
}
ALLOWED = {
    "4.1 an unknown frame, unknown flags and the reserved bit": frame(0x42)
    + frame(PING, 1 << 31, bytes(8), 0x16)
    + WHOLE,
    "5.1 late frames for a stream that has ended": WHOLE + frame(WINDOW_UPDATE, 1, word(1)),
    "6.2 padding and a priority": frame(
        HEADERS, 1, b"\2" + word(0) + b"\1" + block(GET) + bytes(2), 5 | PADDED | HAS_PRIORITY
    ),
    "6.3 PRIORITY for a later stream": frame(PRIORITY, 3, word(0) + b"\xff") + WHOLE,
    "6.5.2 an unknown setting": setting(0xFF, 1) + WHOLE,
    "6.10 a block in three frames": BEGUN + frame(CONTINUATION, 1, block([("a", "b")])) + LAST,
    "7 an unknown error code": WHOLE + head(3, POST, end=False) + frame(RST_STREAM, 3, word(0xFF)),
    "HPACK 6.3 two table sizes": raw_block(b"\x20\x3f\xe1\x1f" + block(GET)),
}


@pytest.fixture(scope="module")
def gateway(module_berth):
    return module_berth.gateway()


@pytest.fixture
def client(gateway):
    with Client(gateway.port) as opened:
        opened.sync()
        yield opened


def test_a_connection_error_ends_the_connection_with_its_code(gateway):
    def outcome(frames):
        with Client(gateway.port) as client:
            client.sync()
            client.send(frames)
            client.until(lambda: client.closed)
            return client.goaways[-1][1]

    assert {name: outcome(frames) for name, (frames, _) in CONNECTION_ERRORS.items()} == {
        name: code for name, (_, code) in CONNECTION_ERRORS.items()
    }


def test_a_malformed_request_resets_only_its_stream(gateway):
    def outcome(frames):
        with Client(gateway.port) as client:
            client.send(frames)
            client.next_stream = 3
            return client.error(), client.answer(1).headers, client.get("/readyz").status

    assert {name: outcome(frames) for name, frames in MALFORMED.items()} == dict.fromkeys(
        MALFORMED, (("stream", PROTOCOL_ERROR), {}, 200)
    )


def test_what_is_allowed_is_served_also_byte_by_byte(gateway):
    for name, frames in ALLOWED.items():
        with Client(gateway.port, b"") as client:
            for byte in PREFACE + frame(SETTINGS) + frames:
                client.send(bytes([byte]))
            assert (client.finish(1).body, client.sync(), client.goaways) == (b"ok\n", None, []), name


@pytest.mark.parametrize("greeting", [PREFACE[:18] + b"XX\r\n\r\n", PREFACE + WHOLE], ids=["wrong", "no SETTINGS"])
def test_a_bad_preface_ends_the_connection(gateway, greeting):
    with Client(gateway.port, greeting) as client:
        assert client.error() == ("connection", PROTOCOL_ERROR)


@pytest.mark.parametrize(("line", "status"), [("NOT A PREFACE", 501), ("PRI / HTTP/1.x", 400), ("\0\0\0\4", 400)])
def test_what_is_no_preface_at_all_is_refused_as_http1_and_closed(gateway, line, status):
    with connect(gateway) as peer:
        assert peer.send(f"{line}\r\n\r\n").response().status == status
        assert peer.is_closed()


@pytest.mark.parametrize(
    ("late", "code"), [(frame(DATA, 1, b"x"), STREAM_CLOSED), (WHOLE, PROTOCOL_ERROR)], ids=["DATA", "HEADERS"]
)
def test_a_stream_that_both_sides_have_ended_takes_no_more(client, late, code):
    client.get("/readyz")
    client.send(late)
    assert client.error() == ("connection", code)


def test_data_that_crosses_the_gateways_reset_is_ignored(client):
    stream = client.open("/readyz", end=False)
    client.until(lambda: client.answer(stream).reset == 0)
    client.send(frame(DATA, stream, b"late") + head(stream, [("x", "y")]))
    assert client.get("/readyz").status == 200 and client.answer(stream).status == 200


def test_an_answer_keeps_to_a_window_that_changes(client):
    client.send(setting(INITIAL_WINDOW_SIZE, 1))
    client.stalled.add(stream := client.open("/readyz"))
    client.until(lambda: client.answer(stream).body)
    client.send(setting(INITIAL_WINDOW_SIZE, 0) + frame(WINDOW_UPDATE, stream, word(2)))
    client.until(lambda: len(client.answer(stream).body) > 1)
    client.sync()
    assert client.answer(stream).body == b"ok"
    client.send(frame(WINDOW_UPDATE, stream, word(MOST)) * 2)
    assert client.error() == ("stream", FLOW_CONTROL_ERROR)


def test_host_and_authority_must_agree_and_connect_is_refused(client):
    assert client.get("/readyz", ("host", "other")).json()["reason"] == "BadRequest"
    client.send(head(3, [(":method", "CONNECT"), (":authority", "test:80")], end=False))
    assert client.finish(3).status == 501
