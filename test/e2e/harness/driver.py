"""Calls kube/ and informer/ directly, through test/tools/kube_driver.c."""

import itertools
import json
import os
import signal
import subprocess
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from .kube import Object
from .process import BINARY
from .wait import eventually

PROGRAM = BINARY.with_name("kube_driver")
_VERBS = ["get", "create", "update", "patch", "delete"]


def config_map(name: str, **data: str) -> Object:
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "labels": {"mine": "yes"}},
        "data": data,
    }


class Driver:
    """On leaving its `with` block the program must exit cleanly, which a sanitizer's report prevents."""

    def __init__(self, namespace: str, *arguments: Path | str, env: Mapping[str, str] | None = None, **options: Any):
        self.namespace = namespace
        self.log: list[str] = []
        self._answers: dict[int, Future[Object]] = {}
        self._ids = itertools.count(1)
        pipes: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen([PROGRAM, *arguments], env={**os.environ, **(env or {})}, **pipes, **options)
        self._readers = [threading.Thread(target=job, daemon=True) for job in (self._read_answers, self._read_log)]
        for reader in self._readers:
            reader.start()

    def _read_answers(self) -> None:
        for line in self.process.stdout or ():
            answer = json.loads(line)
            self._answers.pop(answer["id"]).set_result(answer)
        self._readers[1].join()
        for future in list(self._answers.values()):
            future.set_exception(RuntimeError("the driver ended:\n" + "".join(self.log)))

    def _read_log(self) -> None:
        self.log.extend(line.decode(errors="replace") for line in self.process.stderr or ())

    def begin(self, *commands: Object) -> "list[Future[Object]]":
        """Sends the commands in one write. Each future has the command's `id`."""
        futures: list[Any] = [Future() for _ in commands]
        lines = []
        for future, command in zip(futures, commands, strict=True):
            future.id = next(self._ids)
            self._answers[future.id] = future
            lines.append(json.dumps({"id": future.id, "namespace": self.namespace, **command}) + "\n")
        assert self.process.stdin
        self.process.stdin.write("".join(lines).encode())
        self.process.stdin.flush()
        return futures

    def all(self, *commands: Object) -> list[Object]:
        return [future.result(120) for future in self.begin(*commands)]

    def do(self, verb: str, **options: Any) -> Object:
        return self.all({"do": verb, **options})[0]

    @staticmethod
    def call(verb: str, name: str | None = None, **options: Any) -> Object:
        """A command for begin() or all(), on ConfigMaps unless `plural` says otherwise."""
        return {"do": "send", "verb": _VERBS.index(verb), "name": name, **options}

    def send(self, verb: str, name: str | None = None, **options: Any) -> Object:
        return self.all(self.call(verb, name, **options))[0]

    def inform(self, **options: Any) -> None:
        """Starts the informer, by default on the ConfigMaps of config_map(), and waits for its first list."""
        self.do("inform", **{"selector": "mine=yes", **options})
        eventually(lambda: bool(self.do("state")["synced"]))

    def objects(self) -> dict[str, str]:
        """The store's names and versions, as its subscriber has heard them."""
        return dict(self.do("state")["objects"])

    def metric(self, prefix: str) -> float:
        """The sum of the series that start like this."""
        lines = self.do("metrics")["metrics"].splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(prefix))

    def __enter__(self) -> "Driver":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.send_signal(signal.SIGCONT)
        assert self.process.stdin
        self.process.stdin.close()
        try:
            status = self.process.wait(60)
        finally:
            self.process.kill()
        for reader in self._readers:
            reader.join()
        assert status == 0, "".join(self.log)
