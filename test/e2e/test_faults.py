"""The whole program under faults of the control plane, and of its own processes."""

import contextlib
import json
import signal
import time

import pytest
import yaml

from harness import UNSCHEDULABLE, consistently, dig, eventually, keyed_pool, pool, rooms_pool
from harness.fault_proxy import FaultProxy
from harness.traffic import steady_traffic

LEADING = "berth_leader_election_master_status"
JSON_LOG = "--log-format=json"


@pytest.fixture
def proxies(kube, cleanup):
    return lambda: cleanup.enter_context(FaultProxy(kube))


@pytest.fixture
def berth(kube, launcher, proxies):
    """Its processes may outlive the proxies, which a clean exit must not mind."""
    return launcher(kube)


def complaints(process):
    lines = [json.loads(line) for line in process.log.splitlines()]
    return [line for line in lines if line["level"] in ("warn", "error")]


@contextlib.contextmanager
def one_binding_serves(gateway, path):
    """Every request to a bound key, for as long as the block runs, must be answered by the same binding."""
    first = gateway.get(path)
    with steady_traffic(lambda: gateway.get(path), pause=0.1) as answers:
        yield
    assert {(answer.status, answer.headers["Berth-Epoch"]) for answer in answers} == {
        (200, first.headers["Berth-Epoch"])
    }


def test_at_rest_there_are_only_watches_and_heartbeats(kube, berth, proxies):
    proxy = proxies()
    kube.create(rooms_pool(keys={"idleTimeout": "1h"}, disruption={"protectBusy": True}))
    gateway = berth.run(kubeconfig=proxy.kubeconfig)
    berth.controller(kubeconfig=proxy.kubeconfig)
    assert gateway.get(f"/{kube.namespace}/rooms/lobby/").status == 200

    def is_work(request):
        return request.verb != "watch" and (
            request.verb == "list" or request.resource not in ("leases", "gatewayreports")
        )

    eventually(lambda: time.monotonic() - proxy.seen(where=is_work)[-1].at > 6)  # the pool's load is reported every 5 s
    since = time.monotonic()
    consistently(lambda: proxy.seen(since, where=is_work), equals=[], duration=30)
    assert not proxy.seen(since, verb="watch", where=lambda request: request.query["timeoutSeconds"] == "3")
    assert len(proxy.seen(since, resource="leases")) <= 17 and len(proxy.seen(since, resource="gatewayreports")) <= 6


def test_bound_keys_serve_through_an_outage_of_30_seconds(kube, berth, proxies):
    proxy = proxies()
    kube.create(rooms_pool(keys={"idleTimeout": "1h"}))
    gateway = berth.run(JSON_LOG, kubeconfig=proxy.kubeconfig)
    with one_binding_serves(gateway, f"/{kube.namespace}/rooms/lobby/"):
        with proxy.outage():
            ends = time.monotonic() + 30
            eventually(lambda: gateway.metric(LEADING), equals=0)
            assert gateway.get(f"/{kube.namespace}/absent/lobby/").status == 503
            time.sleep(max(0, ends - time.monotonic()))
        eventually(lambda: gateway.get(f"/{kube.namespace}/rooms/after/").status, equals=200)
    assert len(complaints(gateway)) <= 5, complaints(gateway)


def test_late_watches_make_no_surplus_pod(kube, berth, proxies):
    proxy = proxies()
    berth.controller(kubeconfig=proxy.kubeconfig)
    proxy.delay_watches(5)
    kube.create(pool("web", UNSCHEDULABLE, scaling={"minInstances": 50}))
    eventually(lambda: dig(kube.get("pool", "web"), "status.instances"), equals=50, timeout=120)
    consistently(lambda: len(proxy.seen(verb="create", resource="pods")), equals=50, duration=7)
    assert len(kube.list("pods")) == 50


@pytest.mark.parametrize("fault", ["lose_answers", "fail", "hold"])
def test_a_create_with_an_unknown_outcome_makes_no_second_pod(kube, berth, proxies, fault):
    proxy = proxies()
    berth.controller(kubeconfig=proxy.kubeconfig)
    proxy.delay_watches(1, resource="pods")
    rule = getattr(proxy, fault)(
        verb="create", resource="pods", times=2, **{"committed": True} if fault == "fail" else {}
    )
    kube.create(pool("web", UNSCHEDULABLE, scaling={"minInstances": 1}))
    eventually(lambda: rule.hits)
    if fault == "hold":
        proxy.drop_connections()
    eventually(lambda: rule.hits, equals=2)
    rule.remove()
    eventually(lambda: dig(kube.get("pool", "web"), "status.instances"), equals=1)
    consistently(lambda: len({request.name for request in proxy.seen(verb="create", resource="pods")}), equals=1)
    assert len(kube.list("pods")) == 1


def test_a_leader_keeps_the_lease_until_its_create_is_answered(kube, berth, proxies):
    proxy = proxies()
    leader = berth.controller(kubeconfig=proxy.kubeconfig)
    eventually(lambda: leader.metric(LEADING))
    standby = berth.controller()
    with kube.watch("pods") as events:
        with proxy.hold(verb="create", resource="pods") as held:
            kube.create(pool("web", UNSCHEDULABLE, scaling={"minInstances": 1}))
            eventually(lambda: held.hits)
            leader.signal(signal.SIGTERM)
            consistently(lambda: standby.metric(LEADING), equals=0, duration=2)
        assert leader.wait() == 0
        eventually(lambda: standby.metric(LEADING))
        eventually(lambda: dig(kube.get("pool", "web"), "status.instances"), equals=1)
        consistently(lambda: [event["type"] for event in events].count("ADDED") <= 1, duration=1)


