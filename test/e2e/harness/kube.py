"""A small Kubernetes client on keep-alive connections. Objects are plain dictionaries.

A kind is named as for kubectl ("Pool", "pools", "kr"). Calls go to the client's own namespace; within() gives a client
for another. It may be used from several threads.
"""

import builtins
import contextlib
import http.client
import json
import select
import socket
import ssl
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

import yaml

from .wait import NotYet, eventually

Object = dict[str, Any]

_GROUPS = [
    "api/v1",
    "apis/berth.dev/v1alpha1",
    "apis/apps/v1",
    "apis/batch/v1",
    "apis/coordination.k8s.io/v1",
    "apis/networking.k8s.io/v1",
    "apis/rbac.authorization.k8s.io/v1",
    "apis/apiextensions.k8s.io/v1",
    "apis/policy/v1",
    "apis/storage.k8s.io/v1",
]


class ApiError(NotYet):
    def __init__(self, status: int, body: str, call: str) -> None:
        self.status, self.reason, self.message = status, "", body
        with contextlib.suppress(ValueError, KeyError):
            answer = json.loads(body)
            self.message, self.reason = answer["message"], answer["reason"]
        super().__init__(f"{call}: {status} {self.message}")


class _Kind(NamedTuple):
    group: str
    plural: str
    namespaced: bool


def dig(value: Any, path: str, default: Any = None) -> Any:
    """dig(pod, "status.containerStatuses.0.ready"), or the default if any step is missing."""
    try:
        for step in path.split("."):
            value = value[int(step)] if isinstance(value, list) else value[step]
    except (LookupError, TypeError):
        return default
    return default if value is None else value


def condition(item: Object | None, name: str = "Ready") -> Object:
    """The object's condition of that type, or {}."""
    return next((entry for entry in dig(item, "status.conditions", []) if entry["type"] == name), {})


def _lead_to(first: Object, events: list[Object], last: Object) -> bool:
    """Whether the events that followed one list reach as far as a later one."""
    if int(dig(events, "-1.object.metadata.resourceVersion", 0)) >= int(last["metadata"]["resourceVersion"]):
        return True
    items = {dig(item, "metadata.uid"): item for item in first["items"]}
    items |= {dig(event, "object.metadata.uid"): event["type"] != "DELETED" and event["object"] for event in events}
    reached = {dig(item, "metadata.resourceVersion") for item in items.values() if item}
    return reached == {item["metadata"]["resourceVersion"] for item in last["items"]}


