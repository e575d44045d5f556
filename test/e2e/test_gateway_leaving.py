"""What a gateway does for open requests, sockets and streams when their instance leaves, or it does itself."""

import select
import signal
import struct

import pytest

from harness import consistently, eventually
from harness.http1 import SWITCH, UPGRADE, Gate
from harness.stage import Stage, held, in_flight, refusal

CHUNKED = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n"
BINARY, CLOSE = 2, 8
SERVICE_RESTART = (CLOSE, struct.pack("!H", 1012))


@pytest.fixture
def gateway(berth):
    return berth.gateway("--shutdown-timeout=100ms")


def frame(payload, masked=False):
    return struct.pack("!BBH", 0x80 | BINARY, 126 | masked << 7, len(payload)) + bytes(4 * masked) + payload


def read_frames(peer, masked=False):
    """The opcode and payload of each frame, up to the end of the connection."""
    frames = []
    while head := peer.file.read(2):
        assert head[1] >> 7 == masked
        length = head[1] & 127 if head[1] & 127 < 126 else int.from_bytes(peer.file.read(2))
        mask = peer.file.read(4 * masked)
        payload = peer.file.read(length)
        frames.append((head[0] & 15, bytes(b ^ mask[i % 4] for i, b in enumerate(payload)) if masked else payload))
    return frames


class Socket:
    """A route that accepts a WebSocket, and keeps the frames that it got."""

    def __init__(self):
        self.peer = self.frames = None

    def __call__(self, call):
        self.peer = call.peer
        self.frames = read_frames(call.peer.send(SWITCH), masked=True)
        return True


def send_until_blocked(peer, piece):
    """Fills every buffer on the way to a client that does not read. Returns how many bytes that took."""
    sent = 0
    while select.select([], [peer.socket], [], 0.5)[1]:
        sent += peer.socket.send(piece[sent % len(piece) :])
    return sent


def claim(stage, app):
    claims = '[{"key": "alice", "uid": "u", "epoch": 1}]'
    metadata = {"annotations": {"berth.dev/claims": claims}, "finalizers": ["test.berth.dev/keep"]}
    stage.kube.patch("pod", app.name, {"metadata": metadata})


def evict(stage, app):
    stage.kube.delete("pod", app.name)
    return stage.kube.get("pod", app.name)


@pytest.mark.parametrize("leave", [Stage.drain, evict])
def test_a_key_leaves_in_order(stage, gateway, ask, cleanup, leave):
    path = stage.keyed_pool(gateway={"passivePaths": [{"prefix": "/probe"}]})
    gate, tunnel = Gate(), Socket()
    routes = {
        "/work": gate,
        "/socket": tunnel,
        "/stream": lambda call: call.peer.send(f"{CHUNKED}\r\n1\r\na\r\n") and None,
    }
    app = stage.instance(routes=routes)
    claim(stage, app)
    cleanup.callback(stage.kube.patch, "pod", app.name, {"metadata": {"finalizers": None}})
    stage.bind("alice", app, epoch=5)
    stage.bind("bob", app, epoch=6)
    work = ask(f"{path}/alice/work", "Content-Length: 0", method="POST")
    websocket, stream, other = (
        ask(f"{path}/alice/socket", *UPGRADE),
        ask(f"{path}/alice/stream"),
        ask(f"{path}/bob/stream"),
    )
    assert [client.head()[0][1] for client in (websocket, stream, other)] == ["101", "200", "200"]
    eventually(lambda: gate.inside)

    version = int(leave(stage, app)["metadata"]["resourceVersion"])
    # Well before the next heartbeat.
    eventually(lambda: int(stage.report()["podVersion"]) >= version, timeout=5)
    assert other.file.read() == b"1\r\na\r\n"
    eventually(lambda: stage.report()["bindings"], equals=[{"uid": app.pod["metadata"]["uid"], "epoch": 5}])
    late = ask(f"{path}/alice/")
    eventually(lambda: held(gateway), equals=1)
    assert refusal(gateway.get(f"{path}/alice/probe")) == (503, "Asleep")
    assert in_flight(gateway) == 3

    gate.open()
    assert work.response().status == 200
    assert read_frames(websocket) == eventually(lambda: tunnel.frames) == [SERVICE_RESTART]
    assert stream.file.read() == b"1\r\na\r\n"
    eventually(lambda: stage.report()["bindings"], equals=[])
    stage.bind("alice", stage.instance(), epoch=7, create=False)
    assert late.response().headers["Berth-Epoch"] == "7"


def test_a_gateway_that_never_served_the_pool_acknowledges_an_eviction_and_says_why_it_holds(stage, gateway, cleanup):
    path = stage.keyed_pool(gateway={"holdTimeout": "200ms"})
    app = stage.instance()
    claim(stage, app)
    cleanup.callback(stage.kube.patch, "pod", app.name, {"metadata": {"finalizers": None}})
    stage.bind("alice", app)
    version = int(evict(stage, app)["metadata"]["resourceVersion"])
    eventually(lambda: int(stage.report()["podVersion"]) >= version, timeout=5)
    eventually(lambda: "instance is leaving" in gateway.get(f"{path}/alice").text)
    assert not app.calls


