"""Finding the pool and the key, tokens, and passive paths."""

import base64
import json
import re
import subprocess
import time
from urllib.parse import quote

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from harness import ROOT, consistently, eventually
from harness.http1 import connect, message
from harness.stage import in_flight, refusal


@pytest.fixture(scope="module")
def gateway(module_berth):
    return module_berth.gateway("--domain=apps.test", "--access-log")


def test_a_key_in_the_path_arrives_byte_for_byte(stage, gateway):
    path = stage.keyed_pool("path")
    app = stage.instance("path")
    for epoch, key in enumerate(["alice", "Alice", "a/b c?%41", "комната", "k" * 256], 1):
        stage.bind(key, app, "path", epoch)
        prefix = f"{path}/{quote(key, safe='')}"
        answer = gateway.get(f"{prefix}/messages?n=5")
        seen = answer.json()["headers"]
        assert (answer.json()["target"], seen["x-forwarded-prefix"]) == ("/messages?n=5", prefix)
        assert seen["berth-key"] == quote(key, safe="")
        assert seen["berth-epoch"] == answer.headers["Berth-Epoch"] == str(epoch)
    for bad in ["", "/", "/.", "/%2e%2E/x", "/%00", "/%0d%0a", "/%ff", "/%4", "/" + "k" * 257]:
        assert refusal(gateway.get(path + bad)) == (400, "BadKey"), bad
    assert len(stage.keys("path")) == 5


def test_a_key_in_a_header_and_a_prefix_that_stays(stage, gateway):
    path = stage.keyed_pool("header", gateway={"key": {"from": "Header", "name": "X-Room"}, "stripPrefix": False})
    stage.bind("a b", stage.instance("header"), "header")
    seen = gateway.get(f"{path}/x", headers={"x-room": "a b"}).json()
    assert (seen["target"], seen["headers"]["berth-key"]) == (f"{path}/x", "a%20b")
    assert "x-forwarded-prefix" not in seen["headers"]
    assert refusal(gateway.get(path)) == (400, "BadKey")


def test_a_pool_answers_by_host_or_by_path_and_never_both(stage, gateway):
    domain = f"{stage.kube.namespace}.apps.test"
    by_host = stage.keyed_pool("sub", gateway={"route": "Host", "key": {"from": "Subdomain"}})
    stage.bind("alice", stage.instance("sub"), "sub")
    stage.pool("plain", gateway={"route": "Host"})
    plain = stage.instance("plain")
    by_path = stage.pool("pathed")
    stage.instance("pathed")

    seen = gateway.get("/a/b", headers={"Host": f"ALICE.sub.{domain}.:8080"}).json()
    assert (seen["target"], seen["headers"]["berth-key"]) == ("/a/b", "alice")
    assert gateway.get(by_path, headers={"Host": f"plain.{domain}"}).headers["Berth-Instance"] == plain.name
    assert refusal(gateway.get(f"{by_host}/alice")) == (404, "NoSuchPool")
    for host in (f"pathed.{domain}", f"key.plain.{domain}", domain, f"a.b.sub.{domain}"):
        assert refusal(gateway.get(by_path, headers={"Host": host})) == (404, "NoSuchPool"), host


def test_a_pool_follows_its_spec_and_takes_its_metrics_along(stage, gateway):
    path = stage.pool("brief")
    app = stage.instance("brief")
    assert gateway.get(path).status == 200
    assert gateway.metric("berth_gateway_requests_total", pool="brief", code="2xx") == 1
    spec = stage.kube.get("pool", "brief")["spec"]["gateway"]
    stage.kube.patch("pool", "brief", {"spec": {"gateway": None}})
    eventually(lambda: gateway.get(path).status, equals=404)
    stage.kube.patch("pool", "brief", {"spec": {"gateway": spec}})
    assert gateway.get(path).status == 200

    app.routes["/wait"] = lambda call: None
    with connect(gateway) as client:
        client.send(message(f"{path}/wait"))
        eventually(lambda: app.calls[-1].path, equals="/wait")
        stage.kube.delete("pool", "brief")
        assert client.response().status == 502
    eventually(lambda: [series for series in gateway.metrics() if '"brief"' in series], equals=[])


def public(key):
    pem = key.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    return {"pem": pem.decode()}