class Kube:
    def __init__(self, state: Path, namespace: str = "default") -> None:
        """Acts as the administrator of the cluster whose state directory is given."""
        self.state = state
        self.namespace = namespace
        self.kubeconfig = state / "kubeconfig"
        self.server: str = yaml.safe_load(self.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
        self.tls = ssl.create_default_context(cafile=state / "ca.crt")
        self.tls.load_cert_chain(state / "admin.crt", state / "admin.key")
        self._idle: list[http.client.HTTPSConnection] = []
        self._kinds: dict[str, _Kind] = {}

    def within(self, namespace: str) -> "Kube":
        """A client for another namespace, or with "" for lists and watches over all of them."""
        other = object.__new__(Kube)
        vars(other).update(vars(self), namespace=namespace)
        return other

    def _connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(urlsplit(self.server).netloc, context=self.tls, timeout=90)

    def _reuse_or_connect(self) -> http.client.HTTPSConnection:
        with contextlib.suppress(IndexError):
            while connection := self._idle.pop():
                if connection.sock:
                    closed_by_server = select.poll()
                    closed_by_server.register(connection.sock, select.POLLIN)
                    if not closed_by_server.poll(0):
                        return connection
                connection.close()
        return self._connect()

    def request(self, method: str, path: str, body: Any = None, content_type: str = "application/json") -> Any:
        """Any call. Returns decoded JSON or text, and raises ApiError unless the answer is 2xx."""
        connection = self._reuse_or_connect()
        payload = None if body is None else json.dumps(body).encode()
        connection.request(method, path, payload, {"Content-Type": content_type, "User-Agent": "harness"})
        answer = connection.getresponse()
        text = answer.read().decode(errors="replace")
        self._idle.append(connection)
        if answer.status >= 300:
            raise ApiError(answer.status, text, f"{method} {path}")
        return json.loads(text) if answer.headers.get_content_type() == "application/json" else text

    def _discover(self, kind: str) -> _Kind:
        for group in _GROUPS:
            if kind in self._kinds:
                break
            with contextlib.suppress(ApiError):
                for entry in self.request("GET", f"/{group}")["resources"]:
                    if "/" not in entry["name"]:
                        for alias in (entry["name"], entry["kind"].lower(), *entry.get("shortNames", [])):
                            self._kinds[alias] = _Kind(group, entry["name"], entry["namespaced"])
        return self._kinds[kind]

    def path(self, kind: str, *parts: str, **query: object) -> str:
        """path("pod", name, "log", container="app"). Empty parts and parameters are left out."""
        group, plural, namespaced = self._discover(kind.lower())
        scope = f"namespaces/{self.namespace}" if namespaced and self.namespace else ""
        parameters = urlencode({name: value for name, value in query.items() if value})
        return "/" + "/".join(filter(None, (group, scope, plural, *parts))) + (f"?{parameters}" if parameters else "")

    def _home(self, item: Object) -> "Kube":
        return self.within(dig(item, "metadata.namespace", self.namespace))

    def create(self, item: Object, dry_run: bool = False) -> Object:
        """Unknown fields are refused, as by kubectl."""
        path = self._home(item).path(item["kind"], fieldValidation="Strict", dryRun=dry_run and "All")
        return dict(self.request("POST", path, item))

    def get(self, kind: str, name: str) -> Object:
        return dict(self.request("GET", self.path(kind, name)))

    def find(self, kind: str, name: str) -> Object | None:
        """As get, but None if there is no such object."""
        try:
            return self.get(kind, name)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def list(self, kind: str, labels: str = "", fields: str = "") -> builtins.list[Object]:
        return list(self.request("GET", self.path(kind, labelSelector=labels, fieldSelector=fields))["items"])

    def instances(self, pool: str, state: str = "") -> builtins.list[Object]:
        """The pool's pods that are not being deleted, or those of them in one state."""
        pods = self.list("pods", f"berth.dev/pool={pool}" + (f",berth.dev/state={state}" if state else ""))
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def events(self, name: str) -> builtins.list[Object]:
        return self.list("events", fields=f"involvedObject.name={name}")

    def patch(self, kind: str, name: str, changes: Object, subresource: str = "") -> Object:
        """A JSON merge patch: None removes a field."""
        path = self.path(kind, name, subresource, fieldValidation="Strict")
        return dict(self.request("PATCH", path, changes, "application/merge-patch+json"))

    def replace(self, item: Object, subresource: str = "") -> Object:
        return dict(
            self.request("PUT", self._home(item).path(item["kind"], item["metadata"]["name"], subresource), item)
        )

    def apply(self, source: Object | str | Path) -> builtins.list[Object]:
        """Server-side apply of an object, or of every document in YAML text or a file."""
        if isinstance(source, Path):
            source = source.read_text()
        applied = []
        for item in filter(None, yaml.load_all(source, yaml.CSafeLoader)) if isinstance(source, str) else [source]:
            path = self._home(item).path(item["kind"], item["metadata"]["name"], fieldManager="harness", force="true")
            applied.append(self.request("PATCH", path, item, "application/apply-patch+yaml"))
        return applied

    def delete(self, kind: str, name: str, grace: int | None = None) -> None:
        """Does not wait. Deleting what is gone already is no error."""
        try:
            self.request("DELETE", self.path(kind, name), {"gracePeriodSeconds": grace})
        except ApiError as error:
            if error.status != 404:
                raise

    def delete_all(self, kind: str, labels: str = "", grace: int | None = None) -> None:
        self.request("DELETE", self.path(kind, labelSelector=labels), {"gracePeriodSeconds": grace})

    @contextlib.contextmanager
    def watch(self, kind: str, labels: str = "") -> Iterator[builtins.list[Object]]:
        """Yields a list that fills with every event from now on, each {"type": "ADDED", "object": {...}}.

        When the block has ended, the list has all that happened before its end.
        """
        first = self.request("GET", self.path(kind, labelSelector=labels))
        version = first["metadata"]["resourceVersion"]
        connection = self._connect()
        connection.request("GET", self.path(kind, watch=1, resourceVersion=version, labelSelector=labels))
        stream = connection.getresponse()
        connection.sock.settimeout(None)
        events: list[Object] = []

        def read() -> None:
            with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
                for line in stream:
                    events.append(json.loads(line))

        reader = threading.Thread(target=read, daemon=True)
        reader.start()
        try:
            yield events
            if reader.is_alive():
                last = self.request("GET", self.path(kind, labelSelector=labels))
                eventually(lambda: not reader.is_alive() or _lead_to(first, list(events), last), "the watch's events")
        finally:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection.sock, socket.SHUT_RDWR)
            reader.join()
            connection.close()

    def logs(self, pod: str, container: str = "", previous: bool = False) -> str:
        return str(self.request("GET", self.path("pod", pod, "log", container=container, previous=previous and "true")))

    def exec(self, pod: str, *command: str, check: bool = True) -> str:
        """The command's standard output."""
        return self.kubectl("exec", pod, "--", *command, check=check).stdout

    def kubectl(
        self, *arguments: str | Path, stdin: str = "", check: bool = True
    ) -> "subprocess.CompletedProcess[str]":
        """The real kubectl. It costs a tenth of a CPU second, so keep it out of loops."""
        scope = [f"--namespace={self.namespace}"] if self.namespace else []
        command = [
            "kubectl",
            f"--kubeconfig={self.kubeconfig}",
            f"--cache-dir={self.state}/kubectl",
            *scope,
            *arguments,
        ]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=300, check=False)
        assert not check or done.returncode == 0, f"kubectl {arguments}: {done.stdout}{done.stderr}"
        return done