ENDINGS = {
    "closing": lambda stage, app, gateway: stage.set_status("alice", phase="Closing"),
    "pod": lambda stage, app, gateway: stage.kube.delete("pod", app.name, grace=0),
    "pool": lambda stage, app, gateway: stage.kube.delete("pool", "web"),
    "gateway": lambda stage, app, gateway: gateway.signal(signal.SIGTERM),
}


def open_socket(stage, ask, route=None):
    path, tunnel = stage.keyed_pool(), route or Socket()
    app = stage.instance(routes={"/": tunnel})
    stage.bind("alice", app)
    client = ask(f"{path}/alice/", *UPGRADE)
    assert client.response().status == 101
    return app, tunnel, client


@pytest.mark.parametrize("ending", ENDINGS)
def test_both_ends_of_a_socket_get_a_close_frame(stage, gateway, ask, ending):
    app, tunnel, client = open_socket(stage, ask)
    tunnel.peer.send(frame(b"down"))
    assert client.file.read(8) == frame(b"down")
    ENDINGS[ending](stage, app, gateway)
    assert read_frames(client) == [SERVICE_RESTART]
    eventually(lambda: tunnel.frames, equals=[SERVICE_RESTART])
    assert ending != "gateway" or gateway.wait() == 0


@pytest.mark.parametrize("finished", [True, False])
def test_a_close_frame_never_lands_inside_another_frame(stage, ask, finished):
    down = frame(b"down")

    def finish_when_told(call):
        call.peer.send(SWITCH).send(down[:5]).file.read(8)
        call.peer.send(down[5:] + frame(b"too late") if finished else b"")

    _, _, client = open_socket(stage, ask, finish_when_told)
    assert client.file.read(5) == down[:5]
    stage.set_status("alice", phase="Closing")
    assert client.file.read() == (down[5:] + b"\x88\x02\x03\xf4" if finished else b"")


def test_a_slow_client_gets_whole_frames_and_then_the_close_frame(stage, gateway, ask):
    _, tunnel, client = open_socket(stage, ask)
    send_until_blocked(tunnel.peer, frame(bytes(9999)))
    stage.set_status("alice", phase="Closing")
    eventually(lambda: in_flight(gateway), equals=0)
    *messages, last = read_frames(client)
    assert (set(messages), last) == ({(BINARY, bytes(9999))}, SERVICE_RESTART)


def test_a_socket_whose_app_just_exits_on_a_leaving_instance_gets_a_close_frame(stage, ask):
    path, tunnel = stage.pool(), Socket()
    app = stage.instance(routes={"/": tunnel})
    client = ask(path, *UPGRADE)
    assert client.response().status == 101
    stage.drain(app)
    eventually(lambda: stage.report()["draining"])
    app.close()
    assert read_frames(client) == [SERVICE_RESTART]


@pytest.mark.parametrize("keys", [True, False])
def test_an_answer_outlives_its_pod_on_the_way_to_a_slow_client(stage, gateway, ask, keys):
    sent = []

    def answer_and_exit(call):
        sent.append(send_until_blocked(call.peer.send("HTTP/1.1 200 OK\r\n\r\n"), bytes(1 << 16)))
        return True

    path = f"{stage.keyed_pool()}/alice" if keys else stage.pool()
    app = stage.instance(routes={"/": answer_and_exit})
    if keys:
        stage.bind("alice", app)
    # The answer to a GET would count as a stream if the app took a second to fill the buffers.
    client = ask(path, "Content-Length: 0", method="POST")
    eventually(lambda: sent)
    stage.drain(app)
    consistently(lambda: in_flight(gateway), equals=1, duration=1)
    stage.kube.patch("pod", app.name, {"status": {"phase": "Succeeded"}}, "status")
    if keys:
        stage.set_status("alice", phase="Pending")
    stage.kube.delete("pod", app.name, grace=0)
    eventually(lambda: in_flight(gateway), equals=0)
    assert [len(client.response().body)] == sent


def test_readiness_is_told_on_the_serving_port_and_hides_no_route(stage, berth):
    gateway = berth.gateway("--domain=apps.test", "--shutdown-delay=1m")
    stage.pool(gateway={"route": "Host"})
    stage.instance()
    assert (gateway.get("/readyz").status, gateway.request("HEAD", "/readyz?verbose").status) == (200, 200)
    host = {"Host": f"web.{stage.kube.namespace}.apps.test"}
    assert gateway.get("/readyz", headers=host).json()["target"] == "/readyz"
    assert refusal(gateway.get("/readyz/web")) == (404, "NoSuchPool")
    gateway.signal(signal.SIGTERM)
    eventually(lambda: gateway.get("/readyz").status, equals=503)
    assert gateway.get("/", headers=host).status == 200
    gateway.kill()
