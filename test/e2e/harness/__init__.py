"""Drives Berth against the local cluster, for the end-to-end tests, hack/chaos and hack/bench.

    hack/e2e -k idle              chosen tests, against build/sanitize/berth; it takes pytest's options
    BERTH_BINARY=build/berth ...  another binary

A test:

    def test_a_key_keeps_its_pod(kube, berth):
        kube.create(keyed_pool("web", keys={"idleTimeout": "2s"}))
        gateway = berth.run()
        first = gateway.get(f"/{kube.namespace}/web/alice/")
        assert first.status == 200 and first.text.strip() == first.headers["Berth-Instance"]
        eventually(lambda: kube.list("kr"), equals=[])

Fixtures (conftest.py):

    namespace, kube, berth      a fresh namespace, a Kube bound to it, and a Launcher for it
    module_kube, module_berth   the same for a whole module, whose tests then run on one worker; module_proxy too
    cluster                     the shared Cluster. Never stop its API server or compact it
    private_cluster             a function: private_cluster(etcd_progress="100ms") starts a Cluster without a node
    two_nodes                   a module's own Cluster with the nodes `node` and `node2`, to drain or cut off. The
                                shared cluster is out of reach meanwhile, so the module redefines `cluster` as this one
    launcher                    a function: launcher(kube) gives a Launcher for any Kube, such as a private cluster's
    agent                       a sandbox's agent on loopback, in a temporary directory. It needs no cluster
    proxy                       a FaultProxy in front of the API server. A rule that no request hits fails the test
    driver                      a Driver behind that proxy
    stage                       a Stage: apps inside the test, for testing a gateway alone
    ask                         a function: ask(path) sends a request to the module's `gateway`, and gives its Peer
    cleanup                     an ExitStack that is closed after the test

Modules:

    kube      Kube: create, get, find, list, patch, replace, delete, apply, watch, events, logs, exec, kubectl
    process   Launcher: controller(), gateway(), run(). Berth: get(), post(), metric(), log, signals, restart()
    web       request(), Response, free_port(), in_parallel()
    pools     pool(), keyed_pool(), rooms_pool(), keyed_resource(), pod templates and bare_pod()
    tokens    Signer: a key, a Pool's `auth` that trusts it, and its tokens
    volumes   volume_pool(), a shell on a key's volume, and the claims of keys and spares
    agent     Agent: request(), call(), stream(), sdk(). agent_image()
    sdk       run_sdk(): JavaScript with the npm package e2b
    wait      eventually(), consistently()
    webhook   Webhook: a real admission webhook that a Python function drives
    cluster   Cluster: namespaces, images, stop_api(), compact(), cut_node2(), refuse_kubelet()

The other modules say what they are for in their first lines. Among them, `fault_proxy` makes faults, `work` has Tasks
and CycleJobs, `sandboxes` has the sandbox API, `instances` looks at pods and bindings, and `http1` and `http2` have the
raw clients and the apps that go with `stage`.

Outside pytest, run under `hack/cluster run` with test/e2e on PYTHONPATH:

    cluster = Cluster.current()
    cluster.install_crds()
    with cluster.namespace("chaos") as kube, Launcher(kube, binary=ROOT / "build/berth") as berth:
        ...
"""

from .cluster import ROOT, Cluster
from .kube import ApiError, Kube, Object, condition, dig
from .pools import (
    BUSYBOX,
    HTTPD,
    SLEEPER,
    UNSCHEDULABLE,
    bare_pod,
    keyed_pool,
    keyed_resource,
    merged,
    pool,
    resource_name,
    rooms_image,
    rooms_pool,
    shell_template,
    with_container,
)
from .process import ALONE, Berth, Launcher
from .wait import consistently, eventually
from .web import Response, free_port, in_parallel, request

__all__ = [
    "ALONE",
    "BUSYBOX",
    "HTTPD",
    "ROOT",
    "SLEEPER",
    "UNSCHEDULABLE",
    "ApiError",
    "Berth",
    "Cluster",
    "Kube",
    "Launcher",
    "Object",
    "Response",
    "bare_pod",
    "condition",
    "consistently",
    "dig",
    "eventually",
    "free_port",
    "in_parallel",
    "keyed_pool",
    "keyed_resource",
    "merged",
    "pool",
    "request",
    "resource_name",
    "rooms_image",
    "rooms_pool",
    "shell_template",
    "with_container",
]
