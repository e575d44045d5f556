"""Commands and terminals of a sandbox's agent on loopback, with the real client and with plain HTTP."""

import base64
import hashlib
import http.client
import json
import os
import socket
from pathlib import Path

import pytest

from harness import eventually, in_parallel, request
from harness.agent import RELEASE_AGENT_BINARY, Agent, as_user, frame, with_variables

MIB = 1024 * 1024
START = "process.Process/Start"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user and its mounts")


def encoded(data):
    return base64.b64encode(data).decode()


def start(agent, script, headers=None, **fields):
    """Returns the stream after its first event, and the selector of the command."""
    stream = agent.stream(START, {"process": {"cmd": "sh", "args": ["-c", script]}, **fields}, headers)
    return stream, {"process": {"pid": next(stream)["event"]["start"]["pid"]}}


def next_output(stream):
    return base64.b64decode(next(stream)["event"]["data"]["stdout"])


def finish(stream):
    """Returns the rest of the output and the end event."""
    *data, last = (message["event"] for message in stream)
    assert stream.end == {}
    return b"".join(base64.b64decode(*event["data"].values()) for event in data), last["end"]


def error_of(stream):
    assert not list(stream)
    return stream.end["error"]


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "gone"


def assert_ends(*pids):
    eventually(lambda: all(state_of(pid) in ("gone", "Z") for pid in pids))


def test_every_request_needs_the_credential(agent):
    for path in "/health", "/files", "/process.Process/List", "/nothing":
        for headers in {}, {"Berth-Credential": ""}, {"Berth-Credential": agent.credential[:-1]}:
            assert request(agent.address, "GET", path, headers=headers).status == 401
    assert agent.request("GET", "/nothing").status == 404
    assert agent.request("GET", "/health").status == 204


def test_the_client_runs_commands():
    path = f"/opt/tools:{os.environ['PATH']}"
    with Agent(env={"A": "container", "B": "container", "C": "container", "PATH": path}) as agent:
        (agent.directory / "sub").mkdir()
        agent.sdk(
            r"""
            const run = async (script, options) => (await box.commands.run(script, options)).stdout
            assert.ok(await box.isRunning())
            assert.equal(await run('echo $A $B $C', {envs: {C: 'command'}}), 'container sandbox command\n')
            assert.ok((await run('echo $PATH')).includes(given.path), 'the profile has replaced PATH')
            assert.equal(await run('env | grep BERTH; cat; echo $LINENO'), '1\n')
            for (const [cwd, wanted] of [[undefined, given.work], ['sub', `${given.work}/sub`], ['~', given.home]])
              assert.equal(await run('pwd', {cwd}), `${wanted}\n`)

            const failed = await failure(run('echo out; echo err >&2; exit 3'))
            assert.deepEqual([failed.exitCode, failed.stdout, failed.stderr, failed.message],
                             [3, 'out\n', 'err\n', 'exit status 3'])
            const lost = await failure(run('true', {cwd: 'missing'}))
            assert.equal(lost.name, 'InvalidArgumentError')
            assert.match(lost.message, /missing: No such file/)
            assert.equal((await failure(run('true', {user: 'no-such-user'}))).name, 'AuthenticationError')
            assert.equal((await failure(run('sleep 100', {timeoutMs: 200}))).name, 'TimeoutError')
            await until(async () => !(await box.commands.list()).length)

            let seen = ''
            const cat = await box.commands.run('cat', {background: true, stdin: true, envs: {X: '1'}, cwd: 'sub',
                                                       onStdout: text => { seen += text }})
            assert.deepEqual(await box.commands.list(),
                             [{pid: cat.pid, cmd: '/bin/bash', args: ['-l', '-c', 'cat'], envs: {X: '1'}, cwd: 'sub'}])
            await cat.sendStdin('one ')
            await until(() => seen == 'one ')
            await cat.disconnect()
            const again = [await box.commands.connect(cat.pid), await box.commands.connect(cat.pid)]
            await box.commands.sendStdin(cat.pid, 'twö')
            await box.commands.closeStdin(cat.pid)
            for (const handle of again) assert.equal((await handle.wait()).stdout, 'twö')
            assert.equal((await (await box.commands.connect(cat.pid)).wait()).exitCode, 0)
            assert.equal((await failure(box.commands.connect(1))).name, 'NotFoundError')

            const sleeper = await box.commands.run('sleep 100', {background: true, timeoutMs: 0})
            assert.match((await failure(sleeper.sendStdin('x'))).message, /without stdin/)
            assert.equal(await sleeper.kill(), true)
            const killed = await failure(sleeper.wait())
            assert.deepEqual([killed.exitCode, killed.message], [-1, 'signal: killed'])
            assert.equal(await sleeper.kill(), false)
            """,
            with_variables({"B": "sandbox", "C": "sandbox"}),
            path=path,
            work=str(agent.directory),
            home=str(agent.home),
        )


