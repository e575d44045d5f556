"""The fixtures of the end-to-end tests. The harness package's docstring is their manual."""

import contextlib
import os

import pytest

from harness import Cluster, Kube, Launcher
from harness.agent import Agent
from harness.driver import Driver
from harness.fault_proxy import FaultProxy, Rule
from harness.http1 import connect, message
from harness.stage import Stage

LOG_LINES_SHOWN = 120
open_launchers = []


@pytest.fixture(scope="session")
def cluster():
    shared = Cluster.current()
    shared.install_crds()
    return shared


@contextlib.contextmanager
def launching(kube):
    with Launcher(kube) as launcher:
        open_launchers.append(launcher)
        yield launcher
        open_launchers.remove(launcher)


@pytest.fixture
def kube(cluster, request):
    with cluster.namespace(request.node.name.removeprefix("test_")) as client:
        yield client


@pytest.fixture
def namespace(kube):
    return kube.namespace


@pytest.fixture
def berth(kube):
    with launching(kube) as launcher:
        yield launcher


@pytest.fixture(scope="module")
def module_kube(cluster, request):
    with cluster.namespace(request.path.stem.removeprefix("test_")) as client:
        yield client


@pytest.fixture(scope="module")
def module_berth(module_kube):
    with launching(module_kube) as launcher:
        yield launcher


@pytest.fixture(scope="module")
def module_proxy(module_kube):
    with FaultProxy(module_kube) as started:
        yield started


@pytest.fixture
def stage(request):
    """In the module's namespace if the test uses that, and otherwise in the test's own."""
    with Stage(request.getfixturevalue("module_kube" if "module_kube" in request.fixturenames else "kube")) as staged:
        yield staged


@pytest.fixture(autouse=True)
def fault_rules():
    """The rules that the test has made on any FaultProxy."""
    with Rule.recording() as rules:
        yield rules


@pytest.fixture
def cleanup():
    """An ExitStack that is closed after the test."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def proxy(kube, cleanup):
    return cleanup.enter_context(FaultProxy(kube))


@pytest.fixture
def driver(kube, proxy, cleanup):
    return cleanup.enter_context(Driver(kube.namespace, proxy.kubeconfig))


@pytest.fixture
def ask(gateway, cleanup):
    """Sends a request to the module's `gateway` on a connection of its own, and leaves the answer to be read."""
    return lambda *parts, at=gateway, **options: cleanup.enter_context(connect(at)).send(message(*parts, **options))


@pytest.fixture
def agent():
    with Agent() as started:
        yield started


@pytest.fixture
def private_cluster(cleanup):
    return lambda **options: cleanup.enter_context(Cluster.private(**options))


@pytest.fixture(scope="module")
def two_nodes():
    """`kube`, `berth` and the rest use it in a module that says:

    @pytest.fixture(scope="module")
    def cluster(two_nodes):
        return two_nodes
    """
    if os.geteuid():
        pytest.skip("only root can move the tests into another cluster's network")
    with Cluster.two_nodes() as private:
        yield private


@pytest.fixture
def launcher(cleanup):
    return lambda kube: cleanup.enter_context(launching(kube))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps the tests that share a module's namespace or cluster on one worker, so that it is started once."""
    for item in items:
        if {"module_kube", "two_nodes"} & set(item.fixturenames) and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


def fail_if_a_fault_never_happened(item, report):
    idle = [rule for rule in item.funcargs["fault_rules"] if not rule.hits and not rule.optional]
    if idle:
        report.outcome = "failed"
        report.longrepr = f"no request hit {idle}: correct the selectors, or pass optional=True"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Shows Berth's logs and the namespace's objects beside a failure."""
    report = (yield).get_result()
    if report.when == "call" and report.passed:
        fail_if_a_fault_never_happened(item, report)
    if not report.failed or report.when == "teardown":
        return
    for process in (process for launcher in open_launchers for process in launcher.processes):
        report.sections.append((process.log_file.stem, "\n".join(process.log.splitlines()[-LOG_LINES_SHOWN:])))
    for kube in {value for value in (item.funcargs or {}).values() if isinstance(value, Kube)}:
        listing = kube.kubectl("get", "berth,pods", "--show-labels", check=False).stdout
        report.sections.append((f"objects in {kube.namespace}", "\n".join(listing.splitlines()[:LOG_LINES_SHOWN])))
