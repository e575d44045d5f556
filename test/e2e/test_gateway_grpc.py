"""gRPC through the gateway, with grpcio and grpcurl as clients, and grpcio and etcd as servers."""

import json
import queue
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from harness import eventually, free_port, pool, shell_template
from harness.host_image import host_image
from harness.stage import Stage, held, in_flight
from harness.tokens import Signer

BY_HOST = {"route": "Host", "protocol": "H2C"}


class Service:
    """The service `test.Echo`, whose messages are plain bytes."""

    def __init__(self):
        self.host, self.port = "127.0.0.1", free_port()
        self.waiting, self.ended, self.release = queue.Queue(), threading.Event(), threading.Event()
        methods = {
            "One": grpc.unary_unary_rpc_method_handler(self.one),
            "Wait": grpc.unary_unary_rpc_method_handler(self.wait),
            "Split": grpc.unary_stream_rpc_method_handler(lambda request, _: iter(request.split())),
            "Join": grpc.stream_unary_rpc_method_handler(lambda requests, _: b" ".join(requests)),
            "Chat": grpc.stream_stream_rpc_method_handler(lambda requests, _: (text.upper() for text in requests)),
        }
        self.server = grpc.server(ThreadPoolExecutor(8), [grpc.method_handlers_generic_handler("test.Echo", methods)])
        self.server.add_insecure_port(f"{self.host}:{self.port}")
        self.server.start()

    def one(self, request, context):
        metadata = dict(context.invocation_metadata())
        context.set_trailing_metadata([("key", metadata.get("berth-key", "")), ("blob-bin", b"\0\xff")])
        if request == b"fail":
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, "100% wrong: é ")
        return request

    def wait(self, request, context):
        context.add_callback(self.ended.set)
        self.waiting.put(context.time_remaining())
        self.release.wait(60)
        return request

    def close(self):
        self.release.set()
        self.server.stop(0).wait()


@pytest.fixture(scope="module")
def gateway(module_berth):
    return module_berth.gateway("--domain=apps.test")


@pytest.fixture
def dial(cleanup):
    def channel(gateway, authority, retries=False):
        options = [("grpc.default_authority", f"{authority}.apps.test"), ("grpc.enable_http_proxy", 0)]
        options += [("grpc.enable_retries", int(retries)), ("grpc.use_local_subchannel_pool", 1)]
        return cleanup.enter_context(grpc.insecure_channel(gateway.address, options))

    return channel


def service_of(stage, name):
    stage.apps.append(Service())
    return stage.host(stage.apps[-1], name)


def failure(call, *arguments, **options):
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **options)
    return caught.value


def test_all_four_kinds_of_call_pass_with_their_trailers(stage, gateway, dial):
    stage.keyed_pool("kinds", gateway=BY_HOST | {"key": {"from": "Subdomain"}})
    stage.bind("alice", service_of(stage, "kinds"), "kinds")
    channel = dial(gateway, f"alice.kinds.{stage.kube.namespace}")
    large = bytes(range(256)) * 12_000
    answer, call = channel.unary_unary("/test.Echo/One").with_call(large)
    assert answer == large and dict(call.trailing_metadata()) == {"key": "alice", "blob-bin": b"\0\xff"}
    error = failure(channel.unary_unary("/test.Echo/One"), b"fail")
    assert (error.code(), error.details().strip()) == (grpc.StatusCode.FAILED_PRECONDITION, "100% wrong: é")
    assert list(channel.unary_stream("/test.Echo/Split")(b"a b c")) == [b"a", b"b", b"c"]
    assert channel.stream_unary("/test.Echo/Join")(iter([b"a", b"b"])) == b"a b"
    said = queue.Queue()
    heard = channel.stream_stream("/test.Echo/Chat")(iter(said.get, None))
    for text in (b"one", b"two"):
        said.put(text)
        assert next(heard) == text.upper()
    said.put(None)
    assert list(heard) == []


def test_a_cancellation_and_a_deadline_reach_the_instance(stage, gateway, dial):
    stage.keyed_pool("ends", gateway=BY_HOST | {"key": {"from": "Header", "name": "room"}})
    service = service_of(stage, "ends")
    wait = dial(gateway, f"ends.{stage.kube.namespace}").unary_unary("/test.Echo/Wait")
    room = [("room", "a b")]
    call, began = wait.future(b"", timeout=100, metadata=room), time.monotonic()
    eventually(lambda: held(gateway, "ends") and time.monotonic() > began + 2)
    stage.bind("a b", service, "ends", create=False)
    assert service.waiting.get(timeout=60) < 99.5
    call.cancel()
    assert service.ended.wait(60)
    service.ended.clear()
    assert failure(wait, b"", timeout=2, metadata=room).code() == grpc.StatusCode.DEADLINE_EXCEEDED
    assert service.ended.wait(60)
    eventually(lambda: in_flight(gateway, "ends"), equals=0)


