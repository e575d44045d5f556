"""An informer of a kind without namespaces, which the account may not be allowed to read."""

from harness import consistently, eventually

NODES = {"plural": "nodes", "namespace": None, "selector": None, "optional": True}


def test_an_optional_kind_tells_its_refusal_quietly_and_can_be_started_again(kube, proxy, driver):
    for verb in ("list", "watch"):
        with proxy.refuse(403, "Forbidden", f"cannot {verb} nodes", verb=verb) as refusal:
            driver.do("inform", **NODES)
            eventually(lambda: driver.do("state")["refusal"], equals=f"cannot {verb} nodes")
            consistently(lambda: refusal.hits, equals=1, duration=1)
            driver.do("uninform")
    assert len(driver.log) == 2 and all('"info"' in line.lower() for line in driver.log)
    assert "berth_cache_objects{" not in driver.do("metrics")["metrics"]

    driver.inform(**NODES)
    assert driver.do("wait").get("failure") is None
    assert set(driver.objects()) == {node["metadata"]["name"] for node in kube.list("nodes")} != set()


def test_a_refusal_ends_when_the_right_is_granted(proxy, driver):
    with proxy.refuse(403, "Forbidden", "cannot list"):
        driver.do("inform")
        eventually(lambda: driver.do("state")["refusal"], equals="cannot list")
    eventually(lambda: driver.do("state").get("refusal"), equals=None)
