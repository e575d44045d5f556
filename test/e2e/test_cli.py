"""kubectl berth, through the real kubectl and against real pods."""

import fcntl
import json
import os
import pty
import select
import signal
import struct
import subprocess
import termios
import time
from datetime import datetime

import jwt
import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from harness import (
    HTTPD,
    SLEEPER,
    UNSCHEDULABLE,
    dig,
    eventually,
    keyed_pool,
    keyed_resource,
    merged,
    pool,
    resource_name,
    shell_template,
)
from harness.process import BINARY, SANITIZER_REPORT
from harness.sandboxes import resource_of, sandbox_pool, start_controller, start_gateway
from harness.volumes import claim_of, volume_pool
from harness.work import task

BOB = "bob@example.com"
ONE_SPARE = {"warm": {"min": 1}, "maxInstances": 1}
TASKS = {
    "handlers": [
        {"name": "count", "exec": {"command": ["wc", "-w"]}},
        {"name": "sh", "allowArgs": True, "exec": {"command": ["sh", "-c"]}},
    ]
}


class Plugin:
    """The context's namespace is the module's."""

    def __init__(self, kube, directory):
        self.directory, self.namespace = directory, kube.namespace
        self.config = yaml.safe_load(kube.kubeconfig.read_text())
        self.config["contexts"][0]["context"]["namespace"] = kube.namespace
        self.environment = {
            **os.environ,
            "PATH": f"{BINARY.parent}:{os.environ['PATH']}",
            "KUBECONFIG": str(self.kubeconfig("config", self.config)),
        }

    def kubeconfig(self, name, config):
        (self.directory / name).write_text(json.dumps(config))
        return self.directory / name

    def start(self, *arguments, **streams):
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        # A shell's background job inherits an ignored SIGINT.
        command = ["env", "--default-signal=INT", "kubectl", "berth", *arguments]
        return subprocess.Popen(command, env=self.environment, **streams)

    @staticmethod
    def finish(process, code=0, stdin=None):
        __tracebackhide__ = True
        try:
            output, errors = ((text or b"").decode() for text in process.communicate(stdin, timeout=90))
        finally:
            process.kill()
        assert process.returncode == code and not SANITIZER_REPORT.search(errors), output + errors
        return output, errors

    def run(self, *arguments, code=0, stdin=b""):
        return self.finish(self.start(*arguments), code, stdin)

    def __call__(self, *arguments, stdin=b""):
        return self.run(*arguments, stdin=stdin)[0]

    def fails(self, *arguments, code=1, stdin=b""):
        output, errors = self.run(*arguments, code=code, stdin=stdin)
        assert output == ""
        return errors

    def json(self, *arguments):
        return json.loads(self(*arguments, "-o", "json"))


@pytest.fixture(scope="module")
def kube(module_kube):
    return module_kube


@pytest.fixture(scope="module")
def gateway(module_berth):
    start_controller(module_berth)
    return start_gateway(module_berth)


@pytest.fixture(scope="module")
def cli(kube, gateway, tmp_path_factory):
    # Pods with volumes are slow to start, so these do that while other tests run.
    kube.create(volume_pool("notes", scaling=ONE_SPARE))
    kube.create(sandbox_pool("disk", volume=True, scaling=ONE_SPARE))
    kube.create(sandbox_pool("bare", scaling=ONE_SPARE))
    return Plugin(kube, tmp_path_factory.mktemp("cli"))


