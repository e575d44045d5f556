"""Kubeconfig files and credentials. kubectl is the reference: both must become the same user, or both refuse."""

import base64
import contextlib
import json
import os
import socket
import subprocess
import time
from string import Template
from urllib.parse import urlsplit

import pytest
import yaml

from harness import eventually
from harness.driver import PROGRAM, Driver
from harness.fault_proxy import FaultProxy
from harness.http1 import App
from harness.instances import start_sleeper
from harness.loopback import Relay

REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
WHO_AM_I = Driver.call(
    "create", namespace="", plural="selfsubjectreviews", apiVersion=REVIEW["apiVersion"], body=REVIEW
)
V1 = "apiVersion: client.authentication.k8s.io/v1"
CA = "certificate-authority: ca.crt"
ALICE = "token: $alice"


def config(user=ALICE, cluster=f"server: $server\n    {CA}", head="current-context: main"):
    """The cluster's fields start on line 7, and with two of them the user's on line 12."""
    return f"""{head}
contexts:
- {{name: main, context: {{cluster: here, user: me}}}}
clusters:
- name: here
  cluster:
    {cluster}
users:
- name: me
  user:
    {user}
"""


def cluster_with(*fields):
    return config(cluster="\n    ".join(fields))


def user_with(*fields):
    return config(user="\n    ".join(fields))


def plugin(*fields):
    return user_with("exec:", *(f"  {field}" for field in fields))


ACCEPTED = {
    "plain": (config(), "alice"),
    "byte-order mark and CRLF": ("\ufeff" + config().replace("\n", "\r\n"), "alice"),
    "UTF-16": (config(), "alice"),
    "JSON with tabs": (json.dumps(yaml.safe_load(config()), indent="\t").replace("/", "\\/"), "alice"),
    "comments and a second document": (f"# mine\n---\n{config()}---\nusers: [", "alice"),
    "null lists and unknown fields": (config() + "preferences: {}\nextensions: null\nother: [1, {a: b}]\n", "alice"),
    "quoted names with colons": (config().replace("main", '"arn:aws:eks:1:cluster/a b"'), "alice"),
    "a repeated key": (user_with("token: $bob", ALICE), "alice"),
    "anchors": ("x: &token $alice\n" + user_with("token: *token"), "alice"),
    "a key below a merge": ("x: &base {token: $bob}\n" + user_with("<<: *base", ALICE), "alice"),
    "a key above a merge": ("x: &base {token: $bob}\n" + user_with(ALICE, "<<: *base"), "bob"),
    "a list of merges": ("x: [&a {token: $alice}, &b {token: $bob}]\n" + user_with("<<: [*a, *b]"), "alice"),
    "a folded token": (user_with("token: >-", "  $alice"), "alice"),
    "a trailing slash": (cluster_with("server: $server/", CA), "alice"),
    "yes": (cluster_with("server: $server", "insecure-skip-tls-verify: yes"), "alice"),
    "no": (cluster_with("server: $server", "insecure-skip-tls-verify: no", CA), "alice"),
    "wrapped base64": (cluster_with("server: $server", "certificate-authority-data: |", "  $ca_lines"), "alice"),
    "tls-server-name": (cluster_with("server: $server", "tls-server-name: kubernetes.default.svc", CA), "alice"),
    "an HTTP proxy": (cluster_with("server: $server", "proxy-url: $http_proxy", CA), "alice"),
    "a SOCKS proxy": (cluster_with("server: $server", "proxy-url: $socks5_proxy", CA), "alice"),
    "certificate files": (user_with("client-certificate: admin.crt", "client-key: ./admin.key"), "admin"),
    "tokenFile beats token": (user_with("token: $bob", "tokenFile: alice.token"), "alice"),
    "a token beside a missing file": (user_with("token: $bob", "tokenFile: absent"), "bob"),
    "impersonation": (
        user_with(
            *("client-certificate: admin.crt", "client-key: admin.key", "as: carol", "as-uid: '7'"),
            *("as-groups: [a, b]", "as-user-extra: {example.com/scope: [one, two]}"),
        ),
        "carol",
    ),
    "a plugin": (plugin(V1, "command: ./plugin", "args: [alice]", "interactiveMode: Never"), "alice"),
    "a beta plugin on the PATH": (
        plugin(V1 + "beta1", "command: sh", "args: [$home/plugin]", "env: [{name: WHO, value: bob}]"),
        "bob",
    ),
    "a plugin's certificate": (plugin(V1 + "beta1", "command: cat", "args: [$home/certificate.json]"), "admin"),
    "a token beats a plugin": (plugin(V1 + "beta1", "command: 'false'") + "    token: $alice\n", "alice"),
    "an unused broken entry": (config() + "- {name: other, user: {client-certificate: absent}}\n", "alice"),
}

