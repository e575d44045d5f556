"""The gateway as a proxy, beside HAProxy and nginx.

Each proxy has one thread on the first core. The load and the origin, an nginx behind a staged pod, share the last.
Berth routes by key and adds all its headers; the peers only add X-Forwarded-For.
"""

import contextlib
import os
import re
import resource
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from harness import Launcher, eventually, free_port, request
from harness.http1 import message
from harness.stage import Stage
from harness.tokens import Signer

from .frame import Figure, columns, row
from .meter import cpu_seconds, memory_mib
from .rig import running

PROXY_CORE, LOAD_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
SECONDS = 2
SOCKETS = 5000

HAPROXY = """
global
    nbthread 1
    maxconn 6000
defaults
    mode http
    timeout connect 10s
    timeout client 10m
    timeout server 10m
listen proxy
    bind 127.0.0.1:{port}
    option forwardfor
    http-reuse always
    server origin 127.0.0.1:{origin}
"""
HAPROXY_H2 = HAPROXY.replace("{port}", "{port} proto h2").replace("{origin}", "{origin} proto h2")
NGINX = """
daemon off; master_process off; pid {directory}/{port}.pid; error_log stderr;
events {{ worker_connections 1024; }}
http {{
    access_log off; keepalive_requests 100000000; sendfile on;
    client_body_temp_path {directory}; proxy_temp_path {directory};
    fastcgi_temp_path {directory}; uwsgi_temp_path {directory}; scgi_temp_path {directory};
    upstream origin {{ server 127.0.0.1:{origin}; keepalive 128; keepalive_requests 100000000; }}
    server {{ listen 127.0.0.1:{port}; %s }}
}}
"""
NGINX_PROXY = NGINX % (
    "location / {{ proxy_pass http://origin; proxy_http_version 1.1; proxy_set_header Connection '';"
    "proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for; }}"
)
NGINX_ORIGIN = NGINX % "location / {{ return 200 'hello'; }} location = /large {{ root {directory}; }}"
NGINX_ORIGIN_H2 = NGINX_ORIGIN.replace("127.0.0.1:{port};", "127.0.0.1:{port} http2;")


@dataclass
class Proxy:
    pid: int
    port: int
    prefix: str = ""
    token: str = ""


def accepts(port):
    socket.create_connection(("127.0.0.1", port)).close()
    return True


@contextlib.contextmanager
def serving(program, template, core, origin=1):
    port = free_port()
    with tempfile.TemporaryDirectory() as directory:
        config = Path(directory, "config")
        config.write_text(template.format(port=port, origin=origin, directory=directory))
        Path(directory, "large").write_bytes(os.urandom(1 << 20))
        with running(program, "-f" if program == "haproxy" else "-c", config) as process:
            os.sched_setaffinity(process.pid, {core})
            eventually(lambda: accepts(port))
            yield Proxy(process.pid, port)


@contextlib.contextmanager
def gateway_to(cluster, origin, protocol="HTTP1"):
    """A gateway whose key `alice` is at the origin's port, in an open pool and in one that wants a token."""
    signer = Signer()
    modes = {"open": {"mode": "None"}, "guarded": signer.auth}
    with cluster.namespace("bench") as kube, Launcher(kube) as berth, Stage(kube) as stage:
        for name, auth in modes.items():
            stage.keyed_pool(name, gateway={"auth": auth, "protocol": protocol})
            pod = stage.pod(name, "127.0.0.1", origin)
            stage.bind("alice", SimpleNamespace(pod=pod, name=pod["metadata"]["name"]), name)
        gateway = berth.gateway()
        os.sched_setaffinity(gateway.pid, {PROXY_CORE})
        token = signer.token(f"{kube.namespace}/guarded", "alice", sub="alice", exp=time.time() + 86400)
        yield (
            Proxy(gateway.pid, gateway.port, f"/{kube.namespace}/open/alice"),
            Proxy(gateway.pid, gateway.port, f"/{kube.namespace}/guarded/alice", token),
        )


@contextlib.contextmanager
def proxies(cluster):
    with (
        serving("nginx", NGINX_ORIGIN, LOAD_CORE) as origin,
        serving("haproxy", HAPROXY, PROXY_CORE, origin.port) as haproxy,
        serving("nginx", NGINX_PROXY, PROXY_CORE, origin.port) as nginx,
        gateway_to(cluster, origin.port) as (berth, guarded),
    ):
        yield {"berth": berth, "guarded": guarded, "haproxy": haproxy, "nginx": nginx}


def load(proxy, path, connections):
    """One run of wrk: the proxy's CPU time per request and the median latency, both in microseconds."""
    headers = {"Authorization": f"Bearer {proxy.token}"} if proxy.token else {}
    assert request(f"127.0.0.1:{proxy.port}", "GET", proxy.prefix + path, headers=headers).status == 200
    command = ["taskset", "-c", str(LOAD_CORE), "wrk", "-t1", f"-c{connections}", f"-d{SECONDS}s", "--latency"]
    command += [f"-H{name}: {value}" for name, value in headers.items()]
    before = cpu_seconds(proxy.pid)
    output = subprocess.check_output([*command, f"http://127.0.0.1:{proxy.port}{proxy.prefix}{path}"], text=True)
    spent = cpu_seconds(proxy.pid) - before
    assert "Non-2xx" not in output and "Socket errors" not in output, output
    median, unit = re.search(r"50%\s+([\d.]+)(\w+)", output).groups()
    return SimpleNamespace(
        cpu=spent * 1e6 / int(re.search(r"(\d+) requests in", output)[1]),
        latency=float(median) * {"us": 1, "ms": 1e3, "s": 1e6}[unit],
    )