def test_a_request_right_after_apply_never_gets_404(kube, berth, proxies):
    proxy = proxies()
    gateway = berth.gateway(kubeconfig=proxy.kubeconfig)
    for number in range(20):
        if number == 10:
            proxy.stall_watches()
        kube.create(keyed_pool(f"p{number}", UNSCHEDULABLE, gateway={"passivePaths": [{"prefix": "/peek"}]}))
        answer = gateway.get(f"/{kube.namespace}/p{number}/alice/peek")
        assert answer.status == 503, answer.text
    eventually(lambda: gateway.get(f"/{kube.namespace}/absent/alice/").status, equals=404)


def test_leaders_come_and_go_while_bound_keys_serve(kube, berth, proxies):
    kube.create(rooms_pool(keys={"idleTimeout": "1h"}))
    routes = [proxies(), proxies()]
    first = berth.controller(kubeconfig=routes[0].kubeconfig)
    eventually(lambda: first.metric(LEADING))
    second = berth.controller(kubeconfig=routes[1].kubeconfig)
    gateway = berth.gateway()
    epochs = []

    def serve_new_key(name, since):
        answer = gateway.get(f"/{kube.namespace}/rooms/{name}/")
        assert answer.status == 200
        epochs.append(int(answer.headers["Berth-Epoch"]))
        print(f"{name}: a new key was served after {time.monotonic() - since:.2f} s")
        return time.monotonic() - since

    with one_binding_serves(gateway, f"/{kube.namespace}/rooms/bound/"):
        # The best of three, since the machine may be busy.
        handovers = []
        for number, (leader, standby) in enumerate([(first, second), (second, first), (first, second)]):
            since = time.monotonic()
            leader.signal(signal.SIGTERM)
            eventually(lambda standby=standby: standby.metric(LEADING))
            handovers.append(serve_new_key(f"sigterm-{number}", since))
            assert leader.wait() == 0
            leader.start()
        assert min(handovers) < 3 and max(handovers) < 12, "the standby must not wait for the Lease to expire"

        since = time.monotonic()
        second.kill()
        assert 10 < serve_new_key("sigkill", since) < 20

        second.start()
        first.pause()
        serve_new_key("sigstop", time.monotonic())
        second.pause()  # so that whatever happens next can only be the old leader's doing
        kube.create(pool("tempting", UNSCHEDULABLE, scaling={"minInstances": 1}))
        resumed = time.monotonic()
        first.resume()
        eventually(lambda: first.metric(LEADING), equals=0)
        consistently(lambda: kube.instances("tempting"), equals=[], duration=3)
        second.resume()
        assert not routes[0].seen(resumed, verb=("write", "exec"), where=lambda request: request.resource != "leases")
        eventually(lambda: len(kube.instances("tempting")), equals=1)
    assert epochs == sorted(set(epochs))


@pytest.mark.parametrize("code", ["<error>", "502"])
def test_an_unreachable_server_takes_one_line_and_a_retry(kube, berth, proxies, code):
    proxy = proxies()
    with proxy.fail(502) if code == "502" else proxy.outage():
        process = berth.run(JSON_LOG, kubeconfig=proxy.kubeconfig, ready=False)
        eventually(lambda: process.metric("berth_rest_client_requests_total", code=code) > 60)
        assert (process.admin("/healthz").status, process.admin("/readyz").status) == (200, 503)
    process.wait_ready()
    (line,) = complaints(process)
    assert "cannot reach the API server" in str(line) and line["server"] == f"127.0.0.1:{proxy.port}"


def test_a_missing_crd_takes_one_line_and_a_retry(kube, berth, proxies):
    proxy = proxies()
    with proxy.refuse(404, "NotFound", "the server could not find the requested resource", resource="pools") as missing:
        process = berth.controller(JSON_LOG, kubeconfig=proxy.kubeconfig, ready=False)
        eventually(lambda: missing.hits > 4)
        assert process.admin("/readyz").status == 503
    process.wait_ready()
    (line,) = complaints(process)
    assert line["resource"] == "pools" and "CustomResourceDefinitions" in line["fix"]
    eventually(lambda: "watching a resource again" in process.log)


def test_a_missing_permission_takes_one_line_and_a_retry(kube, berth, tmp_path):
    config = yaml.safe_load(kube.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "newcomer"
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    header = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "newcomer"}}
    everything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}
    but_pods = everything | {"apiGroups": ["berth.dev", "coordination.k8s.io", "networking.k8s.io"]}
    kube.create(header | {"kind": "Role", "rules": [but_pods]})
    subjects = [{"kind": "User", "name": "newcomer"}]
    kube.create(header | {"kind": "RoleBinding", "roleRef": {"kind": "Role", "name": "newcomer"}, "subjects": subjects})
    eventually(lambda: kube.kubectl("auth", "can-i", "list", "pools", "--as=newcomer"))

    process = berth.controller(JSON_LOG, kubeconfig=tmp_path / "config", ready=False)
    eventually(lambda: process.metric("berth_rest_client_requests_total", code="403") > 4)
    kube.patch("role", "newcomer", {"rules": [everything]})
    process.wait_ready()
    (line,) = complaints(process)
    assert line["resource"] == "pods" and '"newcomer" cannot list' in line["error"]
