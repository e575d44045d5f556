"""HTTP/2 on either side of the gateway: streams by themselves, flow control, shutdown and limits."""

import contextlib
import itertools
import json
import signal
import subprocess
import time

import pytest

from harness import consistently, eventually, http2
from harness.http1 import Gate, connect, message
from harness.http2 import Client, Http2App, frame, head, request_fields, word
from harness.stage import Stage, held, in_flight, refusal


@pytest.fixture(scope="module")
def gateway(module_berth):
    return module_berth.gateway("--domain=apps.test")


@pytest.fixture
def client(gateway):
    with Client(gateway.port) as opened:
        yield opened


def echo_with_trailer(call):
    body = call.body().decode("latin-1")
    seen = json.dumps({"target": call.target, "headers": {k.lower(): v for k, v in call.headers.items()}, "body": body})
    chunk = f"{len(seen):x}\r\n{seen}\r\n"
    call.peer.send(f"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{chunk}0\r\nx-checksum: good\r\n\r\n")


def instance_of(stage, name, protocol):
    if protocol == "HTTP1":
        return stage.instance(name, routes={"/echo": echo_with_trailer})
    stage.apps.append(Http2App())
    return stage.host(stage.apps[-1], name)


@pytest.mark.parametrize(("version", "protocol"), itertools.product(["1.1", "2"], ["HTTP1", "H2C"]))
def test_bodies_and_trailers_pass_between_any_two_versions(stage, gateway, client, version, protocol):
    name = f"mix-{version[0]}-{protocol.lower()}"
    path = stage.keyed_pool(name, gateway={"protocol": protocol}) + "/alice/echo?n=1"
    stage.bind("alice", instance_of(stage, name, protocol), name, epoch=7)
    body = "0123456789" * 30_000
    if version == "2":
        answer = client.post(path, body.encode(), ("berth-key", "bob"), ("te", "trailers"), trailers=[("x-sum", "45")])
        seen, ending = answer.json(), answer.trailers
    else:
        chunks = f"{len(body):x}\r\n{body}\r\n0\r\nx-sum: 45\r\n\r\n"
        headers = ("Transfer-Encoding: chunked", "Berth-Key: bob", "TE: trailers")
        with connect(gateway) as peer:
            answer = peer.send(message(path, *headers, method="POST", body=chunks)).response()
        seen, ending = answer.json(), answer.headers
    assert (seen["target"], seen["body"], seen["headers"]["x-sum"]) == ("/echo?n=1", body, "45")
    assert (seen["headers"]["berth-key"], seen["headers"]["via"]) == ("alice", f"{version} berth")
    assert (answer.headers["berth-epoch"], ending["x-checksum"]) == ("7", "good")


@pytest.mark.parametrize("protocol", ["HTTP1", "H2C"])
def test_nghttp_and_h2load_are_served(stage, gateway, protocol):
    name = f"stock-{protocol.lower()}"
    url = f"http://{gateway.address}{stage.pool(name, gateway={'protocol': protocol})}/x"
    app = instance_of(stage, name, protocol)
    assert json.loads(subprocess.check_output(["nghttp", url]))["target"] == "/x"
    report = subprocess.check_output(["h2load", "-n600", "-c3", "-m20", url], text=True)
    assert "600 succeeded, 0 failed" in report and "600 2xx" in report, report
    assert protocol == "HTTP1" or len(app.peers) == 1


def test_an_instance_of_the_other_protocol_is_named_as_the_cause(stage, gateway):
    path = stage.pool("mismatch", gateway={"protocol": "H2C"})
    stage.instance("mismatch", routes={"*": lambda call: call.peer.send("HTTP/1.1 400 Bad Request\r\n\r\n")})
    answer = gateway.get(path)
    assert refusal(answer) == (502, "InstanceBrokeOff") and "spec.gateway.protocol" in answer.text


def test_each_stream_is_routed_held_and_counted_by_itself(stage, gateway, client):
    stage.keyed_pool("streams", gateway={"route": "Host", "key": {"from": "Subdomain"}})
    domain = f"streams.{stage.kube.namespace}.apps.test"
    gate = Gate()
    app = stage.instance("streams", routes={"/slow": gate})
    stage.bind("alice", app, "streams")
    waiting = client.open("/", authority=f"bob.{domain}")
    slow = client.open("/slow", authority=f"alice.{domain}")
    eventually(lambda: (held(gateway, "streams"), in_flight(gateway, "streams")), equals=(1, 1))

    assert client.get("/", authority=f"alice.{domain}").json()["headers"]["berth-key"] == "alice"
    assert client.get("/", authority=f"alice.no{domain}").json()["reason"] == "NoSuchPool"
    assert client.get("/readyz").status == 200
    stage.bind("bob", app, "streams", create=False)
    assert client.finish(waiting).json()["headers"]["berth-key"] == "bob"
    client.send(frame(http2.RST_STREAM, slow, word(http2.CANCEL)))
    eventually(lambda: in_flight(gateway, "streams"), equals=0)
    gate.open()


