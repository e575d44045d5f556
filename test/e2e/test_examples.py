"""Runs manifests/examples as they are, but for shorter waits. hack/demo runs those that are missing here."""

import asyncio

import websockets

from harness import ROOT, dig, eventually, rooms_image
from harness.tokens import Signer
from harness.work import run_task

EXAMPLES = ROOT / "manifests/examples"


def result_of(kube, task):
    kube.kubectl("wait", f"btask/{task}", "--for=condition=Complete", "--timeout=90s")
    return kube.get("task", task)["status"]


def assert_runs_a_whole_script(kube, **spec):
    script = "cat >/dev/null\n" + "echo a line that a shell has not yet read when cat starts\n" * 60 + "exit 1\n"
    status = run_task(kube, "whole", payload=script, **spec)
    assert (status["exitCode"], status["result"].count("\n")) == (1, 60)


def test_members_of_a_room_hear_each_other(kube, berth):
    kube.apply((EXAMPLES / "chat-rooms.yaml").read_text().replace("berth-rooms:dev", rooms_image()))
    signer = Signer()
    kube.patch("pool", "rooms", {"spec": {"gateway": {"auth": signer.auth}}})
    token = signer.token(f"{kube.namespace}/rooms", "lobby")
    gateway, lobby = berth.run(), f"/{kube.namespace}/rooms/lobby/"
    assert gateway.get(lobby).status == 401
    assert gateway.get(f"{lobby}?berth_token={token}").json()["topic"] == "Say hello"

    async def chat():
        url = f"ws://{gateway.address}{lobby}?berth_token={token}"
        async with websockets.connect(url) as listener, websockets.connect(url) as speaker:
            eventually(lambda: gateway.get(f"{lobby}?berth_token={token}").json()["members"], equals=2)
            await speaker.send("hello")
            return await listener.recv()

    assert asyncio.run(chat()) == "hello"


def test_each_ci_job_uses_up_a_runner(kube, berth):
    berth.controller()
    kube.apply(EXAMPLES / "ci-runners.yaml")
    main, branch = result_of(kube, "build-main"), result_of(kube, "build-branch")
    assert main["result"] == f"built main on {main['instance']}\n"
    assert main["instance"] != branch["instance"] and branch["attempts"] == 1
    eventually(lambda: not kube.find("pod", main["instance"]) and not kube.find("pod", branch["instance"]))
    assert_runs_a_whole_script(kube, queue="builds")


def test_the_site_wakes_and_sleeps_under_a_monitor(kube, berth):
    kube.apply(EXAMPLES / "scale-to-zero.yaml")
    kube.patch("pool", "site", {"spec": {"scaling": {"scaleDownDelay": "1s", "scaleToZeroAfter": "4s"}}})
    gateway, site = berth.run(), f"/{kube.namespace}/site"
    assert gateway.get(f"{site}/healthz").status == 503

    answer = gateway.get(f"{site}/")
    assert answer.text == f"served by {answer.headers['Berth-Instance']}\n"
    eventually(lambda: gateway.get(f"{site}/healthz").status == 503 and not kube.instances("site"))


def test_readings_are_polled_and_every_collector_is_flushed(kube, berth):
    berth.controller()
    kube.apply(EXAMPLES / "cycles.yaml")
    kube.kubectl("wait", "cycle/poll", "cycle/flush", "--for=condition=Running", "--timeout=90s")
    eventually(lambda: dig(kube.get("cycle", "poll"), "status.today.succeeded"))

    def flushed():
        pods = [pod["metadata"]["name"] for pod in kube.instances("collectors")]
        return len(pods) == 2 and "".join(kube.exec(pod, "cat", "/tmp/flushed") for pod in pods)

    assert eventually(flushed).startswith("reading ")
