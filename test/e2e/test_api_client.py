"""The API client, Events and exec, against the real API server and under the proxy's faults."""

import hashlib
import time
from urllib.parse import urlsplit

import pytest

from harness import SLEEPER, condition, eventually
from harness.driver import Driver, config_map
from harness.fault_proxy import FaultProxy
from harness.loopback import Relay


@pytest.fixture
def direct(kube, cleanup):
    return cleanup.enter_context(Driver(kube.namespace, kube.kubeconfig))


def test_each_answer_has_its_outcome(direct):
    created = direct.send("create", body=config_map("a", text="1"))["body"]
    stale = {"metadata": {"resourceVersion": created["metadata"]["resourceVersion"]}, "data": {"text": "2"}}
    calls = [
        ("create", None, config_map("a"), "already exists"),
        ("patch", "a", stale, "ok"),
        ("patch", "a", stale, "conflict"),
        ("update", "a", config_map("a", text="3"), "ok"),
        ("create", None, config_map("Not a name"), "invalid"),
        ("delete", "a", {"preconditions": {"uid": "another"}}, "conflict"),
        ("delete", "", None, "not found"),
        ("get", "b?watch=1#", None, "not found"),
        ("get", "a", None, "ok"),
        ("delete", "a", None, "ok"),
        ("get", "a", None, "not found"),
    ]
    assert [direct.send(verb, name, body=body)["outcome"] for verb, name, body, _ in calls] == [c[3] for c in calls]
    assert direct.send("get", "a")["message"] == 'configmaps "a" not found'
    assert direct.metric('berth_rest_client_requests_total{code="409"') == 3


def test_a_burst_shares_one_connection(kube, cleanup, tmp_path):
    relay = cleanup.enter_context(Relay(urlsplit(kube.server).port))
    path = tmp_path / "config"
    path.write_text(kube.kubeconfig.read_text().replace(kube.server, f"https://127.0.0.1:{relay.port}"))
    driver = cleanup.enter_context(Driver(kube.namespace, path))
    texts = ["x" * (900_000 if i % 100 == 0 else i) for i in range(300)]
    answers = driver.all(*(driver.call("create", body=config_map(f"m{i}", text=text)) for i, text in enumerate(texts)))
    assert [answer["body"]["data"]["text"] for answer in answers] == texts
    # The server may end a connection at any time.
    assert relay.accepted <= 2

    relay.freeze()
    assert driver.send("get", "m1", patience=1500)["outcome"] == "unavailable"
    assert driver.send("get", "m1")["outcome"] == "ok", "a connection that timed out is not used again"


def test_urgent_calls_pass_the_queue(proxy, driver):
    with proxy.hold(verb="create") as held:
        waiting = driver.begin(*(driver.call("create", body=config_map(f"m{i}"), patience=90_000) for i in range(50)))
        eventually(lambda: held.hits, equals=32)
        assert driver.send("get", "m0", urgent=True)["outcome"] == "not found"
        driver.do("fence", open=False)
    outcomes = [future.result(60)["outcome"] for future in waiting]
    assert outcomes == ["ok"] * 32 + ["fenced"] * 18
    assert len(proxy.seen(verb="create")) == 32


def test_a_repeat_asks_the_fence_again(proxy, driver):
    refusals = proxy.fail(503, verb="create")
    (call,) = driver.begin(driver.call("create", body=config_map("a"), patience=90_000))
    eventually(lambda: refusals.hits >= 2)
    driver.do("fence", open=False)
    assert call.result(60)["outcome"] == "fenced"


def test_429_is_repeated_after_the_time_it_states(proxy, driver):
    proxy.throttle(retry_after=1, times=1)
    answer = driver.send("create", body=config_map("a"))
    first, second = proxy.requests
    assert (answer["outcome"], answer["repeated"]) == ("ok", False)
    assert second.at - first.at >= 0.99 and second.body == first.body
    assert first.headers["user-agent"] == "berth"


def test_an_error_that_is_not_json_ends_with_the_patience(proxy, driver):
    proxy.fail(502)
    answer = driver.send("get", "a", patience=700)
    assert (answer["outcome"], answer["message"]) == ("unavailable", "HTTP 502: <html><h1>Bad Gateway</h1></html>")


@pytest.mark.parametrize("fault", ["lose_answers", "cut", "fail"])
def test_a_write_whose_answer_is_lost_is_settled_by_its_name(proxy, driver, fault):
    driver.send("get", "warm-up")
    getattr(proxy, fault)(verb="create", times=1, **({"committed": True} if fault == "fail" else {}))
    answer = driver.send("create", body=config_map("a"))
    assert (answer["outcome"], answer["repeated"]) == ("already exists", True)


def test_an_outage_takes_two_lines_of_log(proxy, driver):
    with proxy.outage():
        calls = driver.begin(*(driver.call("create", body=config_map(f"m{i}"), patience=90_000) for i in range(40)))
        eventually(lambda: driver.metric('berth_rest_client_requests_total{code="<error>"') > 100)
    assert {call.result(60)["outcome"] for call in calls} == {"ok"}
    eventually(lambda: len(driver.log), equals=2)
    assert "cannot reach the API server" in driver.log[0] and "answers again" in driver.log[1]


def test_events_count_repeats_and_stop_at_their_budget(kube, direct):
    calm, noisy = (kube.create(config_map(name)) for name in ("calm", "noisy"))
    for count in (1, 2, 3):
        direct.do("event", about=calm, message="100% again")
        eventually(lambda: [(e["message"], e["count"]) for e in kube.events("calm")], equals=[("100% again", count)])
    direct.all(*({"do": "event", "about": noisy, "message": f"number {i}"} for i in range(40)))
    kube.delete("event", kube.events("calm")[0]["metadata"]["name"])
    direct.do("event", about=calm, message="100% again")
    eventually(lambda: [event["count"] for event in kube.events("calm")], equals=[4])
    assert len(kube.events("noisy")) == 25


@pytest.fixture(scope="module")
def shell(module_kube):
    module_kube.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "shell"}, **SLEEPER})
    eventually(lambda: condition(module_kube.get("pod", "shell")).get("status") == "True", timeout=120)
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
    with Relay(urlsplit(module_kube.server).port) as relay:
        path = tmp_path / "config"
        path.write_text(
            module_kube.kubeconfig.read_text().replace(module_kube.server, f"https://127.0.0.1:{relay.port}")
        )
        with Driver(module_kube.namespace, path) as driver:
            (silent,) = driver.begin({"do": "exec", "pod": "shell", "command": ["sh", "-c", ">/began; sleep 600"]})
            eventually(lambda: run(shell, "ls", "/began")["code"] == 0)
            relay.freeze()
            began = time.monotonic()
            assert run(shell, "sleep", "32")["outcome"] == "exited" and time.monotonic() - began >= 32
            assert silent.result(60)["outcome"] == "lost"
