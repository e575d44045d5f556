"""Commands in a container, through the real API server and kubelet, and under the proxy's faults."""

import hashlib
import time

import pytest

from harness import eventually
from harness.driver import Driver
from harness.fault_proxy import FaultProxy
from harness.instances import start_sleeper
from harness.loopback import ApiRelay


@pytest.fixture(scope="module")
def shell(module_kube):
    start_sleeper(module_kube, "shell")
    with Driver(module_kube.namespace, module_kube.kubeconfig) as driver:
        yield driver


def run(driver, *command, **options):
    return driver.do("exec", **{"pod": "shell", "container": "app", "command": command, **options})


def test_exec_keeps_streams_arguments_and_exit_code_apart(shell):
    script = 'cat; printf "[%s]" "$@"; echo oops >&2; exit 7'
    answer = run(shell, "sh", "-c", script, "sh", "", "a&b=c d+%", "\n", "é" * 30_000, input="in")
    assert (answer["outcome"], answer["code"], answer["stderr"]) == ("exited", 7, "oops\n")
    assert answer["stdout"] == f"in[][a&b=c d+%][\n][{'é' * 30_000}]"
    assert (run(shell, "cat")["outcome"], run(shell, "true", input="unread")["code"]) == ("exited", 0)


def test_exec_carries_large_input_and_output(shell):
    text = "0123456789abcde\n" * 250_000
    assert run(shell, "sha256sum", input=text)["stdout"].split()[0] == hashlib.sha256(text.encode()).hexdigest()
    assert run(shell, "cat", input=text)["printed"] == len(text)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"pod": "absent"}, 'pods "absent" not found'),
        ({"container": "absent"}, "container absent is not valid"),
        ({"command": ["/no/such/program"]}, "no such file"),
    ],
)
def test_an_exec_that_cannot_start_says_so(shell, options, words):
    answer = run(shell, "true", **options)
    assert answer["outcome"] == "not started" and words in answer["message"]


def test_execs_run_side_by_side_and_can_be_cancelled(shell):
    commands = [{"do": "exec", "pod": "shell", "command": ["echo", str(i)]} for i in range(5)]
    sleepers = shell.begin(*[{"do": "exec", "pod": "shell", "command": ["sleep", "600"]}] * 2)
    shell.do("state", cancel=sleepers[0].id)
    assert [answer["stdout"] for answer in shell.all(*commands)] == [f"{i}\n" for i in range(5)]
    shell.do("state", cancel=sleepers[1].id)
    assert run(shell, "true")["code"] == 0 and not any(sleeper.done() for sleeper in sleepers)


def test_an_exec_is_never_sent_twice(shell, module_kube):
    with FaultProxy(module_kube) as proxy, Driver(module_kube.namespace, proxy.kubeconfig) as driver:
        assert run(driver, "echo", "through")["stdout"] == "through\n"
        with proxy.lose_answers():
            assert run(driver, "true")["outcome"] == "lost"
        (running,) = driver.begin({"do": "exec", "pod": "shell", "command": ["sleep", "600"]})
        eventually(lambda: len(proxy.seen(status=101)), equals=3)
        with proxy.outage():
            assert running.result(60)["outcome"] == "lost"
            assert run(driver, "true")["outcome"] == "not started"
        driver.do("fence", open=False)
        assert run(driver, "true")["outcome"] == "not started"
        assert len(proxy.requests) == 3


def test_a_silent_exec_is_lost_and_a_quiet_one_is_not(shell, module_kube, tmp_path):
    with ApiRelay(module_kube, tmp_path) as relay, Driver(module_kube.namespace, relay.kubeconfig) as driver:
        (silent,) = driver.begin({"do": "exec", "pod": "shell", "command": ["sh", "-c", ">/began; sleep 600"]})
        eventually(lambda: run(shell, "ls", "/began")["code"] == 0)
        relay.freeze()
        began = time.monotonic()
        assert run(shell, "sleep", "32")["outcome"] == "exited" and time.monotonic() - began >= 32
        assert silent.result(60)["outcome"] == "lost"
