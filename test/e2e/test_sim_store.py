"""Checks the simulation's model of the API server (test/sim/api) against the real one.

A seeded script is played on each server in turn, and takes its UIDs, versions and tokens from that server's answers.
The two transcripts must be equal once those are numbered in order, and what the model leaves out is removed.
The cluster is a private one, where no scheduler, kubelet or garbage collector writes.

    BERTH_MODEL_SEEDS=100-119 hack/e2e test/e2e/test_sim_store.py     other seeds, or one alone
"""

import bisect
import collections
import contextlib
import copy
import difflib
import http.client
import itertools
import json
import os
import random
import re
import subprocess
from datetime import datetime
from urllib.parse import urlencode, urlsplit

import pytest

from harness import ROOT, Cluster, dig, eventually, merged
from harness.process import BINARY
from harness.volumes import CLAIM

pytestmark = pytest.mark.xdist_group("sim-store")

FIRST_SEED, _, LAST_SEED = os.environ.get("BERTH_MODEL_SEEDS", "1-3").partition("-")
SEEDS = range(int(FIRST_SEED), int(LAST_SEED or FIRST_SEED) + 1)
STEPS = 500
MODELLED_MINOR = 34
# etcd puts "sim-b/" before "sim/", unlike a sort by namespace and then by name.
NAMESPACES = ["sim", "sim-b"]
NAMES = ["a", "a-b", "b", "c"]
BERTH = "berth.dev/v1alpha1"
KINDS = {
    "pods": ("v1", "Pod"),
    "nodes": ("v1", "Node"),
    "events": ("v1", "Event"),
    "leases": ("coordination.k8s.io/v1", "Lease"),
    "networkpolicies": ("networking.k8s.io/v1", "NetworkPolicy"),
    "poddisruptionbudgets": ("policy/v1", "PodDisruptionBudget"),
    "controllerrevisions": ("apps/v1", "ControllerRevision"),
    "persistentvolumeclaims": ("v1", "PersistentVolumeClaim"),
    "secrets": ("v1", "Secret"),
    "pools": (BERTH, "Pool"),
    "keyedresources": (BERTH, "KeyedResource"),
    "tasks": (BERTH, "Task"),
    "cyclejobs": (BERTH, "CycleJob"),
    "gatewayreports": (BERTH, "GatewayReport"),
    "activityrecords": (BERTH, "ActivityRecord"),
}
# The API server keeps objects of these kinds in other namespaces.
ALSO_THE_SERVERS = {"events", "leases"}
# The script's last object of each kind matches all of these, and so ends every watch.
LABEL_SELECTORS = ["tier", "tier=x", "tier==x,!old", "tier!=y", "!old"]
FIELD_SELECTORS = {
    "pods": ["spec.nodeName=n1", "status.phase!=Running"],
    "nodes": ["spec.unschedulable=true"],
    "events": ["involvedObject.name=p", "reason!=Other"],
}
TIME = "2030-01-01T00:00:00Z"
AWKWARD = 'é <&> "\\ \n\u2028'
NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}  # admission would add it
CONDITION = {"type": "Ready", "status": "True", "lastTransitionTime": TIME}
CONTAINER = {"name": "app", "image": "app:1"}
HANDLER = {"name": "run", "exec": {"command": ["true"]}, "unknown": 1}
INVOLVED = {"kind": "Pool", "name": "p"}