@pytest.fixture(scope="module")
def shared(kube, cli):
    """Many keys on one pod of three containers. Returns the pod's name."""
    app = shell_template("seq 5; touch /tmp/log; exec tail -f /tmp/log")["spec"]["containers"][0]
    side = merged(shell_template("echo beside; exec sleep inf")["spec"]["containers"][0], {"name": "side"})
    no_shell = {"name": "plain", "command": ["/bin/sleep", "inf"], "env": [{"name": "PATH", "value": "/nowhere"}]}
    template = merged(SLEEPER, {"spec": {"containers": [app, side, merged(side, no_shell)]}})
    scaling = {"minInstances": 1, "maxInstances": 1}
    kube.create(keyed_pool("shared", template, reuse=True, keys={"perInstance": 50}, scaling=scaling, tasks=TASKS))
    output = cli("wake", "shared", BOB)
    (pod,) = kube.instances("shared")
    assert output == f"{BOB} is ready on {pod['metadata']['name']}\n"
    return pod["metadata"]["name"]


def read_until(descriptor, text):
    seen = b""
    while text not in seen:
        assert select.select([descriptor], [], [], 60)[0] and (more := os.read(descriptor, 4096)), seen
        seen += more
    return seen


def task_of(kube, key):
    (found,) = eventually(lambda: [item for item in kube.list("btask") if item["spec"].get("key") == key])
    return found


def test_keys_have_their_real_names_in_a_form_that_a_shell_reads_back(cli, shared):
    odd = "-it's \u202egpj.exe"
    cli("wake", "shared", f"--key={odd}")
    cli("logs", "shared", "--", odd)
    assert "as --key=KEY" in cli.fails("logs", "shared", odd, code=2)
    rows = {row["key"]: row for row in cli.json("keys", "shared")}
    assert (rows[BOB]["state"], rows[BOB]["pod"], rows[odd]["pod"]) == ("Ready", shared, shared)
    header, first, *others = cli("keys", "shared").splitlines()
    assert header.split() == ["KEY", "STATE", "POD", "VOLUME", "LAST-ACTIVE", "REASON"]
    assert any(line.split()[:3] == [BOB, "Ready", shared] for line in others)
    assert first.isascii()
    assert subprocess.check_output(["bash", "-c", f"printf %s {first.split('   ')[0]}"]).decode() == odd


def test_typos_are_named_and_make_nothing(kube, cli, shared):
    assert "shared" in cli.fails("keys", "shard").partition("which has")[2]
    assert "has no key bob@exmaple.com" in cli.fails("exec", "shared", "bob@exmaple.com", "--", "true")
    assert kube.find("kr", resource_name("shared", "bob@exmaple.com")) is None
    assert "It has app, side" in cli.fails("logs", "shared", BOB, "-c", "sid")
    assert "It has count, sh" in cli.fails("run", "shared", "--key", BOB, "--handler", "bash")
    assert 'unknown command "stats"' in cli.fails("stats", code=2)
    assert 'unknown command "stats"' in cli.fails("help", "stats", code=2)
    assert "Examples:\n  kubectl berth rollout undo" in cli("rollout", "undo", "--help")


def test_kubectls_flags_choose_the_namespace_and_the_user(kube, cli, shared):
    (context,), (user,) = cli.config["contexts"], cli.config["users"]
    elsewhere = merged(context, {"context": {"namespace": "elsewhere"}})
    guest = merged(context, {"name": "guest", "context": {"user": "guest"}})
    users = [user, merged(user, {"name": "guest", "user": {"as": "guest"}})]
    file = cli.kubeconfig("other", {**cli.config, "contexts": [elsewhere, guest], "users": users})
    assert "in the namespace elsewhere" in cli.fails("--kubeconfig", file, "keys", "shared")
    assert BOB in cli("keys", "-n", kube.namespace, "shared", f"--kubeconfig={file}")
    refusal = cli.fails("keys", "shared", "--context", "guest", "--kubeconfig", file)
    assert 'User "guest" cannot get resource "pools"' in refusal


