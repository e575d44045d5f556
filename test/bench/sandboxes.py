"""Sandboxes: the first command, each later one, and files."""

import asyncio
import json
import statistics
import subprocess
import time

import websockets

from harness import Launcher, keyed_pool
from harness.agent import frame
from harness.host_image import host_image
from harness.sandboxes import sandbox_pool, start_controller, start_gateway

from .client import Connection
from .frame import Figure, row
from .meter import timed
from .rig import settle, single_use_pool

TRUE = frame({"process": {"cmd": "/bin/bash", "args": ["-l", "-c", "true"]}})
FILE_MIB = 512
NGINX = """
daemon off; master_process off; user root; error_log stderr; pid /tmp/pid; events {}
http {
    access_log off; sendfile on; client_max_body_size 0;
    client_body_temp_path /work/.body; proxy_temp_path /tmp;
    fastcgi_temp_path /tmp; uwsgi_temp_path /tmp; scgi_temp_path /tmp;
    server { listen 8080; root /work; dav_methods PUT; }
}
"""


async def run_true(client, api, box):
    """As the SDK sends it."""
    headers = {"E2b-Sandbox-Id": box["sandboxID"], "X-Access-Token": box["envdAccessToken"]}
    path = f"/_sandboxes/{api.namespace}/process.Process/Start"
    assert b'"exited":true' in await client.request("POST", path, TRUE, "application/connect+json", headers)


async def first_command_and_first_answer(api, key):
    client = await Connection.to(api.address)

    async def create_and_run():
        path, body = f"/_sandboxes/{api.namespace}/v2/sandboxes", {"templateID": "box"}
        await run_true(
            client, api, json.loads(await client.request("POST", path, body, headers={"X-API-Key": api.key}))
        )

    ours = await timed(create_and_run())
    await asyncio.sleep(0.1)
    theirs = await timed(client.request("GET", f"/{api.namespace}/rooms/{key}/"))
    client.close()
    return ours, theirs


async def pod_exec(kube, pod):
    query = "command=sh&command=-l&command=-c&command=true&stdout=true&stderr=true"
    url = f"{kube.server.replace('https', 'wss')}{kube.path('pod', pod, 'exec')}?{query}"
    async with websockets.connect(url, ssl=kube.tls, subprotocols=["v5.channel.k8s.io"]) as socket:
        while (message := await socket.recv())[:1] != b"\3" or len(message) == 1:
            pass
        assert b"Success" in message
        return time.perf_counter()


async def round_trips(api, kube, box):
    client = await Connection.to(api.address)
    pod = kube.get("kr", f"box.{box['sandboxID']}")["status"]["instance"]
    ours = [await timed(run_true(client, api, box)) for _ in range(101)]
    theirs = []
    for _ in range(15):
        began = time.perf_counter()
        theirs.append((await pod_exec(kube, pod) - began) * 1000)
    client.close()
    return statistics.median(ours), statistics.median(theirs)


@row("sandbox")
def sandbox(cluster, repeat):
    """A new sandbox's first command beside a new key's first answer, and a later command beside a pod exec."""
    firsts, answers, commands, execs = [], [], [], []
    with cluster.namespace("bench") as kube, Launcher(kube) as berth:
        kube.create(single_use_pool(warm=1))
        kube.create(sandbox_pool(scaling={"warm": {"min": 1}}))
        start_controller(berth)
        api = start_gateway(berth)
        for turn in range(repeat):
            samples = []
            for n in range(5):
                settle(kube, 2 * (1 + turn * 5 + n))
                samples.append(asyncio.run(first_command_and_first_answer(api, f"key-{turn}-{n}")))
            firsts.append(statistics.median(first for first, _ in samples))
            answers.append(statistics.median(answer for _, answer in samples))
        box = api.create()
        settle(kube, 2 * (1 + repeat * 5) + 1)
        for _ in range(repeat):
            ours, theirs = asyncio.run(round_trips(api, kube, box))
            commands.append(ours)
            execs.append(theirs)
    return [
        Figure(
            "a sandbox's create and first command, p50", "ms", firsts, "a new key's first answer", answers, at_most=2
        ),
        Figure("a later command's round trip, p50", "ms", commands, "a pod exec", execs, at_most=0.1),
    ]


def mib_per_second(url, *options):
    command = ["curl", "--silent", "--fail", "--noproxy", "*", "--output", "/dev/null", "--header", "Expect:"]
    report = "%{time_total} %{size_download} %{size_upload}"
    seconds, *sizes = subprocess.check_output([*command, *options, "--write-out", report, url], text=True).split()
    assert max(map(int, sizes)) == FILE_MIB << 20
    return FILE_MIB / float(seconds)


@row("sandbox-files", repeat=5)
def sandbox_files(cluster, repeat):
    """A large file to and from a sandbox, beside nginx in the same pod, both through the gateway."""
    image = host_image("nginx", {"nginx": "nginx", "sh": "busybox"}, whole_libc=True)
    start = 'echo root:x:0:0::/: >/etc/passwd; echo root:x:0: >/etc/group; echo "$0" >/tmp/conf'
    start += "; exec nginx -e stderr -c /tmp/conf"
    container = {"image": image, "command": ["sh", "-c", start, NGINX], "readinessProbe": {"tcpSocket": {"port": 8080}}}
    source = cluster.kube.state / "upload"
    with source.open("wb") as file:
        file.truncate(FILE_MIB << 20)
    ups, downs, peer_ups, peer_downs = [], [], [], []
    with cluster.namespace("bench") as kube, Launcher(kube) as berth:
        kube.create(sandbox_pool(container=container, port=8080, gateway=keyed_pool()["spec"]["gateway"]))
        start_controller(berth)
        api = start_gateway(berth)
        box = api.create(timeout=3600)
        ours, theirs = (
            f"{api.url}/files?path=ours",
            f"http://{api.address}/{kube.namespace}/box/{box['sandboxID']}/theirs",
        )
        own = ["-H", f"E2b-Sandbox-Id: {box['sandboxID']}", "-H", f"X-Access-Token: {box['envdAccessToken']}"]
        for _ in range(repeat):
            ups.append(mib_per_second(ours, *own, "-XPOST", "-HContent-Type: application/octet-stream", "-T", source))
            downs.append(mib_per_second(ours, *own))
            peer_ups.append(mib_per_second(theirs, "-T", source))
            peer_downs.append(mib_per_second(theirs))
    source.unlink()
    return [
        Figure(f"uploading {FILE_MIB} MiB to a sandbox", "MiB/s", ups, "nginx", peer_ups, at_least=0.8),
        Figure(f"downloading {FILE_MIB} MiB from it", "MiB/s", downs, "nginx", peer_downs, at_least=0.8),
    ]