def in_turns(all_proxies, names, repeat, measure):
    return columns([measure(all_proxies[name]) for name in names] for _ in range(repeat))


@row("proxy-cpu", repeat=5)
def proxy_cpu(cluster, repeat):
    """CPU time per small request on 64 connections, beside HAProxy and nginx."""
    with proxies(cluster) as all_proxies:
        names = ["berth", "haproxy", "guarded", "nginx"]
        berth, haproxy, guarded, nginx = in_turns(all_proxies, names, repeat, lambda proxy: load(proxy, "/", 64).cpu)
    return [
        Figure("CPU per proxied request", "µs", berth, "HAProxy", haproxy, at_most=1),
        Figure("CPU per proxied request", "µs", berth, "nginx", nginx),
        Figure("the same with a cached token", "µs", guarded, "HAProxy without one", haproxy, at_most=1.15),
    ]


def load_h2(proxy, path, connections, streams):
    """One run of h2load: the proxy's CPU time per request, in microseconds."""
    command = ["taskset", "-c", str(LOAD_CORE), "h2load", f"-c{connections}", f"-m{streams}", f"-D{SECONDS}"]
    before = cpu_seconds(proxy.pid)
    output = subprocess.check_output([*command, f"http://127.0.0.1:{proxy.port}{proxy.prefix}{path}"], text=True)
    spent = cpu_seconds(proxy.pid) - before
    assert " 0 failed, 0 errored" in output, output
    return spent * 1e6 / int(re.search(r"(\d+) succeeded", output)[1])


@row("proxy-h2", repeat=5)
def proxy_h2(cluster, repeat):
    """CPU time per request with HTTP/2 on both sides, beside HAProxy."""
    shapes = {
        "CPU per HTTP/2 request, 16 streams on each of 4 connections": ("/", 4, 16),
        "the same with one stream on each of 64": ("/", 64, 1),
        "CPU per 1 MiB answer in HTTP/2": ("/large", 2, 2),
    }
    figures = []
    with (
        serving("nginx", NGINX_ORIGIN_H2, LOAD_CORE) as origin,
        serving("haproxy", HAPROXY_H2, PROXY_CORE, origin.port) as haproxy,
        gateway_to(cluster, origin.port, "H2C") as (berth, _),
    ):
        both = {"berth": berth, "haproxy": haproxy}
        for what, shape in shapes.items():
            ours, theirs = in_turns(both, list(both), repeat, lambda proxy, shape=shape: load_h2(proxy, *shape))
            figures.append(Figure(what, "µs", ours, "HAProxy", theirs, at_most=1))
    return figures


@row("proxy-latency", repeat=5)
def proxy_latency(cluster, repeat):
    """The time of a request on one connection, for a small answer and for 1 MiB, beside HAProxy."""
    figures = []
    with proxies(cluster) as all_proxies:
        for what, path in (("latency on one connection, p50", "/"), ("a 1 MiB answer, p50", "/large")):
            berth, haproxy = in_turns(
                all_proxies, ["berth", "haproxy"], repeat, lambda proxy, path=path: load(proxy, path, 1).latency
            )
            figures.append(Figure(what, "µs", berth, "HAProxy", haproxy, at_most=1.1))
    return figures


def kib_per_socket(proxy, listener):
    """The growth of the proxy's resident memory over sockets that have each carried one message both ways."""
    upgrade = ("Connection: Upgrade", "Upgrade: websocket")
    key, accept = "dGhlIHNhbXBsZSBub25jZQ==", "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="
    asking = message(f"{proxy.prefix}/", *upgrade, "Sec-WebSocket-Version: 13", f"Sec-WebSocket-Key: {key}").encode()
    agreeing = "\r\n".join(["HTTP/1.1 101 Switching Protocols", *upgrade, f"Sec-WebSocket-Accept: {accept}", "", ""])

    def open_one():
        client = sockets.enter_context(socket.create_connection(("127.0.0.1", proxy.port), timeout=60))
        client.sendall(asking)
        origin = sockets.enter_context(listener.accept()[0])
        origin.recv(4096)
        origin.sendall(agreeing.encode())
        assert client.recv(4096).startswith(b"HTTP/1.1 101")
        for sender, receiver, frame in ((client, origin, b"\x81\x82\0\0\0\0hi"), (origin, client, b"\x81\x02hi")):
            sender.sendall(frame)
            assert receiver.recv(4096) == frame

    with contextlib.ExitStack() as sockets:
        open_one()
        before = memory_mib(proxy.pid)
        for _ in range(SOCKETS):
            open_one()
        time.sleep(1)
        return (memory_mib(proxy.pid) - before) * 1024 / SOCKETS


@contextlib.contextmanager
def listening():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        yield listener, listener.getsockname()[1]


@row("proxy-sockets")
def proxy_sockets(cluster, repeat):
    """Memory for each of 5,000 idle WebSockets, beside HAProxy."""
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    ours, theirs = [], []
    for _ in range(repeat):
        # A listener each, because the gateway's probe of the port stays in the queue.
        with listening() as (listener, origin), gateway_to(cluster, origin) as (berth, _):
            ours.append(kib_per_socket(berth, listener))
        with listening() as (listener, origin), serving("haproxy", HAPROXY, PROXY_CORE, origin) as haproxy:
            theirs.append(kib_per_socket(haproxy, listener))
    return [
        Figure("memory per idle WebSocket", "KiB", ours, at_most=4),
        Figure("memory per idle WebSocket", "KiB", ours, "HAProxy", theirs, at_most=1),
    ]
