"""The agent passes requests on to servers in its pod."""

import contextlib
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.agent import RELEASE_AGENT_BINARY, Agent
from harness.web import free_port

MIB = 1 << 20
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


def read_until(connection, end=b"\r\n\r\n"):
    data = b""
    while not data.endswith(end):
        byte = connection.recv(1)
        assert byte, data
        data += byte
    return data


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


class Pod:
    """An agent, and a server beside it whose every step the test takes."""

    def __init__(self, agent, cleanup, ip="127.0.0.1"):
        self.agent, self.cleanup = agent, cleanup
        self.server = cleanup.enter_context(socket.socket(socket.AF_INET6 if ":" in ip else socket.AF_INET))
        self.server.settimeout(60)
        self.port = free_port()
        self.server.bind((ip, self.port))

    def send(self, line="GET /", rest="\r\n"):
        """Returns the caller's connection."""
        caller = self.cleanup.enter_context(socket.create_connection(("127.0.0.1", self.agent.port), 60))
        fields = f"Host: app.test\r\nBerth-Credential: {self.agent.credential}\r\nBerth-Port: {self.port}\r\n"
        caller.sendall(f"{line} HTTP/1.1\r\n{fields}{rest}".encode())
        return caller

    def accept(self):
        """Returns the server's connection, and the head that came on it."""
        self.server.listen()
        connection = self.cleanup.enter_context(self.server.accept()[0])
        connection.settimeout(60)
        return connection, read_until(connection)


@pytest.fixture
def pod(agent, cleanup):
    return Pod(agent, cleanup)


@pytest.mark.parametrize("ip", ["127.0.0.1", "::1", "127.1.2.3"])
def test_a_server_that_starts_late_is_reached_on_any_one_address(agent, cleanup, ip):
    if ip == "::1" and not os.path.exists("/proc/net/if_inet6"):
        pytest.skip("this machine has no IPv6")
    pod = Pod(agent, cleanup, ip)
    kept = "Berth-Key: k\r\nAuthorization: Basic eDo=\r\nCookie: a=b\r\nX-Forwarded-For: x\r\n"
    caller = pod.send("POST /files?a=%20", f"Berth-Variables: e30=\r\n{kept}Content-Length: 4\r\n\r\nbody")
    assert agent.request("GET", "/health").status == 204
    server, head = pod.accept()
    assert head.decode() == f"POST /files?a=%20 HTTP/1.1\r\nHost: app.test\r\n{kept}Content-Length: 4\r\n\r\n"
    assert read_until(server, b"body") == b"body"
    server.sendall(OK)
    assert read_until(caller, b"\r\n\r\nok").startswith(b"HTTP/1.1 200 OK")


def test_a_port_without_a_server_and_the_agents_own_are_refused(pod, agent):
    answer = agent.request("GET", "/", None, {"Berth-Port": str(pod.port)})
    message = f"port {pod.port} of the sandbox gave no answer: nothing listens there"
    assert (answer.status, answer.json()) == (502, {"code": 502, "reason": "InstanceBrokeOff", "message": message})
    for port in agent.port, "", "0", "65536", "x":
        assert agent.request("GET", "/health", None, {"Berth-Port": str(port)}).status == 400


def test_interim_answers_chunks_and_trailers_pass_as_they_come(pod):
    caller = pod.send("PUT /", "Expect: 100-continue\r\nTE: trailers\r\nTransfer-Encoding: chunked\r\n\r\n")
    server, head = pod.accept()
    assert b"Expect: 100-continue" in head and b"TE: trailers" in head
    interim = b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
    server.sendall(interim + b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
    assert read_until(caller, b"chunked\r\n").startswith(interim + b"HTTP/1.1 200 OK")
    read_until(caller, b"\r\n")
    for piece in b"3\r\none\r\n", b"0\r\nSum: 1\r\n\r\n":
        for sender, receiver in (caller, server), (server, caller):
            sender.sendall(piece)
            assert read_until(receiver, piece).endswith(piece)


UPGRADE = "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
SWITCH = f"HTTP/1.1 101 Switching Protocols\r\n{UPGRADE}".encode()


def test_a_websocket_passes_until_both_sides_have_closed(pod):
    caller = pod.send(rest=UPGRADE)
    server, head = pod.accept()
    assert head.endswith(UPGRADE.encode())
    server.sendall(SWITCH + b"first")
    assert read_until(caller, b"first") == SWITCH + b"first"
    caller.sendall(b"second")
    caller.shutdown(socket.SHUT_WR)
    assert read_all(server) == b"second"
    server.sendall(b"last")
    server.close()
    assert read_all(caller) == b"last"


@pytest.mark.parametrize("answer", [b"", b"not HTTP\r\n\r\n", SWITCH])
def test_a_request_without_a_proper_answer_is_not_sent_again(pod, answer):
    caller = pod.send()
    server, _ = pod.accept()
    server.sendall(answer)
    server.close()
    assert read_until(caller, b"}").startswith(b"HTTP/1.1 502")
    pod.server.setblocking(False)
    with pytest.raises(BlockingIOError):
        pod.server.accept()


def test_either_side_sees_the_other_break_off(pod):
    start = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n"
    caller = pod.send()
    server, _ = pod.accept()
    server.sendall(start)
    server.close()
    assert read_all(caller).endswith(b"1\r\nx\r\n")
    caller = pod.send()
    server, _ = pod.accept()
    caller.close()
    with contextlib.suppress(ConnectionResetError):
        assert read_all(server) == b""


def test_a_side_that_does_not_read_holds_the_other_back(cleanup):
    size = 128 * MIB

    def flood(sender, stalled):
        left, piece = size, memoryview(bytes(MIB))
        sender.settimeout(0.2)
        while left:
            try:
                left -= sender.send(piece[:left])
            except TimeoutError:
                stalled.set()

    with Agent(RELEASE_AGENT_BINARY) as agent, ThreadPoolExecutor() as threads:
        pod = Pod(agent, cleanup)
        caller = pod.send("POST /", f"Content-Length: {size}\r\n\r\n")
        server, _ = pod.accept()
        server.sendall(f"HTTP/1.1 200 OK\r\nContent-Length: {size}\r\n\r\n".encode())
        read_until(caller)
        for sender, receiver in (caller, server), (server, caller):
            stalled = threading.Event()
            threads.submit(flood, sender, stalled)
            assert stalled.wait(60)
            receiver.settimeout(60)
            left = size
            while left:
                left -= len(data := receiver.recv(MIB))
                assert data
        assert agent.memory() < 16 * MIB
