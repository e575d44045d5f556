"""What `browser`, `cors`, `keepKey` and `ports` do to requests and answers."""

import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from harness import eventually, free_port, request
from harness.stage import refusal
from harness.tokens import Signer

PAGE = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}
SUBDOMAIN = {"route": "Host", "key": {"from": "Subdomain"}}
UI = "https://ui.example.com"
SIGNER = Signer()


@pytest.fixture(scope="module")
def gateway(module_berth):
    return module_berth.gateway("--domain=apps.test")


def site(stage, name, bound="ann", routes=(), **gateway):
    """A guarded pool with one bound key."""
    path = stage.keyed_pool(name, gateway={"auth": SIGNER.auth, **gateway})
    app = stage.instance(name, routes=routes)
    stage.bind(bound, app, name)
    token = SIGNER.token(f"{stage.kube.namespace}/{name}", bound)
    host = f"{bound}.{name}.{stage.kube.namespace}.apps.test"
    return SimpleNamespace(path=path, app=app, token=token, host=host, cookie={"Cookie": f"berth_token={token}"})


def test_a_token_in_a_pages_address_becomes_a_cookie_for_that_key_alone(stage, gateway):
    ann = site(stage, "link", "a;b", browser={})
    prefix = f"{ann.path}/a%3Bb"
    answer = gateway.get(f"{prefix}/lab?x=1&berth_token={ann.token}&y=2", headers=PAGE)
    assert (answer.status, answer.headers["Location"]) == (302, f"{prefix}/lab?x=1&y=2")
    value, path, lifetime, *flags = answer.headers["Set-Cookie"].split("; ")
    assert (value, path, flags) == (f"berth_token={ann.token}", f"Path={prefix}/", ["HttpOnly", "SameSite=Lax"])
    assert 3000 < int(lifetime.removeprefix("Max-Age=")) <= 3600 and not ann.app.calls

    assert gateway.get(f"{prefix}/main.js", headers=ann.cookie).json()["headers"].get("cookie") is None
    assert gateway.get(f"{prefix}/api?berth_token={ann.token}").json()["target"] == "/api"
    refused = gateway.get(f"{ann.path}/bob/?berth_token={ann.token}", headers=PAGE)
    assert refusal(refused) == (403, "Forbidden") and "Set-Cookie" not in refused.headers


def test_behind_tls_a_subdomains_cookie_is_bound_to_its_host(stage, gateway):
    ann = site(stage, "tls", browser={}, **SUBDOMAIN)
    headers = {"Host": ann.host, "X-Forwarded-Proto": "https"}
    cookie = gateway.get(f"/?berth_token={ann.token}", headers=headers | PAGE).headers["Set-Cookie"]
    assert cookie.startswith(f"__Host-berth_token={ann.token}; Path=/; ") and cookie.endswith("; Secure")
    # Another key's page can plant cookies of the plain name for the whole domain.
    planted = "; ".join([*["berth_token=junk"] * 9, cookie.partition(";")[0]])
    assert gateway.get("/", headers=headers | {"Cookie": planted}).status == 200


@pytest.mark.parametrize("target", ["//evil.test/x", "/\\evil.test/x", "///evil.test"])
def test_no_redirect_leaves_for_an_address_that_the_request_chose(stage, gateway, target):
    ann = site(stage, f"away{len(target)}-{ord(target[1])}", browser={}, **SUBDOMAIN)
    answer = gateway.get(f"{target}?berth_token={ann.token}", headers=PAGE | {"Host": ann.host})
    assert answer.headers["Location"] == f"/.{target}"


def test_a_page_without_a_good_token_goes_to_the_login(stage, gateway):
    ann = site(stage, "login", browser={"loginURL": "https://id.example.com/login?app=lab"})
    expired = SIGNER.token(f"{stage.kube.namespace}/login", "bob", exp=1)
    answer = gateway.get(f"{ann.path}/bob/a?b=c%26d&berth_token={expired}", headers=PAGE)
    login = urlsplit(answer.headers["Location"])
    assert (answer.status, login.netloc, login.path) == (302, "id.example.com", "/login")
    assert parse_qs(login.query) == {"app": ["lab"], "next": [f"http://{gateway.address}{ann.path}/bob/a?b=c%26d"]}
    assert refusal(gateway.get(f"{ann.path}/bob/main.js")) == (401, "Unauthorized")
    assert refusal(gateway.get(f"{ann.path}/bob/?berth_token={ann.token}", headers=PAGE)) == (403, "Forbidden")
    assert stage.keys("login") == ["ann"]