REFUSED = {
    "a tab": (config().replace("    server", "\tserver"), "7: found character"),
    "an open quote": (user_with("token: 'a"), "13: found unexpected end"),
    "not a mapping": ("just words\n", "1: a kubeconfig must be a mapping"),
    "an empty file": ("", "1: current-context is not set"),
    "another kind": (config() + "kind: Pod\n", '13: kind must be Config, not "Pod"'),
    "no such context": (config(head="current-context: other"), '1: there is no context "other"'),
    "no such cluster": (config().replace("cluster: here", "cluster: there"), '3: there is no cluster "there"'),
    "a number for a name": (config() + "- name: 123\n", "13: name must be text: put it in quotes"),
    "no for a name": (config() + "- name: no\n", "13: name must be text"),
    "a repeated name": (config() + "- name: me\n", '13: users has two entries named "me"'),
    "a quoted switch": (cluster_with("server: $server", "insecure-skip-tls-verify: 'true'"), "8: insecure-skip"),
    "bad base64": (config() + "- {name: other, user: {client-key-data: '*'}}\n", "13: client-key-data must be base64"),
    "no server": (cluster_with(CA, "tls-server-name: a"), "5: the cluster has no server"),
    "data beside its path": (cluster_with("server: $server", CA, "certificate-authority-data: YQ=="), "8: certif"),
    "a missing authority": (cluster_with("server: $server", "certificate-authority: absent"), "8: cannot read"),
    "an authority that is none": (cluster_with("server: $server", "certificate-authority: plugin"), "8: the certif"),
    "insecure with an authority": (cluster_with("server: $server", CA, "insecure-skip-tls-verify: on"), "9: insecure"),
    "an FTP proxy": (cluster_with("server: $server", CA, "proxy-url: ftp://127.0.0.1"), "9: proxy-url must be"),
    "a certificate without a key": (user_with("client-certificate: admin.crt"), "12: a client certificate needs"),
    "another's key": (user_with("client-certificate: ca.crt", "client-key: admin.key"), "12: the client key does not"),
    "a token and a password": (user_with(ALICE, "username: a", "password: b"), "13: a token and a username"),
    "a missing tokenFile": (user_with("tokenFile: absent"), "12: cannot use tokenFile"),
    "a token with a line break": (user_with("token: |", "  $alice"), "12: the token holds a line break"),
    "groups without a user": (user_with(ALICE, "as-groups: [a]"), "10: as-uid, as-groups"),
    "a provider that is gone": (user_with("auth-provider: {name: gcp}"), "12: this auth-provider is gone"),
    "an alpha plugin": (plugin(V1 + "alpha1", "command: ./plugin"), "13: exec needs the apiVersion"),
    "a plugin without a mode": (plugin(V1, "command: ./plugin"), "13: exec needs the interactiveMode"),
    "an anchor in itself": (config() + "x: &x [*x]\n", '13: the anchor "x" contains itself'),
    "an alias bomb": (
        config() + "x: [&a0 a, " + "".join(f"&a{i + 1} [{f'*a{i},' * 9}], " for i in range(12)) + "]\n",
        "13: too large once its aliases are expanded",
    ),
    "deep nesting": (config() + "x: " + "[" * 20_000 + "]" * 20_000, "13: nested more than 100 levels"),
}

