"""Berth as a stranger builds it: from a clone of the last commit, outside this checkout."""

import os
import re
import shutil
import subprocess

import pytest

from harness import ROOT, Launcher

pytestmark = pytest.mark.timeout(900)


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clone") / "my berth"
    output("git", "clone", "--quiet", ROOT.as_uri(), directory)
    output(directory / "hack/build", cwd="/")
    yield directory
    shutil.rmtree(directory)


@pytest.fixture(scope="module")
def package(clone):
    output("cpack", cwd=clone / "build/release")
    (file,) = clone.glob("build/release/berth_*.deb")
    return file


def assert_serves_a_key(kube, binary, manifests):
    kube.kubectl("apply", "-f", manifests / "crds")
    kube.kubectl("wait", "--for=condition=Established", "-f", manifests / "crds")
    (hello,) = kube.apply(manifests / "examples/hello.yaml")
    kube.patch("pool", hello["metadata"]["name"], {"spec": {"scaling": {"maxInstances": 1}}})
    with Launcher(kube, binary) as berth:
        answer = berth.run().get(f"/{kube.namespace}/hello/alice/")
    assert answer.text == f"hello from {answer.headers['Berth-Instance']}\n"


def test_a_clone_serves_a_key(kube, clone):
    assert_serves_a_key(kube, clone / "build/berth", clone / "manifests")


def test_the_package_serves_a_key(kube, package, tmp_path):
    output("dpkg-deb", "--extract", package, tmp_path)
    assert_serves_a_key(kube, tmp_path / "usr/bin/berth", tmp_path / "usr/share/berth/manifests")


def test_kubectl_finds_the_plugin_in_a_clone_and_in_the_package(kube, clone, package, tmp_path):
    output("dpkg-deb", "--extract", package, tmp_path)
    for directory in (clone / "build", tmp_path / "usr/bin"):
        environment = {**os.environ, "PATH": f"{directory}:{os.environ['PATH']}", "KUBECONFIG": str(kube.kubeconfig)}
        assert output("kubectl", "berth", "status", "-n", kube.namespace, "-o", "json", env=environment) == "[]\n"


def test_the_package_depends_on_every_library_that_it_loads(clone, package):
    programs = [clone / "build/release" / name for name in ("berth", "berth-agent", "kubectl-berth")]
    needed = re.findall(r"NEEDED\s+(lib\S+)", output("objdump", "--private-headers", *programs))
    owners = {
        output("dpkg-query", "--search", f"*-linux-gnu/{name}").split(":")[0]
        for name in [*needed, "libwebsockets-evlib_uv.so"]
    }
    depends = {entry.split()[0] for entry in output("dpkg-deb", "--field", package, "Depends").split(",")}
    assert depends == owners
    assert "Inst berth" in output("apt-get", "install", "--simulate", "--reinstall", package)


def test_cmake_installs_a_program_that_runs(clone, tmp_path):
    output("cmake", "--install", clone / "build/release", "--prefix", tmp_path)
    assert re.match(r"berth \d+\.\d+", output(tmp_path / "bin/berth", "version"))