def test_the_client_uses_a_terminal(agent):
    job = agent.sdk(
        r"""
        let screen = ''
        const onData = bytes => { screen += Buffer.from(bytes) }
        const open = () => box.pty.create({cols: 80, rows: 24, onData, envs: {PATH: '/opt/tools:/usr/bin:/bin'}})
        let shell = await open()
        const type = async (text, wanted) => {
          screen = ''
          await box.pty.sendInput(shell.pid, Buffer.from(text))
          return until(() => screen.match(wanted))
        }
        await type('stty size; echo $TERM $PATH\n', /24 80\s+xterm-256color \/opt\/tools:/)
        await box.pty.resize(shell.pid, {cols: 132, rows: 50})
        await shell.disconnect()
        shell = await box.pty.connect(shell.pid, {onData})
        await type('stty size\n', /50 132/)
        await type(`sh -c 'echo $((6 * 7))s; exec sleep 100'\n`, /42s/)
        await type('\x03', /\^C/)
        await type('exit $?\n', /exit/)
        assert.equal((await failure(shell.wait())).exitCode, 130)

        shell = await open()
        const [, job] = await type(`sh -c 'trap "" HUP; echo job=$$.; exec sleep 100' &\n`, /job=(\d+)\./)
        assert.equal(await box.pty.kill(shell.pid), true)
        assert.equal((await failure(shell.wait())).exitCode, -1)
        return job
        """
    )
    assert_ends(job)


def test_input_and_output_are_bytes_and_all_output_comes_before_the_end(agent):
    data = os.urandom(MIB)
    stream, command = start(agent, "cat >data; cat data data")
    assert agent.call("process.Process/SendInput", {**command, "input": {"stdin": encoded(data)}}).json() == {}
    assert agent.call("process.Process/CloseStdin", command).json() == {}
    assert finish(stream) == (data * 2, {"exitCode": 0, "exited": True, "status": "exit status 0"})
    stream, _ = start(agent, "stty raw; cat data", pty={"size": {"cols": 80, "rows": 24}})
    assert finish(stream)[0] == data


def test_input_can_be_streamed_to_a_tag(agent):
    stream, command = start(agent, "sha256sum", tag="sum")
    pieces = [os.urandom(size) for size in (1, 200_000, 0, 70_000)]
    events = [{"start": {"process": {"tag": "sum"}}}, {"keepalive": {}}]
    events += [{"data": {"input": {"stdin": encoded(piece)}}} for piece in pieces]
    assert list(agent.stream("process.Process/StreamInput", b"".join(map(frame, events)))) == [{}]
    assert error_of(agent.stream("process.Process/StreamInput", events[2]))["code"] == "invalid_argument"
    assert agent.call("process.Process/List", {}).json()["processes"][0]["tag"] == "sum"
    agent.call("process.Process/CloseStdin", command)
    assert finish(stream)[0].split()[0].decode() == hashlib.sha256(b"".join(pieces)).hexdigest()


def test_a_daemon_neither_holds_up_the_call_nor_dies_of_its_output(agent):
    os.mkfifo(agent.directory / "go")
    stream, _ = start(agent, "(read line <go; head -c 1000000 /dev/zero && touch lived) & echo started")
    assert finish(stream)[0] == b"started\n"
    (agent.directory / "go").write_text("\n")
    eventually((agent.directory / "lived").exists)


def test_a_command_outlives_its_client_and_keeps_its_exit_code(agent):
    stream, command = start(agent, "read line; head -c 10000000 /dev/zero; exit 7")
    stream.close()
    agent.call("process.Process/SendInput", {**command, "input": {"stdin": encoded(b"\n")}})
    eventually(lambda: state_of(command["process"]["pid"]), equals="gone")
    again = agent.stream("process.Process/Connect", command)
    assert next(again) == {"event": {"start": command["process"]}}
    assert finish(again)[1]["exitCode"] == 7


