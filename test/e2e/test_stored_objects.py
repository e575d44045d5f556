"""This version must take over whatever an earlier one left behind: stored/ has a namespace from each."""

import json
from pathlib import Path
from urllib.parse import quote

import pytest
import yaml

from harness import condition, dig, eventually, keyed_resource
from harness.instances import bound, claims, names
from harness.sandboxes import resource_of, start_controller, start_gateway
from harness.volumes import stamp, volume_pool
from harness.work import finished

VERSIONS = sorted(Path(__file__).with_name("stored").glob("*.yaml"))


def running_containers(pod):
    """Their IDs, as Berth records them."""
    return [item["containerID"].partition("://")[2][:12] for item in dig(pod, "status.containerStatuses", [])]


def restore(kube, stored):
    """Creates the objects, with every mention of a stored UID or container ID changed to the new one."""
    uids = {}

    def translated(value):
        text = json.dumps(value)
        for old, new in uids.items():
            text = text.replace(old, new)
        return json.loads(text)

    for item in stored:
        uids[item["metadata"]["uid"]] = kube.create(translated(item))["metadata"]["uid"]
    for pod in (item for item in stored if item["kind"] == "Pod"):
        running = eventually(lambda pod=pod: running_containers(kube.get("pod", pod["metadata"]["name"])))
        uids |= zip(running_containers(pod), running, strict=False)
    for item in stored:
        name, annotations = item["metadata"]["name"], item["metadata"].get("annotations")
        if annotations != translated(annotations):
            kube.patch(item["kind"], name, {"metadata": {"annotations": translated(annotations)}})
        if "status" in item and item["kind"] != "Pod":
            kube.patch(item["kind"], name, {"status": translated(item["status"])}, "status")


@pytest.mark.parametrize("file", VERSIONS, ids=lambda file: file.stem)
def test_work_goes_on_where_it_stopped(kube, berth, file):
    stored = list(yaml.safe_load_all(file.read_text()))
    by_kind = {item["kind"]: item for item in reversed(stored)}
    pod_names = names([item for item in stored if item["kind"] == "Pod"])
    key, binding = by_kind["KeyedResource"]["spec"]["key"], by_kind["KeyedResource"]["status"]
    restore(kube, stored)
    eventually(lambda: all(condition(pod)["status"] == "True" for pod in kube.list("pods")))

    gateway, prefix = berth.run(), f"/{kube.namespace}/web/{quote(key, safe='')}"
    answer = gateway.get(f"{prefix}/")
    assert (answer.text.strip(), int(answer.headers["Berth-Epoch"])) == (binding["instance"], binding["epoch"])
    assert finished(kube, "waiting")["result"] == "resumed\n"
    eventually(lambda: gateway.get(f"{prefix}/serials").status, equals=200)
    assert (
        int(eventually(lambda: gateway.get(f"{prefix}/serials").text.split())[0])
        > by_kind["CycleJob"]["status"]["serial"]
    )
    assert gateway.get(f"{prefix}/done").status == 404, "a finished Task ran again"
    eventually(lambda: kube.list("pods", labels="berth.dev/has-attempts"), equals=[])

    # The same template must give the same revision, or an upgrade would replace every pod.
    assert dig(kube.get("pool", "web"), "status.revision") == by_kind["Pool"]["status"]["revision"]
    assert names(kube.instances("web")) == pod_names
    eventually(lambda: len(kube.list("controllerrevisions")), equals=1)
    assert [(claim["key"], claim["epoch"]) for claim in claims(kube.get("pod", binding["instance"]))] == [
        (key, binding["epoch"])
    ]


@pytest.mark.parametrize("file", sorted(VERSIONS[0].parent.glob("volumes/*.yaml")), ids=lambda file: file.stem)
def test_keys_find_their_volumes(kube, berth, file):
    asleep, awake, spare = stored = list(yaml.safe_load_all(file.read_text()))
    restore(kube, stored)
    kube.create(volume_pool())
    berth.controller()
    eventually(lambda: not kube.find("pvc", spare["metadata"]["name"]))
    eventually(lambda: stamp(kube.get("pvc", awake["metadata"]["name"])))
    assert stamp(kube.get("pvc", asleep["metadata"]["name"])) == stamp(asleep)
    for claim in (asleep, awake):
        key = claim["metadata"]["annotations"]["berth.dev/key"]
        kube.create(keyed_resource("web", key))
        assert bound(kube, key)["volume"] == claim["metadata"]["name"]


@pytest.mark.parametrize("file", sorted(VERSIONS[0].parent.glob("sandboxes/*.yaml")), ids=lambda file: file.stem)
@pytest.mark.xdist_group("stored-sandboxes")
def test_a_paused_sandbox_resumes_with_its_token_variables_and_volume(cluster, cleanup, launcher, file):
    # Tokens and variables are bound to the namespace's name.
    eventually(lambda: not cluster.kube.find("namespace", "stored-sandboxes"))
    kube = cleanup.enter_context(cluster.namespace(name="stored-sandboxes"))
    _, pool, claim, resource = stored = list(yaml.safe_load_all(file.read_text()))
    restore(kube, stored)
    berth = launcher(kube)
    start_controller(berth)
    api = start_gateway(berth)
    box = api.on({"sandboxID": resource["spec"]["key"]}, "POST", "/connect", {"timeout": 600}).json()
    assert f"# access token: {box['envdAccessToken']}\n" in file.read_text()
    assert api.run(box, "echo $TOKEN") == "kept é\n" and api.on(box, "GET").json()["metadata"] == {"user": "ann"}
    assert dig(resource_of(kube, box), "status.volume") == claim["metadata"]["name"]
    assert dig(kube.get("pool", "box"), "status.revision") == pool["status"]["revision"]
