"""Follows the guides in docs/guides, by running their own commands.

Each `$ command` of a `console` block runs in bash, must succeed, and must print any output that the guide shows. Each
`yaml` block must be a part of the guide's example. An `sh` block runs only if a test asks for it.
"""

import os
import re
import subprocess
import sys

import pytest
import yaml

from harness import ROOT, eventually, merged, rooms_image
from harness.jupyter import jupyter_pool
from harness.process import BINARY, SANITIZER_REPORT
from harness.work import run_task

EXAMPLES = {
    "notebooks": "jupyter.yaml",
    "rooms": "chat-rooms.yaml",
    "scale-to-zero": "scale-to-zero.yaml",
    "ci-runners": "ci-runners.yaml",
}
# These only look, so they are repeated until the cluster has caught up with the guide.
LOOKS = re.compile(r"kubectl (get|berth keys) |curl \S+/healthz$")
NAME = re.compile(r"\b(?:jupyter|rooms|site|runners)-[a-z0-9]{5,12}\b")
VARIES = re.compile(r'\b(\d+m)?\d+m?s\b|eyJ[\w.-]+|(?<="epoch":)\d+')


def page(name):
    return (ROOT / f"docs/guides/{name}.md").read_text()


def blocks(text, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


def example(name):
    return list(yaml.safe_load_all((ROOT / "manifests/examples" / EXAMPLES[name]).read_text()))


def shape(output):
    """The words of an output, without generated names, ages, tokens and epochs."""
    return VARIES.sub("*", NAME.sub("NAME", output)).split()


class Reader:
    """Reads a guide in a directory like a clone. The test's namespace and gateway stand in for `default` and 8080."""

    def __init__(self, name, kube, directory, port, change):
        self.namespace, self.directory, self.port = kube.namespace, directory, port
        self.sections = dict(re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", page(name)))
        self.unread = [title for title, text in self.sections.items() if blocks(text, "console")]
        self.names = set()  # pairs of a generated name in the guide and the one in this run

        pool, *others = example(name)
        change(pool)
        (directory / "manifests/examples").mkdir(parents=True)
        (directory / "manifests/examples" / EXAMPLES[name]).write_text(yaml.safe_dump_all([pool, *others]))
        config = yaml.safe_load(kube.kubeconfig.read_text())
        config["contexts"][0]["context"]["namespace"] = kube.namespace
        (directory / "kubeconfig").write_text(yaml.safe_dump(config))
        (directory / ".curlrc").write_text("silent\nshow-error\n")
        (directory / "python3").symlink_to(sys.executable)
        (directory / "variables").touch()
        self.environment = {
            "PATH": f"{directory}:{BINARY.parent}:{os.environ['PATH']}",
            "HOME": str(directory),
            "KUBECONFIG": str(directory / "kubeconfig"),
            "KUBECACHEDIR": str(kube.state / "kubectl"),
        }

    def start(self, command):
        """Starts a command with the variables that earlier ones have set."""
        local = re.sub(r"\bdefault\b", self.namespace, command).replace(":8080", f":{self.port}")
        if assignment := re.match(r"(\w+)=", command):
            local += f" && declare -p {assignment[1]} >>variables"
        return subprocess.Popen(
            ["bash", "-c", f". ./variables\n{local}"],
            cwd=self.directory,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, command):
        process = self.start(command)
        output = process.communicate()[0]
        assert process.returncode == 0 and not SANITIZER_REPORT.search(output), f"$ {command}\n{output}"
        output = re.sub(r"(?m)^waiting: .*\n", "", output)  # only a slow command says what it waits for
        return output.replace(self.namespace, "default").replace(f":{self.port}", ":8080")

    def expect(self, command, shown):
        output = self.run(command)
        if not shown:
            return
        assert shape(output) == shape(shown), f"$ {command}\n{output}"
        names = self.names | set(zip(NAME.findall(shown), NAME.findall(output), strict=True))
        assert len(names) == len(dict(names)) == len({real for _, real in names}), f"not the guide's pods: {names}"
        self.names = names

    def read_through(self, last):
        """Runs the commands of the sections up to this one."""
        assert last in self.unread
        while last in self.unread:
            for block in blocks(self.sections[self.unread.pop(0)], "console"):
                for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block):
                    if LOOKS.match(command):
                        eventually(lambda step=(command, shown): self.expect(*step), command, equals=None)
                    else:
                        self.expect(command, shown)


@pytest.fixture
def follow(kube, berth, tmp_path):
    """Starts Berth and gives a Reader. `change` fits the example's Pool to the test cluster."""

    def start(name, change=lambda pool: None):
        return Reader(name, kube, tmp_path, berth.run("--domain=apps.localhost").port, change)

    return start


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_guide_quotes_its_example(name):
    assert f"(../../manifests/examples/{EXAMPLES[name]})" in page(name)
    wholes = [part for item in example(name) for part in (item, item["spec"])]
    for block in blocks(page(name), "yaml"):
        assert any(merged(whole, yaml.safe_load(block)) == whole for whole in wholes), block


def test_the_sandbox_guide_quotes_the_script_that_the_demo_runs():
    (script,) = blocks(page("sandboxes"), "js")
    assert (ROOT / "examples/sandbox/hello.mjs").read_text().endswith(script)


def test_notebooks(follow, kube):
    def use_this_machines_jupyter(pool):
        pool["spec"]["template"] = jupyter_pool(pool["spec"]["gateway"]["auth"])["spec"]["template"]

    reader = follow("notebooks", use_this_machines_jupyter)
    reader.read_through("Log a user in")
    (spare,) = kube.instances("jupyter")
    kube.patch("pool", "jupyter", {"spec": {"scaling": {"warm": {"min": 0}}}})  # a second spare would only cost time
    browse = 'curl --location --cookie-jar cookies --header "Accept: text/html" "$lab/lab?berth_token=$token"'
    assert "<title>JupyterLab</title>" in reader.run(browse)
    assert kube.get("kr", "jupyter.alice")["status"]["instanceUID"] == spare["metadata"]["uid"]
    reader.read_through("Clean up")


def test_rooms(follow, cleanup):
    def use_the_built_app(pool):
        pool["spec"]["template"]["spec"]["containers"][0]["image"] = rooms_image()

    def wait_for(text, terminal):
        assert any(text in line for line in terminal.stdout), f"the client ended without printing {text!r}"

    reader = follow("rooms", use_the_built_app)
    reader.read_through("Join a room")
    (client,) = blocks(reader.sections["Join a room"], "sh")
    terminals = [cleanup.enter_context(reader.start(f"exec {client}")) for _ in range(2)]
    for terminal in terminals:
        wait_for("Connected", terminal)
    print("hello", file=terminals[0].stdin, flush=True)
    for terminal in terminals:
        wait_for("< hello", terminal)
        terminal.communicate()
    reader.read_through("Clean up")


def test_scale_to_zero(follow, kube):
    reader = follow("scale-to-zero")
    reader.read_through("Monitor the service")
    kube.patch("pool", "site", {"spec": {"scaling": {"scaleDownDelay": "1s", "scaleToZeroAfter": "2s"}}})
    reader.read_through("Let it sleep")
    eventually(lambda: not kube.instances("site"))
    reader.read_through("Clean up")


def test_ci_runners(follow, kube):
    reader = follow("ci-runners")
    reader.read_through("Run a job from a script")
    assert reader.names
    eventually(lambda: not any(kube.find("pod", real) for _, real in reader.names))

    script = "cat >/dev/null\n" + "echo a line that a shell has not yet read when cat starts\n" * 60 + "exit 1\n"
    status = run_task(kube, "whole", queue="builds", payload=script)
    assert (status["exitCode"], status["result"].count("\n")) == (1, 60)
    reader.read_through("Clean up")