def test_an_open_stream_is_activity_and_an_idle_connection_is_not(stage, client):
    path = stage.keyed_pool("activity", keys={"idleTimeout": "2s"})
    gate = Gate()
    stage.bind("alice", stage.instance("activity", routes={"/slow": gate}), "activity")
    stream, began = client.open(f"{path}/alice/slow"), time.time()
    eventually(lambda: stage.last_active("alice", "activity") > began + 2)
    gate.open()
    client.finish(stream)
    ended = time.time()
    consistently(lambda: not client.sync() and stage.last_active("alice", "activity") < ended + 1, duration=4)


def test_a_client_that_gives_no_credit_holds_back_only_that_instance(stage, gateway, client):
    sent = []

    def endless(call):
        call.peer.send("HTTP/1.1 200 OK\r\nContent-Length: 1073741824\r\n\r\n").socket.settimeout(2)
        count = 0
        with contextlib.suppress(TimeoutError):
            while call.peer.send(bytes(1 << 16)):
                count += 1
        sent.append(count << 16)
        return True

    path = stage.pool("download")
    stage.instance("download", routes={"/endless": endless})
    client.stalled.add(stream := client.open(f"{path}/endless"))
    client.until(lambda: len(client.answer(stream).body) == 65535)
    assert client.get(f"{path}/other").status == 200
    # What is not the client's window is in the kernel's buffers.
    assert eventually(lambda: sent)[0] < 16 << 20


def test_an_instance_that_takes_no_data_holds_back_only_that_stream(stage, client):
    path = stage.pool("upload", gateway={"protocol": "H2C"})
    instance_of(stage, "upload", "H2C")
    stream, total = client.open(f"{path}/deaf", method="POST", end=False), 0
    for _ in range(20):
        total += client.upload(stream, bytes(1 << 16))
        assert client.post(f"{path}/other", b"x" * 1000).json()["body"] == "x" * 1000
    assert 65535 < total < 256 << 10


def test_an_instance_that_holds_a_connections_credit_gets_another_connection(stage, client):
    path = stage.pool("hoard", gateway={"protocol": "H2C"})
    app = instance_of(stage, "hoard", "H2C")
    stream = client.open(f"{path}/hoard", method="POST", end=False)
    eventually(lambda: client.sync() or not client.upload(stream, bytes(1 << 16)) and app.hoarded == 65535)
    assert client.post(f"{path}/other", b"x").json()["body"] == "x"


@pytest.mark.parametrize(
    ("fault", "method", "status", "calls"),
    [("refuse", "POST", 200, 2), ("go-away", "POST", 200, 2), ("reset", "POST", 502, 1), ("reset", "GET", 502, 1)],
)
def test_a_stream_is_repeated_only_if_the_instance_has_not_taken_it(stage, gateway, fault, method, status, calls):
    name = f"{fault}-{method.lower()}"
    path = stage.keyed_pool(name, gateway={"protocol": "H2C"}) + "/alice"
    stage.bind("alice", app := instance_of(stage, name, "H2C"), name)
    assert gateway.get(f"{path}/first").status == 200
    app.faults.append(fault)
    assert (gateway.request(method, f"{path}/x").status, len(app.calls) - 1) == (status, calls)


def test_an_instance_that_takes_few_streams_gets_more_connections(stage, client):
    path = stage.pool("few", gateway={"protocol": "H2C"})
    app = instance_of(stage, "few", "H2C")
    app.most_streams = 2
    streams = [client.open(f"{path}/x", method="POST", end=False) for _ in range(6)]
    eventually(lambda: (len(app.calls), len(app.peers)), equals=(6, 3))
    client.send(b"".join(frame(http2.DATA, stream, flags=http2.END_STREAM) for stream in streams))
    assert [client.finish(stream).status for stream in streams] == [200] * 6


@pytest.mark.parametrize("window", [0, 2**31 - 1], ids=["by giving no credit", "by not reading"])
def test_clients_that_fill_the_memory_are_cut_off_and_lock_nobody_out(kube, berth, cleanup, window):
    stage = cleanup.enter_context(Stage(kube))
    path = stage.pool(gateway={"protocol": "H2C"})
    instance_of(stage, "web", "H2C")
    gateway = berth.gateway("--stall-timeout=1h")
    greeting = http2.GREETING + http2.setting(http2.INITIAL_WINDOW_SIZE, window)
    hogs = [
        cleanup.enter_context(Client(gateway.port, greeting + frame(http2.WINDOW_UPDATE, 0, word(1 << 30))))
        for _ in range(16)
    ]
    for hog in hogs:
        hog.sync()
    for hog, _ in itertools.product(hogs, range(256)):
        hog.open(f"{path}/large")
    if window:
        eventually(lambda: gateway.metric("berth_gateway_connections", side="client") < len(hogs))
    else:
        hogs[0].until(lambda: any(answer.reset == http2.CANCEL for answer in hogs[0].answers.values()))
    with Client(gateway.port) as client:
        eventually(lambda: client.get(f"{path}/x").ended)


