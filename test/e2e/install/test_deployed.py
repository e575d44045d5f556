"""Berth as pods, from the image and the manifests."""

import contextlib
import json
import subprocess
import tarfile

import pytest

from harness import ROOT, condition, dig, eventually, in_parallel, keyed_pool, request
from harness.deployed import DEPLOYMENTS, MANIFESTS, wait_for_rollout
from harness.instances import bound
from harness.traffic import steady_traffic
from harness.work import cycle_job, task

SHELL = {"handlers": [{"name": "shell", "exec": {"command": ["sh"]}}]}


def gateway_address(system):
    address = dig(system.get("service", "berth-gateway"), "spec.clusterIP") + ":80"

    def answers():
        with contextlib.suppress(TimeoutError):
            return request(address, "GET", "/", timeout=1).status == 404

    eventually(answers)
    return address


def test_the_image_holds_one_program_and_runs_as_nobody_special():
    with tarfile.open(ROOT / "build/berth-image.tar") as archive:
        (manifest,) = json.load(archive.extractfile("manifest.json"))
        config = json.load(archive.extractfile(manifest["Config"]))["config"]
        (layer,) = manifest["Layers"]
        with tarfile.open(fileobj=archive.extractfile(layer)) as root:
            files = [member for member in root if member.isfile()]
    assert config["User"] == "65532:65532"
    programs = {file.name for file in files if file.mode & 0o111 and ".so" not in file.name}
    assert programs == {"usr/bin/berth", "usr/bin/berth-agent"}
    assert "etc/ssl/certs/ca-certificates.crt" in [file.name for file in files]
    assert sum(file.size for file in files) < 32 << 20


@pytest.mark.parametrize(
    ("role", "verb", "resource", "allowed"),
    [
        ("gateway", "create", "keyedresources", True),
        ("gateway", "create", "pods", False),
        ("gateway", "patch", "pods", False),
        ("gateway", "create", "pods/exec", False),
        ("gateway", "get", "secrets", False),
        ("gateway", "create", "tasks", False),
        ("gateway", "patch", "keyedresources/status", False),
        ("gateway", "create", "gatewayreports", False),
        ("controller", "create", "pods/exec", True),
        ("controller", "get", "secrets", False),
        ("controller", "patch", "pools", False),
        ("controller", "patch", "leases", False),
    ],
)
def test_permissions_in_a_users_namespace(cluster, role, verb, resource, allowed):
    name, _, subresource = resource.partition("/")
    account = f"system:serviceaccount:berth-system:berth-{role}"
    answer = cluster.kube.kubectl(
        "auth", "can-i", verb, name, f"--subresource={subresource}", "--as", account, check=False
    )
    assert answer.stdout.strip() == ("yes" if allowed else "no")


def test_the_lease_has_its_own_flow(system):
    account = "system:serviceaccount:berth-system:berth-controller"
    trace = system.kubectl("get", "lease/berth-controller", "--as", account, "-v=8").stderr
    assert (
        system.request("GET", "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas/berth-leader-election")["metadata"][
            "uid"
        ]
        in trace
    )


