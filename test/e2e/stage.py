"""For testing a gateway alone: apps that run inside the test, behind pods whose status the test writes.

No controller runs. The test plays its part, so it can stop at any state and look at every byte.
"""

import contextlib
import datetime
import email
import http.client
import json
import socket
import threading
import time

from harness import UNSCHEDULABLE, Response, dig, eventually, free_port, keyed_pool, keyed_resource, pool, resource_name

LAST_ACTIVE = "berth.dev/last-active"


def timestamp(seconds):
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


class Peer:
    """One end of a connection, read and written byte for byte."""

    def __init__(self, connection):
        self.socket = connection
        self.socket.settimeout(60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = connection.makefile("rb")

    def send(self, data):
        self.socket.sendall(data.encode() if isinstance(data, str) else data)
        return self

    def head(self):
        """The first line's words and the headers, or None at the end of the stream."""
        line = self.file.readline()
        if not line:
            return None
        block = b"".join(iter(lambda: self.file.readline() or b"\r\n", b"\r\n"))
        return line.decode().split(), email.message_from_bytes(block, http.client.HTTPMessage)

    def pieces(self, headers, until_close=False):
        """Yields the body as it comes. Trailers are added to the headers."""
        if headers["Transfer-Encoding"]:
            while size := int(self.file.readline(), 16):
                yield self.file.read(size)
                assert self.file.read(2) == b"\r\n"
            for line in iter(self.file.readline, b"\r\n"):
                name, value = line.decode().split(":", 1)
                headers[name] = value.strip()
        elif headers["Content-Length"]:
            left = int(headers["Content-Length"])
            while left:
                piece = self.file.read1(min(left, 1 << 20))
                if not piece:
                    raise ConnectionError(f"{left} bytes of the body are missing")
                left -= len(piece)
                yield piece
        elif until_close:
            yield self.file.read()

    def response(self, has_body=True):
        words, headers = self.head()
        assert words[0] == "HTTP/1.1"
        status = int(words[1])
        has_body = has_body and status >= 200 and status not in (204, 304)
        return Response(status, headers, b"".join(self.pieces(headers, until_close=True)) if has_body else b"")

    def is_closed(self):
        """Waits for the next byte or the end."""
        try:
            return self.file.read(1) == b""
        except ConnectionResetError:
            return True

    def close(self):
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.file.close()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def connect(gateway, host="127.0.0.1"):
    return Peer(socket.create_connection((host, gateway.port)))


def message(path, *headers, method="GET", body="", version="1.1"):
    return "\r\n".join([f"{method} {path} HTTP/{version}", "Host: test", *headers, "", body])


class Call:
    """A request as an app got it."""

    def __init__(self, peer, words, headers):
        self.peer, self.method, self.target, self.headers = peer, words[0], words[1], headers
        self.path = self.target.partition("?")[0]

    def body(self):
        return b"".join(self.peer.pieces(self.headers))

    def answer(self, body=b"", *headers):
        self.peer.send(
            "\r\n".join(["HTTP/1.1 200 OK", f"Content-Length: {len(body)}", *headers, "", ""]).encode() + body
        )


def echo(call):
    body = call.body().decode("latin-1")
    headers = {name.lower(): ", ".join(call.headers.get_all(name)) for name in call.headers}
    call.answer(json.dumps({"method": call.method, "target": call.target, "headers": headers, "body": body}).encode())


class Gate:
    """A route that answers only when it is let go, and counts how many it has at once."""

    def __init__(self):
        self.passes = threading.Semaphore(0)
        self.lock = threading.Lock()
        self.inside = self.most = 0

    def __call__(self, call):
        with self.lock:
            self.inside += 1
            self.most = max(self.most, self.inside)
        self.passes.acquire(timeout=60)
        with self.lock:
            self.inside -= 1
        echo(call)

    def open(self, count=10000):
        self.passes.release(count)


class App:
    """Answers by `routes`, a function for each path, and echoes otherwise. One that returns True hangs up."""

    def __init__(self, host="127.0.0.1", port=0, listening=True, routes=()):
        self.listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.listener.bind((host, port or free_port()))
        self.host, self.port = host, self.listener.getsockname()[1]
        self.routes, self.calls, self.peers = dict(routes), [], []
        if listening:
            self.listen()

    def listen(self, backlog=1024, pause=0):
        self.listener.listen(backlog)
        threading.Thread(target=self._accept, args=[pause], daemon=True).start()

    def _accept(self, pause):
        with contextlib.suppress(OSError):
            while True:
                self.peers.append(Peer(self.listener.accept()[0]))
                threading.Thread(target=self._serve, args=[self.peers[-1]], daemon=True).start()
                time.sleep(pause)

    def _serve(self, peer):
        with peer, contextlib.suppress(OSError, ValueError):
            while head := peer.head():
                call = Call(peer, *head)
                self.calls.append(call)
                if self.routes.get(call.path, echo)(call):
                    return

    def close(self):
        for connection in [self.listener, *(peer.socket for peer in self.peers)]:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.listener.close()


class Stage:
    """Writes what the controller and the kubelet would."""

    def __init__(self, kube):
        self.kube, self.apps = kube, []

    def pool(self, name="web", **spec):
        """Creates a pool without keys, and returns its path."""
        self.kube.create(pool(name, UNSCHEDULABLE, **spec))
        return f"/{self.kube.namespace}/{name}"

    def keyed_pool(self, name="web", **spec):
        self.kube.create(keyed_pool(name, UNSCHEDULABLE, **spec))
        return f"/{self.kube.namespace}/{name}"

    def app(self, **options):
        self.apps.append(App(**options))
        return self.apps[-1]

    def instance(self, pool_name="web", **options):
        """An App behind a ready pod, which is its attribute `pod`."""
        return self.host(self.app(**options), pool_name)

    def host(self, app, pool_name="web"):
        """The same for any server that has `host` and `port`."""
        app.pod = self.pod(pool_name, app.host, app.port)
        app.name = app.pod["metadata"]["name"]
        return app

    def pod(self, pool_name, ip, port):
        owner = self.kube.get("pool", pool_name)
        uid, protocol = owner["metadata"]["uid"], dig(owner, "spec.gateway.protocol", "HTTP1")
        metadata = {
            "generateName": f"{pool_name}-",
            "labels": {"berth.dev/pool": pool_name, "berth.dev/state": "idle", "berth.dev/revision": "staged"},
            "annotations": {"berth.dev/port": str(port), "berth.dev/protocol": protocol},
            "ownerReferences": [
                {"apiVersion": "berth.dev/v1alpha1", "kind": "Pool", "name": pool_name, "uid": uid, "controller": True}
            ],
        }
        created = self.kube.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, **UNSCHEDULABLE})
        status = {"phase": "Running", "podIP": ip, "conditions": [{"type": "Ready", "status": "True"}]}
        return self.kube.patch("pod", created["metadata"]["name"], {"status": status}, "status")

    def drain(self, app):
        return self.kube.patch("pod", app.name, {"metadata": {"labels": {"berth.dev/state": "draining"}}})

    def resource(self, key, pool_name="web"):
        return self.kube.find("kr", resource_name(pool_name, key))

    def set_status(self, key, pool_name="web", reason=None, message="", **status):
        if reason:
            ready = {"type": "Ready", "status": "False", "reason": reason, "message": message}
            status["conditions"] = [{**ready, "lastTransitionTime": "2026-01-01T00:00:00Z"}]
        return self.kube.patch("kr", resource_name(pool_name, key), {"status": status}, "status")

    def bind(self, key, app, pool_name="web", epoch=1, create=True):
        """Makes the key Ready on the app. Unless `create` is set, a gateway must make its resource."""
        if create:
            resource = keyed_resource(pool_name, key)
            resource["metadata"]["annotations"] = {LAST_ACTIVE: timestamp(time.time())}
            self.kube.create(resource)
        eventually(lambda: self.resource(key, pool_name))
        where = {"instance": app.name, "instanceUID": app.pod["metadata"]["uid"]}
        return self.set_status(key, pool_name, phase="Ready", epoch=epoch, conditions=None, **where)

    def last_active(self, key, pool_name="web"):
        text = self.resource(key, pool_name)["metadata"]["annotations"][LAST_ACTIVE]
        return datetime.datetime.fromisoformat(text).timestamp()

    def set_last_active(self, key, seconds, pool_name="web"):
        annotations = {LAST_ACTIVE: timestamp(seconds)}
        return self.kube.patch("kr", resource_name(pool_name, key), {"metadata": {"annotations": annotations}})

    def report(self):
        """The spec of the only GatewayReport."""
        reports = self.kube.list("gatewayreports")
        assert len(reports) == 1
        return reports[0]["spec"]

    def reported(self, field, pool_name="web"):
        return next((dig(entry, field, 0) for entry in self.report()["pools"] if entry["name"] == pool_name), None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for app in self.apps:
            app.close()


def held(gateway, pool_name="web"):
    return gateway.metric("berth_gateway_requests_held", pool=pool_name)


def in_flight(gateway, pool_name="web"):
    return gateway.metric("berth_gateway_requests_in_flight", pool=pool_name)


def refusal(response):
    return response.status, response.json()["reason"]
