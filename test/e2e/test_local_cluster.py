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

from harness import HTTPD, ROOT, dig, eventually, request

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
        (["--name", "never-started", "run", "true"], "'never-started' is not running"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    done = hack_cluster(*arguments)
    assert done.returncode == 1 and message in done.stderr


def test_a_pod_serves_and_runs_commands(kube):
    with kube.watch("pods") as events:
        kube.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one"}, **HTTPD})
        address = eventually(lambda: dig(events, "-1.object.status.podIP"))
    eventually(lambda: request(f"{address}:8080", "GET", "/").text, equals="one\n")
    assert kube.exec("one", "hostname") == "one\n"