def test_replacing_both_deployments_under_load_keeps_keys_tasks_and_cycles(system, kube):
    address = gateway_address(system)
    kube.create(keyed_pool(reuse=True, keys={"perInstance": 2, "idleTimeout": "30s"}, tasks=SHELL))
    paths = [f"/{kube.namespace}/web/{key}/" for key in ("a", "b", "c")]
    pod = request(address, "GET", paths[0]).headers["Berth-Instance"]

    def lines(file):
        return request(address, "GET", paths[0] + file).text.split()

    waiting = "echo started >>/var/www/task; until [ -e /tmp/go ]; do sleep 0.2; done; echo finished"
    kube.create(task("long", pool="web", key="a", payload=waiting))
    ticking = 'echo "$BERTH_SERIAL" >>/var/www/serials'
    kube.create(cycle_job("tick", pool="web", key="a", delay="500ms", timeout="10s", payload=ticking))
    eventually(lambda: lines("task") == ["started"] and lines("serials")[0].isdigit())
    old_pods = {item["metadata"]["name"] for item in system.list("pods")}

    def visit(path):
        answer = request(address, "GET", path)
        return path, answer.status, answer.headers["Berth-Instance"], answer.headers["Berth-Epoch"]

    with steady_traffic(lambda: in_parallel(visit, paths), pause=0.05) as rounds:
        eventually(lambda: rounds)
        system.kubectl("rollout", "restart", "deployment", *DEPLOYMENTS)
        wait_for_rollout(system)
        eventually(lambda: not old_pods & {item["metadata"]["name"] for item in system.list("pods")})
        cycles_so_far = len(lines("serials"))
        eventually(lambda: len(lines("serials")) >= cycles_so_far + 2)
    answers = {answer for answers in rounds for answer in answers}
    assert sorted(answer[:2] for answer in answers) == [(path, 200) for path in paths], answers

    kube.exec(pod, "touch", "/tmp/go")
    kube.kubectl("wait", "btask/long", "--for=condition=Complete", "--timeout=60s")
    status = kube.get("task", "long")["status"]
    assert (status["result"], status["attempts"], lines("task")) == ("finished\n", 1, ["started"])
    serials = [int(serial) for serial in lines("serials")]
    assert serials == sorted(set(serials))

    for item in system.list("pods"):
        assert dig(item, "status.containerStatuses.0.restartCount") == 0
        assert "forbidden" not in system.logs(item["metadata"]["name"]).lower()
    gateways = {item["metadata"]["name"] for item in system.list("pods", "app.kubernetes.io/component=gateway")}
    eventually(lambda: len(system.list("gatewayreports")), equals=len(gateways))


def test_uninstalling_leaves_nothing(system, kube):
    kube.create(keyed_pool())
    assert request(gateway_address(system), "GET", f"/{kube.namespace}/web/a/").status == 200
    everywhere = kube.within("")
    assert everywhere.list("networkpolicies")

    everywhere.kubectl("delete", "-k", MANIFESTS, "--timeout=180s")

    eventually(lambda: everywhere.list("pods") + everywhere.list("networkpolicies"), equals=[], timeout=180)
    kinds = "namespaces,crds,clusterroles,clusterrolebindings,flowschemas"
    assert "berth" not in everywhere.kubectl("get", kinds, "-o", "name").stdout


def test_the_chart_serves_one_namespace_without_cluster_wide_rights(kube):
    kube.kubectl("apply", "-f", MANIFESTS / "crds")
    kube.kubectl("wait", "--for=condition=Established", "-f", MANIFESTS / "crds")
    kube.kubectl("apply", "-f", MANIFESTS / "user-roles.yaml")
    kube.kubectl("create", "rolebinding", "owner", "--clusterrole=admin", "--user=owner")
    eventually(lambda: kube.kubectl("get", "pools,gatewayreports", "--as=owner"))
    eventually(lambda: kube.kubectl("auth", "can-i", "create", "pools", "--as=owner"))
    helm = ["helm", f"--namespace={kube.namespace}", "--kube-as-user=owner"]
    values = "--set=singleNamespace=true,controller.replicas=1,gateway.replicas=1"
    subprocess.run([*helm, "install", "berth", MANIFESTS, "--skip-crds", values], check=True)
    wait_for_rollout(kube)

    kube.create(keyed_pool())
    answer = request(gateway_address(kube), "GET", f"/{kube.namespace}/web/a/")
    assert answer.text.strip() == answer.headers["Berth-Instance"]
    assert bound(kube, "a")["instance"] == answer.headers["Berth-Instance"]
    assert condition(kube.get("kr", "web.a"))["status"] == "True"

    subprocess.run([*helm, "uninstall", "berth"], check=True)
    assert kube.list("deployments") == []