def test_exec_passes_streams_and_the_exit_code(cli, shared, tmp_path):
    script = "echo out; echo err >&2; exit 7"
    assert cli.run("exec", "shared", BOB, "--", "sh", "-c", script, code=7) == ("out\n", "err\n")
    data = os.urandom(1 << 20).hex()
    assert cli("exec", "shared", BOB, "-i", "-c", "side", "--", "cat", stdin=data.encode()) == data
    (tmp_path / "input").write_text(data)
    with (tmp_path / "input").open() as file:
        counting = cli.start("exec", "-i", "shared", BOB, "--", "wc", "-c", stdin=file)
        assert cli.finish(counting)[0] == f"{len(data)}\n"
    assert "did not start" in cli.fails("exec", "shared", BOB, "--", "no-such-program")


def test_exec_ends_with_a_command_that_leaves_its_input_unread(cli, shared, tmp_path):
    (tmp_path / "large").write_bytes(bytes(32 << 20))
    for source, script, code, printed in [
        ("/dev/zero", "printf 'err\\001' >&2; head -c 100000 | wc -c; sleep 0.3; exit 7", 7, ("100000\n", "err\x01")),
        (tmp_path / "large", "sleep 0.3; kill -9 $$", 137, ("", "")),
    ]:
        with open(source) as file:
            process = cli.start("exec", "shared", BOB, "-i", "--", "sh", "-c", script, stdin=file)
            assert cli.finish(process, code) == printed
    assert "no-such-program" in cli.fails("exec", "shared", BOB, "-i", "--", "no-such-program", code=127)


def test_exec_passes_input_without_a_shell_and_tells_of_a_stall(kube, cli, shared, cleanup):
    kube.create(keyed_resource("shared", "brief", idleTimeout="3s"))
    command = "exec", "shared", "brief", "-i", "-c", "plain", "--"
    assert cli(*command, "/bin/cat", stdin=b"through") == "through"
    with open("/dev/zero") as endless:
        process = cli.start(*command, "/bin/sleep", "1000", stdin=endless)
    cleanup.callback(process.kill)
    read_until(process.stderr.fileno(), b"for the command to read its input")
    process.send_signal(signal.SIGINT)
    cli.finish(process, code=130)


def test_exec_gives_a_terminal_and_puts_the_users_own_back(cli, shared, cleanup):
    ours, theirs = pty.openpty()
    for descriptor in (ours, theirs):
        cleanup.callback(os.close, descriptor)
    before = termios.tcgetattr(theirs), fcntl.fcntl(theirs, fcntl.F_GETFL)
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 31, 101, 0, 0))
    script = """
        for size in '31 101' '40 90'; do until [ "$(stty size)" = "$size" ]; do sleep 0.05; done; echo "$size."; done
        trap 'exit 3' INT; echo armed; while :; do sleep 0.05; done"""
    process = cli.start("exec", "shared", BOB, "-it", "--", "sh", "-c", script, stdin=theirs, stdout=theirs)
    cleanup.callback(process.kill)
    read_until(ours, b"31 101.")
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 40, 90, 0, 0))
    process.send_signal(signal.SIGWINCH)
    read_until(ours, b"armed")
    os.write(ours, b"\x03")
    cli.finish(process, code=3)
    assert (termios.tcgetattr(theirs), fcntl.fcntl(theirs, fcntl.F_GETFL)) == before


def test_an_exec_keeps_its_key_awake_while_it_lasts(kube, cli, shared, cleanup):
    def status(key):
        return dig(kube.get("kr", f"shared.{key}"), "status", {})

    kube.create(keyed_resource("shared", "held", idleTimeout="3s"))
    process = cli.start("exec", "shared", "held", "-i", "--", "sh", "-c", "echo begun; cat")
    cleanup.callback(process.kill)
    read_until(process.stdout.fileno(), b"begun")
    epoch = status("held")["epoch"]
    kube.create(keyed_resource("shared", "unheld", idleTimeout="3s"))
    eventually(lambda: status("unheld")["phase"], equals="Released")
    assert (status("held")["phase"], status("held")["epoch"]) == ("Ready", epoch)
    cli.finish(process)
    assert "unheld is Released" in cli.fails("logs", "shared", "unheld")
    cli("wake", "shared", "unheld")
    eventually(lambda: status("held")["phase"], equals="Released")


