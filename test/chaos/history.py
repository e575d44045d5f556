"""What happened during a run. Times are seconds since 1970, which the pods and the test share."""

import json
import math
from dataclasses import dataclass, field


@dataclass
class Call:
    """A request or handler call, as a pod logged it."""

    pod: str
    fields: dict
    begin: float
    end: float = math.inf
    status: int = 0

    def __getattr__(self, name):
        return self.fields.get(name)


@dataclass
class Tenure:
    """The time for which one process held one key."""

    pod: str
    key: str
    epoch: int
    begin: float
    end: float = math.inf
    closed_at: float = math.inf  # when `close` was first called


@dataclass
class Mount:
    """The time for which one process had one disk."""

    pod: str
    disk: str
    begin: float
    end: float = math.inf
    keys: set = field(default_factory=set)  # that were constructed or served there


@dataclass
class Visit:
    """A request, as its client saw it."""

    pool: str
    key: str
    gateway: str
    begin: float
    end: float
    outcome: str  # "200", another status with its body, or an error


@dataclass
class Harm:
    """Something that the run did. `target` names a process, a pod or a key."""

    what: str
    target: str
    begin: float
    end: float = math.inf


@dataclass
class History:
    pools: dict  # each pool's spec, by name
    calls: list = field(default_factory=list)
    tenures: list = field(default_factory=list)
    mounts: list = field(default_factory=list)
    claims: list = field(default_factory=list)  # the PersistentVolumeClaims at the end
    visits: list = field(default_factory=list)
    harms: list = field(default_factory=list)
    pod_events: list = field(default_factory=list)  # of a watch over the whole run
    deletions: list = field(default_factory=list)  # (pod, time) for each one that a controller made
    submitted: list = field(default_factory=list)  # names of Tasks
    tasks: dict = field(default_factory=dict)  # their status at the end
    unsettled: list = field(default_factory=list)  # what did not come to rest after the faults

    def harmed(self, target, begin, end, by=None):
        """Whether something, or one of the things `by`, was done in that time to a target whose name starts so."""
        harms = (h for h in self.harms if by is None or h.what in by)
        return any(h.target.startswith(target) and h.begin <= end and h.end >= begin for h in harms)

    def restarted(self, pod, begin, end):
        """Whether a pod of this name started on a disk in that time."""
        return any(mount.pod == pod and begin < mount.begin <= end for mount in self.mounts)

    def read_log(self, text):
        """Adds one pod's log, which may span several processes."""
        calls, tenures, mounts, disk, last = {}, {}, [], None, 0

        def process_ended():
            for unfinished in (*calls.values(), *tenures.values(), *mounts):
                unfinished.end = last
            for collection in (calls, tenures, mounts):
                collection.clear()

        for line in (json.loads(line) for line in text.splitlines() if line.startswith("{") and line.endswith("}")):
            if line["event"] == "disk":
                disk = line["name"]
                continue
            if line["event"] == "start":
                process_ended()
            last = line["time"] / 1000
            if line["event"] == "start" and disk:
                mounts.append(Mount(line["pod"], disk, last))
                self.mounts += mounts
            if line["event"] == "stop":
                process_ended()
            elif line["event"] == "begin":
                calls[line["id"]] = call = Call(line["pod"], line, last)
                self.calls.append(call)
                if mounts and call.key and call.call in ("construct", "request"):
                    mounts[0].keys.add(call.key)
                if call.call == "close" and call.key in tenures:
                    tenures[call.key].closed_at = min(tenures[call.key].closed_at, last)
            elif line["event"] == "end" and (call := calls.pop(line["id"], None)):
                call.end, call.status, call.fields = last, line["status"], call.fields | line
                self._note_tenure(call, tenures)
        process_ended()

    def _note_tenure(self, call, tenures):
        held = tenures.get(call.key)
        if call.status != 200 or call.call not in ("construct", "close"):
            return
        if held and (call.call == "close" or held.epoch != call.epoch):
            tenures.pop(call.key).end = call.end
        if call.call == "construct" and call.key not in tenures:
            tenures[call.key] = Tenure(call.pod, call.key, call.epoch, call.end)
            self.tenures.append(tenures[call.key])


def pool_of(pod):
    """Pools' names have no dash, and each key starts with its pool's name and a dash."""
    return pod.partition("-")[0]
