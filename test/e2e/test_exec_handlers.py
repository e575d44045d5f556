"""Exec handlers in real pods."""

from harness import SLEEPER, eventually, pool
from harness.work import finished, task


def shell_pool(template=SLEEPER, **options):
    handler = {"name": "sh", "allowArgs": True, "exec": {"command": ["sh", "-c"], **options}}
    return pool(
        "workers", template, gateway=None, reuse=True, scaling={"maxInstances": 1}, tasks={"handlers": [handler]}
    )


def test_a_cancelled_command_gets_one_sigterm_and_its_grace(kube, berth):
    berth.controller()
    kube.create(shell_pool(stopGrace="1m"))
    script = "trap 'echo saving; sleep 3; echo saved; exit 1' TERM; sleep 600 & touch /tmp/up; wait"
    kube.create(task("save", args=[script]))
    eventually(lambda: "up" in kube.exec(kube.instances("workers")[0]["metadata"]["name"], "ls", "/tmp"))
    kube.patch("btask", "save", {"spec": {"cancel": True}})
    status = finished(kube, "save")
    assert (status["reason"], status["result"]) == ("Cancelled", "saving\nsaved\n")