def test_a_signal_and_a_timeout_reach_the_children(agent):
    # timeout(1) moves to a process group of its own.
    script = 'sleep 100 & timeout 100 sh -c "echo $! \\$\\$; exec sleep 100" & wait'
    stream, command = start(agent, script)
    children = next_output(stream).decode().split()
    # This timeout ends only the attachment.
    brief = agent.stream("process.Process/Connect", command, {"Connect-Timeout-Ms": "50"})
    assert len(list(brief)) == 1 and brief.end["error"]["code"] == "deadline_exceeded"
    agent.call("process.Process/SendSignal", {**command, "signal": "SIGNAL_SIGTERM"})
    assert finish(stream)[1]["status"] == "signal: terminated"
    assert_ends(*children)

    stream, command = start(agent, script, {"Connect-Timeout-Ms": "2000"})
    children = next_output(stream).decode().split()
    stream.close()
    patient = agent.stream("process.Process/Connect", command)
    assert list(patient)[-1]["event"]["end"]["error"] == "signal: killed at its timeout"
    assert_ends(*children)


def test_a_silent_stream_gets_keepalives(agent):
    stream, _ = start(agent, "cat", {"Keepalive-Ping-Interval": "1"})
    assert next(stream) == {"event": {"keepalive": {}}}
    stream.close()


def test_a_command_inherits_nothing_from_the_agent():
    with Agent(wrapper=["sh", "-c", 'ulimit -Sn 300; trap "" HUP USR1; exec "$@" 7</dev/null', "sh"]) as agent:

        def output(*command):
            stream = agent.stream(START, {"process": {"cmd": command[0], "args": command[1:]}})
            next(stream)
            return finish(stream)[0].decode().split()

        assert output("grep", "-E", "Sig(Blk|Ign)", "/proc/self/status")[1::2] == ["0" * 16] * 2
        assert output("ls", "/proc/self/fd") == ["0", "1", "2", "3"]
        assert output("sh", "-c", "ulimit -n") == ["300"]


@needs_root
def test_users():
    with Agent() as agent:
        stream, _ = start(agent, "id -un; id -G; echo $USER $HOME", as_user("nobody"))
        assert finish(stream)[0].decode().split() == ["nobody", "65534", "nobody", str(agent.directory)]
    with Agent(uid=54321, env={"HOME": "/"}) as agent:
        for headers in {}, as_user("54321"):
            stream, _ = start(agent, "id -u; echo ~; cat /proc/$PPID/environ 2>/dev/null || echo closed", headers)
            assert finish(stream)[0].decode().split() == ["54321", str(agent.directory), "closed"]
        assert error_of(agent.stream(START, {"process": {"cmd": "true"}}, as_user("root"))) == {
            "code": "unauthenticated",
            "message": 'the sandbox runs as uid 54321 and may not become the user "root"',
        }


def test_bad_requests_are_refused_with_their_cause(agent):
    true = {"process": {"cmd": "true"}}
    for message, headers, code, cause in [
        ({}, {}, "invalid_argument", "process.cmd is missing"),
        ({"process": {"cmd": "no-such-program"}}, {}, "invalid_argument", "no-such-program: No such file"),
        ({"process": {"cmd": "true", "args": ["a\0b"]}}, {}, "invalid_argument", "NUL"),
        ({"process": {"cmd": "true", "args": ["a" * 140_000]}}, {}, "invalid_argument", "too long"),
        ({"process": {"cmd": "true", "args": [""] * 5000}}, {}, "invalid_argument", "4096 values"),
        ({"process": {"cmd": "true", "envs": {"A=B": ""}}}, {}, "invalid_argument", "name"),
        ({**true, "pty": {"size": {"cols": 70000}}}, {}, "invalid_argument", "65535"),
        (true, {"Berth-Variables": "!"}, "invalid_argument", "base64"),
        (true, {"Connect-Timeout-Ms": "soon"}, "invalid_argument", "Connect-Timeout-Ms"),
        (true, {"Connect-Content-Encoding": "gzip"}, "unimplemented", "compressed"),
        (true, {"Authorization": "Bearer x"}, "unauthenticated", "Basic"),
        (frame(true, flags=1), {}, "unimplemented", "compressed"),
        (frame(true)[:-1], {}, "invalid_argument", "whole frame"),
        (frame(true) * 2, {}, "invalid_argument", "only one"),
        (frame(b"[]"), {}, "invalid_argument", "JSON object"),
        (b"\0\xff\xff\xff\xff", {}, "invalid_argument", "at most 2097152 bytes"),
    ]:
        error = error_of(agent.stream(START, message, headers))
        assert error["code"] == code and cause in error["message"]
    refusal = agent.call("process.Process/List", {}, {"Content-Type": "application/proto"})
    assert refusal.status == 415 and "protobuf" in refusal.text
    assert agent.call("process.Process/List", {"padding": "x" * 2 * MIB}).json()["code"] == "invalid_argument"
    assert agent.call("process.Process/List", {}).json() == {"processes": []}