# For each kind: a valid body, changes to it, and changes to its status.
BODIES = {
    "pods": {"spec": {"containers": [CONTAINER]}},
    "nodes": {"spec": {"taints": [NOT_READY]}},
    "events": {"involvedObject": INVOLVED, "reason": "Some", "count": 1, "firstTimestamp": TIME},
    "leases": {"spec": {"holderIdentity": "one", "leaseDurationSeconds": 15}},
    "networkpolicies": {"spec": {"podSelector": {"matchLabels": {"a": "b"}}, "policyTypes": ["Ingress"]}},
    "poddisruptionbudgets": {"spec": {"minAvailable": 1000000, "selector": {"matchLabels": {"a": "b"}}}},
    "controllerrevisions": {"revision": 1, "data": {"spec": {"containers": [{"image": "app:1", "name": "app"}]}}},
    "persistentvolumeclaims": {"spec": CLAIM | {"volumeMode": "Filesystem"}},
    "pools": {"spec": {"template": {"spec": {"containers": [CONTAINER]}}}},
    "keyedresources": {"spec": {"pool": "p", "key": "A key"}},
    "tasks": {"spec": {"pool": "p"}},
    "cyclejobs": {"spec": {"pool": "p", "delay": "1s"}},
    "gatewayreports": {"spec": {"heartbeat": TIME}},
    "secrets": {"type": "Opaque", "data": {"key": "b25l"}},
    "activityrecords": {"spec": {"expiresAt": TIME, "entries": ""}},
}
EDITS = {
    "pods": [{"spec": {"containers": [CONTAINER | {"image": image}]}} for image in ("app:1", "app:2")],
    "nodes": [{"spec": {"unschedulable": value}} for value in (True, False, None)],
    "events": [{"count": 2, "lastTimestamp": TIME}, {"reason": "Other"}, {"message": AWKWARD}],
    "leases": [{"spec": {"holderIdentity": ""}}, {"spec": {"renewTime": "2030-01-01T00:00:00.123000Z"}}],
    "networkpolicies": [
        {"spec": {"ingress": [{"from": [{"podSelector": {"matchLabels": {"c": "d"}}}]}]}},
        {"spec": {"ingress": None}},
    ],
    "poddisruptionbudgets": [{"spec": {"minAvailable": 1}}, {"spec": {"selector": {"matchLabels": {"c": "d"}}}}],
    "controllerrevisions": [{"revision": 2}, {"revision": 3}],
    "persistentvolumeclaims": [{"spec": {"volumeName": "disk"}}],
    "pools": [
        {"spec": {"scaling": {"warm": {"min": 2}, "unknown": 1}}},
        {"spec": {"scaling": None, "reuse": True}},
        {"spec": {"keys": {"perInstance": 1, "idleTimeout": None}, "disruption": {}}},
        {"spec": {"tasks": {"handlers": [HANDLER, HANDLER | {"name": "other", "allowArgs": None}]}}},
        {"spec": {"template": {"metadata": {"labels": {"a": "b"}, "kept": 1}, "spec": {"big": 5000000000000001}}}},
        {"spec": {"template": {"spec": {"containers": [CONTAINER | {"kept": {"x": None, "y": [1.5]}}]}}}},
    ],
    "keyedresources": [{"spec": {"whenIdle": value}} for value in ("Delete", None)] + [{"unknown": {"a": 1}}],
    "tasks": [{"spec": {"cancel": True}}, {"spec": {"priority": None}}, {"spec": {"payload": AWKWARD + "\0"}}],
    "cyclejobs": [{"spec": {"suspend": True}}, {"spec": {"pre": {"unknown": 1}}}, {"spec": {"args": []}}],
    "secrets": [{"data": {"key": "dHdv"}}, {"data": {"other": "b25l"}}],
    "activityrecords": [{"spec": {"keys": 1}}, {"spec": {"entries": "b25l", "unknown": 1}}],
    "gatewayreports": [
        {"spec": {"pools": [{"namespace": "n", "name": "p", "durationSum": 0.1 + 0.2, "unknown": 1}]}},
        {"spec": {"pools": None, "draining": ["x"]}, "status": {"unknown": 1}},
    ],
}
STATUSES = {
    "pods": [{"phase": "Running", "podIP": "10.0.0.1"}, {"phase": "Failed"}, {"conditions": [CONDITION]}],
    "nodes": [{"conditions": [CONDITION]}, {"conditions": [CONDITION | {"status": "Unknown"}]}],
    "poddisruptionbudgets": [{"disruptionsAllowed": 1}, {"expectedPods": 2}],
    "persistentvolumeclaims": [{"phase": "Bound"}, {"phase": "Lost"}],
    "pools": [{"ready": 1, "unknown": 1}, {"ready": None}, {"conditions": [CONDITION]}],
    "keyedresources": [{"phase": "Ready", "epoch": 1893456000000}, {"phase": "Closing", "epoch": None}, None],
    "tasks": [{"phase": "Running", "attempts": 1}, {"phase": "Queued"}, {"attempts": None}, None],
    "cyclejobs": [{"running": {"serial": 1}}, {"running": None}],
}
METADATA = [
    {"labels": {"tier": "x"}},
    {"labels": {"tier": "y"}},
    {"labels": {"tier": None}},
    {"labels": {"old": "yes"}},
    {"labels": None},
    {"annotations": {"note": AWKWARD}},
    {"annotations": {"note": None}},
    {"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "owner", "controller": True}]},
    {"finalizers": None},
    {"generation": 7, "unknown": 1},
]


class Model:
    """The model, through test/sim/tools/api_driver.c."""

    def __init__(self):
        command = [BINARY.with_name("api_driver"), ROOT / "manifests/crds"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def close(self):
        self.process.communicate()
        assert self.process.returncode == 0

    def do(self, action, **arguments):
        self.process.stdin.write(json.dumps({"do": action, **arguments}).encode() + b"\n")
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())

    def send(self, method, target, accept="application/json", content_type=None, body=None, **more):
        answer = self.do(
            "send", method=method, target=target, accept=accept, contentType=content_type, body=body, **more
        )
        return answer["status"], answer["body"]

    def watch(self, target):
        return self._events(self.do("send", method="GET", target=target)["watch"])

    def _events(self, watch):
        for _ in range(10):
            answer = self.do("read", watch=watch)
            yield from answer["events"]
            if answer["ended"]:
                return
            self.do("advance", seconds=1)
        yield {"type": "SILENCE", "object": {}}

    def compact(self):
        self.do("compact")


class Real:
    def __init__(self, cluster):
        self.cluster = cluster
        self.connections = []
        self.calls = self._connect()

    def close(self):
        for connection in self.connections:
            connection.close()

    def _connect(self):
        kube = self.cluster.kube
        self.connections.append(http.client.HTTPSConnection(urlsplit(kube.server).netloc, context=kube.tls, timeout=60))
        return self.connections[-1]

    def _request(self, connection, method, target, body=None, headers=None):
        def attempt():
            connection.request(method, target, body and body.encode(), headers or {})
            answer = connection.getresponse()
            # The server says 429 while a kind's cache is starting.
            assert answer.status != 429, answer.read()
            return answer

        return eventually(attempt)

    def send(self, method, target, accept, content_type, body):
        answer = self._request(self.calls, method, target, body, {"Accept": accept, "Content-Type": content_type})
        return answer.status, json.load(answer)

    def watch(self, target):
        return map(json.loads, self._request(self._connect(), "GET", target))

    def compact(self):
        self.close()
        self.cluster.compact()
        self.cluster.stop_api()
        self.cluster.start_api()


def path(kind, namespace, *parts, **query):
    version = KINDS[kind][0]
    scope = ["namespaces", namespace] if namespace and kind != "nodes" else []
    parameters = urlencode({name: value for name, value in query.items() if value})
    words = ["apis" if "/" in version else "api", version, *scope, kind, *filter(None, parts)]
    return "/" + "/".join(words) + (f"?{parameters}" if parameters else "")


def overlaid(base, changes):
    """As a merge, but a None stays, so that the server gets to see nulls."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return copy.deepcopy(changes)
    return base | {name: overlaid(base.get(name), value) for name, value in changes.items()}


def manifest(kind, namespace, name, *changes):
    body = {"apiVersion": KINDS[kind][0], "kind": KINDS[kind][1], "metadata": {"name": name}, **BODIES[kind]}
    if kind == "events":
        body["involvedObject"] = INVOLVED | {"namespace": namespace}
    for change in changes:
        body = overlaid(body, change)
    return body


def says_missing(status, answer):
    """An update that names a UID can get a conflict instead of 404."""
    return status == 404 or answer.get("message", "").endswith("UID in object meta: ")


class Script:
    """Makes calls on one server. It writes down every answer, and counts the outcomes."""

    def __init__(self, server, seed=0):
        self.server = server
        self.random = random.Random(seed)
        self.transcript = []
        self.reached = collections.Counter()
        self.known = {}  # (kind, namespace, name) -> the metadata in the last answer, even if the object has gone
        self.versions = collections.defaultdict(list)  # of each kind, as the answers showed them
        self.pages = []  # lists that have a next page
        self.watches = []

    def chance(self, probability):
        return self.random.random() < probability

    def call(self, verb, method, target, body=None, partial=""):
        accept = f"application/json;as={partial};g=meta.k8s.io;v=v1,application/json" if partial else "application/json"
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        text = None if body is None else json.dumps(body, separators=(",", ":"))
        status, answer = self.server.send(method, target, accept, content_type, text)
        self.transcript.append({"call": f"{method} {target}", "sent": body, "status": status, "answer": answer})
        self.reached[f"{verb} {answer.get('reason', status) if status >= 400 else status}"] += 1
        if answer["kind"].startswith("Partial"):
            self.reached[f"{verb} metadata only"] += 1
        return status, answer

    def call_on(self, key, verb, method, body=None, subresource=""):
        kind, namespace, name = key
        target = path(kind, namespace, name if method != "POST" or subresource else "", subresource)
        status, answer = self.call(verb, method, target, body, "PartialObjectMetadata" if self.chance(0.25) else "")
        if status < 300 and answer["kind"] != "Status":
            if method != "GET" and answer["metadata"]["resourceVersion"] in self.versions[kind]:
                self.reached[f"{verb} kept the version"] += 1
            self.known[key] = answer["metadata"]
            self.versions[kind].append(answer["metadata"]["resourceVersion"])
        elif says_missing(status, answer) and self.chance(0.7):
            self.known.pop(key, None)
        return status, answer

    def any_kind(self):
        return self.random.choice(["pods"] * 6 + ["tasks", "pools", *KINDS])

    def any_key(self, kind=None, known=0.9):
        kind = kind or self.any_kind()
        candidates = [key for key in self.known if key[0] == kind]
        if candidates and self.chance(known):
            return self.random.choice(candidates)
        return kind, "" if kind == "nodes" else self.random.choice(NAMESPACES), self.random.choice(NAMES)

    def preconditions(self, key):
        """Each is current, wrong or missing."""
        known = self.known.get(key, {})
        version = self.random.choice([known.get("resourceVersion")] * 3 + [self.versions[key[0]][0], None])
        uid = self.random.choice([known.get("uid")] * 4 + [None] * 4 + ["another"])
        return {name: value for name, value in {"resourceVersion": version, "uid": uid}.items() if value}

    def changes(self, kind, of_status=False):
        changes = {}
        if self.chance(0.2 if of_status else 0.5):
            changes = overlaid(changes, self.random.choice(EDITS[kind]))
        if self.chance(0.2 if of_status else 0.6):
            changes["metadata"] = self.random.choice(METADATA)
        if kind in STATUSES and self.chance(0.9 if of_status else 0.2):
            changes["status"] = self.random.choice(STATUSES[kind])
            if changes["status"] is None and not of_status:
                del changes["status"]
        if of_status and "metadata" in changes and KINDS[kind][0] == BERTH:
            # The ignored metadata can still change managedFields, so the status must really change.
            changes = overlaid(changes, {"status": {"observedGeneration": len(self.transcript)}})
        return changes

    def create(self):
        kind, namespace, name = key = self.any_key(known=0.1)
        body = manifest(kind, namespace, name, self.changes(kind), self.changes(kind))
        if kind == "pods" and self.chance(0.6):
            grace = self.random.choice([None, 1000])
            body = overlaid(body, {"spec": {"nodeName": "n1", "terminationGracePeriodSeconds": grace}})
        if self.chance(0.2):
            body["metadata"]["finalizers"] = ["berth.dev/test"]
        if self.chance(0.05):
            body["metadata"] |= self.random.choice(
                [{"resourceVersion": self.versions[kind][0]}, {"namespace": "other"}]
            )
        self.call_on(key, "create", "POST", body)

    def get(self):
        self.call_on(self.any_key(), "get", "GET")

    def subresource(self, kind):
        return "status" if kind in STATUSES and self.chance(0.4) else ""

    def update(self):
        key = self.any_key(known=0.8)
        kind = key[0]
        subresource = self.subresource(kind)
        status, body = self.call("get", "GET", path(*key))
        body = body if status == 200 else manifest(*key)
        self.known |= {key: body["metadata"]} if status == 200 else {}
        body = overlaid(body, {"metadata": {"resourceVersion": None, "uid": None} | self.preconditions(key)})
        body = overlaid(body, self.changes(kind, bool(subresource)))
        if self.chance(0.03):
            body["metadata"]["name"] = "other"
        self.call_on(key, f"update {subresource}".strip(), "PUT", body, subresource)

    def patch(self):
        key = self.any_key()
        subresource = self.subresource(key[0])
        body = overlaid(self.changes(key[0], bool(subresource)), {"metadata": self.preconditions(key)})
        self.call_on(key, f"patch {subresource}".strip(), "PATCH", body, subresource)

    def delete(self, key=None, seconds=None):
        key = key or self.any_key()
        options = {"preconditions": self.preconditions(key)} if self.chance(0.5) else {}
        if seconds or self.chance(0.5):
            options["gracePeriodSeconds"] = seconds or self.random.choice([0, 500, 1000])
        if self.chance(0.2):
            options["propagationPolicy"] = self.random.choice(["Orphan", "Foreground", "Background"])
        before = self.known.get(key, {}).get("deletionGracePeriodSeconds")
        status, answer = self.call_on(key, "delete", "DELETE", options or None)
        grace = dig(answer, "metadata.deletionGracePeriodSeconds")
        if status != 200:
            return
        if answer["kind"] == "Status":
            self.reached["delete at once"] += 1
        elif dig(answer, "metadata.finalizers"):
            self.reached["delete held by a finalizer"] += 1
        elif before and grace != before:
            self.reached["delete shortened" if grace else "delete forced"] += 1
        elif grace:
            self.reached["delete gracefully"] += 1
        if grace and grace >= 500 and not seconds:
            self.delete(key, grace - 100)
        elif grace is not None and self.chance(0.5):
            self.delete(key)
        elif grace == 0 and self.chance(0.5):
            self.call_on(key, "finalize", "PATCH", {"metadata": {"finalizers": None}})

    def bind(self):
        key = self.any_key("pods")
        body = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": key[2]}, "target": {"name": "n1"}}
        self.call("bind", "POST", path(*key, "binding"), body)

    def selectors(self, kind):
        fields = ["metadata.name=a", "metadata.name!=b", *FIELD_SELECTORS.get(kind, []) * 2]
        return {
            "labelSelector": self.chance(0.4) and self.random.choice(LABEL_SELECTORS),
            "fieldSelector": self.chance(0.3) and self.random.choice(fields),
        }

    def scope(self, kind):
        return NAMESPACES[0] if kind in ALSO_THE_SERVERS or self.chance(0.3) else ""

    def page(self, kind, namespace, query):
        partial = "PartialObjectMetadataList" if self.chance(0.4) else ""
        verb = "next page" if "continue" in query else "list"
        _, answer = self.call(verb, "GET", path(kind, namespace, **query), partial=partial)
        if token := dig(answer, "metadata.continue"):
            self.pages.append((kind, namespace, query | {"continue": token}))
            self.reached["list counted" if dig(answer, "metadata.remainingItemCount") else "list uncounted"] += 1
        return answer

    def list(self):
        kind = self.any_kind()
        self.page(kind, self.scope(kind), self.selectors(kind) | {"limit": self.random.choice([0, 1, 1, 2, 3])})

    def next_page(self):
        """Takes the oldest list, so that writes come between its pages."""
        if len(self.pages) > 3:
            self.page(*self.pages.pop(0))

    def watch(self, kind=None):
        query = {} if kind else self.selectors(kind := self.any_kind())
        version = self.random.choice(self.versions[kind]) if query else self.versions[kind][0]
        namespace = self.scope(kind) if query else ""
        target = path(kind, namespace, watch="true", resourceVersion=version, timeoutSeconds=300, **query)
        self.watches.append((target, self.server.watch(target)))

    def note_event(self, target, event):
        self.transcript.append({"call": f"WATCH {target}", "answer": event})
        self.reached[f"event {event['type']}"] += 1

    def remove(self, key):
        _, answer = self.call("clean", "DELETE", path(*key), {"gracePeriodSeconds": 0})
        if dig(answer, "metadata.finalizers"):
            self.call("clean", "PATCH", path(*key), {"metadata": {"finalizers": None}})

    def remove_all(self):
        for kind in KINDS:
            for namespace in NAMESPACES if kind in ALSO_THE_SERVERS else [""]:
                for item in self.call("clean", "GET", path(kind, namespace))[1]["items"]:
                    self.remove((kind, item["metadata"].get("namespace"), item["metadata"]["name"]))

    def read_watches(self):
        last = {"metadata": {"labels": {"tier": "x"}, "annotations": {"last": "yes"}}}
        selected = {"pods": {"spec": {"nodeName": "n1"}}, "nodes": {"spec": {"unschedulable": True}}}
        for kind in KINDS:
            body = manifest(kind, NAMESPACES[0], "a", last, selected.get(kind, {}))
            self.call("clean", "POST", path(kind, NAMESPACES[0]), body)
        everything = {}  # the unselective watches come first
        for target, events in self.watches:
            for event in events:
                if dig(event, "object.metadata.namespace", NAMESPACES[0]) not in NAMESPACES:
                    continue
                self.note_event(target, event)
                change = everything.setdefault(dig(event, "object.metadata.resourceVersion"), event["type"])
                if change != event["type"]:
                    self.reached[f"event {event['type']} by a selector"] += 1
                if dig(event, "object.metadata.annotations.last"):
                    break

    def begin(self, kind):
        """Gives the kind a first version, which is stale for every later object."""
        key = kind, NAMESPACES[0], "first"
        self.call("clean", "POST", path(*key[:2]), manifest(*key))
        self.remove(key)
        self.versions[kind].append(self.call("clean", "GET", path(*key[:2]))[1]["metadata"]["resourceVersion"])

    def at_random(self):
        for kind in KINDS:
            self.begin(kind)
            self.watch(kind)
        weights = {self.create: 20, self.get: 3, self.update: 14, self.patch: 26, self.delete: 12, self.bind: 3}
        weights |= {self.list: 10, self.next_page: 8, self.watch: 4}
        for step in self.random.choices(list(weights), list(weights.values()), k=STEPS):
            step()
        self.remove_all()
        self.read_watches()
        self.remove_all()


# What the model says that it leaves out.
POD_DEFAULTS = {
    *("dnsPolicy", "enableServiceLinks", "preemptionPolicy", "restartPolicy", "schedulerName", "tolerations"),
    *("imagePullPolicy", "terminationMessagePath", "terminationMessagePolicy", "podIPs", "qosClass"),
}
UID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
VERSION_IN_TEXT = re.compile(r"(precondition \(|record \(|resourceVersion=|version: |object meta: )(\d+)")


def without_zeros(value):
    """Go adds and drops zero values in a built-in kind."""
    if isinstance(value, list):
        return [without_zeros(item) for item in value]
    if not isinstance(value, dict):
        return value
    members = {name: without_zeros(member) for name, member in value.items() if name not in POD_DEFAULTS}
    return {name: member for name, member in members.items() if member}


def objects_in(answer):
    return [item for item in (answer, answer.get("object"), *(answer.get("items") or [])) if dig(item, "metadata.uid")]


class Normaliser:
    """Numbers UIDs and times as they first appear, and versions by the script's own writes up to them."""

    def __init__(self, transcript):
        objects = [item for entry in transcript for item in objects_in(entry["answer"])]
        self.writes = sorted({int(item["metadata"]["resourceVersion"]) for item in objects})
        self.numbers = collections.defaultdict(dict)

    def number(self, series, value):
        return self.numbers[series].setdefault(value, len(self.numbers[series]))

    def version(self, text):
        return f"v{bisect.bisect_right(self.writes, int(text))}"

    def times(self, item):
        """A time must change when the real one does. Grace periods are long, so a deadline can be rounded."""
        metadata = item["metadata"]
        created = metadata["creationTimestamp"]
        metadata["creationTimestamp"] = f"time {self.number((metadata['uid'], 'created'), created)}"
        if deadline := metadata.get("deletionTimestamp"):
            number = self.number((metadata["uid"], "deleted"), (deadline, metadata["deletionGracePeriodSeconds"]))
            seconds = (datetime.fromisoformat(deadline) - datetime.fromisoformat(created)).total_seconds()
            metadata["deletionTimestamp"] = f"time {number}, {seconds // 500 * 500} s after creation"
        for condition in dig(item, "status.conditions", []):
            if condition["type"] == "PodScheduled":
                condition["lastTransitionTime"] = "time"

    def value(self, value, name=""):
        if isinstance(value, dict):
            return {key: self.value(member, key) for key, member in sorted(value.items()) if key != "managedFields"}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if not value or not isinstance(value, str):
            return value
        if name in ("resourceVersion", "continue"):
            return "token" if name == "continue" else self.version(value)
        value = re.sub(r"(?<=continue=)[^&]+", "token", value)
        value = re.sub(r"(too old resource version: \d+) \(\d+\)", r"\1", value)
        value = UID.sub(lambda found: f"uid {self.number('uid', found[0])}", value)
        return VERSION_IN_TEXT.sub(lambda found: found[1] + self.version(found[2]), value)

    def entry(self, entry):
        answer = copy.deepcopy(entry["answer"])
        built_in = "berth.dev" not in entry["call"].split("?")[0]
        for item in objects_in(answer):
            self.times(item)
            if built_in:
                kept = without_zeros(item) | {"metadata": item["metadata"]}
                item.clear()
                item.update(kept)
        if causes := dig(answer, "details.causes"):  # the real server checks some things twice
            answer["details"]["causes"] = [cause for cause, _ in itertools.groupby(causes)]
        if built_in and dig(answer, "type") == "BOOKMARK":
            answer = without_zeros(answer)
        return self.value({"call": entry["call"], "status": entry.get("status"), "answer": answer})


def without_later_changes(entry):
    """Blurs a normalised entry where 1.30 answers differently from the release that the model follows."""
    entry = json.loads(json.dumps(entry).replace("Invalid value: 0x0:", "Invalid value: 0:"))
    for item in objects_in(entry["answer"]) if "/pods" in entry["call"] else []:
        item["metadata"].pop("generation", None)
    if entry["call"].startswith("PUT") and says_missing(entry["status"], entry["answer"]):
        entry |= {"status": "404 or 409", "answer": "there is no such object"}
    return entry


def describe(seed, index, real, model, history):
    def lines(entry):
        return json.dumps(entry, indent=1).splitlines()

    difference = difflib.unified_diff(lines(real), lines(model), "the real server", "the model", lineterm="", n=6)
    calls = [
        f"  {entry['call']} -> {entry.get('status', dig(entry, 'answer.type'))}"
        for entry in history[max(0, index - 5) : index + 1]
    ]
    sent = json.dumps(dig(history, f"{index}.sent"), default=str)
    sent = re.sub(r'"managedFields": \[.*?}\]', '"managedFields": ...', sent)
    return "\n".join([f"seed {seed}: answer {index} differs", *calls, f"  with the body {sent}", *difference])


def compare(cluster, play, seed=0):
    """Plays a script on both servers, and returns what it reached."""
    __tracebackhide__ = True
    with contextlib.closing(Real(cluster)) as server:
        play(real := Script(server, seed))
    is_older = int(cluster.kube.request("GET", "/version")["minor"]) < MODELLED_MINOR
    with contextlib.closing(Model()) as server:
        try:
            play(model := Script(server, seed))
        finally:
            # If a wrong answer has derailed the script, that answer is what to report.
            normalised = [map(Normaliser(side.transcript).entry, side.transcript) for side in (real, model)]
            if is_older:
                normalised = [map(without_later_changes, side) for side in normalised]
            for index, (wanted, got) in enumerate(itertools.zip_longest(*normalised)):
                if wanted != got:
                    pytest.fail(describe(seed, index, wanted, got, real.transcript), pytrace=False)
    return real.reached


@pytest.fixture(scope="module")
def quiet_cluster():
    # Without progress reports from etcd, a bookmark's version does not depend on timing.
    with Cluster.private(etcd_progress="10m") as cluster:
        for name in NAMESPACES:
            cluster.kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        yield cluster


@pytest.fixture
def model(cleanup):
    return cleanup.enter_context(contextlib.closing(Model()))


OUTCOMES = {
    "create": [201, "AlreadyExists", "BadRequest", 500, "metadata only"],
    "get": [200, "NotFound", "metadata only"],
    "update": [200, 201, "Conflict", "NotFound", "Invalid", "BadRequest", "kept the version", "metadata only"],
    "update status": [200, "Conflict", "NotFound", "kept the version"],
    "patch": [200, "Conflict", "NotFound", "Invalid", "kept the version", "metadata only"],
    "patch status": [200, "Conflict", "NotFound", "kept the version"],
    "delete": ["at once", "gracefully", "shortened", "forced", "held by a finalizer", "kept the version"]
    + ["Conflict", "NotFound"],
    "finalize": [200],
    "bind": [201, "Conflict", "NotFound"],
    "list": [200, "counted", "uncounted", "metadata only"],
    "next page": [200, "metadata only"],
    "event": ["ADDED", "MODIFIED", "DELETED", "ADDED by a selector", "DELETED by a selector"],
}


def test_random_calls_get_the_same_answers_and_events(quiet_cluster):
    reached = sum((compare(quiet_cluster, Script.at_random, seed) for seed in SEEDS), collections.Counter())
    print(dict(sorted(reached.items())))
    wanted = [f"{verb} {outcome}" for verb, outcomes in OUTCOMES.items() for outcome in outcomes]
    assert len(SEEDS) < 3 or [name for name in wanted if not reached[name]] == []


def test_bookmarks_timeouts_and_compaction(quiet_cluster):
    kinds, namespace = ["pods", "tasks"], NAMESPACES[0]

    def open_watches(script, *watches):
        targets = [path(kind, namespace, watch="true", **query) for kind, query in watches]
        return [(target, script.server.watch(target)) for target in targets]

    def read_to_the_end(script, watches):
        for target, events in watches:
            for event in events:
                # Jitter can make the real server repeat a bookmark.
                if script.transcript[-1] != {"call": f"WATCH {target}", "answer": event}:
                    script.note_event(target, event)

    def play(script):
        first = {}
        for kind in ["pools", *kinds]:
            script.begin(kind)
            first[kind] = {"resourceVersion": script.versions[kind][0], "timeoutSeconds": 5}
            for name in NAMES:
                script.call_on((kind, namespace, name), "create", "POST", manifest(kind, namespace, name))
        for kind in kinds:
            script.page(kind, namespace, {"limit": 1})
        bookmarks = {"allowWatchBookmarks": "true", "fieldSelector": "metadata.name=b"}
        # No Pool changes from here on, so their watch gets no bookmark. Nor does the shortest watch.
        watches = open_watches(
            script,
            *[(kind, query | bookmarks) for kind, query in first.items()],
            ("pods", first["pods"]),
            # As a standby watches the Lease. Any version may be shown, and this Pool has only one.
            ("pools", first["pools"] | {"resourceVersion": "0", "fieldSelector": "metadata.name=b"}),
            ("pods", first["pods"] | bookmarks | {"timeoutSeconds": 1}),
        )
        for kind in kinds:
            script.call_on((kind, namespace, "c"), "patch", "PATCH", {"metadata": {"labels": {"tier": "x"}}})
        read_to_the_end(script, watches)

        script.remove(("pods", namespace, "b"))
        script.server.compact()
        for _ in range(2 * len(kinds)):  # an expired token, and then the one that its refusal offers
            script.page(*script.pages.pop(0))
        read_to_the_end(script, open_watches(script, *[(kind, first[kind]) for kind in kinds]))
        script.remove_all()

    reached = compare(quiet_cluster, play)
    assert reached["event BOOKMARK"] == reached["event ERROR"] == reached["next page Expired"] == len(kinds)


def test_the_version_is_told_as_the_real_server_tells_it(quiet_cluster, model):
    status, release = model.send("GET", "/version")
    assert status == 200 and release["gitVersion"].startswith(f"v{release['major']}.{release['minor']}.")
    assert release.keys() <= quiet_cluster.kube.request("GET", "/version").keys()


def test_the_same_calls_give_the_same_answers_on_every_run():
    def transcript():
        with contextlib.closing(Model()) as server:
            (script := Script(server, 1)).at_random()
        return json.dumps(script.transcript)

    assert transcript() == transcript()


def test_an_observer_hears_each_change_with_its_author(model):
    def write(author, method, name, body):
        target = path("pods", "sim", name)
        return model.send(method, target, None, "application/merge-patch+json", json.dumps(body), author=author)[1]

    created = write("user", "POST", "", manifest("pods", "sim", "a"))
    watch = model.do("send", method="GET", target=path("pods", "", watch=1, resourceVersion=10**6))["watch"]
    since = created["metadata"]["resourceVersion"]
    live = model.do("send", method="GET", target=path("pods", "", watch=1, resourceVersion=since))["watch"]
    labelled = write("controller", "PATCH", "a", {"metadata": {"labels": {"a": "b"}}})
    write("nobody", "PATCH", "a", {})
    assert model.do("walk", plural="pods")["objects"] == [labelled]
    assert [model.do("read", watch=each)["notified"] for each in (watch, live, live)] == [False, True, False]
    last = write("collector", "DELETE", "a", {})
    deleting = merged(last, {"metadata": {"resourceVersion": str(int(since) + 2)}})

    changes = model.do("changes")["changes"]
    assert [change["version"] - int(since) for change in changes] == [0, 1, 2, 3]
    assert [(change["author"], change["before"], change["after"]) for change in changes] == [
        ("user", None, created),
        ("controller", created, labelled),
        ("collector", labelled, deleting),
        ("collector", deleting, None),
    ]


@pytest.mark.parametrize(
    ("method", "target"),
    [
        ("GET", "/api/v1/configmaps"),
        ("GET", "/api/v1/pods?resourceVersion=0"),
        ("GET", "/api/v1/pods?watch=true"),
        ("GET", "/api/v1/pods?labelSelector=a%20in%20(b)"),
        ("GET", "/api/v1/pods?fieldSelector=status.podIP%3D1"),
        ("POST", "/api/v1/namespaces/sim/pods/a/eviction"),
        ("POST", "/api/v1/namespaces/sim/pods?dryRun=All"),
        ("PATCH", "/api/v1/namespaces/sim/pods/a"),
        ("DELETE", "/api/v1/namespaces/sim/pods"),
    ],
)
def test_what_is_left_out_is_refused_rather_than_answered_wrongly(model, method, target):
    assert model.send(method, target, None, "application/strategic-merge-patch+json", "{}")[0] == 501
