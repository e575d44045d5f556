"""A command under an exec handler, beside the same command under kubectl exec."""

import itertools
import os
import subprocess
from pathlib import Path

import pytest

from harness import SLEEPER, ApiError, eventually, pool, shell_template
from harness.host_image import host_image
from harness.work import finished, run_task, task

TOOLS = "cat env find grep ls mkdir mkfifo readlink rm setsid sleep tail tr wc"
#: Names that shells drop or set by themselves, and one that the wrapper uses.
ODD_VARIABLES = {"a.b-c": "dotted", "IFS": "x", "OPTIND": "5", "PS1": "p", "OLDPWD": "/none", "_dir": "it's\n$mine *"}
ODD_VARIABLES["RECORDS"] = "one\x1eSMUGGLED=two\x1fthree"
#: Each is a command and its input. A program that is run directly shows what a shell would cover up.
COMMANDS = {
    "signals": (["grep", "^Sig[BI]", "/proc/self/status"], ""),
    "descriptors": (["ls", "/proc/self/fd"], ""),
    "kinds of streams": (["sh", "-c", "for n in 0 1 2; do [ -p /dev/fd/$n ]; echo $?; done; cat /dev/stdin"], "in"),
    "no input": (["sh", "-c", "cat; readlink /proc/self/fd/0; echo out >/dev/stdout; echo err >/dev/stderr"], ""),
    "session": (["sh", "-c", "read -r p _ _ _ g s _ </proc/self/stat; echo $((p - g)) $((p - s)); umask; pwd"], ""),
    "interrupt": (
        ["sh", "-c", "trap 'echo caught' INT QUIT; kill -INT $$; kill -QUIT $$; trap - INT; kill -INT $$"],
        "",
    ),
    "own group": (["sh", "-c", "echo before; kill 0; echo after"], ""),
    "arguments": (["sh", "-c", 'printf "[%s]" "$0" "$@"; exit 200', "-n", "", "--", "a=b", "* '\"$(x)\\\n"], ""),
    "pgrep": (["pgrep", "-f", "no-such-name"], ""),
    "pkill": (["pkill", "-KILL", "-f", "verdict|no-such-server"], ""),
}
serials = itertools.count()


def exec_pool(template=SLEEPER, programs=("sh",), **options):
    handlers = [{"name": name, "allowArgs": True, "exec": {"command": [name], **options}} for name in programs]
    return pool(
        "workers", template, gateway=None, reuse=True, scaling={"maxInstances": 1}, tasks={"handlers": handlers}
    )


def under_berth(kube, command, payload=""):
    spec = {"handler": command[0], "args": command[1:], **({"payload": payload} if payload else {})}
    status = run_task(kube, f"run-{next(serials)}", **spec)
    return status.get("exitCode", status.get("message")), status.get("result"), status.get("stderr")


def under_kubectl(kube, command, payload=""):
    (instance,) = kube.instances("workers")
    options = ["-i"] if payload else []
    done = kube.kubectl("exec", *options, instance["metadata"]["name"], "--", *command, stdin=payload, check=False)
    return done.returncode, done.stdout, done.stderr.partition("command terminated with")[0]


@pytest.mark.parametrize("shell", ["busybox", "dash", "bash"])
def test_a_command_sees_what_it_sees_under_kubectl_exec(kube, berth, shell):
    tools = {name: "busybox" if shell == "busybox" else name for name in TOOLS.split()}
    image = host_image(f"with-{shell}", {"sh": shell, "pgrep": "pgrep", "pkill": "pkill", **tools})
    variables = [{"name": name, "value": value} for name, value in ODD_VARIABLES.items()]
    template = shell_template("exec sleep inf", image=image, env=variables)
    kube.create(exec_pool(template, {"cat", *(command[0] for command, _ in COMMANDS.values())}))
    berth.controller()

    ours = {name: under_berth(kube, *case) for name, case in COMMANDS.items()}
    theirs = {name: under_kubectl(kube, *case) for name, case in COMMANDS.items()}
    for results, run in (ours, under_berth), (theirs, under_kubectl):
        # A Task's result has U+FFFD for NUL.
        results["environment"] = set(
            run(kube, ["cat", "/proc/self/environ"])[1].replace("\0", "\ufffd").split("\ufffd")
        )
    told = ("BERTH_CALL=", "BERTH_TASK=", "BERTH_ATTEMPT=", "BERTH_RUN=")
    ours["environment"] = {entry for entry in ours["environment"] if not entry.startswith(told)}
    assert "a.b-c=dotted" in theirs["environment"]
    assert ours == theirs


@pytest.mark.parametrize("writable_tmp", [True, False])
def test_a_full_dev_shm_fails_only_the_command_that_filled_it(kube, berth, writable_tmp):
    kube.create(
        exec_pool(shell_template("exec sleep inf", securityContext={"readOnlyRootFilesystem": not writable_tmp}))
    )
    berth.controller()
    code, _, errors = under_berth(kube, ["sh", "-c", "dd if=/dev/zero of=/dev/shm/batch bs=1M count=80; exit 7"])
    assert code == 7 and "No space left" in errors
    assert under_berth(kube, ["sh", "-c", "cat /dev/zero >/dev/shm/rest 2>&-; echo next"]) == (0, "next\n", "")
    if writable_tmp:
        assert under_berth(kube, ["sh", "-c", "cat"], "payload") == (0, "payload", "")
    status = run_task(kube, "slow", args=["-c", "sleep 600"], timeout="1s")
    assert status["reason"] == "TimedOut"
    assert under_berth(kube, ["sh", "-c", "rm /dev/shm/*; ps | grep 'sleep 60[0]'"]) == (1, "", "")


def test_a_cancelled_command_gets_one_sigterm_and_its_grace(kube, berth):
    berth.controller()
    kube.create(exec_pool(stopGrace="1m"))
    script = "trap 'echo saving; sleep 3; echo saved; exit 1' TERM; sleep 600 & touch /tmp/up; wait"
    kube.create(task("save", args=["-c", script]))
    eventually(lambda: "up" in under_kubectl(kube, ["ls", "/tmp"])[1] if kube.instances("workers") else False)
    kube.patch("btask", "save", {"spec": {"cancel": True}})
    status = finished(kube, "save")
    assert (status["reason"], status["result"]) == ("Cancelled", "saving\nsaved\n")


@pytest.mark.parametrize("options", [{"stopGrace": "2h"}, {"stopGrace": "soon"}, {"stopGrace": "1s", "direct": True}])
def test_a_stop_grace_that_cannot_be_kept_is_refused(kube, options):
    with pytest.raises(ApiError, match="stopGrace"):
        kube.create(exec_pool(**options), dry_run=True)


def test_execs_work_beyond_2560_descriptors_under_a_huge_file_limit(kube, berth, tmp_path):
    library = tmp_path / "limit.so"
    source = Path(__file__).with_name("huge_file_limit.c")
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source], check=True)
    sanitizer = f"{os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0"
    controller = berth.controller(env={"LD_PRELOAD": str(library), "ASAN_OPTIONS": sanitizer})
    assert len(os.listdir(f"/proc/{controller.pid}/fd")) > 2600
    kube.create(exec_pool())
    assert under_berth(kube, ["sh", "-c", "echo ran"]) == (0, "ran\n", "")
