"""The clients. Each is a function of the world, a source of chance and the event that ends the run."""

import http.client
import itertools
import time

from harness.pools import berth_object

from .history import Visit
from .world import GATEWAYS, IDLE_TIMEOUT


def visit(world, chance, pool, key="", delay=0):
    gateway = chance.choice(GATEWAYS)
    path = "/".join(filter(None, (world.kube.namespace, pool, key)))
    begin = time.time()
    try:
        answer = world.processes[gateway].get(f"/{path}/?delay={delay}&via={gateway}")
        outcome = "200" if answer.status == 200 else f"{answer.status} {answer.text.strip()}"
    except (OSError, http.client.HTTPException) as error:
        outcome = repr(error)
    world.history.visits.append(Visit(pool, key, gateway, begin, time.time(), outcome))
    return outcome


def returning_user(key):
    """Comes back soon, or just as the key closes, or after that. Some requests outlast the idle timeout."""

    def client(world, chance, over):
        while not over.wait(
            chance.choice([0.2, 0.5, 1, 2, IDLE_TIMEOUT + chance.uniform(-0.1, 0.1), IDLE_TIMEOUT + 3])
        ):
            visit(world, chance, "shared", key, chance.choice([0] * 15 + [300] * 4 + [IDLE_TIMEOUT * 1000 + 1000]))

    return client


def passing_users(world, chance, over):
    for number in itertools.count():
        for _ in range(2):
            visit(world, chance, "single", f"single-{number}")
        if over.wait(chance.uniform(2, 5)):
            return


def user_with_files(key):
    def client(world, chance, over):
        while not over.is_set():
            visit(world, chance, "disk", key)
            over.wait(chance.choice([1, IDLE_TIMEOUT + chance.uniform(-0.1, 1), IDLE_TIMEOUT + 3]))

    return client


def wave(world, chance, over):
    """One of several clients that are busy and quiet at the same times, so that the pool grows and shrinks."""
    while not over.wait(0.1):
        if time.time() % 25 < 5:
            visit(world, chance, "plain", delay=chance.choice([200, 1500]))


def submitter(world, chance, over):
    while not over.wait(chance.uniform(0.1, 0.7)):
        name = f"task-{len(world.history.submitted)}"
        payload = f"?delay={chance.choice([0, 100, 1000])}\n{name}"
        spec = {"pool": "plain", "payload": payload, "retries": chance.choice([0, 2])}
        world.kube.create(berth_object("Task", name, spec))
        world.history.submitted.append(name)


SHARED_KEYS = [f"shared-{number}" for number in range(12)]
DISK_KEYS = [f"disk-{number}" for number in range(3)]
# Two clients for some keys, so that gateways race for them.
CLIENTS = [*map(returning_user, SHARED_KEYS + SHARED_KEYS[:4]), passing_users, *[wave] * 6, submitter]
CLIENTS += map(user_with_files, DISK_KEYS + DISK_KEYS[:1])
