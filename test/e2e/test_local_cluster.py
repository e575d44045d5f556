"""hack/cluster itself."""

import functools
import hashlib
import http.server
import os
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from harness import HTTPD, ROOT, ApiError, Cluster, bare_pod, dig, eventually, merged, request, rooms_pool

PROGRAMS = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy", "kubectl"]


def hack_cluster(*arguments, env=None):
    return subprocess.run([ROOT / "hack/cluster", *arguments], env=env, capture_output=True, text=True, check=False)


@pytest.fixture
def release(tmp_path):
    """A file server laid out as the official downloads are. Yields its directory of programs and an environment
    whose PATH has kubectl alone, and no conda."""
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    programs = tmp_path / "site/v1.99.0/bin/linux" / architecture
    programs.mkdir(parents=True)
    for name in PROGRAMS:
        script = f"#!/bin/sh\necho {name} v1.99.0\n".encode()
        (programs / name).write_bytes(script)
        (programs / f"{name}.sha256").write_text(hashlib.sha256(script).hexdigest())

    path = tmp_path / "bin"
    path.mkdir()
    for name in ["bash", "chmod", "curl", "dirname", "flock", "kubectl", "mkdir", "rm", "sha256sum", "touch", "uname"]:
        (path / name).symlink_to(shutil.which(name))

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        downloads = f"http://127.0.0.1:{server.server_port}"
        yield programs, {"PATH": str(path), "BERTH_CACHE": str(tmp_path / "cache"), "BERTH_K8S_DOWNLOADS": downloads}
        server.shutdown()


def test_programs_are_downloaded_once(release):
    programs, env = release
    first = hack_cluster("tools", "--version", "v1.99.0", env=env)
    assert first.returncode == 0, first.stderr
    for name in PROGRAMS:
        assert subprocess.check_output([Path(first.stdout.strip(), name)], text=True) == f"{name} v1.99.0\n"

    shutil.rmtree(programs)
    assert hack_cluster("tools", "--version", "1.99.0", env=env).stdout == first.stdout


def test_a_damaged_download_is_refused_and_not_kept(release):
    programs, env = release
    (programs / "kubelet").write_text("cut short")
    for _ in range(2):
        done = hack_cluster("tools", "--version", "1.99.0", env=env)
        assert done.returncode == 1 and "kubelet does not match its checksum" in done.stderr


def test_programs_on_the_path_come_first(release):
    programs, env = release
    for name in PROGRAMS:
        (programs / name).chmod(0o755)
    done = hack_cluster("tools", env=env | {"PATH": f"{programs}{os.pathsep}{env['PATH']}"})
    assert done.stdout.strip() == str(programs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--name", "My Cluster", "status"], "the name 'My Cluster'"),
        (["--version", "latest", "status"], "the version 'latest'"),
        (["--etcd-progress", "5", "status"], "the interval '5'"),
        (["--nodes", "3", "up"], "the number of nodes '3'"),
        (["--controller-qps", "fast", "up"], "the rate 'fast'"),
        (["--control-plane-only", "--nodes", "2", "up"], "has no nodes"),
        (["refuse-kubelet", "node3"], "has no node 'node3'"),
        (["--name", "never-started", "run", "true"], "'never-started' is not running"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    done = hack_cluster(*arguments)
    assert done.returncode == 1 and message in done.stderr


def test_a_pod_serves_and_runs_commands(kube):
    with kube.watch("pods") as events:
        kube.create(bare_pod("one", HTTPD))
        address = eventually(lambda: dig(events, "-1.object.status.podIP"))
    eventually(lambda: request(f"{address}:8080", "GET", "/").text, equals="one\n")
    assert kube.exec("one", "hostname") == "one\n"


def serve_on(kube, node):
    """Starts a pod and a Service that are named after the node, and returns the addresses of both."""
    metadata = {"name": node, "labels": {"on": node}}
    kube.create(bare_pod(template=merged(HTTPD, {"spec": {"nodeName": node}}), **metadata))
    spec = {"selector": {"on": node}, "ports": [{"port": 8080}]}
    service = kube.create({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})
    pod_address = eventually(lambda: dig(kube.get("pod", node), "status.podIP"))
    return [f"{address}:8080" for address in (pod_address, service["spec"]["clusterIP"])]


def page(address):
    try:
        return request(address, "GET", "/", timeout=1).text.strip()
    except OSError:
        return None


def fetch(kube, pod, address):
    return kube.exec(pod, "timeout", "2", "wget", "-qO-", f"http://{address}/", check=False).strip()


def check_nodes_are_connected(kube, addresses):
    for node, targets in addresses.items():
        for address in targets:
            eventually(functools.partial(page, address), equals=node)
            for pod in addresses:
                eventually(functools.partial(fetch, kube, pod, address), equals=node)
        assert kube.logs(node) == ""


def check_a_kubelet_can_be_refused(cluster, kube, node, other):
    for _ in range(2):  # one call restores it, however many refused it
        cluster.refuse_kubelet(node)
    assert "connection refused" in kube.kubectl("exec", node, "--", "true", check=False).stderr
    with pytest.raises(ApiError):
        kube.logs(node)
    assert kube.exec(other, "hostname") == f"{other}\n"
    cluster.restore_kubelet(node)
    assert kube.exec(node, "hostname") == f"{node}\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can move the test into another cluster's network")
def test_two_nodes_serve_fail_apart_and_leave_nothing(cluster, launcher):
    with Cluster.two_nodes() as private, private.namespace() as kube:
        assert [node["metadata"]["name"] for node in kube.list("nodes")] == ["node", "node2"]
        assert hack_cluster("up").returncode == 0
        assert "other settings" in hack_cluster("up", "--nodes", "1").stderr
        addresses = {node: serve_on(kube, node) for node in ("node", "node2")}
        check_nodes_are_connected(kube, addresses)

        kube.kubectl("cordon", "node")
        kube.create(rooms_pool())
        gateway = launcher(kube).run()
        instance = gateway.get(f"/{kube.namespace}/rooms/a/").headers["Berth-Instance"]
        assert kube.get("pod", instance)["spec"]["nodeName"] == "node2"
        gateway.stop()

        check_a_kubelet_can_be_refused(private, kube, "node", "node2")
        check_a_kubelet_can_be_refused(private, kube, "node2", "node")

        private.cut_node2()
        assert [page(address) for address in addresses["node2"]] == [None, None]
        eventually(lambda: [page(address) for address in addresses["node"]], equals=["node", "node"])
        private.restore_node2()
        check_nodes_are_connected(kube, addresses)
        cgroups = (private.state / "cgroups").read_text().splitlines()

    # Every process of the cluster was in these cgroups, which cannot be removed while one is left.
    assert [path for path in [private.state, *cgroups] if os.path.exists(path)] == []
    assert Cluster.current().state == cluster.state and Cluster.current().kube.list("nodes")