def test_logs_choose_a_container_and_follow(kube, cli, shared, cleanup):
    eventually(lambda: cli("logs", "shared", BOB, "-c", "side"), equals="beside\n")
    process = cli.start("logs", "-f", "shared", BOB, "--tail=2")
    cleanup.callback(process.kill)
    assert read_until(process.stdout.fileno(), b"5\n") == b"4\n5\n"
    kube.exec(shared, "sh", "-c", "echo later >>/tmp/log")
    read_until(process.stdout.fileno(), b"later\n")
    process.send_signal(signal.SIGINT)
    cli.finish(process, code=-signal.SIGINT)


def test_close_keeps_a_declared_key_unless_forced(kube, cli, shared):
    kube.create(keyed_resource("shared", "lobby", payload="Welcome"))
    cli("wake", "shared", "lobby")
    assert "it is declared" in cli.fails("close", "shared", "lobby")
    assert kube.get("kr", "shared.lobby")["status"]["phase"] == "Ready"
    assert cli("close", "shared", "lobby", "--force") == "lobby is closed\n"
    assert "lobby" not in kube.get("pods", shared)["metadata"]["annotations"].get("berth.dev/claims", "")


def test_run_prints_the_output_and_exits_with_the_code(cli, shared):
    run = "run", "shared", "--key", BOB
    assert cli(*run, stdin=b"one two three") == "3\n"
    output, errors = cli.run(*run, "--handler=sh", "--", "echo out; echo err >&2; exit 5", code=5)
    assert output == "out\n" and "err\n" in errors and "HandlerFailed" in errors
    assert "base64" in cli.fails(*run, stdin=b"\xff")
    assert "256 KiB" in cli.fails(*run, stdin=b"x" * (256 * 1024 + 1))


def test_ctrl_c_cancels_the_task(kube, cli, shared, cleanup):
    script = "echo partial; touch /tmp/begun; sleep 1000"
    process = cli.start("run", "shared", "--key=quit", "--handler=sh", "--", script, stdin=subprocess.DEVNULL)
    cleanup.callback(process.kill)
    eventually(lambda: "begun" in kube.exec(shared, "ls", "/tmp"))
    process.send_signal(signal.SIGINT)
    assert cli.finish(process, code=130)[0] == "partial\n"
    assert task_of(kube, "quit")["status"]["reason"] == "Cancelled"


def run_through(cli, proxy, key, script, *flags):
    flags = "--kubeconfig", proxy.kubeconfig, "-n", cli.namespace, "--key", key, "--handler=sh", *flags
    return cli.start("run", "shared", *flags, "--", script, stdin=subprocess.DEVNULL)


def is_live_create(request):
    return request.verb == "create" and not request.json["spec"].get("cancel")


def test_run_follows_a_task_whose_create_got_no_answer(cli, shared, proxy):
    proxy.fail(committed=True, verb="create", times=1)
    proxy.refuse(403, "Forbidden", "exceeded quota", where=lambda _: len(proxy.seen(verb="create")) > 1, verb="create")
    assert cli.finish(run_through(cli, proxy, "lost", "echo ran; exit 4"), code=4)[0] == "ran\n"


@pytest.mark.parametrize("ending", ["timeout", "signal"])
@pytest.mark.parametrize("fault", ["hold", "hold_answers"])
def test_run_leaves_no_work_behind_when_it_gives_up_on_a_create(kube, cli, shared, proxy, cleanup, fault, ending):
    key = f"{fault}-{ending}"
    with getattr(proxy, fault)(where=is_live_create) as held:
        process = run_through(cli, proxy, key, "sleep 1000", *(["--timeout=1s"] if ending == "timeout" else []))
        cleanup.callback(process.kill)
        eventually(lambda: held.hits)
        if ending == "signal":
            process.send_signal(signal.SIGINT)
        cli.finish(process, code=130 if ending == "signal" else 1)
    eventually(lambda: all(request.status for request in held.requests))
    assert dig(task_of(kube, key), "status.reason") == "Cancelled"