def signer(key, algorithm, audience):
    def sign(**claims):
        claims = {"aud": audience, "exp": time.time() + 3600, "key": "alice", **claims}
        return jwt.encode({name: value for name, value in claims.items() if value is not None}, key, algorithm)

    return sign


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_tokens_of_each_kind_from_each_place_and_their_rotation(stage, gateway):
    keys = {
        "ES256": ec.generate_private_key(ec.SECP256R1()),
        "EdDSA": ed25519.Ed25519PrivateKey.generate(),
        "RS256": rsa.generate_private_key(65537, 2048),
    }
    path = stage.keyed_pool("auth", gateway={"auth": {"mode": "Token", "publicKeys": list(map(public, keys.values()))}})
    stage.bind("alice", stage.instance("auth"), "auth")
    tokens = {name: signer(key, name, ["other", path[1:]])(sub="é a@b") for name, key in keys.items()}
    for token in tokens.values():
        for query, headers in [
            ("?n=1", {"Cookie": "a=b", **bearer(token)}),
            (f"?berth_token={token}&n=1", {"Cookie": "a=b"}),
            ("?n=1", {"Cookie": f"berth_token={token}; a=b"}),
        ]:
            answer = gateway.get(f"{path}/alice/{query}", headers=headers)
            seen = answer.json()
            assert (seen["target"], seen["headers"]["cookie"]) == ("/?n=1", "a=b")
            assert seen["headers"]["berth-subject"] == "%C3%A9%20a@b"
            assert token not in answer.text

    eventually(lambda: gateway.log.count(f"path={path}/alice/ "), equals=9)
    assert not any(token.split(".")[2] in gateway.log for token in tokens.values())
    assert not any("alice" in series for series in gateway.metrics())

    stage.kube.patch("pool", "auth", {"spec": {"gateway": {"auth": {"publicKeys": [public(keys["EdDSA"])]}}}})
    eventually(lambda: gateway.get(f"{path}/alice", headers=bearer(tokens["ES256"])).status, equals=401)
    assert gateway.get(f"{path}/alice", headers=bearer(tokens["EdDSA"])).status == 200


def test_the_manuals_recipe_makes_a_token_that_works(stage, gateway, tmp_path):
    recipe = re.search(r"```sh\n(openssl genpkey.*?)```", (ROOT / "docs/gateway.md").read_text(), re.DOTALL)[1]
    script = recipe.replace("default/rooms", f"{stage.kube.namespace}/manual") + 'printf %s "$token"'
    token = subprocess.run(["sh", "-ec", script], cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True).stdout
    keys = [{"pem": (tmp_path / "public.pem").read_text()}]
    path = stage.keyed_pool("manual", gateway={"auth": {"mode": "Token", "publicKeys": keys}})
    stage.bind("alice", stage.instance("manual"), "manual")
    assert gateway.get(f"{path}/alice", headers=bearer(token)).status == 200


def test_a_refused_request_creates_nothing(stage, gateway):
    key = ec.generate_private_key(ec.SECP256R1())
    path = stage.keyed_pool("guarded", gateway={"auth": {"mode": "Token", "publicKeys": [public(key)]}})
    sign = signer(key, "ES256", path[1:])
    none = base64.urlsafe_b64encode(json.dumps({"alg": "none"}).encode()).decode().rstrip("=")
    cases = {
        "missing": ("", 401),
        "expired": (sign(exp=time.time() - 1), 401),
        "endless": (sign(exp=None), 401),
        "unsigned": (f"{none}.{sign().split('.')[1]}.", 401),
        "signed by a stranger": (signer(ec.generate_private_key(ec.SECP256R1()), "ES256", path[1:])(), 401),
        "signed with a shared secret": (signer("secret", "HS256", path[1:])(), 401),
        "for another key": (sign(key="bob"), 403),
        "for no key": (sign(key=None), 403),
        "for another pool": (sign(aud="other/guarded"), 403),
    }
    for case, (token, status) in cases.items():
        answer = gateway.get(f"{path}/alice", headers=bearer(token) if token else {})
        assert answer.status == status, case
        assert status == 403 or answer.headers["WWW-Authenticate"] == "Bearer"
    consistently(lambda: stage.keys("guarded"), equals=[], duration=1)
    assert stage.reported("held", "guarded") is None
    assert gateway.metric("berth_gateway_refusals_total", pool="guarded") == len(cases)


def test_a_passive_path_neither_wakes_nor_keeps_awake(stage, gateway):
    passive = {"passivePaths": [{"prefix": "/healthz"}]}
    path = stage.keyed_pool("quiet", gateway=passive, keys={"idleTimeout": "1s"})
    keyless = stage.pool("quiet-keyless", gateway=passive)
    for asleep in (f"{path}/alice/healthz", f"{path}/alice/healthz/deep?x", f"{keyless}/healthz"):
        assert refusal(gateway.get(asleep)) == (503, "Asleep")
    assert stage.keys("quiet") == []

    app = stage.instance("quiet")
    app.routes["/healthz/socket"] = lambda call: None
    version = stage.bind("alice", app, "quiet")["metadata"]["resourceVersion"]
    eventually(lambda: gateway.get(f"{path}/alice/healthz").status, equals=200)
    with connect(gateway) as client:
        client.send(message(f"{path}/alice/healthz/socket"))
        consistently(lambda: gateway.get(f"{path}/alice/healthz").status, equals=200)
        assert in_flight(gateway, "quiet") == 0
    assert stage.resource("alice", "quiet")["metadata"]["resourceVersion"] == version
    assert stage.reported("finished", "quiet") is None and stage.reported("held", "quiet-keyless") is None

    assert gateway.get(f"{path}/alice/healthzone").status == 200
    assert stage.resource("alice", "quiet")["metadata"]["resourceVersion"] != version
