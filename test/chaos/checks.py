"""Each check yields one line for each violation. An excuse is an edge that docs/guarantees.md states."""

import collections
import itertools
import math

from harness.instances import claims

from .history import pool_of

# The pods' logs count whole milliseconds.
TICK = 0.002
# Harms that leave a pod its grace period.
ORDERLY = ("delete", "evict", "drain")


def grouped(items, key):
    groups = collections.defaultdict(list)
    for item in sorted(items, key=lambda item: item.begin):
        groups[key(item)].append(item)
    return groups.items()


def calls(history, kind):
    return [call for call in history.calls if call.call == kind]


def idle_timeout(history, name):
    return float(history.pools[pool_of(name)].get("keys", {}).get("idleTimeout", "0s").removesuffix("s"))


def has_close_window(history, pool):
    return history.pools[pool].get("keys", {"closeWindow": "0s"}).get("closeWindow") != "0s"


def one_owner(history):
    for key, tenures in grouped(history.tenures, lambda tenure: tenure.key):
        for old, new in itertools.pairwise(tenures):
            if new.begin < old.end - TICK:
                yield f"{key} was constructed on {new.pod} at {new.begin}, while {old.pod} had it until {old.end}"
            if new.epoch <= old.epoch:
                yield f"{key} went from epoch {old.epoch} on {old.pod} to {new.epoch} on {new.pod} at {new.begin}"


def no_second_tenant(history):
    for pod, used in grouped((call for call in history.calls if call.key), lambda call: call.pod):
        keys = sorted({call.key for call in used})
        if len(keys) > 1 and not history.pools[pool_of(pod)].get("reuse"):
            yield f"the single-use {pod} had the keys {keys}"


def no_surplus_pod(history):
    live, reported = collections.defaultdict(set), set()
    for event in history.pod_events:
        metadata = event["object"]["metadata"]
        name, pool = metadata["name"], pool_of(metadata["name"])
        scaling = history.pools[pool]["scaling"]
        leaving = "deletionTimestamp" in metadata or metadata["labels"].get("berth.dev/state") == "draining"
        (live[pool].discard if leaving or event["type"] == "DELETED" else live[pool].add)(name)
        # A rollout or a drain makes a new pod before it takes an old one away.
        excess = history.harmed(f"template {pool}", 0, math.inf) or history.harmed(
            f"{pool}-", 0, math.inf, by=("drain",)
        )
        limit = scaling["maxInstances"] + excess
        if len(live[pool]) > limit and pool not in reported:
            reported.add(pool)
            yield f"{pool} had {len(live[pool])} pods, and may have {limit}: {sorted(live[pool])}"


def no_overfull_instance(history):
    for pod, tenures in grouped(history.tenures, lambda tenure: tenure.pod):
        most = max(sum(other.begin <= one.begin < other.end for other in tenures) for one in tenures)
        if most > history.pools[pool_of(pod)]["keys"]["perInstance"]:
            yield f"{pod} held {most} keys at once"
    for pod in (event["object"] for event in history.pod_events):
        name = pod["metadata"]["name"]
        if len(claims(pod)) > history.pools[pool_of(name)].get("keys", {}).get("perInstance", 0):
            yield f"{name} listed {len(claims(pod))} claims"


def attempts_run_once(history):
    started = [call for call in calls(history, "task") if call.method == "POST"]
    for (task, attempt), runs in grouped(started, lambda call: (call.task, call.attempt)):
        if len(runs) > 1:
            yield f"attempt {attempt} of {task} ran on {[run.pod for run in runs]}"


def cycles_keep_order(history):
    for job, runs in grouped(calls(history, "cycle"), lambda call: call.job):
        for old, new in itertools.pairwise(runs):
            if new.serial < old.serial or (new.serial > old.serial and new.begin < old.end - TICK and old.status):
                yield f"{job} began cycle {new.serial} at {new.begin}, and cycle {old.serial} ended at {old.end}"
        for (serial, pod), same in grouped(runs, lambda call: (call.serial, call.pod)):
            if len(same) > 1:
                yield f"cycle {serial} of {job} called {pod} {len(same)} times"


def busy_is_safe(history):
    for pod, deleted in history.deletions:
        if history.harmed(pod, 0, deleted):
            continue
        for tenure in history.tenures:
            # The pods on one volume have one name, so a later tenure there is another pod's.
            if tenure.pod == pod and tenure.end > deleted + TICK and not history.restarted(pod, deleted, tenure.begin):
                yield f"{pod} was deleted at {deleted} with the key {tenure.key}"
        for call in history.calls:
            # A call that its sender gave up is not in flight, though the pod may notice that late.
            late = call.pod == pod and call.end > deleted + TICK and call.status
            if late and not history.restarted(pod, deleted, call.begin):
                yield f"{pod} was deleted at {deleted} with a {call.call} in flight until {call.end}"


