"""The API client and Events, against the real API server and under the proxy's faults."""

import pytest

from harness import eventually
from harness.driver import Driver, config_map
from harness.loopback import ApiRelay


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
    relay = cleanup.enter_context(ApiRelay(kube, tmp_path))
    driver = cleanup.enter_context(Driver(kube.namespace, relay.kubeconfig))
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

    def answered():
        """On a busy machine the patience may end before the first answer."""
        return (answer := driver.send("get", "a", patience=700))["message"].startswith("HTTP") and answer

    answer = eventually(answered)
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
    eventually(lambda: len(kube.events("noisy")) >= 25)
    assert len(kube.events("noisy")) == 25
