"""Metrics, alerts and the dashboard are well-formed, and the manual lists exactly those that exist."""

import json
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


def test_the_dashboards_queries_parse_and_use_real_metrics_and_labels(tmp_path):
    dashboard = json.loads((ROOT / "manifests/monitoring/dashboard.json").read_text())
    variables = dashboard["templating"]["list"]
    panels = [panel for panel in dashboard["panels"] if panel["type"] != "row"]
    queries = [(target["expr"], target["legendFormat"]) for panel in panels for target in panel["targets"]]
    for variable in (variable for variable in variables if variable["type"] == "query"):
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        queries.append((f"count by ({label}) ({selector})", ""))

    for query, legend in queries:
        assert set(re.findall(r"\$([a-z]+)", query)) <= {variable["name"] for variable in variables}, query
        grouped = set(re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query))))
        assert set(re.findall(r"{{(\w+)}}", legend)) <= grouped, query
        selectors = re.findall(r"(berth_\w+)({.*?})?", query)
        assert selectors, query
        for name, matchers in selectors:
            labels = DOCUMENTED[family(name)] | ({"le"} if name.endswith("_bucket") else set())
            assert grouped | set(re.findall(r'(\w+)[=!]~?=?"', matchers)) <= labels, query

    rules = [
        {"record": f"query{n}", "expr": re.sub(r"\$__(rate_interval|range)\b", "5m", query)}
        for n, (query, _) in enumerate(queries)
    ]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    subprocess.run(["promtool", "check", "rules", tmp_path / "rules.yaml"], check=True)
