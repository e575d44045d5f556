"""Runs manifests/examples as they are. test_guides.py and hack/demo run those that are missing here."""

from harness import ROOT, dig, eventually

EXAMPLES = ROOT / "manifests/examples"


def test_readings_are_polled_and_every_collector_is_flushed(kube, berth):
    berth.controller()
    kube.apply(EXAMPLES / "cycles.yaml")
    kube.kubectl("wait", "cycle/poll", "cycle/flush", "--for=condition=Running", "--timeout=90s")
    eventually(lambda: dig(kube.get("cycle", "poll"), "status.today.succeeded"))

    def flushed():
        pods = [pod["metadata"]["name"] for pod in kube.instances("collectors")]
        return len(pods) == 2 and "".join(kube.exec(pod, "cat", "/tmp/flushed") for pod in pods)

    assert eventually(flushed).startswith("reading ")