def test_the_streams_of_all_clients_are_limited(kube, berth):
    with Stage(kube) as stage:
        path, gateway = stage.keyed_pool(), berth.gateway("--max-connections=20")
        with Client(gateway.port) as first, Client(gateway.port) as second:
            for _ in range(20):
                first.open(f"{path}/alice/")
            first.sync()
            assert second.get(f"{path}/alice/").json()["reason"] == "Overloaded"


def test_shutdown_sends_goaway_and_fails_no_stream(kube, berth):
    with Stage(kube) as stage:
        path, gate = stage.pool(), Gate()
        stage.instance(routes={"/slow": gate})
        gateway = berth.gateway()
        with Client(gateway.port) as client:
            first = client.open(f"{path}/slow")
            eventually(lambda: gate.inside)
            gateway.signal(signal.SIGTERM)
            client.until(lambda: client.goaways)
            on_its_way = client.open(f"{path}/slow")
            client.until(lambda: len(client.goaways) == 2)
            gate.open()
            assert client.goaways[0] == (2**31 - 1, http2.NO_ERROR) and client.finish(first).status == 200
            assert client.goaways[1][0] == on_its_way and client.finish(on_its_way).status == 200
            client.until(lambda: client.closed)
        assert gateway.wait() == 0


def test_a_stream_past_the_limit_is_refused_and_the_others_go_on(stage, gateway, client):
    path = stage.keyed_pool("crowd")
    client.until(lambda: client.settings)
    assert client.settings == {http2.MAX_CONCURRENT_STREAMS: 256, http2.MAX_HEADER_LIST_SIZE: 65536}
    for _ in range(257):
        client.open(f"{path}/alice/")
    assert client.error() == ("connection", http2.PROTOCOL_ERROR)
    with Client(gateway.port) as eager:
        streams = [eager.open(f"{path}/alice/") for _ in range(257)]
        assert eager.finish(streams.pop()).reset == http2.REFUSED_STREAM
        stage.bind("alice", stage.instance("crowd"), "crowd", create=False)
        assert {eager.finish(stream).status for stream in streams} == {200}


def test_large_header_lists_are_refused_and_the_connection_goes_on(client):
    assert client.get("/readyz", ("x-large", "x" * 60_000)).status == 200
    assert client.get("/readyz", *[("x-large", "x" * 7000)] * 10).json()["reason"] == "HeadersTooLarge"
    assert client.get("/readyz", *[("x", "y")] * 1100).json()["reason"] == "HeadersTooLarge"
    assert client.get("/readyz").status == 200


def cancelled(stream):
    return head(stream, request_fields("/readyz"), end=False) + frame(http2.RST_STREAM, stream, word(http2.CANCEL))


OPEN = head(1, request_fields("/none/none", "POST"), end=False)
FLOODS = {
    "resets": b"".join(map(cancelled, range(1, 4000, 2))),
    "streams that the gateway resets": b"".join(head(n, [(":method", "GET")]) for n in range(1, 6000, 2)),
    "pings": frame(http2.PING, 0, bytes(8)) * 3000,
    "settings": frame(http2.SETTINGS) * 3000,
    "priorities": frame(http2.PRIORITY, 3, word(0) + b"\1") * 3000,
    "window updates": frame(http2.WINDOW_UPDATE, 0, word(1)) * 3000,
    "unknown frames": frame(0x42) * 3000,
    "empty data": OPEN + frame(http2.DATA, 1) * 3000,
    "continuations": frame(http2.HEADERS, 1, http2.block(request_fields("/"))) + frame(http2.CONTINUATION, 1) * 3000,
}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_of_frames_ends_its_connection_and_no_other(gateway, client, flood):
    with Client(gateway.port) as flooder:
        flooder.send(FLOODS[flood])
        flooder.until(lambda: flooder.closed)
        assert flooder.goaways[-1][1] == http2.ENHANCE_YOUR_CALM
    assert client.get("/readyz").status == 200


def test_cancelling_some_of_many_requests_is_no_flood(client):
    for _ in range(1500):
        assert client.get("/readyz").status == 200
        client.send(cancelled(client.next_stream))
        client.next_stream += 2
    assert client.goaways == []


def test_a_client_that_stalls_is_timed_out(kube, berth):
    with Stage(kube) as stage:
        path = stage.pool()
        stage.instance(routes={"/large": lambda call: call.answer(bytes(1 << 20))})
        gateway = berth.gateway("--header-timeout=1s", "--stall-timeout=1s", "--idle-timeout=3s")
        with Client(gateway.port) as unfinished, Client(gateway.port) as stalled, Client(gateway.port) as patient:
            unfinished.send(frame(http2.HEADERS, 1, http2.block(request_fields("/"))))
            stalled.stalled.add(stream := stalled.open(f"{path}/large"))
            patient.stalled.add(
                call := patient.open(f"{path}/large", ("content-type", "application/grpc"), method="POST")
            )
            assert stalled.finish(stream).reset == http2.CANCEL
            assert stalled.error() == ("stream", http2.CANCEL)
            stalled.until(lambda: stalled.closed)
            assert stalled.goaways[-1] == (stream, http2.NO_ERROR)
            assert unfinished.error() == ("connection", http2.ENHANCE_YOUR_CALM)
            patient.sync()
            assert patient.answer(call).reset is None
