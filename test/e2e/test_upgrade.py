"""Version 0.1.0 and this one side by side, under load: an upgrade, and then a rollback."""

import datetime
import itertools
import threading

import pytest

from harness import dig, eventually, rooms_pool
from harness.released import released_binary
from harness.traffic import steady_traffic

IDLE = datetime.timedelta(seconds=8)
OPEN = {"env": [{"name": "ROOMS_OPEN", "value": "1"}]}
POOLS = ["built", "plain"]


def recorded_ages(kube, key):
    now = datetime.datetime.now(datetime.UTC)
    resources = (kube.get("kr", f"{pool}.{key}") for pool in POOLS)
    times = (item["metadata"]["annotations"]["berth.dev/last-active"] for item in resources)
    return [now - datetime.datetime.fromisoformat(time) for time in times]


def pods_of(kube):
    return {(pod["metadata"]["uid"], dig(pod, "status.containerStatuses.0.restartCount")) for pod in kube.list("pods")}


@pytest.mark.timeout(600)
def test_keys_keep_their_pods_and_epochs_through_an_upgrade_and_a_rollback(kube, berth, launcher):
    old, new = launcher(kube), berth
    old.binary = released_binary("0.1.0")
    keys = {"idleTimeout": f"{IDLE.seconds}s"}
    kube.create(rooms_pool("built", keys=keys))
    kube.create(rooms_pool("plain", OPEN, keys=keys | {"construct": None}))
    controller, gateways, paths = old.controller(), [old.gateway()], []
    turns, routing = itertools.count(), threading.Lock()

    def visit():
        with routing:  # as a Service would, it sends nothing to a gateway that is about to stop
            turn = next(turns)
            path = paths[turn % len(paths)]
            answer = gateways[turn // len(paths) % len(gateways)].get(path)
        return path, answer.status, answer.headers["Berth-Instance"], answer.headers["Berth-Epoch"]

    def add_key():
        """Every gateway serves it at once, whichever version bound it."""
        fresh = [f"/{kube.namespace}/{pool}/key-{len(paths)}/" for pool in POOLS]
        for path in fresh:
            answers = [gateway.get(path) for gateway in reversed(gateways)]
            assert {(answer.status, answer.headers["Berth-Epoch"]) for answer in answers} == {
                (200, answers[0].headers["Berth-Epoch"])
            }
        with routing:
            paths.extend(fresh)

    def retire_first_gateway():
        with routing:
            leaving = gateways.pop(0)
        leaving.stop()

    def hand_over(to):
        successor = to.controller()
        controller.stop()
        add_key()
        return successor

    add_key()
    pods = pods_of(kube)
    with steady_traffic(visit, pause=0.02) as answers:
        gateways.append(new.gateway())
        add_key()
        controller = hand_over(new)
        gateways.append(new.gateway("--batch-activity"))
        retire_first_gateway()
        retire_first_gateway()
        eventually(lambda: min(recorded_ages(kube, "key-0")) > IDLE, "only batches to keep the first key awake")

        gateways.append(new.gateway())
        retire_first_gateway()
        eventually(lambda: all(max(recorded_ages(kube, f"key-{n}")) < IDLE / 2 for n in range(0, len(paths), 2)))
        gateways.append(old.gateway())
        controller = hand_over(old)
        retire_first_gateway()
        seen = len(answers)
        eventually(lambda: len(answers) > seen + 2 * len(paths))

    assert sorted(answer[:2] for answer in set(answers)) == [(path, 200) for path in sorted(paths)]
    assert pods_of(kube) == pods
