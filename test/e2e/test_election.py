"""The election by itself. test_faults.py shows it in the whole program."""

import signal

import pytest

from harness import consistently, eventually
from harness.driver import Driver
from harness.fault_proxy import FaultProxy


@pytest.fixture
def candidate(kube, cleanup):
    def start():
        proxy = cleanup.enter_context(FaultProxy(kube))
        driver = cleanup.enter_context(Driver(kube.namespace, proxy.kubeconfig))
        return driver, proxy

    return start


def terms(driver):
    """The number that it was handed at each election, with "deposed" and "resigned" in between."""
    return driver.do("state")["terms"]


def test_a_standby_only_watches_and_inherits_on_release(kube, candidate):
    (first, first_proxy), (second, proxy) = candidate(), candidate()
    lost = first_proxy.lose_answers(verb="create", times=1)
    first.do("elect")
    eventually(lambda: terms(first), equals=[0])
    second.do("elect")
    eventually(lambda: len(first_proxy.seen(verb="patch", status=200)) >= 3 and proxy.seen(verb="watch"))
    assert lost.hits == 1 and [request.verb for request in proxy.requests] == ["get", "watch"]

    assert not first.do("resign")["leading"]
    eventually(lambda: terms(second), equals=[1], timeout=12)
    eventually(lambda: terms(first)[-1], equals="resigned")
    assert kube.get("lease", "test")["spec"]["leaseTransitions"] == 1


def test_a_leader_that_is_cut_off_stops_before_the_next_begins_and_can_return(candidate):
    (first, proxy), (second, _) = candidate(), candidate()
    first.do("elect")
    eventually(lambda: terms(first))
    second.do("elect")
    with proxy.hold(verb="patch"):
        eventually(lambda: terms(second), equals=[0])
        assert terms(first)[1:] == ["deposed"]
    consistently(lambda: first.do("state")["leading"], equals=False, duration=1)
    second.do("resign")
    eventually(lambda: terms(first)[2:], equals=[1])


def test_a_standby_may_see_its_own_write_before_the_answer(candidate):
    (first, _), (second, proxy) = candidate(), candidate()
    first.do("elect")
    eventually(lambda: terms(first))
    second.do("elect")
    eventually(lambda: proxy.seen(verb="watch", status=200))
    with proxy.hold_answers(verb="patch"):
        first.do("resign")
        eventually(lambda: proxy.seen(verb="patch", status=200))
        consistently(lambda: terms(second), equals=[], duration=0.4)
    eventually(lambda: terms(second), equals=[1])


def test_a_candidate_that_never_led_hands_on_nothing_of_its_own(kube, candidate):
    (first, proxy), (second, _) = candidate(), candidate()
    with proxy.hold_answers(verb="create"):
        first.do("elect")
        eventually(lambda: kube.get("lease", "test"))
        first.do("resign")
    eventually(lambda: terms(first), equals=["resigned"])
    second.do("elect")
    eventually(lambda: terms(second), equals=[0])


def test_a_lone_leader_that_was_frozen_begins_a_new_term(kube, candidate):
    driver, _ = candidate()
    driver.do("elect")
    eventually(lambda: terms(driver))
    driver.process.send_signal(signal.SIGSTOP)
    consistently(lambda: kube.get("lease", "test")["spec"]["holderIdentity"], duration=10.5)
    (state,) = driver.begin({"do": "state"})
    driver.process.send_signal(signal.SIGCONT)
    assert not state.result(60)["leading"] or "deposed" in state.result()["terms"]
    eventually(lambda: terms(driver)[1:], equals=["deposed", 0])


def test_deleting_the_lease_makes_no_second_leader(kube, candidate):
    (first, _), (second, proxy) = candidate(), candidate()
    first.do("elect")
    eventually(lambda: terms(first))
    second.do("elect")
    eventually(lambda: proxy.seen(verb="watch", status=200))
    kube.delete("lease", "test")
    eventually(lambda: len(terms(first)), equals=3)
    assert terms(second) == [] and not proxy.seen(verb="write")
