"""Tokens of an identity provider that the test runs on loopback."""

import http.server
import json
import ssl
import threading
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from harness import eventually, free_port, in_parallel
from harness.stage import Stage, refusal
from harness.tokens import Signer

NAME = "https://id.example.com"
MAKERS = {
    "RS256": lambda: rsa.generate_private_key(65537, 2048),
    "ES256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate,
}


def public_jwk(key, algorithm):
    if algorithm != "ES256":
        return json.loads(jwt.algorithms.get_default_algorithms()[algorithm].to_jwk(key.public_key()))
    # This version of PyJWT drops a coordinate's leading zeros, against RFC 7518.
    point = key.public_key().public_numbers()
    x, y = (jwt.utils.base64url_encode(number.to_bytes(32)).decode() for number in (point.x, point.y))
    return {"kty": "EC", "crv": "P-256", "x": x, "y": y}


class Provider(http.server.ThreadingHTTPServer):
    """Serves its key set over TLS, or else `fault`: a status, headers and a body."""

    def __init__(self, kube):
        super().__init__(("127.0.0.1", free_port()), KeySetHandler)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(kube.state / "server.crt", kube.state / "server.key")
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.host = f"127.0.0.1:{self.server_port}"
        self.issuer = {"issuer": NAME, "jwksURL": f"https://{self.host}/keys", "audience": "berth", "keyClaim": "sub"}
        self.keys, self.fetches, self.fault = {}, [], None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def add_key(self, name, algorithm="ES256"):
        self.keys[name] = (MAKERS[algorithm](), algorithm)

    def token(self, name, kid=None, **claims):
        claims = {"iss": NAME, "aud": "berth", "sub": "ann", "exp": int(time.time()) + 3600, **claims}
        return jwt.encode(claims, *self.keys[name], {"kid": kid or name})

    def key_set(self):
        return json.dumps({"keys": [public_jwk(*key) | {"kid": name} for name, key in self.keys.items()]}).encode()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class KeySetHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fetches.append((time.monotonic(), self.path))
        status, headers, body = self.server.fault or (200, {}, self.server.key_set())
        self.send_response(status)
        for header in (headers | {"Content-Length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def provider(kube):
    with Provider(kube) as started:
        started.add_key("first")
        yield started


@pytest.fixture
def start(kube, berth, provider):
    """Starts a gateway for a pool that trusts the provider. Returns it, and a function that asks with a token."""
    with Stage(kube) as stage:

        def started(hosts=provider.host, authorities=kube.state / "ca.crt", **auth):
            path = stage.keyed_pool(gateway={"auth": {"mode": "Token", "issuers": [provider.issuer], **auth}})
            stage.bind("ann", stage.instance())
            gateway = berth.gateway(f"--jwks-hosts={hosts}", env={"SSL_CERT_FILE": str(authorities), "no_proxy": "*"})
            return gateway, lambda token: gateway.get(f"{path}/ann/", headers={"Authorization": f"Bearer {token}"})

        yield started


def test_a_providers_tokens_are_taken_beside_the_pools_own(kube, provider, start):
    for algorithm in MAKERS:
        provider.add_key(algorithm, algorithm)
    signer = Signer()
    _, ask = start(**signer.auth)
    eventually(lambda: provider.fetches, "a fetch before any request")
    for algorithm in MAKERS:
        seen = ask(provider.token(algorithm)).json()["headers"]
        assert seen["berth-subject"] == "ann" and "authorization" not in seen
    assert ask(signer.token(f"{kube.namespace}/web", "ann")).status == 200 and len(provider.fetches) == 1
    unsigned = jwt.encode(jwt.decode(provider.token("first"), options={"verify_signature": False}), None, "none")
    for token, status in [
        (provider.token("first", sub="bob"), 403),
        (provider.token("first", aud="another"), 403),
        (provider.token("first", iss=f"{NAME}/"), 401),
        (provider.token("first", exp=1), 401),
        (provider.token("first", kid="ES256"), 401),
        (unsigned, 401),
    ]:
        assert ask(token).status == status, jwt.decode(token, options={"verify_signature": False})


def test_a_rotation_is_followed_at_once_and_at_a_bounded_rate(provider, start):
    _, ask = start()
    old = provider.token("first")
    assert ask(old).status == 200
    provider.add_key("second")
    del provider.keys["first"]
    assert [ask(token).status for token in (provider.token("second"), old)] == [200, 401]

    began, before = time.monotonic(), len(provider.fetches)
    made_up = [provider.token("second", kid=f"unknown{n}") for n in range(100)]
    assert {answer.status for answer in in_parallel(ask, made_up, threads=8)} == {401}
    fetches = len(provider.fetches) - before
    assert fetches <= 1 + (time.monotonic() - began) // 5


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ((503, {}, b""), "status 503"),
        ((302, {"Location": "/elsewhere"}, b""), "redirects are not followed"),
        ((200, {}, b"<html>"), "not a JSON Web Key Set"),
        ((200, {}, b'{"keys": []}'), "has no key"),
        ((200, {}, b" " * 2_000_000), "larger than"),
    ],
    ids=["an outage", "a redirect", "a login page", "no keys", "too large"],
)
def test_the_last_good_keys_outlast_a_fetch_that_fails(provider, start, fault, words):
    gateway, ask = start()
    assert ask(provider.token("first")).status == 200
    provider.fault = fault
    assert ask(provider.token("first", kid="unknown")).status == 401
    assert gateway.metric("berth_gateway_jwks_fetches_total", result="failure") and words in gateway.log
    assert ask(provider.token("first", jti="not yet cached")).status == 200
    assert {path for _, path in provider.fetches} == {"/keys"}


def test_a_provider_that_is_down_at_the_start_gives_503_and_is_tried_again(provider, start):
    provider.fault = (503, {}, b"")
    _, ask = start()
    assert refusal(ask(provider.token("first"))) == (503, "IssuerUnavailable")
    provider.fault = None
    eventually(lambda: ask(provider.token("first")).status, equals=200)


def test_a_certificate_that_is_not_trusted_gives_no_keys(provider, start):
    gateway, ask = start(authorities="/etc/ssl/certs/ca-certificates.crt")
    assert refusal(ask(provider.token("first"))) == (503, "IssuerUnavailable")
    assert "certificate" in gateway.log and not provider.fetches


@pytest.mark.parametrize("hosts", ["", "127.0.0.1:1,localhost"])
def test_a_host_that_is_not_listed_is_never_asked(provider, start, hosts):
    _, ask = start(hosts)
    answer = ask(provider.token("first"))
    assert refusal(answer) == (503, "Invalid") and "--jwks-hosts" in answer.text and not provider.fetches