PLUGIN = """#!/bin/sh
home=$(dirname "$0")
printf '%s\\n' "$KUBERNETES_EXEC_INFO" >>"$home/calls"
version=$(printf %s "$KUBERNETES_EXEC_INFO" | grep -o 'client.authentication.k8s.io/v1[a-z0-9]*')
printf '{"apiVersion": "%s", "kind": "ExecCredential", "status": {"token": "%s"%s}}' \\
    "$version" "$(cat "$home/${1:-$WHO}.token")" "${2:+, \\"expirationTimestamp\\": \\"$2\\"}"
"""


@pytest.fixture(scope="module")
def values(module_kube):
    kube = module_kube
    values = {"server": kube.server}
    for name in ("alice", "bob"):
        kube.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
        values[name] = kube.request("POST", kube.path("serviceaccount", name, "token"), {})["status"]["token"]
    values["ca_lines"] = base64.encodebytes((kube.state / "ca.crt").read_bytes()).decode().replace("\n", "\n      ")
    port = urlsplit(kube.server).port
    with Relay(port, "http") as http, Relay(port, "socks5") as socks, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield values | {
            "http_proxy": f"http://127.0.0.1:{http.port}",
            "socks5_proxy": f"socks5://127.0.0.1:{socks.port}",
            "closed": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "relays": {"http": http, "socks5": socks},
        }


class Home:
    def __init__(self, path, values):
        self.path, self.values = path, values | {"home": path}
        # Without a usable file kubectl tries KUBERNETES_MASTER.
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(path), "KUBERNETES_MASTER": values["closed"]}

    def write(self, text, name="config", encoding="utf-8", **values):
        file = self.path / name
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(Template(text).safe_substitute(self.values | values).encode(encoding))
        return file

    def run(self, command, text, **environment):
        options = {"capture_output": True, "text": True, "timeout": 60, "cwd": "/"}
        return subprocess.run(command, input=text, env=self.environment | environment, check=False, **options)

    def kubectl(self, *flags, **environment):
        target = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
        done = self.run(["kubectl", *flags, "create", "--raw", target, "-f", "-"], json.dumps(REVIEW), **environment)
        return json.loads(done.stdout)["status"]["userInfo"] if done.returncode == 0 else done.stderr

    def berth(self, *arguments, **environment):
        with Driver("", *arguments, env={"KUBECONFIG": "", **self.environment, **environment}, cwd="/") as driver:
            return who(driver)

    def refusal(self, *arguments):
        done = self.run([PROGRAM, *arguments], "")
        assert done.returncode == 1, done.stderr
        return json.loads(done.stderr)["error"]


def who(driver, patience=60_000):
    (answer,) = driver.all(WHO_AM_I | {"patience": patience})
    return answer["body"]["status"]["userInfo"] if answer["outcome"] == "ok" else answer["message"]


def name_of(user):
    assert isinstance(user, dict), user
    return user["username"].rpartition(":")[2]


@pytest.fixture
def home(module_kube, values, tmp_path):
    home = Home(tmp_path, values)
    files = {name: (module_kube.state / name).read_text() for name in ("ca.crt", "admin.crt", "admin.key")}
    status = {"clientCertificateData": files["admin.crt"], "clientKeyData": files["admin.key"]}
    files["certificate.json"] = json.dumps({**yaml.safe_load(V1 + "beta1"), "kind": "ExecCredential", "status": status})
    for name, text in (files | {"alice.token": "$alice\n", "bob.token": "$bob"}).items():
        home.write(text, name)
    (tmp_path / "plugin").write_text(PLUGIN)
    (tmp_path / "plugin").chmod(0o755)
    return home


@pytest.mark.parametrize("case", ACCEPTED)
def test_what_kubectl_accepts(home, case):
    text, user = ACCEPTED[case]
    file = home.write(text, encoding="utf-16" if case == "UTF-16" else "utf-8")
    ours = home.berth(file)
    assert name_of(ours) == user and ours == home.kubectl(f"--kubeconfig={file}")


