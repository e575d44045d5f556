"""Metrics and alerts are well-formed, and the manual lists exactly those that exist."""

import re
import subprocess

import yaml

from harness import ROOT, eventually, keyed_pool
from harness.work import cycle_job, run_task

MANUAL = (ROOT / "docs/observability.md").read_text()
ALERTS = (ROOT / "manifests/monitoring/alerts.yaml").read_text()
DOCUMENTED = {
    name: set(re.findall(r"\w+", labels)) for name, labels in re.findall(r"^\| `(berth_\w+)` \|(.*?)\|", MANUAL, re.M)
}


def family(series):
    name = series.partition("{")[0]
    return name if name in DOCUMENTED else re.sub("_(bucket|sum|count)$", "", name)


def test_the_metrics_of_a_busy_process_pass_promtool_and_have_the_documented_labels(kube, berth):
    handler = {"exec": {"command": ["true"]}}
    kube.create(keyed_pool(keys={"construct": handler}, tasks={"handlers": [{"name": "run", **handler}]}))
    process = berth.run()
    assert process.get(f"/{kube.namespace}/web/secret-key/").status == 200
    assert process.get(f"/{kube.namespace}/nothing/").status == 404
    run_task(kube, "once", pool="web", key="secret-key")
    kube.create(cycle_job("tick", pool="web", key="secret-key", delay="1h"))
    eventually(lambda: process.metric("berth_cycles_total"))

    text = process.admin("/metrics").text
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    assert "secret-key" not in text
    for series in process.metrics():
        assert set(re.findall(r'(\w+)="', series)) - {"le"} == DOCUMENTED[family(series)], series


def test_the_manual_lists_every_metric_in_the_code():
    folders = ["base", "kube", "informer", "api", "controller", "gateway", "cmd"]
    code = "".join(file.read_text() for folder in folders for file in (ROOT / folder).rglob("*.c"))
    assert set(DOCUMENTED) == set(re.findall(r'struct metric \w+ = \{\s*"(\w+)"', code))


def test_alerts_pass_their_tests_and_use_real_metrics():
    tests = ROOT / "test/e2e/alerts_test.yaml"
    subprocess.run(["promtool", "test", "rules", tests], check=True)
    assert {family(name) for name in re.findall(r"berth_\w+", ALERTS)} <= set(DOCUMENTED)
    for rule in yaml.safe_load(ALERTS)["groups"][0]["rules"]:
        assert f"alertname: {rule['alert']}\n" in tests.read_text() and f"`{rule['alert']}`" in MANUAL
