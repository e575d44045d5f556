"""Exec handlers in a pool that has the sandbox agent, on real pods. None of them may use pods/exec."""

import itertools

import pytest

from harness import SLEEPER, eventually, keyed_pool, keyed_resource, merged, shell_template
from harness.fault_proxy import FaultProxy
from harness.host_image import host_image
from harness.instances import bound, evict
from harness.sandboxes import api_keys, start_controller
from harness.work import cycle_job, finished, run_task, task

SHELL = {"name": "sh", "allowArgs": True, "exec": {"command": ["sh", "-c"]}}
#: Makes the command wait until the test has created /tmp/go.
GATE = "until [ -e /tmp/go ]; do sleep 0.05; done"
serials = itertools.count()


@pytest.fixture
def controller(kube, berth):
    with FaultProxy(kube) as proxy:
        started = start_controller(berth, kubeconfig=proxy.kubeconfig)
        yield started
        started.stop()
        assert proxy.seen(verb="create", resource="pods") and not proxy.seen(verb="exec")


def open_box(kube, template=SLEEPER, handlers=(SHELL,), **keys):
    """Returns the name of the pod of the key `box`."""
    tasks = {"handlers": list(handlers), "perInstance": 4}
    kube.create(
        keyed_pool("workers", template, gateway=None, sandbox={"apiKeys": api_keys("ci")}, keys=keys, tasks=tasks)
    )
    kube.create(keyed_resource("workers", "box"))
    return bound(kube, "box", "workers")["instance"]


def run(kube, script, **spec):
    return run_task(kube, f"run-{next(serials)}", **{"key": "box", "handler": "sh", "args": [script], **spec})


def begin(kube, name, script, **spec):
    """Returns once the script runs."""
    kube.create(task(name, key="box", handler="sh", args=[f"echo ran >>/tmp/{name}; {script}"], **spec))
    assert run(kube, f"until [ -e /tmp/{name} ]; do sleep 0.05; done")["phase"] == "Succeeded"


def outcome(status):
    return status.get("exitCode", status.get("reason")), status.get("result"), status.get("stderr")


def test_construct_tasks_cycles_and_close(kube, controller):
    def saying(call):
        return {
            "exec": {
                "command": ["sh", "-c", f'echo "{call} $BERTH_CALL $0 $BERTH_EPOCH" >>/proc/1/fd/1', "$(BERTH_KEY)"]
            }
        }

    template = shell_template("exec sleep inf", workingDir="/var", env=[{"name": "a.b", "value": "own"}])
    pod = open_box(
        kube,
        template,
        [SHELL, {"name": "env", "exec": {"command": ["env"]}}],
        construct=saying("first"),
        close=saying("last"),
    )
    epoch = bound(kube, "box", "workers")["epoch"]
    eventually(lambda: kube.logs(pod, "app"), equals=f"first construct box {epoch}\n")

    status = run(kube, "cat; echo $BERTH_CALL $BERTH_KEY $BERTH_ATTEMPT $PWD >&2; exit 3", payload="é\n")
    assert (status["reason"], *outcome(status)) == ("HandlerFailed", 3, "é\n", "task box 1 /var\n")
    status = run(kube, "cat", payload="x" * 200_000 + "end")
    assert status["result"] == "x" * (16 * 1024 - 3) + "end" and status["resultTruncated"]
    ours = run_task(kube, "env", key="box", handler="env")["result"].splitlines()
    told = tuple(f"BERTH_{name}=" for name in ("CALL", "KEY", "EPOCH", "TASK", "ATTEMPT", "RUN"))
    theirs = kube.exec(pod, "env").splitlines()
    assert {line for line in ours if not line.startswith(told)} == set(theirs)
    assert "a.b=own" in ours

    kube.create(cycle_job("tick", mode="Broadcast", handler="sh", args=["echo $BERTH_CALL >/tmp/tick"]))
    assert run(kube, "until grep cycle /tmp/tick; do sleep 0.05; done 2>&-")["result"] == "cycle\n"
    kube.delete("cycle", "tick")

    evict(kube, pod)
    eventually(lambda: kube.logs(pod, "app"), equals=f"first construct box {epoch}\nlast close box {epoch}\n")


