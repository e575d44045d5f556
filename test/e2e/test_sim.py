"""The simulation as a tool: it replays, its users are ones that the real API server takes, and it can say no."""

import json
import subprocess

import pytest

from harness import ROOT
from harness.process import BINARY


def sim(*flags):
    return subprocess.run([BINARY.with_name("sim"), *flags], cwd=ROOT, capture_output=True, check=False)


def test_a_seed_gives_the_same_trace_byte_for_byte():
    first, again, other = (sim("--seed", seed, "--trace").stdout for seed in ("3", "3", "4"))
    assert first == again != other
    assert b" FAULT " in first and b" begins request " in first and first.endswith(b"1 passed, 0 failed\n")


def test_a_trace_does_not_change_the_run():
    traced, plain = (sim("--seed", "3", *flags).stdout.splitlines() for flags in (["--trace"], []))
    assert traced[-2] == plain[0] and plain[0].startswith(b"the dice end at ")


def test_the_real_server_takes_what_simulated_users_write(kube):
    specs, kinds = {}, {"Pool", "KeyedResource", "Task", "CycleJob"}
    # Which seed has which kinds changes with the source.
    for first in range(1, 40, 4):
        for item in map(json.loads, sim("--seeds", f"{first}-{first + 3}", "--objects").stdout.splitlines()[:-1]):
            # One Task of each shape is enough.
            shape = sorted(item["spec"]) if item["kind"] == "Task" else item["spec"]
            specs[item["kind"], json.dumps(shape)] = item
        if first > 1 and {kind for kind, _ in specs} == kinds:
            break
    assert {kind for kind, _ in specs} == kinds
    for item in specs.values():
        manifest = {name: item[name] for name in ("apiVersion", "kind", "spec")}
        created = kube.create(manifest | {"metadata": {"name": item["metadata"]["name"]}}, dry_run=True)
        assert created["spec"] == item["spec"]


def test_a_run_that_reaches_too_little_fails():
    result = sim("--seed", "1", "--coverage")
    assert result.returncode == 1 and result.stdout.endswith(b"1 passed, 1 failed\n")


@pytest.mark.parametrize("seeds", ["", "x", "5-1", "1-", "-3", "1,,2", "1-2-3"])
def test_a_bad_list_of_seeds_is_refused(seeds):
    result = sim("--seeds", seeds)
    assert result.returncode == 2 and b"is not a list of seeds" in result.stderr
