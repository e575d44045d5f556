"""The binary as a person meets it."""

import json
import subprocess

import pytest

from harness.process import BINARY


def run(*arguments):
    return subprocess.run([BINARY, *arguments], capture_output=True, text=True, timeout=60, check=False)


def test_version_and_help():
    assert run("version").stdout.startswith("berth 0.")
    for role, own, foreign in (("controller", "--leader-elect", "--domain"), ("gateway", "--domain", "--leader-elect")):
        shown = run(role, "--help")
        assert (shown.returncode, own in shown.stdout, foreign in shown.stdout) == (0, True, False)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["serve"], 'unknown command "serve"'),
        (["controller", "--listen=:80"], "unknown flag --listen"),
        (["run", "--log-level", "loud"], '--log-level takes debug|info|warn|error, not "loud"'),
        (["run", "--namespace=a/b"], '--namespace: "a/b" is not the name of a namespace'),
    ],
)
def test_a_bad_command_line_is_named(arguments, words):
    done = run(*arguments)
    assert (done.returncode, words in done.stderr) == (2, True)


def test_a_taken_port_is_named_in_a_line_of_json(kube, berth):
    first = berth.controller()
    assert [first.admin(path).status for path in ("/healthz", "/readyz", "/other")] == [200, 200, 404]
    done = run(
        "controller", f"--kubeconfig={kube.kubeconfig}", f"--admin-listen={first.admin_address}", "--log-format=json"
    )
    (line,) = map(json.loads, done.stderr.splitlines())
    assert (done.returncode, line["error"]) == (1, f"--admin-listen {first.admin_address}: Address already in use")