def test_run_outlasts_a_server_that_is_away_when_it_cancels(kube, cli, shared, proxy):
    proxy.throttle(retry_after=20, verb="patch", times=1)
    cli.finish(run_through(cli, proxy, "away", "sleep 1000", "--timeout=100ms"), code=1)
    assert dig(task_of(kube, "away"), "status.reason") == "Cancelled"


def test_waits_show_their_cause_and_time_out(kube, cli):
    kube.create(keyed_pool("stuck", UNSCHEDULABLE, scaling={"maxInstances": 1}, tasks=TASKS))
    kube.create(task("patient", pool="stuck", key="ann"))
    errors = cli.fails("wake", "stuck", BOB, "--timeout=2s")
    assert "waiting: " in errors and f"cannot wake {BOB}: timed out: PoolFull" in errors
    assert "timed out" in cli.fails("run", "stuck", "--key=late", "--timeout=100ms")
    assert task_of(kube, "late")["status"]["reason"] == "Cancelled"

    waiting = cli.json("status", "stuck")["waiting"]
    assert {"ann", BOB} <= {name for cause in waiting if cause["reason"] == "PoolFull" for name in cause["examples"]}
    assert [cause["examples"] for cause in waiting if cause["kind"] == "Task"] == [["patient"]]
    assert "1 of at most 1" in cli("status", "stuck")

    def overview():
        (row,) = (row for row in cli.json("status") if row["name"] == "stuck")
        return row["instances"], row["maxInstances"], row["waitingKeys"] >= 2, row["queuedTasks"]

    eventually(overview, equals=(1, 1, True, 1))


def test_a_pool_that_cannot_start_fails_run_and_wake(kube, cli):
    kube.create(keyed_pool("broken", shell_template("true", image="NOT AN IMAGE"), tasks=TASKS))
    assert "InvalidImageName" in cli.fails("run", "broken", "--key=doomed")
    assert task_of(kube, "doomed")["spec"]["cancel"]
    assert "InvalidImageName" in cli.fails("wake", "broken", BOB)
    kube.delete("pool", "broken")


def test_a_key_that_only_has_a_volume_is_listed_and_wakes_for_exec(kube, cli):
    cli("wake", "notes", BOB)
    cli("exec", "notes", BOB, "--", "sh", "-c", "echo kept >/data/note")
    assert cli("close", "notes", BOB) == f"{BOB} is closed\n"
    (row,) = cli.json("keys", "notes")
    assert (row["key"], row["state"], row["pod"], row["volume"]) == (BOB, "Asleep", None, claim_of(kube, BOB, "notes"))
    assert cli("close", "notes", BOB) == f"{BOB} was closed already\n"
    assert cli("exec", "notes", BOB, "--", "cat", "/data/note") == "kept\n"
    assert [row["state"] for row in cli.json("keys", "notes")] == ["Ready"]


def test_a_sandbox_is_paused_and_resumed_and_never_lost_unasked(kube, cli, gateway):
    bare, disk = gateway.create("bare"), gateway.create("disk")
    uid = resource_of(kube, disk)["metadata"]["uid"]
    cli("exec", "disk", disk["sandboxID"], "--", "sh", "-c", "echo kept >note")
    assert "is paused" in cli("close", "disk", disk["sandboxID"], "--force")
    assert gateway.on(disk, "GET").json()["state"] == "paused"
    assert [row["state"] for row in cli.json("keys", "disk")] == ["Paused"]
    assert "the sandbox pauses" in cli.run("wake", "disk", disk["sandboxID"], "--duration=2h")[1]
    assert "ends and loses its files" in cli.run("wake", "bare", bare["sandboxID"], "--duration=2h")[1]
    assert datetime.fromisoformat(gateway.on(disk, "GET").json()["endAt"]).timestamp() > time.time() + 3600
    assert kube.exec(resource_of(kube, disk)["status"]["instance"], "cat", "note") == "kept\n"
    assert resource_of(kube, disk)["metadata"]["uid"] == uid

    assert "loses its files" in cli.fails("close", "bare", bare["sandboxID"])
    assert gateway.on(bare, "GET").json()["state"] == "running"
    assert "has ended" in cli("close", "bare", bare["sandboxID"], "--force")
    eventually(lambda: resource_of(kube, bare), equals=None)
    assert "no such sandbox" in cli.fails("wake", "bare", bare["sandboxID"])


