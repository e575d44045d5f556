"""The local cluster, through hack/cluster."""

import contextlib
import ctypes
import fcntl
import functools
import hashlib
import os
import re
import secrets
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

from .kube import ApiError, Kube
from .wait import eventually

ROOT = Path(__file__).resolve().parents[3]
_CLONE_NEWNET = 0x40000000


def _hack_cluster(name: str, *arguments: str | Path) -> str:
    command = [ROOT / "hack/cluster", "--name", name, *arguments]
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout.strip()


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:16]


def _join_network(descriptor: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), f"setns: {os.strerror(ctypes.get_errno())}")


class Cluster:
    def __init__(self, state: Path) -> None:
        self.state = state
        self.name = state.name
        self.kube = Kube(state)

    @classmethod
    def current(cls) -> "Cluster":
        """The cluster that `hack/cluster run`, or two_nodes(), has put this process in."""
        if "BERTH_CLUSTER_STATE" not in os.environ:
            raise RuntimeError("run this through hack/e2e or hack/cluster run")
        return cls(Path(os.environ["BERTH_CLUSTER_STATE"]))

    @classmethod
    @contextlib.contextmanager
    def _started(cls, *options: str) -> Iterator["Cluster"]:
        name = f"private-{secrets.token_hex(4)}"
        try:
            _hack_cluster(name, *options, "--until-exit", str(os.getpid()), "up")
            yield cls(Path(_hack_cluster(name, "status")))
        finally:
            _hack_cluster(name, "down")

    @classmethod
    @contextlib.contextmanager
    def private(cls, etcd_progress: str = "5s") -> Iterator["Cluster"]:
        """etcd and an API server with Berth's CRDs, for about 5 CPU seconds. Nothing schedules or collects pods."""
        with cls._started("--control-plane-only", "--etcd-progress", etcd_progress) as cluster:
            cluster.install_crds()
            yield cluster

    @classmethod
    @contextlib.contextmanager
    def two_nodes(cls) -> Iterator["Cluster"]:
        """A whole cluster with Berth's CRDs and the nodes `node` and `node2`, which a test may drain or cut off.

        Meanwhile it is the current cluster: this thread, and the threads and processes that it starts, are in its
        network and cannot reach the shared cluster. Changing networks needs root.
        """
        with cls._started("--nodes", "2") as cluster, cluster._entered():
            cluster.install_crds()
            yield cluster

    @contextlib.contextmanager
    def _entered(self) -> Iterator[None]:
        """What `hack/cluster run` does for a command, for this thread."""
        settings = {"BERTH_CLUSTER": self.name, "BERTH_CLUSTER_STATE": self.state, "KUBECONFIG": self.kube.kubeconfig}
        supervisor = int((self.state / "pid").read_text())
        with (
            open("/proc/thread-self/ns/net") as outside,
            open(f"/proc/{supervisor}/ns/net") as inside,
            mock.patch.dict(os.environ, {name: str(value) for name, value in settings.items()}),
        ):
            _join_network(inside.fileno())
            try:
                yield
            finally:
                _join_network(outside.fileno())

    def cut_node2(self) -> None:
        """Nothing reaches or leaves node2, whose pods run on. Kubernetes takes most of a minute to notice."""
        _hack_cluster(self.name, "cut-node2")

    def restore_node2(self) -> None:
        """Does not wait for the node to be ready again."""
        _hack_cluster(self.name, "restore-node2")

    def refuse_kubelet(self, node: str) -> None:
        """Exec and logs fail on that node, which stays ready and goes on starting pods."""
        _hack_cluster(self.name, "refuse-kubelet", node)

    def restore_kubelet(self, node: str) -> None:
        _hack_cluster(self.name, "restore-kubelet", node)

    def stop_api(self) -> None:
        _hack_cluster(self.name, "stop-api")

    def start_api(self) -> None:
        """Returns when the API server is ready."""
        _hack_cluster(self.name, "start-api")

    def compact(self) -> None:
        """Discards etcd's history. The API server's own window of recent events goes only with a restart."""
        _hack_cluster(self.name, "compact")

    def _unless_current(self, subject: str, version: str, action: Callable[[], object]) -> None:
        """Calls action, unless some process has brought the subject to that version on this cluster."""
        with (self.state / f"current-{subject}").open("a+") as stamp:
            fcntl.flock(stamp, fcntl.LOCK_EX)
            stamp.seek(0)
            if stamp.read() != version:
                action()
                stamp.truncate(0)
                stamp.write(version)

    def _install_crd(self, file: Path) -> None:
        (definition,) = self.kube.apply(file)
        eventually(lambda: self.kube.list(definition["spec"]["names"]["plural"]) is not None)

    def install_crds(self) -> None:
        for file in sorted((ROOT / "manifests/crds").glob("*.yaml")):
            self._unless_current(file.stem, _digest(file), functools.partial(self._install_crd, file))

    def image(self, name: str, program: Path) -> str:
        """Loads an image of busybox and a static program, and returns its name, tagged by content."""
        tag = _digest(program)
        self._unless_current(tag, name, lambda: _hack_cluster(self.name, "image", f"{name}:{tag}", program))
        return f"{name}:{tag}"

    @contextlib.contextmanager
    def namespace(self, hint: str = "test", name: str | None = None) -> Iterator[Kube]:
        """A client for a new namespace, which is deleted afterwards."""
        name = name or f"{re.sub('[^a-z0-9]+', '-', hint.lower())[:30].strip('-')}-{secrets.token_hex(3)}"
        self.kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        kube = self.kube.within(name)
        with contextlib.suppress(ApiError):  # the controller manager may have been first
            kube.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
        try:
            yield kube
        finally:
            with contextlib.suppress(OSError):  # a private cluster's API server may have been stopped
                kube.delete_all("pods", grace=1)
                kube.delete("namespace", name)
