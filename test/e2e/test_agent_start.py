"""The agent as a pod gets it: installed in a directory, and started by a hook, in a root with next to nothing in it."""

import http.server
import json
import os
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from harness import eventually, free_port
from harness.agent import AGENT_BINARY, RELEASE_AGENT_BINARY, AgentClient

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a container")

# The root is read-only, and has busybox, /proc and /dev. The first process reaps nothing, like many an app.
ENTER = """
mount --bind "$1" "$1" && mount -t proc proc "$1/proc" && mount --rbind /dev "$1/dev" &&
mount --bind "$1/work" "$1/work" && mount -o remount,bind,ro "$1" && echo ready && exec chroot "$1" /bin/sleep 600
"""


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Container(AgentClient):
    def __init__(self, root, first_process):
        super().__init__()
        self.root, self.first_process, self.address = root, first_process, f"127.0.0.1:{free_port()}"

    def start(self, then=None):
        command = ["nsenter", f"--target={self.first_process}", "--mount", "--pid", "--root", "--wdns=/work"]
        command += ["--setuid=54321", "--setgid=54321", "/bin/env", "-i", "PATH=/bin"]
        command += ["LD_PRELOAD=/broken.so", "LD_LIBRARY_PATH=/broken", "/.berth/agent", "start"]
        command += ["--credential-sha256", self.digest, "--listen", self.address]
        command += ["--then", json.dumps(then)] if then else []
        return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)

    def keeper(self):
        (keeper,) = children_of(self.first_process)
        return keeper


@pytest.fixture
def container(tmp_path):
    for directory in "bin", "proc", "dev", "etc", "work", "broken":
        (tmp_path / directory).mkdir()
    tmp_path.chmod(0o755)
    (tmp_path / "work").chmod(0o777)
    shutil.copy(shutil.which("busybox"), tmp_path / "bin")
    for applet in "sh", "sleep", "env":
        (tmp_path / "bin" / applet).symlink_to("busybox")
    for name in "broken.so", "broken/libc.so.6":
        (tmp_path / name).write_text("not a library")
    (tmp_path / "etc/ld.so.preload").write_text("/broken.so\n")
    for _ in range(2):
        subprocess.run([RELEASE_AGENT_BINARY, "install", tmp_path / ".berth"], check=True, umask=0o077)
    command = ["unshare", "--mount", "--pid", "--kill-child", "sh", "-c", ENTER, "sh", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            (first,) = children_of(process.pid)
            eventually(lambda: Path(f"/proc/{first}/comm").read_text(), equals="sleep\n")
            yield Container(tmp_path, first)
        finally:
            process.kill()


def test_it_needs_nothing_from_the_image_and_comes_back_when_killed(container):
    for _ in range(2):
        started = container.start()
        assert (started.returncode, started.stdout, started.stderr) == (0, "", "")
        assert container.request("GET", "/health").status == 204
    (agent,) = children_of(container.keeper())
    container.sdk(
        r"""
        const {stdout} = await box.commands.run('(true &); echo $0 $LD_PRELOAD $LD_LIBRARY_PATH >~/file; cat file')
        assert.equal(stdout, '/bin/sh /broken.so /broken\n')
        let screen = ''
        const shell = await box.pty.create({cols: 80, rows: 24, onData: bytes => { screen += Buffer.from(bytes) }})
        await box.pty.sendInput(shell.pid, Buffer.from('stty size; exit\n'))
        await shell.wait()
        assert.match(screen, /24 80/)
        """
    )
    eventually(lambda: children_of(container.keeper()), "the orphan to be reaped", equals=[agent])
    for number in signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP:
        (agent,) = children_of(container.keeper())
        os.kill(agent, number)
        if number != signal.SIGSTOP:
            eventually(lambda agent=agent: children_of(container.keeper()) not in ([], [agent]))
        eventually(lambda: container.request("GET", "/health").status, equals=204)


def test_it_runs_the_templates_own_hook(container):
    hook = container.start({"exec": {"command": ["sh", "-c", "echo $PWD $LD_PRELOAD; exit 4"]}})
    assert (hook.returncode, hook.stdout) == (4, "/work /broken.so\n")
    hook = container.start({"exec": {"command": ["missing"]}})
    assert hook.returncode == 1 and "cannot start missing: No such file" in hook.stderr
    assert container.start({"sleep": {"seconds": 0}}).returncode == 0

    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.path, self.headers["X-Hook"]))
            self.send_error(500)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        get = {"port": server.server_port, "path": "a b?c=d", "httpHeaders": [{"name": "X-Hook", "value": "yes"}]}
        for host in "", "127.0.0.1":
            thread = threading.Thread(target=server.handle_request, daemon=True)
            thread.start()
            assert container.start({"httpGet": {**get, "host": host}}).returncode == 0
            thread.join()
    assert seen == [("/a%20b?c=d", "yes")] * 2
    hook = container.start({"httpGet": {**get, "host": "127.0.0.1"}})
    assert hook.returncode == 1 and "Connection refused" in hook.stderr


def test_it_says_why_it_cannot_start(container, agent):
    container.address = agent.address
    started = container.start()
    assert started.returncode == 1 and "Address already in use" in started.stderr
    assert container.start({"tcpSocket": {"port": 80}}).returncode == 2
    refused = subprocess.run([AGENT_BINARY, "serve", "--credential-sha256=0"], capture_output=True, check=False)
    assert refused.returncode == 2 and b"64 lower-case hex digits" in refused.stderr
