"""Berth as processes beside the tests."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .cluster import ROOT
from .kube import Kube
from .wait import eventually
from .web import Response, free_port, request

BINARY = Path(os.environ.get("BERTH_BINARY", ROOT / "build/sanitize/berth")).resolve()
SANITIZER_REPORT = re.compile(r"^==\d+==\s*ERROR: \w+Sanitizer|^\S+: runtime error: ", re.MULTILINE)
#: A controller with this flag leads at once, also after a kill.
ALONE = "--leader-elect=false"
#: An `env` for measuring memory. Otherwise the sanitizer keeps what is freed.
NO_QUARANTINE = {
    "ASAN_OPTIONS": f"{os.environ.get('ASAN_OPTIONS', '')}:quarantine_size_mb=0:thread_local_quarantine_size_kb=64"
}


def memory_of(pid: int, field: str) -> int:
    """A line of /proc/PID/status, in bytes."""
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0]) * 1024


class Berth:
    """One process. `address` and `admin_address` are HOST:PORT, and stay the same over restarts."""

    def __init__(self, command: list[str], environment: Mapping[str, str], log_file: Path) -> None:
        self.command, self.environment, self.log_file = command, environment, log_file
        self.port, self.admin_port = free_port(), free_port()
        self.address, self.admin_address = f"127.0.0.1:{self.port}", f"127.0.0.1:{self.admin_port}"
        self.process: subprocess.Popen[bytes]
        self.exit_was_seen = False

    def start(self, ready: bool = True) -> "Berth":
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, env=self.environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self.exit_was_seen = False
        if ready:
            self.wait_ready()
        return self

    def is_ready(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"berth exited with {self.process.returncode}:\n{self.log[-4000:]}")
        return self.admin("/readyz").status == 200

    def wait_ready(self) -> None:
        eventually(self.is_ready, f"{self.log_file.stem} to be ready")

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def request(self, method: str, path: str, *arguments: Any, **options: Any) -> Response:
        """Through the gateway. Takes body, headers and timeout."""
        return request(self.address, method, path, *arguments, **options)

    def get(self, path: str, **options: Any) -> Response:
        return self.request("GET", path, **options)

    def post(self, path: str, body: bytes | str = b"", **options: Any) -> Response:
        return self.request("POST", path, body, **options)

    def catch_up_on_pools(self, namespace: str) -> None:
        """Returns when the gateway has seen every change of a Pool so far, as it must have before it answers 404."""
        eventually(lambda: self.get(f"/{namespace}/no-such-pool/").status, equals=404)

    def admin(self, path: str) -> Response:
        return request(self.admin_address, "GET", path)

    def metrics(self) -> dict[str, float]:
        """Every series as it is printed, such as 'berth_x_total{pool="web"}', with its value."""
        samples = (line.rpartition(" ") for line in self.admin("/metrics").text.splitlines() if line[:1] not in "#")
        return {series: float(value) for series, _, value in samples}

    def metric(self, name: str, **labels: str) -> float:
        """The sum of a metric's series that have these labels."""
        wanted = [re.compile(f'[{{,]{label}="{re.escape(value)}"') for label, value in labels.items()]
        return sum(
            value
            for series, value in self.metrics().items()
            if series.partition("{")[0] == name and all(label.search(series) for label in wanted)
        )

    def memory(self, field: str = "VmRSS") -> int:
        return memory_of(self.pid, field)

    def signal(self, number: int) -> None:
        self.process.send_signal(number)

    def pause(self) -> None:
        self.signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.signal(signal.SIGCONT)

    def wait(self, timeout: float = 60) -> int:
        """Waits for an exit that the test expects, and returns its status."""
        status = self.process.wait(timeout)
        self.exit_was_seen = True
        return status

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self.wait()

    def stop(self) -> None:
        """SIGTERM, which must end in a clean exit."""
        self.signal(signal.SIGTERM)
        self.resume()
        try:
            status = self.wait()
        except subprocess.TimeoutExpired:
            self.kill()
            raise AssertionError(f"{self.log_file.stem} ignored SIGTERM:\n{self.log[-4000:]}") from None
        assert status == 0, f"{self.log_file.stem} exited with {status}:\n{self.log[-8000:]}"

    def restart(self, ready: bool = True) -> "Berth":
        """kill -9 if it still runs, and start again."""
        if not self.exit_was_seen:
            self.kill()
        return self.start(ready)

    def finish(self) -> None:
        if not self.exit_was_seen:
            self.stop()
        report = SANITIZER_REPORT.search(self.log)
        assert not report, f"{self.log_file.stem}:\n{self.log[report.start() :][:8000]}"


class Launcher:
    """Starts processes that watch one namespace and keep their Lease and reports there.

    On leaving its `with` block each must exit cleanly on SIGTERM, and none may have logged a sanitizer report.
    """

    def __init__(self, kube: Kube, binary: Path = BINARY) -> None:
        self.kube, self.binary = kube, binary
        self.processes: list[Berth] = []
        self._directory = Path(tempfile.mkdtemp(prefix="berth-logs-"))

    def start(
        self,
        role: str,
        *flags: str,
        kubeconfig: Path | str | None = None,
        env: Mapping[str, str] | None = None,
        ready: bool = True,
    ) -> Berth:
        """Starts `berth ROLE FLAGS`, and waits for /readyz unless ready is False.

        Flags replace the defaults of the same name. A default is left out if it is given empty, as "--namespace=" or
        kubeconfig="".
        """
        berth = Berth([], {**os.environ, **(env or {})}, self._directory / f"{role}-{len(self.processes)}.log")
        defaults = {
            "--kubeconfig": str(self.kube.kubeconfig if kubeconfig is None else kubeconfig),
            "--namespace": self.kube.namespace,
            "--system-namespace": self.kube.namespace,
            "--admin-listen": berth.admin_address,
            "--log-level": os.environ.get("BERTH_LOG_LEVEL", ""),
        }
        if role != "controller":
            defaults |= {"--listen": berth.address, "--shutdown-delay": "0s"}
        given = {flag.partition("=")[0] for flag in flags}
        berth.command = [str(self.binary), role]
        berth.command += [f"{flag}={value}" for flag, value in defaults.items() if value and flag not in given]
        berth.command += [flag for flag in flags if not (flag.endswith("=") and flag[:-1] in defaults)]
        self.processes.append(berth.start(ready=False))
        if ready:
            berth.wait_ready()
        return berth

    def controller(self, *flags: str, **options: Any) -> Berth:
        return self.start("controller", *flags, **options)

    def gateway(self, *flags: str, **options: Any) -> Berth:
        return self.start("gateway", *flags, **options)

    def run(self, *flags: str, **options: Any) -> Berth:
        """Both roles in one process."""
        return self.start("run", *flags, **options)

    def __enter__(self) -> "Launcher":
        return self

    def __exit__(self, *_: object) -> None:
        failures = []
        for berth in reversed(self.processes):
            try:
                berth.finish()
            except AssertionError as failure:
                failures.append(str(failure))
        shutil.rmtree(self._directory)
        assert not failures, "\n\n".join(failures)
