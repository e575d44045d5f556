"""The gateway's stated limits, and how it shuts down."""

import resource
import signal
import time
from pathlib import Path

import pytest

from harness import eventually, in_parallel
from harness.http1 import Gate, connect, message
from harness.stage import in_flight, refusal


def flood(call):
    call.peer.send("HTTP/1.1 200 OK\r\n\r\n")
    while True:
        call.peer.send(bytes(1 << 20))


def test_each_wait_for_a_peer_has_its_limit(stage, berth):
    path = stage.pool()
    app = stage.instance()
    app.routes |= {"/never": lambda call: None, "/flood": flood}
    gateway = berth.gateway(*(f"--{name}-timeout=2s" for name in ("header", "idle", "stall", "answer")))

    def outcome(text):
        with connect(gateway) as client:
            return refusal(client.send(text).response())

    with connect(gateway) as silent, connect(gateway) as idle, connect(gateway) as deaf:
        assert idle.send(message(path)).response().status == 200
        deaf.send(message(f"{path}/flood"))
        texts = [message(path)[:-2], message(path, "Content-Length: 9", method="PUT"), message(f"{path}/never")]
        assert in_parallel(outcome, texts) == [(408, "RequestTimeout")] * 2 + [(504, "AnswerTimeout")]
        assert silent.is_closed() and idle.is_closed()
        eventually(lambda: in_flight(gateway), equals=0)
    assert "msg=request" not in gateway.log


@pytest.mark.parametrize(
    ("opening", "drip"),
    [("GET / HTTP/1.1\r\n", "A: b\r\n"), (message("/"), "\r\n"), (message("{}/flood"), "x")],
    ids=["headers", "idle", "unread answer"],
)
def test_bytes_that_trickle_in_extend_no_limit(stage, berth, opening, drip):
    path = stage.pool()
    stage.instance(routes={"/flood": flood})
    gateway = berth.gateway(*(f"--{name}-timeout=1s" for name in ("header", "idle", "stall")))
    with connect(gateway) as client, pytest.raises(ConnectionError):
        client.send(opening.format(path))
        for _ in range(600):
            time.sleep(0.1)  # the slow client; a longer pause only ends the connection sooner
            client.send(drip)


def test_at_the_connection_limit_idle_ones_make_way_and_then_new_ones_get_503(stage, berth, cleanup):
    path = stage.pool()
    gate = stage.instance().routes["/"] = Gate()
    gateway = berth.gateway("--max-connections=4", "--header-timeout=5m")
    idle = cleanup.enter_context(connect(gateway))
    clients = [cleanup.enter_context(connect(gateway)).send(message(path)) for _ in range(3)]
    eventually(lambda: gate.inside, equals=3)

    def admitted():
        client = cleanup.enter_context(connect(gateway))
        assert client.send(message("/")).response().status == 404
        return client

    # A connection makes way only once it has been idle for a while. The wait ends before the gate gives up.
    clients.append(eventually(admitted, timeout=30).send(message(path)))
    eventually(lambda: gate.inside, equals=4)
    assert idle.is_closed()
    with connect(gateway) as extra:
        assert refusal(extra.response()) == (503, "Overloaded")
    gate.open()
    assert {client.response().status for client in clients} == {200}


def test_one_pool_cannot_take_every_connection(stage, berth, cleanup):
    path, other = stage.pool(), stage.pool("other")
    gate = stage.instance().routes["/"] = Gate()
    stage.instance("other")
    gateway = berth.gateway("--max-connections=20")
    for _ in range(18):
        cleanup.enter_context(connect(gateway)).send(message(path))
    eventually(lambda: gate.inside, equals=18)
    assert refusal(gateway.get(path)) == (429, "TooManyRequests")
    assert gateway.get(other).status == 200
    gate.open()


def test_large_unfinished_headers_are_refused_once_the_buffers_are_full(stage, berth, cleanup):
    path = stage.pool()
    stage.instance()
    gateway = berth.gateway("--header-timeout=5m")
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    for _ in range(1200):
        cleanup.enter_context(connect(gateway)).send("GET / HTTP/1.1\r\nA: " + "a" * 60_000)
    eventually(lambda: gateway.metric("berth_gateway_refusals_total", reason="Overloaded"))
    assert gateway.post(path, "b" * 100_000).json()["body"] == "b" * 100_000
    cleanup.close()
    eventually(lambda: gateway.get(path, headers={"A": "a" * 60_000}).status, equals=200)


def wait_for_next_sleep(process):
    """A loop that spins never sleeps: it stays runnable, however little of the CPU it gets."""

    def field(name):
        return Path(f"/proc/{process.pid}/status").read_text().partition(f"\n{name}:")[2].split()[0]

    before = field("voluntary_ctxt_switches")
    eventually(lambda: field("voluntary_ctxt_switches") != before and field("State") == "S", "the loop to sleep")


def test_running_out_of_descriptors_neither_spins_nor_loses_a_connection(stage, berth):
    path = stage.pool()
    stage.instance()
    gateway = berth.gateway()
    limits = resource.prlimit(gateway.pid, resource.RLIMIT_NOFILE)
    with connect(gateway) as early:
        assert early.send(message("/")).response().status == 404
        resource.prlimit(gateway.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        try:
            assert refusal(early.send(message(path)).response()) == (503, "Overloaded")
            late = connect(gateway).send(message(path))
            eventually(lambda: "cannot accept connections" in gateway.log)
            # The listener stays readable, so the loop can sleep only while it does not watch the listener.
            for _ in range(20):
                wait_for_next_sleep(gateway)
        finally:
            resource.prlimit(gateway.pid, resource.RLIMIT_NOFILE, limits)
    with late:
        assert late.response().status == 200


def test_shutdown_turns_unready_goes_on_accepting_and_finishes_requests(stage, berth):
    path = stage.pool()
    gate = stage.instance().routes["/slow"] = Gate()
    gateway = berth.gateway("--shutdown-delay=4s", "--shutdown-timeout=1m")
    with connect(gateway) as slow, connect(gateway) as idle:
        assert idle.send(message(path)).response().status == 200
        slow.send(message(f"{path}/slow"))
        eventually(lambda: gate.inside)
        gateway.signal(signal.SIGTERM)
        eventually(lambda: not gateway.is_ready())
        late = gateway.get(path)
        assert (late.status, late.headers["Connection"]) == (200, "close")
        assert idle.is_closed()
        with pytest.raises(ConnectionRefusedError):
            connect(gateway)
        gate.open()
        assert slow.response().status == 200
    assert gateway.wait() == 0


def test_shutdown_has_a_deadline(stage, berth):
    path = stage.pool()
    app = stage.instance()
    app.routes["/"] = lambda call: None
    gateway = berth.gateway("--shutdown-timeout=200ms")
    with connect(gateway) as client:
        client.send(message(path))
        eventually(lambda: app.calls)
        gateway.stop()
        assert refusal(client.response()) == (503, "ShuttingDown")
        assert client.is_closed()


@pytest.mark.parametrize("flag", ["--listen=nowhere", "--domain=a_b.test", "--header-timeout=0s"])
def test_a_bad_setting_is_named(berth, flag):
    gateway = berth.gateway(flag, ready=False)
    assert gateway.wait() != 0
    assert flag.partition("=")[0] in gateway.log
