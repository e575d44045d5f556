"""The pools and the processes of a run. Each process reaches the API server through a fault proxy of its own."""

import time

from harness import UNSCHEDULABLE, eventually, merged, pool, rooms_pool
from harness.fault_proxy import FaultProxy
from harness.pools import berth_object
from harness.volumes import CLAIM

from .history import Harm, History

IDLE_TIMEOUT = 6
GATEWAYS = ("gateway0", "gateway1")
CONTROLLERS = ("controller0", "controller1")
HANDLERS = [{"name": "echo", "http": {"path": "/echo", "port": 8081}}]


def logging_pool(name, journal, **spec):
    """The example app, logging to a file of the host that outlives its pod, and slow to stop so that G1 is at stake."""
    container = {
        "command": ["sh", "-c", 'exec /bin/rooms >>"/journal/$HOSTNAME"'],
        "env": [{"name": "ROOMS_STOP_DELAY", "value": "500"}],
        "volumeMounts": [{"name": "journal", "mountPath": "/journal"}],
        "readinessProbe": {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 2, "timeoutSeconds": 10},
    }
    common = {
        "template": {"spec": {"volumes": [{"name": "journal", "hostPath": {"path": str(journal)}}]}},
        # The longest request, begun by a gateway with a late cache, fits into half of the window and of the timeout.
        "keys": {"idleTimeout": f"{IDLE_TIMEOUT}s", "closeWindow": "22s"},
        # What a killed gateway last reported in flight holds a drain until its timeout.
        "scaling": {"scaleDownDelay": "1s", "scaleToZeroAfter": "3s", "drainTimeout": "22s"},
    }
    return merged(rooms_pool(name, container, **common), {"spec": spec})


def disk_pool(journal):
    """Each container logs which disk it has, by a name that the first one on that disk has left there."""
    script = """test -e /data/name || echo $BERTH_INSTANCE_UID >/data/name
        echo '{"event":"disk","name":"'`cat /data/name`'"}' >>/journal/$HOSTNAME
        exec /bin/rooms >>/journal/$HOSTNAME"""
    # Without a close window a key can wake many times in a short run.
    keys = {"perInstance": 1, "closeWindow": "0s", "volume": {"name": "data", "claim": CLAIM}}
    item = logging_pool("disk", journal, reuse=False, keys=keys, scaling={"maxInstances": 3, "warm": {"min": 1}})
    (container,) = item["spec"]["template"]["spec"]["containers"]
    container["command"][2] = script
    container["volumeMounts"].append({"name": "data", "mountPath": "/data"})
    return item


def pools(journal):
    tasks = {"handlers": HANDLERS, "perInstance": 3}
    return [
        logging_pool(
            "shared",
            journal,
            keys={"perInstance": 5},
            scaling={"maxInstances": 4},
            disruption={"protectBusy": True, "deadline": "4s"},
        ),
        logging_pool("single", journal, reuse=False, keys={"perInstance": 1}, scaling={"maxInstances": 4}),
        disk_pool(journal),
        logging_pool(
            "plain",
            journal,
            keys=None,
            tasks=tasks,
            disruption={},
            gateway={"key": {"from": "None"}},
            scaling={"minInstances": 1, "maxInstances": 3, "maxInstanceLoad": 4},
        ),
        # It is always at its limit, so one create too many shows. Its pods cost nothing, since none ever starts.
        pool("fixed", UNSCHEDULABLE, scaling={"minInstances": 5, "maxInstances": 5}),
    ]


def forget_activity(body):
    body.get("metadata", {}).pop("annotations", None)


class World:
    def __init__(self, kube, launcher, stack, journal, broken):
        self.kube, self.journal, self.broken = kube, journal, broken
        self.proxies = {name: stack.enter_context(FaultProxy(kube)) for name in GATEWAYS + CONTROLLERS}
        self.processes = {}
        for name, proxy in self.proxies.items():
            flags = ["--leader-elect=false"] if broken == "leadership" and name in CONTROLLERS else []
            self.processes[name] = launcher.start(name[:-1], *flags, kubeconfig=proxy.kubeconfig, ready=False)
            if broken == "keep-alives" and name in GATEWAYS:
                proxy.rewrite(forget_activity, verb="patch", resource="keyedresources")
        for process in self.processes.values():
            process.wait_ready()
        self.history = History({item["metadata"]["name"]: item["spec"] for item in pools(journal)})

    def populate(self):
        for item in pools(self.journal):
            self.kube.create(item)
        for name, mode in (("poll", "Standalone"), ("flush", "Broadcast")):
            spec = {"pool": "plain", "mode": mode, "delay": "200ms", "timeout": "2s", "payload": "?delay=50"}
            self.kube.create(berth_object("CycleJob", name, spec))
        eventually(lambda: self.processes["gateway0"].get(f"/{self.kube.namespace}/plain/").status, equals=200)

    def leader(self, among=CONTROLLERS):
        def leads(name):
            return self.broken == "leadership" or self.processes[name].metric("berth_leader_election_master_status")

        return eventually(lambda: next(filter(leads, among), None), "a leader")

    def collect(self, pod_events):
        history = self.history
        history.pod_events = list(pod_events)
        history.tasks = {task["metadata"]["name"]: task.get("status", {}) for task in self.kube.list("btask")}
        history.claims = self.kube.list("pvc")
        to_wall = time.time() - time.monotonic()
        for name in CONTROLLERS:
            deletions = self.proxies[name].seen(verb="delete", resource="pods", status=200)
            history.deletions += [(request.name, request.at + to_wall) for request in deletions]
        # An overloaded machine delays writes as a fault does.
        for name in GATEWAYS:
            slow = self.proxies[name].seen(verb="write", where=lambda request: request.ended - request.at > 0.7)
            history.harms += [Harm("slow write", name, write.at + to_wall, write.ended + to_wall) for write in slow]
        for log in self.journal.iterdir():
            history.read_log(log.read_text())
        return history
