"""The exec wrapper under the shells that images have, on this machine."""

import os
import secrets
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, eventually

SHELLS = ["dash", "busybox", "bash"]
TOOLS = ["mkdir", "mkfifo", "cat", "tail", "wc", "sleep", "rm", "grep", "find"]
WRAPPER = (ROOT / "controller/handler/wrapper.sh").read_text()
RELEASED = ROOT / "test/e2e/stored/wrapper-0.1.0.sh"


class Run:
    def __init__(self, shell, environment):
        self.shell, self.environment, self.id = shell, environment, secrets.token_hex(8)
        self.released, self.grace = False, "0.500"
        self.record = Path(f"/dev/shm/.berth-{self.id}")

    def spawn(self, mode, *words, keep=""):
        script, grace = ([RELEASED], []) if self.released else (["-c", 'eval "$0"', WRAPPER], [self.grace])
        command = [*self.shell, *script, mode, "uid", self.id, keep, "", *grace, *words]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, env=self.environment, start_new_session=True, **pipes)

    def launch(self, script, *args, seconds=60, size=0, keep=""):
        limits = map(str, (seconds, 20, 20, size))
        return self.spawn("start", *limits, "BERTH_KEY=a '$(b)", "--", "sh", "-c", script, *args, keep=keep)

    def ask(self, mode, **options):
        return self.spawn(mode, **options).communicate(timeout=60)[0].removeprefix(b"\n")

    def processes(self):
        """The command and its children."""
        found = subprocess.run(f"grep -l BERTH_RUN={self.id} /proc/[0-9]*/environ", shell=True, capture_output=True)
        return len(found.stdout.split())


@pytest.fixture(params=[*SHELLS, "without setsid"])
def run(request, tmp_path):
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    if request.param not in SHELLS:
        for tool in TOOLS:
            (tmp_path / tool).symlink_to(shutil.which(tool))
        environment["PATH"] = str(tmp_path)
    (tmp_path / "sh").symlink_to(shutil.which(request.param if request.param in SHELLS else "dash"))
    made = Run([tmp_path / "sh"], environment)
    yield made
    shutil.rmtree(made.record, ignore_errors=True)


def test_a_run_gets_its_input_and_leaves_nothing(run):
    process = run.launch('cat; echo "$0$BERTH_KEY" >&2; exit 3', "-n *", size=3)
    assert process.communicate(b"a\0\xff", timeout=60) == (b"\nexit 3\na\0\xff", b"-n *a '$(b)\n")
    assert not run.record.exists()


def test_a_payload_that_was_cut_short_runs_nothing(run):
    assert run.launch("echo ran", size=9).communicate(b"part", timeout=60)[0].startswith(b"refused the payload")


def test_a_run_outlives_its_connection_and_is_reported_again(run, tmp_path):
    process = run.launch('until [ -e "$0" ]; do sleep 0.05; done; echo late', tmp_path / "go", keep="keep")
    eventually(run.processes)
    with process:
        process.kill()
    (tmp_path / "go").touch()
    assert run.ask("attach", keep="keep") == b"exit 0\nlate\n"
    assert run.ask("stop") == b"exit 0\nlate\n"
    assert not run.record.exists()


def test_stopping_ends_children_that_ignore_sigterm_or_left_the_group(run):
    process = run.launch(f"trap '' TERM; echo so far; {shutil.which('setsid')} sleep 99 & sleep 99 & wait")
    eventually(run.processes, equals=3)
    assert run.ask("stop") == b"stopped\nso far\n"
    process.communicate(timeout=60)
    eventually(run.processes, equals=0)


def test_a_run_expires_without_a_controller(run):
    assert run.launch("sleep 99", seconds=1).communicate(timeout=60)[0] == b"\nexpired\n"


def test_a_daemon_neither_holds_the_result_nor_is_harmed(run, tmp_path):
    daemon = 'until [ -e "$0" ]; do sleep 0.05; done; echo more; echo alive >"$0"'
    process = run.launch(f"echo started; ({daemon}) &", tmp_path / "go")
    assert process.communicate(timeout=60)[0] == b"\nexit 0\nstarted\n"
    (tmp_path / "go").touch()
    eventually((tmp_path / "go").read_text, equals="alive\n")


def test_a_start_that_comes_after_its_stop_runs_nothing(run):
    older = Run(run.shell, run.environment)
    older.ask("stop")
    os.utime(older.record / "barrier", (0, 0))
    assert run.ask("stop") == b"stopped\n"
    assert run.launch("echo ran").communicate(timeout=60)[0].startswith(b"lost ")
    assert not older.record.exists(), "barriers do not pile up"


def test_another_pod_of_the_same_name_refuses(run):
    run.environment["BERTH_INSTANCE_UID"] = "another"
    assert run.launch("echo ran").communicate(timeout=60)[0].startswith(b"refused another pod")


SAVER = "trap 'echo saving; sleep 1; echo saved; exit 1' TERM; sleep 99 & wait"


@pytest.mark.parametrize(("script", "processes"), [(SAVER, 2), ('sh -c "$0"; true', 3)], ids=["command", "child"])
def test_each_process_gets_one_sigterm_and_the_grace_although_two_stop_it(run, script, processes):
    run.grace = "50.000"
    process = run.launch(script, SAVER, keep="keep")
    eventually(run.processes, equals=processes)
    with run.spawn("stop", keep="keep"):
        assert run.ask("stop", keep="keep") == b"stopped\nsaving\nsaved\n"
    process.communicate(timeout=60)


@pytest.mark.parametrize("released_starts", [True, False])
def test_the_released_wrapper_and_this_one_stop_and_report_each_others_runs(run, released_starts):
    run.released = released_starts
    process = run.launch("echo so far; sleep 99 & wait", keep="keep")
    eventually(run.processes, equals=2)
    run.released = not released_starts
    attached = run.spawn("attach", keep="keep")
    assert run.ask("stop", keep="keep") == b"stopped\nso far\n"
    assert attached.communicate(timeout=60)[0].endswith(b"stopped\nso far\n")
    process.communicate(timeout=60)
    assert run.processes() == 0


def test_a_command_may_remove_its_own_record(run):
    process = run.launch('rm -r "$0"; echo gone; exit 4', run.record)
    assert process.communicate(timeout=60)[0] == b"\nexit 4\ngone\n"
    assert not run.record.exists()
