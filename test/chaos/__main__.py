"""One run: set up, drive and disturb, let it settle, and judge."""

import argparse
import contextlib
import dataclasses
import json
import random
import shutil
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Cluster, Launcher, dig, eventually, keyed_resource
from harness.volumes import spare_claims

from . import checks
from .mayhem import SERIES
from .traffic import CLIENTS, visit
from .world import World

SETTLE_LIMIT = 150


def say(text):
    print(f"chaos: {text}", flush=True)


def drive(world, seed, seconds):
    over = threading.Event()
    jobs = CLIENTS + SERIES
    with ThreadPoolExecutor(len(jobs)) as threads:
        running = [threads.submit(job, world, random.Random(f"{seed} {i}"), over) for i, job in enumerate(jobs)]
        try:
            time.sleep(seconds)
        finally:
            over.set()
    for job in running:
        job.result()


def settle(world):
    kube, calm_since = world.kube, time.time()

    def cycles_run():
        logs = "".join(log.read_text()[-4000:] for log in world.journal.glob("plain-*"))
        lines = [json.loads(line) for line in logs.splitlines() if line.startswith('{"time') and line.endswith("}")]
        return len({line["job"] for line in lines if "job" in line and line["time"] / 1000 > calm_since})

    def census():
        pools = [pod["metadata"]["labels"]["berth.dev/pool"] for pod in kube.list("pods")]
        return {name: pools.count(name) for name in pools if name != "plain"}

    goals = {
        "a new key is served": (lambda: visit(world, random, "shared", "shared-last"), "200"),
        "both cycle jobs run": (cycles_run, 2),
        "every Task ends": (
            lambda: {dig(t, "status.phase") for t in kube.list("btask")} - {"Succeeded", "Failed"},
            set(),
        ),
        "keys close, and the one that a user made stays": (
            lambda: [(dig(item, "spec.key"), dig(item, "status.phase")) for item in kube.list("kr")],
            [("shared-kept", "Released")],
        ),
        "no pod is left over": (census, {"fixed": 5, "disk": 1}),
        "no spare's claim is left over": (lambda: len(spare_claims(kube)), 1),
    }
    deadline = time.monotonic() + SETTLE_LIMIT
    for what, (probe, wanted) in goals.items():
        try:
            eventually(probe, what, equals=wanted, timeout=max(1, round(deadline - time.monotonic())))
        except AssertionError as failure:
            world.history.unsettled.append(str(failure))


def save(world, directory):
    shutil.copytree(world.journal, directory / "pods", dirs_exist_ok=True)
    for name, process in world.processes.items():
        shutil.copy(process.log_file, directory / f"{name}.log")
        to_wall = time.time() - time.monotonic()
        requests = world.proxies[name].requests
        lines = (f"{r.at + to_wall:.3f} {r.status} {r.method} {r.target} {r.body.decode()}\n" for r in requests)
        (directory / f"{name}.requests").write_text("".join(lines))
    timeline = sorted(world.history.harms + world.history.visits, key=lambda entry: entry.begin)
    (directory / "timeline").write_text("".join(f"{json.dumps(dataclasses.asdict(entry))}\n" for entry in timeline))
    say(f"the logs and the timeline are in {directory}")


def run(options, stack):
    cluster = Cluster.current()
    cluster.install_crds()
    journal = Path(
        stack.enter_context(tempfile.TemporaryDirectory(prefix="berth-journal-", ignore_cleanup_errors=True))
    )
    journal.chmod(0o777)
    kube = stack.enter_context(cluster.namespace("chaos"))
    pod_events = stack.enter_context(kube.watch("pods"))
    proxies = stack.enter_context(contextlib.ExitStack())
    world = World(kube, stack.enter_context(Launcher(kube)), proxies, journal, options.broken)
    found = ["unfinished"]
    try:
        world.populate()
        kube.create(keyed_resource("shared", "shared-kept"))
        say(f"seed {options.seed}: {options.seconds} s of faults in {kube.namespace}")
        drive(world, options.seed, options.seconds)
        if not options.broken:
            say("letting it settle")
            settle(world)
        history = world.collect(pod_events)
        if options.broken:
            history.submitted.clear()
        found = checks.violations(history)
    finally:
        if options.keep or (found and not options.broken):
            save(world, options.keep or Path(tempfile.mkdtemp(prefix="berth-chaos-")))
    evidence = checks.evidence(history)
    say(f"{len(history.harms)} faults, " + ", ".join(f"{count} {what}" for what, count in evidence.items()))
    for name in checks.CHECKS:
        lines = [line for guarantee, line in found if guarantee == name]
        say(f"{name} {f'is violated {len(lines)} times' if lines else 'holds'}")
        print("".join(f"    {line}\n" for line in lines[:8]), end="")
    missing = [what for what, count in evidence.items() if not count]
    if missing:
        say(f"the run was too short to judge: it had no {', '.join(missing)}")
    return bool(found or missing)


def main():
    parser = argparse.ArgumentParser(prog="hack/chaos")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--seed", type=int, default=random.randrange(1, 10**6))
    parser.add_argument("--break", dest="broken", choices=["leadership", "keep-alives"])
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        return run(options, stack)


sys.exit(main())