def judged_stops(history):
    """Tenures on a pod that was stopped while a controller could call `close`."""
    for tenure in history.tenures:
        stopped = history.harmed(tenure.pod, tenure.begin, tenure.end, by=ORDERLY)
        crashed = history.harmed(tenure.pod, tenure.begin, tenure.end, by=("crash",))
        leaderless = history.harmed("controller", tenure.end - 25, tenure.end, by=("kill", "freeze"))
        could_close = has_close_window(history, pool_of(tenure.pod)) and not leaderless
        if stopped and not crashed and (tenure.closed_at <= tenure.end or could_close):
            yield tenure


def stops_are_orderly(history):
    for tenure in judged_stops(history):
        if tenure.closed_at > tenure.end:
            yield f"{tenure.pod} stopped at {tenure.end} without a close for {tenure.key}"


def judged_closes(history):
    """Tenures that nothing but idleness can have closed, each with its last request."""
    requests = dict(grouped(calls(history, "request"), lambda call: (call.key, call.epoch)))
    for tenure in history.tenures:
        served = [call for call in requests.get((tenure.key, tenure.epoch), []) if call.status == 200]
        if not served or tenure.closed_at > tenure.end or history.harmed(tenure.pod, 0, tenure.closed_at):
            continue
        last = max(served, key=lambda call: call.end)
        # A gateway that died or could not write loses the activity that it had yet to record.
        gateway_harmed = history.harmed(last.query.rpartition("via=")[2], last.begin, tenure.closed_at)
        if not gateway_harmed and not history.harmed(f"key {tenure.key} ", 0, tenure.closed_at):
            yield tenure, last


def idle_means_idle(history):
    for tenure, last in judged_closes(history):
        if tenure.closed_at - last.end < idle_timeout(history, tenure.pod) - 0.05:
            yield f"{tenure.key} closed at {tenure.closed_at}, {tenure.closed_at - last.end:.2f} s after a request"


def requests_are_served(history):
    for visit in history.visits:
        # A late cache sends requests to a lost pod, or to the binding of a deleted key, for a little longer.
        window = (visit.begin - 5, visit.end)
        # An app without a close window gets SIGTERM at once, and does not finish its requests.
        excused = (
            history.harmed(visit.gateway, *window)
            or history.harmed(
                f"{visit.pool}-", *window, by=("crash",) if has_close_window(history, visit.pool) else None
            )
            or history.harmed(f"key {visit.key} ", *window)
        )
        if visit.outcome != "200" and not excused:
            yield f"a request to {visit.key or visit.pool} via {visit.gateway} at {visit.begin} got {visit.outcome}"


def tasks_end_truly(history):
    succeeded = {(call.task.rpartition("/")[2], call.attempt) for call in calls(history, "task") if call.status == 200}
    for name in history.submitted:
        status = history.tasks.get(name, {})
        if status.get("phase") not in ("Succeeded", "Failed"):
            yield f"the Task {name} did not end: {status}"
        elif status["phase"] == "Succeeded" and (name, status["attempts"]) not in succeeded:
            yield f"the Task {name} says that attempt {status['attempts']} succeeded, and no pod does"
        elif status["phase"] == "Succeeded" and not status.get("result", "").endswith(name):
            yield f"the Task {name} has the result {status.get('result')!r}"


def everything_settles(history):
    yield from history.unsettled


def volumes_are_own(history):
    homes = collections.defaultdict(set)
    for disk, mounts in grouped(history.mounts, lambda mount: mount.disk):
        keys = set().union(*(mount.keys for mount in mounts))
        if len(keys) > 1:
            yield f"the disk {disk} had the keys {sorted(keys)}"
        for key in keys:
            homes[key].add(disk)
        for old, new in itertools.pairwise(mounts):
            if new.begin < old.end - TICK:
                yield f"{new.pod} started on the disk {disk} at {new.begin}, while {old.pod} had it until {old.end}"
    owners = [claim["metadata"].get("annotations", {}).get("berth.dev/key") for claim in history.claims]
    for key, disks in homes.items():
        if len(disks) > 1 or owners.count(key) != 1:
            yield f"{key} ran on {len(disks)} disks, and has {owners.count(key)} claims"


CHECKS = {
    "G1": [one_owner],
    "G2": [no_second_tenant],
    "G3": [no_surplus_pod, no_overfull_instance, attempts_run_once, cycles_keep_order],
    "G4": [busy_is_safe, stops_are_orderly],
    "G5": [idle_means_idle, requests_are_served],
    "G6": [tasks_end_truly],
    "G9": [everything_settles],
    "G11": [volumes_are_own],
}


def violations(history):
    return [(name, line) for name, checks in CHECKS.items() for check in checks for line in check(history)]


def evidence(history):
    """How much the checks had to look at."""
    return {
        "requests served": sum(visit.outcome == "200" for visit in history.visits),
        "bindings": len(history.tenures),
        "idle closes judged": len(list(judged_closes(history))),
        "pod deletions judged": len({pod for pod, at in history.deletions if not history.harmed(pod, 0, at)}),
        "keys of stopped pods judged": len(list(judged_stops(history))),
        "starts on a used disk": len(history.mounts) - len({mount.disk for mount in history.mounts}),
        "task attempts": len(calls(history, "task")),
        "cycle calls": len(calls(history, "cycle")),
    }
