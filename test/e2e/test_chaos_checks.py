"""Each check of hack/chaos can fail: on a made-up history, and in a real run with a safeguard taken away."""

import json
import re
import subprocess
import sys

import pytest

from harness import ROOT

sys.path.append(str(ROOT / "test"))
from chaos import checks
from chaos.history import Harm, History, Visit

KEYS = {"perInstance": 1, "idleTimeout": "5s"}
POOLS = {"a": {"keys": KEYS, "reuse": True, "scaling": {"maxInstances": 1}}, "once": {"keys": KEYS}}


def call(pod, kind, begin, end=None, **fields):
    common = {"pod": pod, "call": kind, "id": f"{kind} {begin}", "method": "POST", "query": "via=gateway0", **fields}
    return [
        common | {"event": "begin", "time": begin * 1000},
        common | {"event": "end", "time": (end or begin) * 1000, "status": 200},
    ]


def stay(pod, begin, end, key="k", epoch=1):
    return call(pod, "construct", begin, key=key, epoch=epoch) + call(pod, "close", end, key=key, epoch=epoch)


def on_disk(pod, disk, begin, end, key="k", epoch=1):
    events = [{"event": "disk", "name": disk}, {"event": "start"}]
    lines = [event | {"time": begin * 1000} for event in events] + [{"event": "stop", "time": end * 1000}]
    return [line | {"pod": pod} for line in lines] + stay(pod, begin + 0.1, begin + 0.2, key, epoch)


def claims_for(*keys):
    return {"claims": [{"metadata": {"annotations": {"berth.dev/key": key}}} for key in keys]}


def judge(lines=(), **facts):
    history = History(POOLS, **facts)
    for pod in {line["pod"] for line in lines}:
        own = sorted((line for line in lines if line["pod"] == pod), key=lambda line: line["time"])
        history.read_log("\n".join(map(json.dumps, own)))
    return [guarantee for guarantee, _ in checks.violations(history)]


def pod_event(name, kind="ADDED"):
    return {"type": kind, "object": {"metadata": {"name": name, "labels": {}}}}


REQUEST = call("a-1", "request", 2, 3, key="k", epoch=1)
FAILED_VISIT = [Visit("a", "k", "gateway0", 10, 11, "502")]
EVICTION = [Harm("evict", "a-1", 5, 6)]
UNCLOSED = call("a-1", "construct", 1, key="k", epoch=1) + [{"pod": "a-1", "event": "stop", "time": 8000}]
SUCCESS = {"t": {"phase": "Succeeded", "attempts": 1, "result": "t"}}
CASES = {
    "a key moves in good order": ([], stay("a-1", 1, 8) + REQUEST + stay("a-2", 9, 10, epoch=2), {}),
    "two owners": (["G1"], stay("a-1", 1, 8) + stay("a-2", 7, 10, epoch=2), {}),
    "an epoch that does not rise": (["G1"], stay("a-1", 1, 8) + stay("a-2", 9, 10), {}),
    "a second tenant": (["G2"], stay("once-1", 1, 2) + stay("once-1", 3, 4, key="other"), {}),
    "an overfull pod": (["G3"], stay("a-1", 1, 4) + stay("a-1", 2, 3, key="other"), {}),
    "a surplus pod": (["G3"], [], {"pod_events": [pod_event("a-1"), pod_event("a-2")]}),
    "a replaced pod": ([], [], {"pod_events": [pod_event("a-1"), pod_event("a-1", "DELETED"), pod_event("a-2")]}),
    "an attempt twice": (["G3"], [x for at in (1, 2) for x in call("a-1", "task", at, task="t", attempt=1)], {}),
    "cycles overlap": (["G3"], call("a-1", "cycle", 1, 3, serial=1) + call("a-2", "cycle", 2, serial=2), {}),
    "a serial falls": (["G3"], call("a-1", "cycle", 1, serial=2) + call("a-1", "cycle", 2, serial=1), {}),
    "a pod deleted with its key": (["G4", "G4"], stay("a-1", 1, 8), {"deletions": [("a-1", 5)]}),
    "an evicted key is closed": ([], stay("a-1", 1, 8), {"harms": EVICTION}),
    "or is not": (["G4"], UNCLOSED, {"harms": EVICTION}),
    "for want of a leader": ([], UNCLOSED, {"harms": [*EVICTION, Harm("kill", "controller0", 4, 5)]}),
    "a request that an eviction cut": (["G5"], [], {"visits": FAILED_VISIT, "harms": [Harm("evict", "a-1", 9, 12)]}),
    "or a crash": ([], [], {"visits": FAILED_VISIT, "harms": [Harm("crash", "a-1", 9, 12)]}),
    "a drain that does not end": (["G9"], [], {"unsettled": ["the drain of node2 did not end"]}),
    "an early close": (["G5"], stay("a-1", 1, 7) + REQUEST, {}),
    "after its gateway died": ([], stay("a-1", 1, 7) + REQUEST, {"harms": [Harm("kill", "gateway0", 4, 5)]}),
    "after the other died": (["G5"], stay("a-1", 1, 7) + REQUEST, {"harms": [Harm("kill", "gateway1", 4, 5)]}),
    "a failed request": (["G5"], [], {"visits": FAILED_VISIT, "harms": [Harm("kill", "controller0", 9, 12)]}),
    "a wake": ([], on_disk("a-1", "d", 1, 2) + on_disk("a-1", "d", 3, 4, epoch=2), claims_for("k")),
    "on an empty disk": (["G11"], on_disk("a-1", "d", 1, 2) + on_disk("a-2", "e", 3, 4, epoch=2), claims_for("k")),
    "beside the old pod": (["G11"], on_disk("a-1", "d", 1, 4) + on_disk("a-2", "d", 3, 5, epoch=2), claims_for("k")),
    "on another's disk": (["G11"], on_disk("a-1", "d", 1, 2) + on_disk("a-2", "d", 3, 4, "j"), claims_for("k", "j")),
    "two claims": (["G11"], on_disk("a-1", "d", 1, 2), claims_for("k", "k")),
    "a lost Task": (["G6"], [], {"submitted": ["t"]}),
    "a made-up success": (["G6"], [], {"submitted": ["t"], "tasks": SUCCESS}),
    "a true success": ([], call("a-1", "task", 1, task="t", attempt=1), {"submitted": ["t"], "tasks": SUCCESS}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_history_is_judged(case):
    violated, lines, facts = CASES[case]
    assert judge(lines, **facts) == violated


def test_a_run_without_leader_election_fails(cluster):
    command = [sys.executable, "-m", "chaos", "--seconds=4", "--seed=1", "--break=leadership"]
    done = subprocess.run(["env", f"PYTHONPATH={ROOT}/test/e2e:{ROOT}/test", *command], capture_output=True, text=True)
    assert done.returncode == 1 and "G3 is violated" in done.stdout, done.stdout + done.stderr


def test_the_guarantees_name_tests_that_exist():
    sources = "".join(file.read_text() for file in (ROOT / "test/e2e").glob("test_*.py"))
    named = re.findall(r"`(\w+_\w+_\w+)`", (ROOT / "docs/guarantees.md").read_text())
    assert len(named) > 30 and [name for name in named if f"def test_{name}(" not in sources] == []