def test_a_bad_rollout_fails_at_once_and_is_undone(kube, cli):
    good = kube.create(pool("site", scaling={"minInstances": 1}))["spec"]
    assert "site has rolled out" in cli("rollout", "status", "pool/site")
    assert "no earlier template" in cli.fails("rollout", "undo", "site")
    for template, reason in [
        (merged(shell_template("true", image="NOT AN IMAGE"), {"spec": {"hostname": "new"}}), "InvalidImageName"),
        (merged(HTTPD, {"spec": {"restartPolicy": "Sometimes"}}), "InvalidTemplate"),
    ]:
        kube.patch("pool", "site", {"spec": {"template": template, "port": 9000, "gateway": {"protocol": "H2C"}}})
        assert reason in cli.fails("rollout", "status", "site")
        cli("rollout", "undo", "site")
        assert kube.get("pool", "site")["spec"] == good
        cli("rollout", "status", "site")

    before = {pod["metadata"]["name"] for pod in kube.instances("site")}
    cli("rollout", "restart", "site")
    cli("rollout", "status", "site")
    serving = {pod["metadata"]["name"] for pod in kube.instances("site", "idle")}
    assert serving and not serving & before
    history = cli.json("rollout", "history", "site")
    assert [(row["revision"], row["state"]) for row in history] == [(2, None), (4, None), (5, None), (6, "Current")]
    assert "has no revision 3" in cli.fails("rollout", "undo", "site", "--to-revision=3")
    cli("rollout", "undo", "site", "--to-revision=2")
    assert kube.get("pool", "site")["spec"]["template"] == history[0]["template"]
    kube.delete("pool", "site")


def test_the_gateway_takes_a_token_of_each_kind(kube, cli, gateway, tmp_path):
    keys = {
        "ES256": ec.generate_private_key(ec.SECP256R1()),
        "EdDSA": ed25519.Ed25519PrivateKey.generate(),
        "RS256": rsa.generate_private_key(65537, 2048),
    }
    pems = [key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo) for key in keys.values()]
    auth = {"mode": "Token", "publicKeys": [{"pem": pem.decode()} for pem in pems]}
    kube.create(keyed_pool("locked", gateway={"auth": auth}))
    file = tmp_path / "private.pem"

    def sign(key, *flags, command=cli):
        file.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        return command("token", "locked", BOB, "--private-key", file, *flags).strip()

    def status(token, key=BOB):
        return gateway.process.get(f"/{kube.namespace}/locked/{key}/?berth_token={token}").status

    for algorithm, key in keys.items():
        began = int(time.time())
        token = sign(key, "--duration=10m", "--subject=Bob")
        claims = jwt.decode(token, key.public_key(), [algorithm], audience=f"{kube.namespace}/locked")
        assert claims["sub"] == "Bob" and began <= claims["exp"] - 600 <= time.time()
        eventually(lambda token=token: status(token), equals=200)
    assert status(token, "ann") == 403
    stranger = ed25519.Ed25519PrivateKey.generate()
    assert "not among the publicKeys" in sign(stranger, command=cli.fails)
    assert status(sign(stranger, "--offline")) == 401