@pytest.mark.parametrize("case", REFUSED)
def test_what_kubectl_refuses(home, case):
    text, cause = REFUSED[case]
    file = home.write(text)
    assert isinstance(home.kubectl(f"--kubeconfig={file}"), str)
    assert home.refusal(file).startswith(f"{file}:{cause}")


def test_a_file_that_cannot_be_read_is_named(home):
    huge = home.write(config() + "#" * (16 << 20))
    assert home.refusal(huge) == f"{huge}: larger than 16 MiB"
    assert home.refusal(home.path / "absent") == f"{home.path}/absent: No such file or directory"
    assert home.refusal(home.write(config()), "other") == f'{home.path}/config: there is no context "other"'
    (home.path / "config").unlink()
    assert home.refusal().startswith("no kubeconfig found")


def test_files_merge_and_the_first_wins(home):
    first = home.write("users: [{name: me, user: {tokenFile: ../bob.token}}]", ".kube/first")
    second = home.write(config() + "- {name: you, user: {token: $alice}}\n")
    third = home.write(
        "current-context: yours\ncontexts: [{name: yours, context: {cluster: here, user: you}}]", "third"
    )
    listed = {"KUBECONFIG": f"{home.path}/absent:{first}::{second}:{third}"}
    assert name_of(home.berth(**listed)) == name_of(home.kubectl(**listed)) == "bob"
    assert name_of(home.berth("", "yours", **listed)) == name_of(home.kubectl("--context=yours", **listed)) == "alice"
    assert name_of(home.berth(second, **listed)) == "alice"
    home.write(config().replace("ca.crt", "../ca.crt"), ".kube/config")
    assert name_of(home.berth()) == name_of(home.kubectl()) == "alice"


@pytest.mark.parametrize("fields", [["tls-server-name: another.invalid", CA], ["certificate-authority: admin.crt"], []])
def test_a_server_that_is_not_the_stated_one_is_refused(home, fields):
    file = home.write(cluster_with("server: $server", *fields))
    assert "x509" in home.kubectl(f"--kubeconfig={file}")
    with Driver("", file) as driver:
        eventually(lambda: "certificate" in who(driver, patience=1000))


def test_proxy_variables_apply_unless_the_file_names_a_proxy(home):
    """Only the relays know the server's name, and they carry everything to its loopback port."""
    fields = ["server: https://api.invalid:6443", "tls-server-name: kubernetes.default.svc", CA]
    relays, closed = home.values["relays"], home.values["closed"]
    assert name_of(home.berth(home.write(cluster_with(*fields)), HTTPS_PROXY=home.values["http_proxy"])) == "alice"
    assert relays["http"].asked_for[-1] == "api.invalid:6443"
    file = home.write(cluster_with(*fields, "proxy-url: $socks5_proxy"))
    assert name_of(home.berth(file, HTTPS_PROXY=closed, no_proxy="*")) == "alice"
    assert relays["socks5"].asked_for[-1] == "api.invalid"
    assert name_of(home.berth(home.write(config()), HTTPS_PROXY=closed, ALL_PROXY=closed)) == "alice"


def test_a_plain_server_gets_no_credentials(home, cleanup):
    server = cleanup.enter_context(contextlib.closing(App()))
    with Driver("", home.write(cluster_with(f"server: http://127.0.0.1:{server.port}"))) as driver:
        driver.all(WHO_AM_I)
    assert [call.headers["Authorization"] for call in server.calls] == [None]


def test_a_plain_server_may_lie_under_a_path(home, module_kube):
    flags = [f"--kubeconfig={module_kube.kubeconfig}", "--port=0", "--api-prefix=/k8s/one/"]
    with subprocess.Popen(["kubectl", "proxy", *flags], stdout=subprocess.PIPE, text=True) as proxy:
        try:
            address = proxy.stdout.readline().split()[-1]
            for server in (f"http://{address}/k8s/one/", f"{address}/k8s/one"):
                assert name_of(home.berth(home.write(cluster_with(f"server: {server}")))) == "admin"
        finally:
            proxy.terminate()


