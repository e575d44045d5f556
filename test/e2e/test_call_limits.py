"""Bursts of handler calls: what the instance and the controller's machine see of them."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from harness import SLEEPER, UNSCHEDULABLE, dig, eventually, in_parallel, keyed_pool, keyed_resource, pool
from harness.instances import started
from harness.work import cycle_job, finished, task

SYN_SENT = "02"


class App(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.calls.append(self.headers["Berth-Call"])
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.send_header("Connection", "close")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def app():
    """Python's own server, with its listen backlog of 5, behind pods that have no node. The test starts its thread."""
    with ThreadingHTTPServer(("127.0.0.1", 0), App) as server:
        server.calls, server.handler = [], {"http": {"path": "/", "port": server.server_port}}
        server.thread = threading.Thread(target=server.serve_forever)
        yield server
        if server.thread.is_alive():
            server.shutdown()


def sockets_of(port):
    """The states of the TCP sockets that are connected to a port of this machine, or were."""
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    return [row[3] for row in rows if row[2].endswith(f":{port:04X}")]


def connecting(app):
    return sockets_of(app.server_port).count(SYN_SENT)


def phases(kube, kind):
    return [dig(item, "status.phase") for item in kube.list(kind)]


def test_a_burst_of_keys_and_tasks_fails_none_at_a_stock_python_server(kube, berth, app):
    count = 100
    keys = {"perInstance": count, "construct": app.handler, "close": app.handler}
    tasks = {"perInstance": count, "handlers": [{"name": "run", **app.handler}]}
    one = {"gateway": None, "reuse": True, "scaling": {"minInstances": 1, "maxInstances": 1}}
    kube.create(keyed_pool("web", UNSCHEDULABLE, keys=keys, **one))
    kube.create(pool("workers", UNSCHEDULABLE, tasks=tasks, **one))
    items = [item for n in range(count) for item in (keyed_resource("web", f"k{n}"), task(f"t{n}"))]
    in_parallel(kube.create, items, threads=8)
    controller = berth.controller()

    # The server accepts nothing until the calls have piled up: in Berth, or in front of its listen queue.
    started(kube, 1, "workers")
    eventually(lambda: controller.metric("berth_handler_calls_waiting") + connecting(app) > 12)
    at_once = connecting(app)
    app.thread.start()
    assert at_once <= 8, "four at a time, and some may have been replaced while they were counted"
    eventually(lambda: controller.metric("berth_handler_calls_total", call="task") >= count, timeout=120)
    started(kube, 1)
    eventually(lambda: phases(kube, "kr"), equals=["Ready"] * count)
    kube.delete_all("kr")
    eventually(lambda: app.calls.count("close") >= count)
    eventually(lambda: controller.metric("berth_handler_calls_total", outcome="Succeeded"), equals=3 * count)
    assert controller.metric("berth_handler_calls_total") == len(app.calls) == 3 * count


def test_a_fast_cycle_at_an_app_that_closes_each_connection_leaves_no_ports_in_time_wait(kube, berth, app):
    tasks = {"handlers": [{"name": "run", **app.handler}]}
    kube.create(pool("workers", UNSCHEDULABLE, gateway=None, reuse=True, tasks=tasks, scaling={"maxInstances": 1}))
    app.thread.start()
    kube.create(cycle_job("fast", delay="1ms", mode="Sharding", shards=[{}] * 16))
    controller = berth.controller()
    started(kube, 1, "workers")
    eventually(lambda: len(app.calls) > 500)
    assert len(sockets_of(app.server_port)) < 100
    assert controller.metric("berth_handler_calls_total", outcome="OutcomeLost") == 0


def test_constructs_by_exec_take_turns_and_wait_outside_their_timeout(kube, berth):
    """The last ones start after a whole timeout has passed."""
    script = 'mkdir "/tmp/$BERTH_KEY.in"; ls -d /tmp/*.in | wc -l >>/tmp/counts; sleep 4; rmdir "/tmp/$BERTH_KEY.in"'
    construct = {"exec": {"command": ["sh", "-c", script]}, "timeout": "8s"}
    keys = {"perInstance": 40, "construct": construct}
    kube.create(keyed_pool("web", SLEEPER, gateway=None, reuse=True, keys=keys, scaling={"maxInstances": 1}))
    for n in range(40):
        kube.create(keyed_resource("web", f"k{n}"))
    controller = berth.controller()
    eventually(lambda: phases(kube, "kr"), equals=["Ready"] * 40, timeout=120)

    (instance,) = kube.instances("web")
    counts = [int(line) for line in kube.exec(instance["metadata"]["name"], "cat", "/tmp/counts").split()]
    assert len(counts) == 40 and max(counts) <= 16
    assert controller.metric("berth_handler_calls_waiting") == 0


def test_long_tasks_hold_up_no_construct_close_or_stop(kube, berth):
    note = {"exec": {"command": ["sh", "-c", 'echo "$BERTH_CALL $BERTH_KEY" >>/tmp/calls']}}
    keys = {"perInstance": 2, "construct": note, "close": note}
    long = {"name": "long", "exec": {"command": ["sh", "-c", "echo task >>/tmp/calls; exec sleep 600"]}}
    tasks = {"perInstance": 20, "handlers": [long]}
    kube.create(
        keyed_pool("web", SLEEPER, gateway=None, reuse=True, keys=keys, tasks=tasks, scaling={"maxInstances": 1})
    )
    berth.controller()
    for n in range(20):
        kube.create(task(f"t{n}", pool="web", key="busy"))

    def calls():
        return kube.exec(kube.instances("web")[0]["metadata"]["name"], "cat", "/tmp/calls").splitlines()

    eventually(lambda: calls().count("task"), equals=20)
    kube.create(keyed_resource("web", "new"))
    eventually(lambda: "construct new" in calls())
    kube.delete("kr", "web.new")
    eventually(lambda: "close new" in calls())
    kube.patch("btask", "t0", {"spec": {"cancel": True}})
    assert finished(kube, "t0")["reason"] == "Cancelled"
