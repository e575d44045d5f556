"""HTTP/1.1 through the gateway, byte for byte."""

import asyncio
import http.client
import itertools
import os
import socket
import struct
import subprocess
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import websockets

from harness import eventually, free_port, request
from harness.http1 import SWITCH, UPGRADE, Gate, connect, echo, message
from harness.process import NO_QUARANTINE
from harness.stage import Stage, in_flight, refusal

GIB = 1 << 30
MIB = 1 << 20
CHUNKED = "Transfer-Encoding: chunked"
pool_names = (f"p{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def gateway(module_berth):
    return module_berth.gateway(env=NO_QUARANTINE)


@pytest.fixture
def web(module_kube, gateway):
    """A pool with one app, and a connection to the gateway."""
    with Stage(module_kube) as stage, connect(gateway) as client:
        name = next(pool_names)
        path = stage.pool(name)
        app = stage.instance(name)
        yield SimpleNamespace(stage=stage, name=name, path=path, app=app, client=client)


def raw(answer, hang_up=False):
    return lambda call: call.peer.send(answer) and hang_up


def test_the_instance_sees_who_asked_and_nothing_forged(web):
    forged = ["Berth-Key: x", "berth_epoch: 1", "X-Forwarded-Prefix: /x", "X_Forwarded_For: 1", "X-Forwarded-Host: x"]
    hops = ["Connection: X-Hop, Host", "X-Hop: 1", "Keep-Alive: 5", "Proxy-Authorization: x", "Upgrade: h2c"]
    kept = ["X-Forwarded-For: 192.0.2.1", "X-Forwarded-Proto: https", "Authorization: Bearer own", "X-Own:  a b "]
    answer = web.client.send(message(f"{web.path}/a%2Fb?n=5", *forged, *hops, *kept)).response()
    assert answer.json()["target"] == "/a%2Fb?n=5"
    assert answer.json()["headers"] == {
        "host": "test",
        "authorization": "Bearer own",
        "x-own": "a b",
        "x-forwarded-for": "192.0.2.1, 127.0.0.1",
        "x-forwarded-proto": "https",
        "x-forwarded-host": "test",
        "x-forwarded-prefix": web.path,
        "via": "1.1 berth",
        "berth-instance-uid": web.app.pod["metadata"]["uid"],
    }
    assert answer.headers["Berth-Instance"] == web.app.name and answer.headers["Date"]


def test_a_socket_is_reported_as_finished_but_not_timed(web):
    web.app.routes["/socket"] = raw(SWITCH, hang_up=True)
    assert web.client.send(message(web.path)).response().status == 200
    assert web.client.send(message(f"{web.path}/socket", *UPGRADE)).response().status == 101
    eventually(lambda: web.stage.reported("finished", web.name), equals=2)
    assert web.stage.reported("timed", web.name) == 1


def test_both_connections_are_kept_and_pipelined_answers_come_in_order(web):
    web.client.send("".join(message(f"{web.path}/{n}") if n % 3 else message("/") for n in range(100)))
    answers = [web.client.response() for _ in range(100)]
    assert [a.json().get("target", a.status) for a in answers] == [f"/{n}" if n % 3 else 404 for n in range(100)]
    assert len(web.app.peers) == 1


def test_a_request_may_come_a_byte_at_a_time(web):
    for letter in "\r\n" + message(web.path, CHUNKED, method="POST", body="2\r\nab\r\n0\r\n\r\n"):
        web.client.send(letter)
        time.sleep(0.001)
    assert web.client.response().json()["body"] == "ab"


def test_chunks_and_trailers_pass_both_ways(web):
    body = "3;ext=1\r\nabc\r\n02\r\nde\r\n0\r\nSum: 5\r\nBerth-Key: forged\r\n\r\n"
    seen = web.client.send(message(web.path, CHUNKED, "TE: trailers", method="POST", body=body)).response().json()
    assert (seen["body"], seen["headers"]["sum"], seen["headers"]["te"]) == ("abcde", "5", "trailers")
    assert "berth-key" not in seen["headers"]
    web.app.routes["/"] = raw(f"HTTP/1.1 200 OK\r\n{CHUNKED}\r\n\r\n{body}")
    answer = web.client.send(message(web.path)).response()
    assert (answer.body, answer.headers["Sum"]) == (b"abcde", "5")


@pytest.mark.parametrize("app_continues", [True, False])
def test_expect_gets_one_continue(web, app_continues):
    if app_continues:
        web.app.routes["/"] = lambda call: call.peer.send("HTTP/1.1 100 Continue\r\n\r\n") and echo(call)
    web.client.send(message(web.path, "Expect: 100-continue", "Content-Length: 2", method="PUT"))
    assert web.client.response().status == 100
    assert web.client.send("ab").response().json()["body"] == "ab"


def test_an_early_answer_reaches_a_client_that_is_still_sending(web):
    web.app.routes["/"] = raw("HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n", hang_up=True)
    web.client.send(message(web.path, f"Content-Length: {GIB}", method="POST")).send(bytes(4 * MIB))
    answer = web.client.response()
    assert (answer.status, answer.headers["Connection"]) == (413, "close")


def test_answers_without_a_body_leave_the_connection_usable(web):
    web.app.routes |= {
        "/head": raw("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"),
        "/204": raw("HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n"),
        "/304": raw(f"HTTP/1.1 304 Not Modified\r\n{CHUNKED}\r\n\r\n"),
    }
    assert web.client.send(message(f"{web.path}/head", method="HEAD")).response(False).headers["Content-Length"] == "9"
    assert web.client.send(message("/", method="HEAD")).response(False).status == 404
    assert web.client.send(message(f"{web.path}/204")).response().headers["Link"] == "</a>"
    assert web.client.response().status == 204
    assert web.client.send(message(f"{web.path}/304")).response().status == 304
    assert web.client.send(message(web.path)).response().status == 200
    assert len(web.app.peers) == 1


def test_http_1_0_on_either_side(web):
    web.app.routes["/cgi"] = raw("HTTP/1.0 200 OK\r\nContent-Type: text/plain\n\nuntil close", hang_up=True)
    web.app.routes["/chunks"] = raw(
        f"HTTP/1.1 102 Busy\r\n\r\nHTTP/1.1 200 OK\r\n{CHUNKED}\r\n\r\n2\r\nab\r\n0\r\n\r\n"
    )
    assert web.client.send(message(f"{web.path}/cgi")).response().body == b"until close"
    kept = web.client.send(message(web.path, "Connection: keep-alive", version="1.0")).response()
    assert kept.headers["Connection"] == "keep-alive"
    last = web.client.send(f"GET {web.path}/chunks HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").response()
    assert (last.body, last.headers["Connection"], last.headers["Transfer-Encoding"]) == (b"ab", "close", None)


def test_an_absolute_target_names_the_host(web):
    seen = web.client.send(message(f"http://other:81{web.path}?q")).response().json()
    assert (seen["target"], seen["headers"]["host"]) == ("/?q", "other:81")


def test_a_client_that_has_stopped_sending_gets_its_answer(web):
    gate = web.app.routes["/"] = Gate()
    web.client.send(message(web.path)).socket.shutdown(socket.SHUT_WR)
    eventually(lambda: gate.inside)
    gate.open()
    assert web.client.response().status == 200
    assert web.client.is_closed()


@pytest.mark.parametrize("answered", [False, True])
def test_a_client_that_has_gone_frees_a_silent_request(web, gateway, answered):
    head = f"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n{CHUNKED}\r\n\r\n"
    web.app.routes["/"] = raw(head if answered else "")
    web.client.send(message(web.path))
    eventually(lambda: web.app.calls)
    if answered:
        web.client.head()
    assert in_flight(gateway, web.name) == 1
    web.client.close()
    eventually(lambda: in_flight(gateway, web.name), equals=0)


def test_each_event_passes_before_the_next_is_sent(web):
    web.app.routes["/"] = raw(f"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n{CHUNKED}\r\n\r\n")
    events = web.client.pieces(web.client.send(message(web.path)).head()[1])
    for number in range(3):
        web.app.calls[0].peer.send(f"9\r\ndata: {number}\n\n\r\n")
        assert next(events) == f"data: {number}\n\n".encode()


def test_only_a_101_to_a_websocket_opens_a_tunnel(web):
    web.app.routes["/switch"] = lambda call: call.peer.send(SWITCH).send(call.peer.file.read())
    web.app.routes["/unasked"] = raw(SWITCH, hang_up=True)
    web.client.send(message(web.path, *UPGRADE) + message(f"{web.path}/next", "Berth-Key: forged"))
    assert web.client.response().json()["headers"]["upgrade"] == "websocket"
    assert "berth-key" not in web.client.response().json()["headers"]
    assert web.client.send(message(f"{web.path}/unasked", UPGRADE[0], "Upgrade: h2c")).response().status == 502
    assert web.client.send(message(f"{web.path}/switch", *UPGRADE) + "early ").response().status == 101
    web.client.send("late").socket.shutdown(socket.SHUT_WR)
    assert web.client.file.read() == b"early late"


AMBIGUOUS = {
    "both lengths": f"Content-Length: 5\r\n{CHUNKED}\r\n\r\n0\r\n\r\n",
    "both lengths, reversed": f"{CHUNKED}\r\nContent-Length: 5\r\n\r\n0\r\n\r\n",
    "two lengths": "Content-Length: 1\r\nContent-Length: 1\r\n\r\na",
    "a list of lengths": "Content-Length: 1, 1\r\n\r\na",
    "a signed length": "Content-Length: +1\r\n\r\na",
    "another coding": "Transfer-Encoding: chunked, gzip\r\n\r\n0\r\n\r\n",
    "bare CR": "A: b\rC: d\r\n\r\n",
    "bare LF": "A: b\nC: d\r\n\r\n",
    "folded line": "A: b\r\n c\r\n\r\n",
    "empty name": ": b\r\n\r\n",
    "space before the colon": "Content-Length : 1\r\n\r\na",
    "two hosts": "Host: other\r\n\r\n",
    "chunk size in words": f"{CHUNKED}\r\n\r\nzz\r\n",
    "chunk size with a prefix": f"{CHUNKED}\r\n\r\n0x1\r\na\r\n0\r\n\r\n",
    "chunk size overflows": f"{CHUNKED}\r\n\r\n10000000000000001\r\na\r\n0\r\n\r\n",
    "chunk size ends in LF": f"{CHUNKED}\r\n\r\n1\na\r\n0\r\n\r\n",
    "chunk overruns": f"{CHUNKED}\r\n\r\n1\r\nabc\r\n0\r\n\r\n",
}


def test_ambiguous_framing_gets_400_and_reaches_no_pod(web, gateway):
    for case, rest in AMBIGUOUS.items():
        with connect(gateway) as client:
            client.send(f"POST {web.path} HTTP/1.1\r\nHost: test\r\n{rest}" + message(web.path))
            assert refusal(client.response()) == (400, "BadRequest"), case
            assert client.is_closed(), case
    assert web.client.send(message(web.path)).response().status == 200
    assert (len(web.app.peers), len(web.app.calls)) == (1, 1)


def test_a_bad_chunk_late_in_a_body_leaves_the_instance_an_unfinished_request(web):
    received = []
    web.app.routes["/"] = lambda call: received.append(call.peer.file.read())
    web.client.send(message(web.path, CHUNKED, method="POST", body="1\r\na\r\n"))
    eventually(lambda: web.app.calls)
    assert web.client.send("zz\r\n0\r\n\r\n").response().status == 400
    eventually(lambda: received, equals=[b"1\r\na\r\n"])


def test_headers_end_at_64_kib(web):
    room = 64 * 1024 - len(message(web.path, "A: "))
    assert len(web.client.send(message(web.path, "A: " + "a" * room)).response().json()["headers"]["a"]) == room
    assert refusal(web.client.send(message(web.path, "A: a" + "a" * room)).response()) == (431, "HeadersTooLarge")
    assert web.client.is_closed()


def test_a_broken_answer_is_a_502_or_a_cut(web, gateway):
    answers = ["", "nonsense\r\n\r\n", "HTTP/1.1 200", f"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n{CHUNKED}\r\n\r\n"]
    for answer in answers:
        web.app.routes["/"] = raw(answer, hang_up=True)
        assert refusal(gateway.get(web.path)) == (502, "InstanceBrokeOff"), answer
    assert len(web.app.calls) == len(answers)
    for framing in ("Content-Length: 9\r\n\r\nab", f"{CHUNKED}\r\n\r\n2\r\nab\r\n"):
        web.app.routes["/"] = raw(f"HTTP/1.1 200 OK\r\n{framing}", hang_up=True)
        with pytest.raises(http.client.IncompleteRead):
            gateway.get(web.path)


def test_a_reset_is_not_taken_for_the_end_of_an_answer(web):
    def reset_later(call):
        call.peer.send("HTTP/1.1 200 OK\r\n\r\nhalf")
        seen.wait(60)
        call.peer.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        call.peer.file.close()
        call.peer.socket.close()

    seen = threading.Event()
    web.app.routes["/"] = reset_later
    web.client.send(message(web.path, version="1.0")).head()
    seen.set()
    with pytest.raises(ConnectionResetError):
        web.client.file.read()


@pytest.mark.parametrize(("method", "status", "attempts"), [("GET", 200, 2), ("PUT", 200, 2), ("POST", 502, 1)])
def test_a_kept_connection_that_fails_repeats_only_what_is_safe(web, gateway, method, status, attempts):
    def fail_when_reused(call):
        return call.body() is not None if sum(c.peer is call.peer for c in web.app.calls) > 1 else echo(call)

    web.app.routes["/again"] = fail_when_reused
    web.client.send(message(web.path) + message(f"{web.path}/again", "Content-Length: 2", method=method, body="ab"))
    assert web.client.response().status == 200
    answer = web.client.response()
    assert (answer.status, len(web.app.calls) - 1) == (status, attempts)
    assert status != 200 or answer.json()["body"] == "ab"


def test_a_post_is_repeated_if_the_instance_closed_before_it_was_sent(web, gateway):
    assert web.client.send(message(web.path)).response().status == 200
    # Frozen, the gateway finds the request first and the close second.
    gateway.pause()
    eventually(lambda: "State:\tT" in Path(f"/proc/{gateway.pid}/status").read_text())
    web.client.send(message(web.path, "Content-Length: 2", method="POST", body="ab"))
    web.app.peers[0].socket.shutdown(socket.SHUT_RDWR)
    gateway.resume()
    assert web.client.response().json()["body"] == "ab"
    assert [call.method for call in web.app.calls] == ["GET", "POST"]


def test_a_gibibyte_each_way_is_never_buffered(web, gateway):
    def sink(call):
        time.sleep(0.5)
        call.answer(str(sum(map(len, call.peer.pieces(call.headers)))).encode())

    def source(call):
        size = int(call.headers["Size"])
        call.peer.send(f"HTTP/1.1 200 OK\r\nContent-Length: {size}\r\n\r\n")
        for _ in range(size // MIB):
            call.peer.send(block)

    def round_trip(size):
        sizes = []
        web.client.send(message(f"{web.path}/up", f"Content-Length: {size}", method="POST"))
        for number in range(size // MIB):
            web.client.send(block)
            sizes += [gateway.memory()] if number % 16 == 0 else []
        assert int(web.client.response().body) == size
        received = 0
        headers = web.client.send(message(f"{web.path}/down", f"Size: {size}")).head()[1]
        for number, piece in enumerate(web.client.pieces(headers)):
            received += len(piece)
            if number % 64 == 0:
                time.sleep(0.5 if number == 0 else 0.005)
                sizes.append(gateway.memory())
        assert received == size
        return max(sizes)

    block = bytes(MIB)
    web.app.routes |= {"/up": sink, "/down": source}
    before = round_trip(MIB)
    assert round_trip(GIB) - before < 2 * MIB


def test_ipv6_on_both_sides(kube, berth):
    port = free_port()
    gateway = berth.gateway(f"--listen=[::1]:{port}")
    gateway.port = port
    with Stage(kube) as stage, connect(gateway, "::1") as client:
        path = stage.pool()
        stage.instance(host="::1")
        seen = client.send(message(f"http://[::1]:{port}{path}")).response().json()["headers"]
    assert (seen["x-forwarded-for"], seen["host"]) == ("::1", f"[::1]:{port}")


HAPROXY = """
defaults
    mode http
    timeout connect 60s
    timeout client 60s
    timeout server 60s
listen ingress
    bind {front}
    option forwardfor
    http-reuse always
    server gateway {back}
"""
NGINX = """
daemon off; master_process off; pid {directory}/pid; error_log stderr;
events {{}}
http {{
    access_log off; client_max_body_size 0;
    client_body_temp_path {directory}; proxy_temp_path {directory};
    fastcgi_temp_path {directory}; uwsgi_temp_path {directory}; scgi_temp_path {directory};
    map $http_upgrade $hop {{ default upgrade; '' ''; }}
    upstream gateway {{ server {back}; keepalive 4; }}
    server {{
        listen {front};
        location / {{
            proxy_pass http://gateway; proxy_http_version 1.1; proxy_buffering off; proxy_request_buffering off;
            proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $hop;
            proxy_set_header X-Forwarded-For $remote_addr;
        }}
    }}
}}
"""


async def echo_over_websockets(stage, name, url):
    async def repeat(peer):
        async for text in peer:
            await peer.send(text)

    async with websockets.serve(repeat, "127.0.0.1", 0) as server:
        stage.pod(name, "127.0.0.1", server.sockets[0].getsockname()[1])
        async with websockets.connect(url, open_timeout=60) as client:
            for text in ("hello", os.urandom(500_000)):
                await client.send(text)
                assert await client.recv() == text
    assert client.close_code == 1000


@pytest.mark.parametrize("ingress", [None, "haproxy", "nginx"])
def test_real_clients(web, gateway, ingress, tmp_path, cleanup):
    address = f"127.0.0.1:{free_port()}" if ingress else gateway.address
    if ingress:
        template, option = (HAPROXY, "-f") if ingress == "haproxy" else (NGINX, "-c")
        (tmp_path / "config").write_text(template.format(front=address, back=gateway.address, directory=tmp_path))
        process = cleanup.enter_context(subprocess.Popen([ingress, option, tmp_path / "config"]))
        cleanup.callback(process.kill)
    seen = eventually(lambda: request(address, "POST", web.path, "text").json())
    assert (seen["body"], seen["headers"]["x-forwarded-for"].count("127.0.0.1")) == ("text", 2 if ingress else 1)

    web.app.routes["/mirror"] = lambda call: call.answer(call.body())
    upload = os.urandom(2 * MIB)
    for options in (["--data-binary", "@-"], ["--upload-file", "-"], ["--http1.0", "--data-binary", "@-"]):
        command = ["curl", "-sSf", "--noproxy", "*", *options, f"http://{address}{web.path}/mirror"]
        assert subprocess.run(command, input=upload, stdout=subprocess.PIPE, check=True).stdout == upload

    path = web.stage.pool(f"{web.name}-sockets")
    asyncio.run(echo_over_websockets(web.stage, f"{web.name}-sockets", f"ws://{address}{path}"))
