"""The unmodified client against Berth as pods, and the manual's table of its calls."""

import json
import re

import pytest

from harness import BUSYBOX, ROOT, dig, eventually, in_parallel
from harness.sandboxes import DOMAIN, PORTS, SandboxApi, sandbox_pool

CALLS = (ROOT / "test/e2e/sdk/calls.js").read_text()
# Debian's smallest Python has no http.server.
PYTHON_SERVER = """python -c '
import socket
server = socket.create_server(("127.0.0.1", 3000))
while client := server.accept()[0]:
    client.recv(65536)
    client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + open("posted", "rb").read())
    client.close()
'"""
IMAGES = {"busybox": (BUSYBOX, "httpd -f -p 127.0.0.1:3000"), "debian": ("berth-python:dev", PYTHON_SERVER)}
WORK = {"name": "work", "mountPath": "/work"}
LOCKED_DOWN = {"runAsUser": 1000, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}


def manuals_table():
    rows = re.findall(r"(?m)^\| (`.*?) \| (works|refused) \|", (ROOT / "docs/sandbox-api.md").read_text())
    return {call: outcome for calls, outcome in rows for call in re.findall("`(.*?)`", calls)}


@pytest.fixture
def gateways(system, kube):
    arguments = {"name": "berth", "args": ["gateway", f"--domain={DOMAIN}"]}
    system.kubectl(
        "patch",
        "deployment/berth-gateway",
        "--patch-file=/dev/stdin",
        stdin=json.dumps({"spec": {"template": {"spec": {"containers": [arguments]}}}}),
    )

    def addresses():
        pods = system.list("pods", "app.kubernetes.io/component=gateway")
        staying = [pod for pod in pods if not dig(pod, "metadata.deletionTimestamp")]
        ready = [pod for pod in staying if dig(pod, "status.containerStatuses.0.ready")]
        return [dig(pod, "status.podIP") for pod in ready if dig(pod, "spec.containers.0.args") == arguments["args"]]

    eventually(lambda: len(addresses()), equals=2)
    return [SandboxApi(f"{address}:8080", kube.namespace) for address in addresses()]


def test_each_call_does_what_the_manual_says_on_two_images_as_root_and_locked_down(kube, gateways):
    def try_calls(variant):
        name, uid = variant
        image, server = IMAGES[name]
        container = {"image": image, "securityContext": LOCKED_DOWN if uid else {}}
        pool = sandbox_pool(f"{name}-{uid}", container, volume=True, gateway=PORTS)
        # The local cluster's volumes ignore fsGroup.
        pool["spec"]["template"]["spec"]["initContainers"] = [
            {"name": "own", "image": BUSYBOX, "command": ["chown", str(uid), "/work"], "volumeMounts": [WORK]}
        ]
        kube.create(pool)
        return gateways[0].sdk(CALLS, template=f"{name}-{uid}", uid=uid, server=server, secondGateway=gateways[1].url)

    variants = [(name, uid) for name in IMAGES for uid in (0, 1000)]
    for variant, outcomes in zip(variants, in_parallel(try_calls, variants), strict=True):
        assert outcomes == manuals_table(), variant
