"""Gateways with the controller and real pods: what counts as activity, the moment of idle close, and rolling."""

import asyncio
import http.client
import random
import threading
import time

import websockets

from harness import dig, eventually, in_parallel, rooms_pool
from harness.work import journal

ONE_POD = {"minInstances": 1, "maxInstances": 1}


def start_rooms(kube, berth, **spec):
    berth.controller()
    kube.create(rooms_pool(scaling=ONE_POD, **spec))
    eventually(lambda: dig(kube.get("pool", "rooms"), "status.ready"))
    return f"/{kube.namespace}/rooms"


def test_a_silent_socket_and_a_slow_stream_outlast_every_timeout(kube, berth):
    path = start_rooms(kube, berth, keys={"idleTimeout": "2s"})
    gateway = berth.gateway(*(f"--{name}-timeout=2s" for name in ("header", "idle", "stall", "answer")))
    for key in ("socket", "stream"):
        assert gateway.get(f"{path}/{key}/").status == 200
    kube.patch("pool", "rooms", {"spec": {"gateway": {"holdTimeout": "2s"}}})

    async def stay_silent():
        async with websockets.connect(f"ws://{gateway.address}{path}/socket/", ping_interval=None) as socket:
            await asyncio.sleep(10)
            await socket.send("still here")
            assert await socket.recv() == "still here"

    answer, _ = in_parallel(
        lambda job: job(),
        [lambda: gateway.get(f"{path}/stream/stream?n=4&every=3400"), lambda: asyncio.run(stay_silent())],
    )
    assert answer.status == 200
    eventually(lambda: kube.list("kr"), equals=[])
    for key in ("socket", "stream"):
        lines = journal(kube, kube.instances("rooms"), key=key)
        began, ended = [line["time"] for line in lines if line["call"] == "request"][-2:]
        closed = next(line["time"] for line in lines if line["call"] == "close" and line["time"] >= began)
        assert ended - began >= 10_000
        # The app logs its end a moment after the gateway may have seen it.
        assert closed - ended >= 2000 - 250


def test_max_lifetime_ends_a_silent_socket_and_the_next_one_gets_a_new_epoch(kube, berth):
    path = start_rooms(kube, berth, keys={"maxLifetime": "4s"})
    gateway = berth.gateway()

    async def epoch_of_a_whole_life():
        url = f"ws://{gateway.address}{path}/alice/"
        async with websockets.connect(url, ping_interval=None, open_timeout=60) as socket:
            await asyncio.wait_for(socket.wait_closed(), 60)
            return int(socket.response_headers["Berth-Epoch"])

    assert asyncio.run(epoch_of_a_whole_life()) < asyncio.run(epoch_of_a_whole_life())


def test_requests_at_the_moment_of_idle_close_are_all_served(kube, berth):
    path = start_rooms(kube, berth, keys={"idleTimeout": "1s"})
    gateways = [berth.gateway(), berth.gateway()]

    def race(number):
        chance = random.Random(number)
        answers = []
        for _ in range(16):
            answers.append(chance.choice(gateways).post(f"{path}/k{number}/messages", "hello"))
            time.sleep(1 + chance.uniform(-0.04, 0.06))
        return answers

    runs = in_parallel(race, range(20))
    assert [answer.text for run in runs for answer in run if answer.status != 200] == []
    log = journal(kube, kube.instances("rooms"))
    assert [line for line in log if line.get("refused")] == []
    assert sum(line["event"] == "begin" and line["call"] == "request" for line in log) == 320
    epochs = [[int(answer.headers["Berth-Epoch"]) for answer in run] for run in runs]
    assert all(run == sorted(run) for run in epochs)
    assert any(len(set(run)) > 1 for run in epochs), "no key ever closed"


def test_rolling_both_gateways_under_load_fails_no_request_and_moves_no_key(kube, berth):
    path = start_rooms(kube, berth, keys={"idleTimeout": "6s"})
    flags = ["--shutdown-delay=3s"]
    endpoints = [berth.gateway(*flags), berth.gateway(*flags)]
    stop = threading.Event()
    served = [0] * 8

    def load(number):
        """Like a client of a Service: it chooses a gateway only when it needs a new connection."""
        seen, connection = set(), None
        while not stop.is_set():
            if not connection or not connection.sock:
                connection = http.client.HTTPConnection(endpoints[number % 2].address, timeout=60)
            connection.request("POST", f"{path}/k{number}/messages?delay=30", "hello")
            answer = connection.getresponse()
            answer.read()
            seen.add((answer.status, answer.headers["Berth-Instance"], answer.headers["Berth-Epoch"]))
            served[number] += 1
        connection.close()
        return seen

    def make_progress():
        before = list(served)
        eventually(lambda: all(now > then + 3 for now, then in zip(served, before, strict=True)))

    def roll():
        try:
            for index in range(2):
                make_progress()
                old, endpoints[index] = endpoints[index], berth.gateway(*flags)
                old.stop()
            make_progress()
        finally:
            stop.set()

    *seen, _ = in_parallel(lambda number: load(number) if number < 8 else roll(), range(9))
    assert all(len(answers) == 1 and next(iter(answers))[0] == 200 for answers in seen), seen
    assert len(kube.list("gatewayreports")) == 2
    assert [endpoints[0].get(f"{path}/k{n}/").json()["messages"] for n in range(8)] == served