@pytest.fixture
def release_agent():
    assert RELEASE_AGENT_BINARY.exists(), "run hack/build sanitize"
    with Agent(RELEASE_AGENT_BINARY, wrapper=["prlimit", "--nofile=256:4096"]) as agent:
        yield agent
        assert agent.memory() < 16 * MIB


@pytest.fixture
def small_windows(monkeypatch):
    def connect(connection):
        connection.sock = socket.socket()
        connection.sock.settimeout(connection.timeout)
        # The kernel would otherwise hold megabytes for each.
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
        connection.sock.connect((connection.host, connection.port))

    monkeypatch.setattr(http.client.HTTPConnection, "connect", connect)


@pytest.mark.usefixtures("small_windows")
def test_long_listings_that_nobody_reads_are_refused_beyond_a_limit(release_agent):
    streams = [start(release_agent, f"exec cat #{'x' * 100_000}")[0] for _ in range(5)]
    headers = {**release_agent.headers, "Content-Type": "application/json"}
    readers = [http.client.HTTPConnection(release_agent.address, timeout=60) for _ in range(60)]
    for reader in readers:
        reader.request("POST", "/process.Process/List", "{}", headers)
    answers = [reader.getresponse() for reader in readers]
    assert {answer.status for answer in answers} == {200, 429}
    assert {len(json.load(answer)["processes"]) for answer in answers if answer.status == 200} == {5}
    assert release_agent.call("process.Process/List", {}).status == 200
    for connection in *readers, *streams:
        connection.close()


@pytest.mark.usefixtures("small_windows")
def test_200_commands_with_endless_output_wait_for_their_readers(release_agent):
    def written():
        return [Path(f"/proc/{command['process']['pid']}/io").read_text() for _, command in started]

    variables = with_variables({"LARGE": "x" * 32_000})
    started = in_parallel(lambda _: start(release_agent, f"exec yes #{'x' * 10_000}", variables), range(200))
    eventually(lambda: written() == written() and "wchar: 0\n" not in "".join(written()), "all commands to block")
    assert len(release_agent.call("process.Process/List", {}).json()["processes"]) == 200
    received = 0
    while received < 8 * MIB:
        piece = next_output(started[0][0])
        assert not piece.strip(b"y\n")
        received += len(piece)
    for stream, command in started:
        assert release_agent.call("process.Process/SendSignal", {**command, "signal": 9}).status == 200
        stream.close()


def test_input_that_no_command_reads_is_refused_beyond_a_limit(release_agent):
    stream, command = start(release_agent, "exec sleep 100")
    body = json.dumps({**command, "input": {"stdin": encoded(bytes(1400 * 1024))}})
    headers = {**release_agent.headers, "Content-Type": "application/json"}
    senders = [http.client.HTTPConnection(release_agent.address, timeout=60) for _ in range(20)]
    for sender in senders:
        sender.request("POST", "/process.Process/SendInput", body, headers)
    assert finish(start(release_agent, "echo alive")[0])[0] == b"alive\n"
    release_agent.call("process.Process/SendSignal", {**command, "signal": "SIGNAL_SIGKILL"})
    codes = [json.load(sender.getresponse())["code"] for sender in senders]
    assert "resource_exhausted" in codes and set(codes) <= {"resource_exhausted", "failed_precondition", "not_found"}
    assert finish(stream)[1]["exitCode"] == -1