def test_a_cancel_and_a_timeout_end_the_children_too(kube, controller):
    pod = open_box(kube)
    children = "trap 'echo saved; exit 1' TERM; setsid sleep 600 & (trap '' TERM; touch /tmp/up; sleep 600) & wait"
    kube.create(task("cancelled", key="box", handler="sh", args=[children]))
    run(kube, "until [ -e /tmp/up ]; do sleep 0.05; done")
    kube.patch("btask", "cancelled", {"spec": {"cancel": True}})
    assert outcome(finished(kube, "cancelled"))[:2] == ("Cancelled", "saved\n")
    assert run(kube, children, timeout="1s")["reason"] == "TimedOut"
    status = run(kube, "ps | grep 'sleep 60[0]'")
    assert (*outcome(status), status["instance"]) == (1, "", "", pod)


def test_a_task_runs_once_and_keeps_its_result_when_the_leader_is_killed(kube, controller):
    direct = {"name": "direct", "allowArgs": True, "exec": {"command": ["sh", "-c"], "direct": True}}
    pod = open_box(kube, handlers=[SHELL, direct])
    begin(kube, "early", f"{GATE}; cat /tmp/early; touch /tmp/ended; exit 4", retries=0)
    script = "echo ran >>/tmp/late; until [ -e /tmp/later ]; do sleep 0.05; done; cat /tmp/late"
    kube.create(task("late", key="box", handler="direct", args=[script], retries=3))
    run(kube, "until [ -e /tmp/late ]; do sleep 0.05; done")
    controller.kill()
    kube.exec(pod, "sh", "-c", "touch /tmp/go; until [ -e /tmp/ended ]; do sleep 0.05; done")
    controller.start()
    assert outcome(finished(kube, "early")) == (4, "ran\n", "")
    run(kube, "touch /tmp/later")
    status = finished(kube, "late")
    assert (*outcome(status), status["attempts"], status["instance"]) == (0, "ran\n", "", 1, pod)


def test_a_killed_agent_loses_its_task_and_a_dead_one_starts_none(kube, controller):
    pod = open_box(kube)
    status = run(kube, "kill -9 $PPID; sleep 600")
    assert status["reason"] == "OutcomeLost" and "agent was restarted" in status["message"]
    # The command may still run, so its instance goes.
    eventually(lambda: bound(kube, "box", "workers")["instance"] != pod)

    pod = bound(kube, "box", "workers")["instance"]
    keeper, agent = run(kube, "cut -d' ' -f4 /proc/$PPID/stat; echo $PPID")["result"].split()
    kube.exec(pod, "sh", "-c", f"kill -9 {keeper} {agent}; while grep -qs ') [^Z]' /proc/{agent}/stat; do :; done")
    status = run(kube, "true", timeout="1s")
    assert status["reason"] == "NotStarted" and "the sandbox's agent refuses connections" in status["message"]


def test_an_image_needs_no_shell_and_no_writable_file(kube, controller):
    image = host_image("no-shell", {name: name for name in ("sleep", "wc", "id")})
    security = {"runAsUser": 1234, "readOnlyRootFilesystem": True}
    container = {"name": "app", "image": image, "command": ["sleep", "inf"], "securityContext": security}
    template = merged(SLEEPER, {"spec": {"containers": [container], "terminationGracePeriodSeconds": 0}})
    open_box(
        kube, template, [{"name": name, "allowArgs": True, "exec": {"command": [name]}} for name in ("wc", "id", "sh")]
    )
    assert outcome(run(kube, "-w", handler="wc", payload="one two three")) == (0, "3\n", "")
    assert outcome(run(kube, "-u", handler="id")) == (0, "1234\n", "")
    assert outcome(run(kube, "-c")) == (127, "", "berth: cannot start sh: No such file or directory\n")
