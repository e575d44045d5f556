"""Everything changes at once under clients that come and go: no answer goes astray, and nothing is left over."""

import contextlib
import random
import threading
import time

from harness import ApiError, eventually, in_parallel
from harness.http1 import connect, message
from harness.stage import Stage, held, in_flight

KEYS = ["a", "b", "c", "d"]
SECONDS = 8


def mirror(call):
    call.answer(call.body())


ROUTES = {
    "/": mirror,
    "/passive": mirror,
    "/slow": lambda call: time.sleep(0.1) or mirror(call),
    "/drop": lambda _: True,
}


def test_churn(kube, berth):
    limits = {"holdTimeout": "300ms", "maxHeld": 6, "maxConcurrency": 2, "passivePaths": [{"prefix": "/passive"}]}
    gateway = berth.gateway("--access-log")
    stop = threading.Event()
    apps = {"keyed": [], "plain": []}

    def make_pool(name):
        if name == "keyed":
            stage.keyed_pool(name, gateway=limits, keys={"idleTimeout": "1s"})
        else:
            stage.pool(name, gateway=limits)
        apps[name] = []
        add_instance(name)

    def add_instance(name, listening=True):
        app = stage.instance(name, listening=listening, routes=ROUTES)
        apps[name] = [*apps[name][-2:], app]

    def disturb(chance):
        name, key = chance.choice(list(apps)), chance.choice(KEYS)
        app = chance.choice(apps[name])

        def bind():
            if stage.resource(key, "keyed"):
                stage.bind(key, chance.choice(apps["keyed"]), "keyed", chance.randrange(1, 1000), create=False)

        actions = {
            bind: 12,
            lambda: stage.set_status(key, "keyed", phase="Closing"): 1,
            lambda: stage.set_status(key, "keyed", phase="Pending", reason="ConstructFailed"): 1,
            lambda: kube.delete("kr", f"keyed.{key}"): 1,
            lambda: add_instance(name, listening=chance.random() < 0.8): 4,
            lambda: stage.drain(app): 1,
            lambda: kube.delete("pod", app.name, grace=0): 1,
            app.close: 1,
            lambda: kube.patch("pool", name, {"spec": {"gateway": {"maxConcurrency": chance.randrange(4)}}}): 1,
            lambda: kube.delete("pool", name) or make_pool(name): 0.5,
        }
        with contextlib.suppress(ApiError):
            chance.choices(list(actions), list(actions.values()))[0]()

    def use(chance):
        statuses = set()
        while not stop.is_set():
            with connect(gateway) as client:
                for _ in range(4):
                    pool_path = chance.choice(["plain", f"keyed/{chance.choice(KEYS)}"])
                    path = f"/{kube.namespace}/{pool_path}{chance.choice(['/', '/', '/slow', '/drop', '/passive'])}"
                    body = str(chance.random()) * chance.choice([1, 1, 10_000])
                    method = chance.choice(["PUT", "POST"])
                    text = message(path, f"Content-Length: {len(body)}", method=method, body=body)
                    if chance.random() < 0.2:
                        client.send(text[: chance.choice([len(text), chance.randrange(len(text))])])
                        break
                    try:
                        answer = client.send(text).response()
                    except ConnectionError:  # cut in the middle, as its binding ended
                        break
                    statuses.add(answer.status)
                    assert answer.text == body if answer.status == 200 else answer.json()["reason"], answer.text[:200]
                    if answer.headers["Connection"]:
                        break
                    time.sleep(0.02)
        return statuses

    def direct(chance):
        try:
            until = time.monotonic() + SECONDS
            while time.monotonic() < until:
                disturb(chance)
                time.sleep(0.03)
        finally:
            stop.set()
        return set()

    with Stage(kube) as stage:
        for name in apps:
            make_pool(name)
        seen = in_parallel(lambda seed: (use if seed else direct)(random.Random(seed)), range(13))
    assert {200, 502} <= set().union(*seen) <= {200, 404, 429, 502, 503, 504}
    eventually(lambda: [count(gateway, name) for name in apps for count in (held, in_flight)], equals=[0] * 4)
    eventually(lambda: gateway.metric("berth_gateway_connections"), equals=0)
