"""The agent's side of exec handlers, on loopback: api/agent_run.h has the protocol."""

import contextlib
import http.client
import os
import signal
import socket
from pathlib import Path

import pytest

from harness import eventually

RUNS = "/berth/runs/"
MIB = 1024 * 1024


def order(*command, **settings):
    settings = {"timeout": 60000, "grace": 60000, "stdout": 1000, "stderr": 1000, "keep": 1, **settings}
    words = [*(f"{name}={value}" for name, value in settings.items()), *(f"argument={word}" for word in command)]
    return "".join(f"{word}\0" for word in [*words, ""]).encode()


def begin(agent, method, name, body=None):
    """Returns once the agent has a record of the run."""
    connection = http.client.HTTPConnection(agent.address, timeout=60)
    connection.request(method, RUNS + name, body, {**agent.headers, "Connection": "close"})
    response = connection.getresponse()
    assert response.status == 200, response.read()
    return response


def result(response):
    verdict, code, output, errors = response.readline().decode().split()
    streams = response.read()
    assert len(streams) == int(output) + int(errors)
    return verdict, int(code), streams[: int(output)], streams[int(output) :]


def ask(agent, method, name, body=None):
    return result(begin(agent, method, name, body))


def remove(agent, *names):
    assert agent.request("DELETE", RUNS, headers={"Berth-Remove": " ".join(names)}).status == 200


def pid_in(path):
    return int(eventually(lambda: path.read_text().removesuffix("\n") if path.exists() else ""))


def is_alive(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return ") Z" not in Path(f"/proc/{pid}/stat").read_text()
    return False


def test_a_run_starts_once_and_its_result_stays_until_it_is_removed(agent):
    start = order("sh", "-c", "echo ran >>log; cat; echo $A $BERTH_RUN >&2; exit 3", variable="A=a=b") + b"\0\0\xff"
    for method, body in ("PUT", start), ("PUT", start), ("GET", None), ("POST", None):
        assert ask(agent, method, "one", body) == ("exit", 3, b"\0\0\xff", b"a=b one\n")
    remove(agent, "other", "one")
    assert ask(agent, "GET", "one") == ("unknown", 0, b"", b"")
    assert (agent.directory / "log").read_text() == "ran\n"


def test_a_result_that_is_not_kept_is_reported_once(agent):
    assert ask(agent, "PUT", "brief", order("echo", "hi", keep=0)) == ("exit", 0, b"hi\n", b"")
    assert ask(agent, "POST", "brief") == ("stopped", 0, b"", b"")


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_request_that_overtakes_a_start_prevents_it(agent, method):
    body = order("touch", "ran") + b"payload"
    connection = http.client.HTTPConnection(agent.address, timeout=60)
    connection.request("PUT", RUNS + "late", body[:-1], {**agent.headers, "Content-Length": str(len(body))})
    assert ask(agent, method, "late")[0] == "unknown"
    remove(agent, "late")
    connection.send(body[-1:])
    assert result(connection.getresponse())[0] == "unknown"
    connection.close()
    assert not (agent.directory / "ran").exists()


def test_a_payload_that_breaks_off_starts_nothing(agent):
    body = order("touch", "ran") + b"payload"
    connection = http.client.HTTPConnection(agent.address, timeout=60)
    connection.request("PUT", RUNS + "cut", body[:-1], {**agent.headers, "Content-Length": str(len(body))})
    connection.sock.shutdown(socket.SHUT_WR)
    with pytest.raises((http.client.HTTPException, ConnectionError)):
        connection.getresponse()
    connection.close()
    assert ask(agent, "GET", "cut")[0] == "unknown"


def test_large_streams_keep_their_ends(agent):
    payload = os.urandom(9 * MIB)
    verdict, code, output, errors = ask(
        agent, "PUT", "large", order("sh", "-c", "cat; seq 99999 >&2", stdout=4 * MIB + 1, stderr=8) + payload
    )
    assert (verdict, code, errors) == ("exit", 0, b"8\n99999\n") and output == payload[-4 * MIB - 1 :]


def test_the_oldest_results_make_room(agent):
    for number in range(5):
        ask(agent, "PUT", f"r{number}", order("head", "-c", 15 * MIB, "/dev/zero", stdout=15 * MIB))
    assert [ask(agent, "GET", name)[0] for name in ("r0", "r1")] == ["unknown", "exit"]


def test_a_program_that_cannot_run_has_a_shells_code(agent):
    (agent.directory / "text").touch()
    for name, program, code in ("a", "no-such-program", 127), ("b", "./text", 126):
        verdict, got, _, errors = ask(agent, "PUT", name, order(program))
        assert (verdict, got) == ("exit", code) and program.encode() in errors


def test_bad_requests_name_their_cause(agent):
    for method, name, body, status, cause in [
        ("PUT", "a", b"argument=true\0", 400, "does not end"),
        ("PUT", "a", order("x" * MIB), 413, "command and its variables"),
        ("PUT", "a", order("true") + bytes(16 * MIB + 1), 413, "payload"),
        ("GET", "a/b", None, 400, "ID"),
        ("GET", "", None, 400, "ID"),
        ("PATCH", "a", None, 405, "takes PUT"),
    ]:
        answer = agent.request(method, RUNS + name, body)
        assert answer.status == status and cause in answer.text


def test_a_stop_gives_each_process_one_sigterm_and_waits_for_them_all(agent):
    child = "trap 'echo term >>$0' TERM; echo $$ >$0.pid; until [ -e go ]; do sleep 0.02; done 2>&-; echo $0"
    script = 'sh -c "$0" near & setsid sh -c "$0" far & wait'
    begin(agent, "PUT", "family", order("sh", "-c", script, child)).close()
    pids = [pid_in(agent.directory / f"{name}.pid") for name in ("near", "far")]
    stops = [begin(agent, "POST", "family") for _ in range(2)]
    eventually(lambda: all((agent.directory / name).exists() for name in ("near", "far")))
    (agent.directory / "go").touch()
    for stop in stops:
        verdict, _, output, _ = result(stop)
        assert (verdict, sorted(output.split())) == ("stopped", [b"far", b"near"])
    assert [(agent.directory / name).read_text() for name in ("near", "far")] == ["term\n"] * 2
    assert not any(map(is_alive, pids))


def test_the_agent_ends_a_run_at_its_timeout_with_nobody_watching(agent):
    begin(agent, "PUT", "slow", order("sleep", 600, timeout=50)).close()
    assert ask(agent, "GET", "slow")[0] == "expired"


def test_what_ignores_sigterm_is_killed_after_the_grace(agent):
    script = "trap '' TERM; setsid sleep 600 & echo $! >pid; wait"
    running = begin(agent, "PUT", "deaf", order("sh", "-c", script, grace=50))
    pid = pid_in(agent.directory / "pid")
    assert ask(agent, "POST", "deaf") == result(running) == ("stopped", 137, b"", b"")
    assert not is_alive(pid)


def test_a_daemon_is_left_alone(agent):
    daemon = "until [ -e go ]; do sleep 0.02; done; seq 99999; echo $$ >alive; exec sleep 60"
    assert ask(agent, "PUT", "daemon", order("sh", "-c", 'sh -c "$0" & echo up', daemon)) == ("exit", 0, b"up\n", b"")
    assert ask(agent, "POST", "daemon")[0] == "exit"
    remove(agent, "daemon")
    (agent.directory / "go").touch()
    os.kill(pid_in(agent.directory / "alive"), signal.SIGKILL)