def test_a_stock_file_server_stays_on_its_key(stage, gateway, cleanup, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/index.html").write_text("the docs")
    server = SimpleNamespace(host="127.0.0.1", port=free_port())
    command = [sys.executable, "-m", "http.server", f"--bind={server.host}", str(server.port)]
    cleanup.callback(cleanup.enter_context(subprocess.Popen(command, cwd=tmp_path)).terminate)
    eventually(lambda: request(f"{server.host}:{server.port}", "GET", "/"))
    path = stage.keyed_pool("files", gateway={"browser": {}})
    stage.bind("ann", stage.host(server, "files"), "files")
    assert gateway.get(f"{path}/ann/docs").headers["Location"] == f"{path}/ann/docs/"
    assert gateway.get(f"{path}/ann/docs/").text == "the docs"
    assert gateway.get(f"{path}/bob?x=1", headers=PAGE).headers["Location"] == f"{path}/bob/?x=1"
    assert stage.keys("files") == ["ann"]


def test_the_prefix_is_put_back_once(stage, gateway):
    sent = []
    ann = site(stage, "prefix", routes={"/": lambda call: call.answer(b"", *sent)}, browser={})
    prefix, own = f"{ann.path}/ann", f"http://{gateway.address}"
    for name, value, wanted in [
        ("Location", "/next?a=/b", f"{prefix}/next?a=/b"),
        ("Location", f"{prefix}/next", f"{prefix}/next"),
        ("Location", f"{prefix}ette/", f"{prefix}{prefix}ette/"),
        ("Location", f"{own}/next", f"{own}{prefix}/next"),
        ("Location", "next", "next"),
        ("Location", "https://id.example.com/", "https://id.example.com/"),
        ("Location", "//id.example.com/", "//id.example.com/"),
        ("Refresh", "3; url=/next", f"3; url={prefix}/next"),
        ("Refresh", "3; URL='/next'", f"3; URL={prefix}/next"),
        ("Set-Cookie", "a=b; path=/; HttpOnly", f"a=b; Path={prefix}/; HttpOnly"),
        ("Set-Cookie", f"a=b; Path={prefix}/x", f"a=b; Path={prefix}/x"),
        ("Set-Cookie", "a=b;; Path=/;;", f"a=b;; Path={prefix}/;;"),
        ("Set-Cookie", "__Host-a=b; Path=/; Secure", "__Host-a=b; Path=/; Secure"),
        ("Set-Cookie", "berth_token=planted; Path=/", None),
    ]:
        sent[:] = [f"{name}: {value}"]
        assert gateway.get(f"{prefix}/", headers=ann.cookie).headers[name] == wanted


def test_a_pool_without_browser_changes_nothing(stage, gateway):
    ann = site(stage, "plain", routes={"/": lambda call: call.answer(b"", "Location: /next")})
    answer = gateway.get(f"{ann.path}/ann?berth_token={ann.token}", headers=PAGE)
    assert (answer.status, answer.headers["Location"], answer.headers["Set-Cookie"]) == (200, "/next", None)


def test_the_app_gets_its_own_bearer_token_and_never_berths(stage, gateway):
    ann = site(stage, "bearer")
    expired = SIGNER.token(f"{stage.kube.namespace}/bearer", "ann", exp=1)
    for bearer, passed in [("x", "Bearer x"), (ann.token, None), (expired, None)]:
        headers = ann.cookie | {"Authorization": f"Bearer {bearer}"}
        assert gateway.get(f"{ann.path}/ann/", headers=headers).json()["headers"].get("authorization") == passed
    assert refusal(gateway.get(f"{ann.path}/ann/", headers={"Authorization": "Bearer x"})) == (401, "Unauthorized")


def test_a_cookie_counts_only_for_the_keys_own_pages_and_listed_ones(stage, gateway):
    ann = site(stage, "origin", browser={}, cors={"origins": [UI]}, **SUBDOMAIN)
    own, other = f"http://{ann.host}", f"http://bob{ann.host[3:]}"
    socket = {"Connection": "Upgrade", "Upgrade": "websocket"}
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document"}
    for method, headers, status in [
        ("POST", {"Origin": own}, 200),
        ("POST", {"Origin": UI}, 200),
        ("POST", {"Origin": other}, 403),
        ("POST", {"Origin": "null"}, 403),
        ("POST", {"Origin": f"{own}:81"}, 403),
        ("GET", socket | {"Origin": own}, 200),
        ("GET", socket | {"Origin": other}, 403),
        ("GET", link, 200),
        ("GET", link | {"Sec-Fetch-Dest": "iframe"}, 403),
        ("GET", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Mode": "no-cors"}, 403),
        ("GET", {"Referer": f"{other}/"}, 403),
        ("POST", {"Origin": other, "Authorization": f"Bearer {ann.token}"}, 200),
    ]:
        assert gateway.request(method, "/", headers=ann.cookie | headers | {"Host": ann.host}).status == status, headers


def test_a_preflight_is_answered_without_a_token_or_a_key_and_wakes_nothing(stage, gateway):
    grants = ["Access-Control-Allow-Origin: *"]
    routing = {"key": {"from": "Header", "name": "X-Room"}, "cors": {"origins": [UI]}}
    path = stage.keyed_pool("cors", gateway={"auth": SIGNER.auth, **routing})
    asked = {
        "Origin": UI,
        "Access-Control-Request-Method": "PUT",
        "Access-Control-Request-Headers": "authorization,x-room",
    }
    answer = gateway.request("OPTIONS", f"{path}/x", headers=asked)
    allowed = [
        answer.headers[f"Access-Control-Allow-{what}"] for what in ("Origin", "Methods", "Headers", "Credentials")
    ]
    assert (answer.status, allowed) == (204, [UI, "PUT", "authorization,x-room", "true"])
    stranger = gateway.request("OPTIONS", f"{path}/x", headers=asked | {"Origin": f"{UI}.evil.test"})
    assert stranger.status == 403 and "Access-Control-Allow-Origin" not in stranger.headers
    assert stage.keys("cors") == []

    stage.bind("ann", stage.instance("cors", routes={"/x": lambda call: call.answer(b"", *grants)}), "cors")
    bearer = {"Authorization": f"Bearer {SIGNER.token(f'{stage.kube.namespace}/cors', 'ann')}"}
    for headers, status in [({}, 400), ({"X-Room": "ann"}, 401), ({"X-Room": "ann"} | bearer, 200)]:
        answer = gateway.get(f"{path}/x", headers=headers | {"Origin": UI})
        assert (answer.status, answer.headers.get_all("Access-Control-Allow-Origin")) == (status, [UI])


def test_any_origin_may_bring_a_token_but_not_the_cookie(stage, gateway):
    ann = site(stage, "anyone", browser={}, cors={"origins": ["*"]})
    answer = gateway.get(f"{ann.path}/ann/", headers={"Origin": UI, "Authorization": f"Bearer {ann.token}"})
    grant = [answer.headers[f"Access-Control-Allow-{what}"] for what in ("Origin", "Credentials")]
    assert (answer.status, grant) == (200, ["*", None])
    assert refusal(gateway.get(f"{ann.path}/ann/", headers=ann.cookie | {"Origin": UI})) == (403, "Forbidden")


def test_with_keep_key_rooms_that_share_a_pod_have_their_own_paths(stage, gateway):
    path = stage.keyed_pool("rooms", reuse=True, keys={"perInstance": 3}, gateway={"keepKey": True})
    app = stage.instance("rooms")
    for room in ("red", "blue"):
        stage.bind(room, app, "rooms")
        seen = gateway.get(f"{path}/{room}?x=1").json()
        assert (seen["target"], seen["headers"]["x-forwarded-prefix"]) == (f"/{room}?x=1", path)
    assert refusal(gateway.get(f"{path}/red/../blue")) == (400, "BadRequest")


def test_further_ports_have_the_same_auth_and_never_a_handlers(stage, gateway):
    second, handler, closed = stage.app(), stage.app(), free_port()
    ports = [{"from": 10000, "to": 29999}, {"from": 49983}]
    construct = {"http": {"path": "/construct", "port": handler.port}}
    stage.keyed_pool("ports", keys={"construct": construct}, gateway={"auth": SIGNER.auth, "ports": ports, **SUBDOMAIN})
    first = stage.instance("ports")
    stage.bind("ann", first, "ports")
    bearer = {"Authorization": f"Bearer {SIGNER.token(f'{stage.kube.namespace}/ports', 'ann')}"}

    def ask(label, headers=bearer):
        return gateway.get("/x", headers=headers | {"Host": f"{label}.ports.{stage.kube.namespace}.apps.test"})

    assert ask(f"{second.port}-ann").json()["headers"]["berth-key"] == "ann"
    assert (len(first.calls), len(second.calls)) == (0, 1)
    assert refusal(ask(f"{second.port}-ann", {})) == (401, "Unauthorized")
    for label in (f"{handler.port}-ann", "49983-ann", "22-ann", f"{second.port}-bob"):
        assert refusal(ask(label)) == (403, "Forbidden"), label
    answer = ask(f"{closed}-ann")
    assert answer.status == 502 and str(closed) in answer.text
    assert (ask("ann").status, len(first.calls), len(second.calls), handler.calls) == (200, 1, 1, [])
