"""What the manifests let people and Berth do, as the API server judges it."""

import os
import subprocess

import pytest
import yaml

from harness import eventually
from harness.deployed import MANIFESTS

ROLES = ["view", "edit", "admin"]
pytestmark = pytest.mark.xdist_group("roles")


def may(kube, user, verb, resource, group="berth.dev"):
    name, _, subresource = resource.partition("/")
    attributes = {"verb": verb, "group": group, "resource": name, "subresource": subresource}
    review = {"spec": {"user": user, "resourceAttributes": {"namespace": kube.namespace, **attributes}}}
    return kube.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]


@pytest.fixture(scope="module")
def team(module_kube):
    """A namespace with a user for each built-in role, named after it."""
    module_kube.apply(MANIFESTS / "user-roles.yaml")
    for role in ROLES:
        module_kube.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")
    for verb, resource in [("get", "pools"), ("create", "pools"), ("patch", "pools/status")]:
        eventually(lambda verb=verb, resource=resource: may(module_kube, "admin", verb, resource))
    return module_kube


@pytest.mark.parametrize("kind", ["pools", "keyedresources", "tasks", "cyclejobs"])
def test_the_built_in_roles_cover_each_kind(team, kind):
    def holders(verb, resource):
        return [role for role in ROLES if may(team, role, verb, resource)]

    for verb in ("get", "list", "watch"):
        assert holders(verb, kind) == ROLES
    for verb in ("create", "update", "patch", "delete", "deletecollection"):
        assert holders(verb, kind) == ["edit", "admin"]
    assert (holders("patch", f"{kind}/status"), holders("update", f"{kind}/status")) == (["admin"], [])


def test_everyone_reads_a_pools_scale_and_editors_set_it(team):
    for verb, roles in [("get", ROLES), ("patch", ["edit", "admin"]), ("update", ["edit", "admin"])]:
        assert [role for role in ROLES if may(team, role, verb, "pools/scale")] == roles


def test_a_viewer_lists_the_category_and_an_editor_writes_no_reports(team):
    team.kubectl("get", "berth", "--as=view")
    assert not any(may(team, "edit", verb, "gatewayreports") for verb in ("create", "update", "patch", "delete"))


def test_an_admin_installs_berth_in_one_namespace_and_an_editor_cannot(team):
    install = ["apply", "-k", MANIFESTS / "single-namespace"]
    assert "forbidden" in team.kubectl(*install, "--dry-run=server", "--as=edit", check=False).stderr
    team.kubectl(*install, "--as=admin")
    controller = f"system:serviceaccount:{team.namespace}:berth-controller"
    eventually(lambda: may(team, controller, "create", "controllerrevisions", "apps"))
    assert not may(team.within(""), controller, "list", "nodes", "")
    team.kubectl("delete", "-k", MANIFESTS / "single-namespace", "--as=admin")

    helm = ["helm", f"--namespace={team.namespace}", "--kube-as-user=admin"]
    subprocess.run([*helm, "install", "berth", MANIFESTS, "--skip-crds", "--set=singleNamespace=true"], check=True)
    subprocess.run([*helm, "uninstall", "berth"], check=True)


def test_an_install_moves_whole_to_the_namespace_of_a_kustomization(private_cluster, tmp_path):
    overlay = {"namespace": "elsewhere", "resources": [os.path.relpath(MANIFESTS, tmp_path)]}
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
    everywhere = private_cluster().kube.within("")
    assert "berth-system" not in everywhere.kubectl("kustomize", tmp_path).stdout
    everywhere.kubectl("apply", "-k", tmp_path)

    controller = "system:serviceaccount:elsewhere:berth-controller"
    eventually(lambda: may(everywhere, controller, "watch", "nodes", ""))
    assert may(everywhere, controller, "create", "poddisruptionbudgets", "policy")
    assert may(everywhere, controller, "update", "pools/finalizers")
    flow = everywhere.request("GET", "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas/berth-leader-election")
    ask = ["get", "lease/berth-controller", "--ignore-not-found", f"--as={controller}", "-v=8"]
    eventually(lambda: flow["metadata"]["uid"] in everywhere.within("elsewhere").kubectl(*ask).stderr)
