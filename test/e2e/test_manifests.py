"""The three ways to install say the same. test/e2e/install runs them."""

import re
import subprocess

import pytest
import yaml

from harness import ROOT, dig
from harness.deployed import MANIFESTS


def objects(*command):
    documents = yaml.load_all(subprocess.check_output(command, text=True), yaml.CSafeLoader)
    return {(item["kind"], item["metadata"]["name"]): item for item in documents if item}


def chart(*options):
    return objects("helm", "template", "berth", MANIFESTS, *options)


def test_the_chart_passes_lint():
    subprocess.run(["helm", "lint", "--strict", MANIFESTS], check=True)


def test_the_chart_equals_the_kustomization():
    wanted = objects("kubectl", "kustomize", MANIFESTS)
    del wanted["Namespace", "berth-system"]  # helm makes its own
    del wanted["FlowSchema", "berth-leader-election"]["metadata"]["namespace"]  # kustomize's guess, which kubectl drops
    assert chart("--namespace=berth-system", "--include-crds") == wanted


def test_a_single_namespace_needs_nothing_cluster_wide():
    wanted = objects("kubectl", "kustomize", MANIFESTS / "single-namespace")
    kinds = {"ServiceAccount", "Role", "RoleBinding", "Deployment", "Service", "PodDisruptionBudget"}
    assert {kind for kind, _ in wanted} == kinds

    for item in wanted.values():
        for placed in (item["metadata"], *item.get("subjects", [])):
            placed["namespace"] = "team"
    assert chart("--namespace=team", "--set=singleNamespace=true") == wanted


def test_every_value_has_its_effect():
    rendered = chart(
        "--namespace=123",
        "--set=image=registry.example/berth:1,imagePullSecrets[0].name=pull",
        "--set=controller.replicas=3,controller.args={--log-format=json},controller.resources.limits.memory=1Gi",
        "--set=gateway.template.spec.nodeSelector.zone=edge,gateway.service.spec.type=NodePort",
    )
    controller, gateway = rendered["Deployment", "berth-controller"], rendered["Deployment", "berth-gateway"]
    container = dig(controller, "spec.template.spec.containers.0")
    assert (controller["spec"]["replicas"], gateway["spec"]["replicas"]) == (3, 2)
    assert container["args"] == ["controller", "--agent-image=$(AGENT_IMAGE)", "--log-format=json"]
    agent_image = dig(controller, "spec.template.metadata.annotations")["berth.dev/agent-image"]
    assert container["image"] == agent_image == "registry.example/berth:1"
    assert set(container["resources"]) == {"limits", "requests"}
    assert dig(gateway, "spec.template.spec.imagePullSecrets") == [{"name": "pull"}]
    assert dig(gateway, "spec.template.spec.nodeSelector") == {"zone": "edge"}
    assert dig(rendered["Service", "berth-gateway"], "spec.type") == "NodePort"
    flow = rendered["FlowSchema", "berth-leader-election"]
    assert dig(flow, "spec.rules.0.subjects.0.serviceAccount.namespace") == "123"


@pytest.mark.parametrize("value", ["gateway.replica=3", "controller.service.spec.type=NodePort", "image.tag=1"])
def test_a_value_that_means_nothing_is_refused(value):
    done = subprocess.run(
        ["helm", "template", MANIFESTS, f"--set={value}"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 1 and value.partition(".")[0] in done.stderr


def test_the_chart_has_the_version_of_the_code():
    version = re.search(r"project\(berth VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert yaml.safe_load((MANIFESTS / "Chart.yaml").read_text())["version"] == version
