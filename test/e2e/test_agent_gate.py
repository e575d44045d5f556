"""What a caller without the credential can cost a sandbox's agent."""

import contextlib
import http.client
import resource
import socket

import pytest

from harness.agent import RELEASE_AGENT_BINARY, Agent, with_variables

MIB = 1 << 20
HEAD = b"GET /health HTTP/1.1\r\nHost: sandbox\r\n"
LARGE = with_variables({"LARGE": "x" * 32_000})


@pytest.fixture
def connect():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    with contextlib.ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)

        def connect(agent, text, source="127.0.0.1"):
            caller = stack.enter_context(socket.create_connection(("127.0.0.1", agent.port), 60, (source, 0)))
            with contextlib.suppress(ConnectionError):
                caller.sendall(text)
            return caller

        yield connect


def credential_line(agent):
    return f"Berth-Credential: {agent.credential}\r\n".encode()


def status_of(caller):
    with http.client.HTTPResponse(caller) as answer:
        answer.begin()
        answer.read()
        return answer.status


@pytest.mark.parametrize(
    "text",
    [b"", HEAD + b"A: " + b"a" * 8000, HEAD + b"A: " + b"a" * 60_000, (HEAD + b"\r\n") * 100],
    ids=["silence", "short heads", "long heads", "requests"],
)
def test_strangers_take_little_memory_and_keep_nobody_out(connect, text):
    with Agent(RELEASE_AGENT_BINARY) as agent:
        kept = connect(agent, HEAD + credential_line(agent) + b"\r\n")
        assert status_of(kept) == 204
        before = agent.memory()
        slow = connect(agent, HEAD)
        for _ in range(1500):
            connect(agent, text, "127.0.0.2")
        # The agent accepts in order, so it has seen them all once it answers this.
        assert status_of(connect(agent, HEAD + credential_line(agent) + b"\r\n", "127.0.0.2")) == 204
        assert agent.request("GET", "/health", None, LARGE).status == 204
        slow.sendall(credential_line(agent) + b"\r\n")
        kept.sendall(HEAD + credential_line(agent) + b"\r\n")
        assert [status_of(slow), status_of(kept)] == [204, 204]
        assert agent.memory() < before + 4 * MIB


def test_a_stranger_gets_one_answer(agent, connect):
    right = credential_line(agent)
    for text in [
        HEAD + b"\r\n" + HEAD + right + b"\r\n",
        HEAD + b"Berth-Credential: wrong\r\n" + right + b"\r\n",
        HEAD + b"Not-" + right + b"\r\n",
        HEAD + b"A: " + b"a" * 70_000,
    ]:
        with connect(agent, text).makefile("rb") as answers:
            answer = answers.read()
        assert answer.startswith(b"HTTP/1.1 401") and answer.count(b"HTTP/1.1") == 1
    proven = connect(agent, HEAD + right + b"\r\n")
    assert status_of(proven) == 204
    proven.sendall(HEAD + b"\r\n")
    assert status_of(proven) == 401


def test_the_oldest_strangers_are_told_why_they_go(agent, connect):
    strangers = [connect(agent, HEAD + b"A: " + b"a" * 60_000) for _ in range(30)]
    assert status_of(strangers[0]) == 429


def test_many_large_heads_that_arrive_in_pieces_all_pass(agent, connect):
    start = HEAD + credential_line(agent) + b"A: " + b"a" * 14_000
    callers = [connect(agent, start) for _ in range(300)]
    assert agent.request("GET", "/health").status == 204
    callers.pop(0).close()
    for caller in callers:
        caller.sendall(b"a" * 30_000 + b"\r\n\r\n")
    assert {status_of(caller) for caller in callers} == {204}