def test_each_call_is_authorised_and_berths_errors_are_statuses(stage, gateway, dial):
    signer, namespace = Signer(), stage.kube.namespace
    routing = {"key": {"from": "Header", "name": "room"}, "auth": signer.auth, "holdTimeout": "1s"}
    stage.keyed_pool("guarded", gateway=BY_HOST | routing)
    stage.bind("lobby", service_of(stage, "guarded"), "guarded")
    one = dial(gateway, f"guarded.{namespace}").unary_unary("/test.Echo/One")

    def metadata(room, key):
        return [("room", room), ("authorization", f"Bearer {signer.token(f'{namespace}/guarded', key)}")]

    # The gateway may take longer than the hold to see the binding.
    eventually(lambda: not one.future(b"", metadata=metadata("lobby", "lobby")).exception())
    assert one(b"hello", metadata=metadata("lobby", "lobby")) == b"hello"
    errors = [
        failure(one, b""),
        failure(one, b"", metadata=[("room", "lobby")]),
        failure(one, b"", metadata=metadata("lobby", "attic")),
        failure(one, b"", metadata=metadata("attic", "attic")),
        failure(dial(gateway, f"none.{namespace}").unary_unary("/test.Echo/One"), b""),
    ]
    assert [(error.code().name, dict(error.trailing_metadata())["berth-reason"]) for error in errors] == [
        ("INVALID_ARGUMENT", "BadKey"),
        ("UNAUTHENTICATED", "Unauthorized"),
        ("PERMISSION_DENIED", "Forbidden"),
        ("DEADLINE_EXCEEDED", "HoldTimeout"),
        ("NOT_FOUND", "NoSuchPool"),
    ]
    assert errors[2].details() == "the token is not for this key"


def test_a_stream_whose_key_closes_ends_as_unavailable(stage, gateway, dial):
    stage.keyed_pool("closing", gateway=BY_HOST | {"key": {"from": "Subdomain"}})
    stage.bind("alice", service_of(stage, "closing"), "closing")
    said = queue.Queue()
    said.put(b"one")
    heard = dial(gateway, f"alice.closing.{stage.kube.namespace}").stream_stream("/test.Echo/Chat")(
        iter(said.get, None)
    )
    assert next(heard) == b"ONE"
    stage.set_status("alice", "closing", phase="Closing")
    assert failure(next, heard).code() == grpc.StatusCode.UNAVAILABLE
    said.put(None)


def test_grpcurl_is_served(stage, gateway, tmp_path):
    stage.pool("grpcurl", gateway=BY_HOST)
    service_of(stage, "grpcurl")
    definition = "message Text { string text = 1; } service Echo { rpc One(Text) returns (Text); }"
    (tmp_path / "echo.proto").write_text(f'syntax = "proto3"; package test; {definition}')
    command = ["grpcurl", "-plaintext", "-proto=echo.proto", f"-authority=grpcurl.{stage.kube.namespace}.apps.test"]
    output = subprocess.check_output([*command, '-d={"text": "hello"}', gateway.address, "test.Echo/One"], cwd=tmp_path)
    assert json.loads(output) == {"text": "hello"}


def listens(gateway):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", gateway.port)) == 0


def test_a_shutdown_fails_no_call(kube, berth, dial):
    with Stage(kube) as stage:
        stage.pool(gateway=BY_HOST)
        service, gateway = service_of(stage, "web"), berth.gateway("--domain=apps.test", "--shutdown-delay=8s")
        # As by default. Otherwise the client itself fails a call that it has not sent yet when any GOAWAY arrives.
        channel = dial(gateway, f"web.{kube.namespace}", retries=True)
        slow = channel.unary_unary("/test.Echo/Wait").future(b"slow")
        service.waiting.get(timeout=60)
        gateway.signal(signal.SIGTERM)
        eventually(
            lambda: (
                channel.unary_unary("/test.Echo/One")(b"x")
                and gateway.metric("berth_gateway_connections", side="client") > 1
            )
        )
        eventually(lambda: not listens(gateway))
        service.release.set()
        assert slow.result() == b"slow"
        channel.close()
        assert gateway.wait() == 0


def test_a_stock_grpc_service_scales_to_zero_and_wakes_on_a_call(kube, berth, dial):
    urls = ["--listen-client-urls=http://0.0.0.0:8080", "--advertise-client-urls=http://127.0.0.1:8080"]
    peers = ["--listen-peer-urls=http://127.0.0.1:2380", "--initial-advertise-peer-urls=http://127.0.0.1:2380"]
    command = ["etcd", "--data-dir=/tmp/data", "--initial-cluster=default=http://127.0.0.1:2380", *urls, *peers]
    template = shell_template("", image=host_image("etcd", {"etcd": "etcd"}), command=command)
    kube.create(pool("etcd", template, gateway=BY_HOST, scaling={"scaleToZeroAfter": "1s", "scaleDownDelay": "1s"}))
    check = dial(berth.run("--domain=apps.test"), f"etcd.{kube.namespace}").unary_unary("/grpc.health.v1.Health/Check")
    serving, pods = b"\x08\x01", set()
    for _ in range(2):
        eventually(lambda: kube.instances("etcd"), equals=[])
        answer, call = check.with_call(b"", timeout=90)
        assert answer == serving
        pods.add(dict(call.initial_metadata())["berth-instance"])
    assert len(pods) == 2