@pytest.mark.parametrize("source", ["tokenFile: alice.token", f"exec: {{{V1}beta1, command: ./plugin, args: [alice]}}"])
def test_a_rotated_token_is_picked_up_after_a_401(home, module_kube, source):
    with FaultProxy(module_kube) as proxy, Driver("", home.write(user_with(source), server=proxy.server)) as driver:
        assert name_of(who(driver)) == "alice"
        time.sleep(1)  # a plugin runs at most once a second
        home.write("$bob", "alice.token")
        old = proxy.refuse(401, where=lambda request: home.values["alice"] in request.headers["authorization"])
        assert [name_of(who(driver)) for _ in range(3)] == ["bob"] * 3
        assert old.hits == 1 and driver.log == []


def test_a_plugin_runs_once_until_its_answer_expires(home):
    calls = home.path / "calls"
    with Driver("", home.write(plugin(V1 + "beta1", "command: ./plugin", "args: [alice]"))) as driver:
        assert {answer["outcome"] for answer in driver.all(*[WHO_AM_I] * 20)} == {"ok"}
        assert name_of(who(driver)) == "alice" and len(calls.read_text().splitlines()) == 1
    expiry = time.strftime("%FT%TZ", time.gmtime(time.time() + 3))
    with Driver("", home.write(plugin(V1 + "beta1", "command: ./plugin", f"args: [alice, '{expiry}']"))) as driver:
        assert name_of(who(driver)) == "alice"
        home.write("$bob", "alice.token")
        eventually(lambda: name_of(who(driver)), equals="bob")


def test_a_plugin_is_told_what_kubectl_tells_it(home):
    extension = "extensions: [{name: client.authentication.k8s.io/exec, extension: {audience: a, n: [1, 2.5, yes]}}]"
    user = f"exec: {{{V1}, command: ./plugin, args: [alice], interactiveMode: Never, provideClusterInfo: true}}"
    file = home.write(config(user, f"server: $server\n    {CA}\n    {extension}"))
    assert home.berth(file) == home.kubectl(f"--kubeconfig={file}")
    ours, theirs = map(json.loads, (home.path / "calls").read_text().strip().splitlines())
    assert ours == theirs


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (
            ["command: absent-plugin", "installHint: Get it from us."],
            "cannot be started: no such file or directory. Get",
        ),
        (["command: 'false'"], "plugin false failed with exit code 1"),
        (["command: echo", "args: ['{not']"], "did not print an ExecCredential"),
        (["command: echo", "args: ['{\"status\": {}}']"], "neither a token nor a certificate"),
        (["command: 'yes'"], "printed more than 1 MiB"),
        (["command: sleep", "args: ['600']"], "has not answered yet"),
    ],
)
def test_a_plugin_that_fails_is_named_and_blocks_nothing(home, fields, words):
    with Driver("", home.write(plugin(V1 + "beta1", *fields))) as driver:
        eventually(lambda: words in who(driver, patience=300))
        assert len([line for line in driver.log if line.startswith("{")]) <= 1


def test_exec_uses_the_plugin_the_proxy_and_the_server_name(home, module_kube):
    start_sleeper(module_kube, "shell")
    command = {"pod": "shell", "command": ["echo", "hello"]}
    for proxy in ("http", "socks5"):
        fields = f"server: https://api.invalid\n    tls-server-name: kubernetes.default.svc\n    {CA}"
        fields += f"\n    proxy-url: ${proxy}_proxy"
        file = home.write(config(f"exec: {{{V1}beta1, command: cat, args: [$home/certificate.json]}}", fields))
        with Driver(module_kube.namespace, file) as driver:
            answer = driver.do("exec", **command)
            assert (answer["stdout"], answer["message"]) == ("hello\n", None)
    with Driver(module_kube.namespace, home.write(config())) as driver:
        answer = driver.do("exec", **command)
        assert answer["outcome"] == "not started" and 'alice" cannot' in answer["message"]
