"""What the API server makes of Berth's kinds before any controller sees them."""

import subprocess

import pytest
import yaml

from harness import ROOT, ApiError, keyed_pool, keyed_resource, merged, pool

CRD_FILES = sorted((ROOT / "manifests/crds").glob("*.yaml"))
EXEC = {"exec": {"command": ["true"]}}
BY_SUBDOMAIN = {"route": "Host", "key": {"from": "Subdomain"}}
PRIVATE_KEY = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n"


def constructing(handler, **spec):
    return keyed_pool(keys={"construct": handler}, **spec)


def working(*handlers, **tasks):
    return pool(tasks={"handlers": list(handlers), **tasks})


def trusting(url="https://id.example/keys", **gateway):
    return pool(gateway={"auth": {"mode": "Token", "issuers": [{"issuer": "id", "jwksURL": url}]}, **gateway})


def renamed(item, name):
    return merged(item, {"metadata": {"name": name}})


REFUSED = {
    "a dot in the name": (pool("a.b"), "metadata.name must be a DNS label"),
    "a long name": (pool("a" * 64), "metadata.name must be a DNS label"),
    "no template": (merged(pool(), {"spec": {"template": None}}), "spec.template: Required"),
    "no container": (pool(template={"spec": {"containers": []}}), "spec.template.spec.containers"),
    "the host's network": (
        merged(pool(), {"spec": {"template": {"spec": {"hostNetwork": True}}}}),
        "spec.template.spec.hostNetwork",
    ),
    "a misspelt field": (pool(scaling={"minInstance": 1}), 'unknown field "spec.scaling.minInstance"'),
    "a port out of range": (pool(port=70000), "spec.port"),
    "a gateway without a port": (pool(port=None), "spec.port: Required"),
    "minimum above maximum": (pool(scaling={"minInstances": 101}), "spec.scaling.minInstances"),
    "spares upside down": (pool(scaling={"warm": {"min": 2, "max": 1}}), "spec.scaling.warm.max"),
    "a bare number as duration": (pool(scaling={"drainTimeout": "30"}), "spec.scaling.drainTimeout"),
    "days": (keyed_pool(keys={"maxLifetime": "1d"}), "spec.keys.maxLifetime"),
    "a negative duration": (pool(rollout={"delay": "-1s"}), "spec.rollout.delay"),
    "an overflowing duration": (pool(rollout={"delay": "9" * 20 + "h"}), "spec.rollout.delay"),
    "no idle time": (keyed_pool(keys={"idleTimeout": "0s"}), "spec.keys.idleTimeout"),
    "no perInstance": (keyed_pool(keys={"perInstance": None}), "spec.keys.perInstance: Required"),
    "too many keys": (keyed_pool(reuse=True, keys={"perInstance": 1001}), "spec.keys.perInstance"),
    "shared keys without reuse": (keyed_pool(keys={"perInstance": 2}), "spec.keys.perInstance"),
    "shared tasks without reuse": (working({"name": "a", **EXEC}, perInstance=2), "spec.tasks.perInstance"),
    "no handlers": (working(), "spec.tasks.handlers"),
    "one handler name twice": (working({"name": "a", **EXEC}, {"name": "a", **EXEC}), "spec.tasks.handlers[1]"),
    "arguments for HTTP": (
        working({"name": "a", "allowArgs": True, "http": {"path": "/", "port": 81}}),
        "spec.tasks.handlers[0].allowArgs",
    ),
    "an empty handler": (constructing({"timeout": "1s"}), "exactly one of http and exec"),
    "two transports": (constructing({"http": {"path": "/", "port": 81}, **EXEC}), "exactly one of http and exec"),
    "a handler on the clients' port": (
        constructing({"http": {"path": "/", "port": 8080}}),
        "spec.keys.construct.http.port",
    ),
    "a handler that defaults to it": (keyed_pool(keys={"close": {"http": {"path": "/"}}}), "spec.keys.close.http.port"),
    "a task handler on it": (working({"name": "a", "http": {"path": "/", "port": 8080}}), "spec.tasks.handlers"),
    "a handler with no port at all": (
        keyed_pool(gateway=None, port=None, keys={"idleCheck": {"http": {"path": "/"}}}),
        "spec.keys.idleCheck.http.port",
    ),
    "a line break in a path": (constructing({"http": {"path": "/a\r\nX: y", "port": 81}}), "construct.http.path"),
    "a placeholder in shell text": (
        constructing({"exec": {"command": ["sh", "-c", "echo $(BERTH_KEY)"]}}),
        "spec.keys.construct.exec.command[2]",
    ),
    "an unknown placeholder": (constructing({"exec": {"command": ["a", "$(BERTH_KYE)"]}}), "exec.command[1]"),
    "an unknown container": (
        constructing({"exec": {"command": ["true"], "container": "other"}}),
        "spec.keys.construct.exec.container",
    ),
    "no auth": (pool(gateway={"auth": None}), "spec.gateway.auth: Required"),
    "tokens without keys": (pool(gateway={"auth": {"mode": "Token"}}), "spec.gateway.auth.publicKeys"),
    "keys without tokens": (pool(gateway={"auth": {"publicKeys": [{"pem": "x"}]}}), "spec.gateway.auth.publicKeys"),
    "a private key": (
        pool(gateway={"auth": {"mode": "Token", "publicKeys": [{"pem": PRIVATE_KEY}]}}),
        "this is a private key",
    ),
    "a key source without keys": (pool(gateway={"key": {"from": "Path"}}), "spec.gateway.key.from"),
    "keys without a source": (keyed_pool(gateway={"key": {"from": "None"}}), "spec.gateway.key.from"),
    "a header without a name": (keyed_pool(gateway={"key": {"from": "Header"}}), "spec.gateway.key.name"),
    "a subdomain on a path route": (keyed_pool(gateway={"key": {"from": "Subdomain"}}), "spec.gateway.route"),
    "a path key on a host route": (keyed_pool(gateway={"route": "Host"}), "spec.gateway.route"),
    "a relative passive path": (pool(gateway={"passivePaths": [{"prefix": "health"}]}), "passivePaths[0].prefix"),
    "keepKey without a key in the path": (pool(gateway={"keepKey": True}), "spec.gateway.keepKey"),
    "keepKey with the whole path": (
        keyed_pool(gateway={"keepKey": True, "stripPrefix": False}),
        "spec.gateway.keepKey",
    ),
    "ports by path": (keyed_pool(gateway={"ports": [{"from": 3000}]}), "spec.gateway.ports"),
    "ports upside down": (keyed_pool(gateway={**BY_SUBDOMAIN, "ports": [{"from": 2, "to": 1}]}), "ports[0].to"),
    "an origin with a path": (pool(gateway={"cors": {"origins": ["https://a.example/app"]}}), "cors.origins[0]"),
    "an origin with a wildcard": (pool(gateway={"cors": {"origins": ["https://*.example"]}}), "cors.origins[0]"),
    "an origin without a scheme": (pool(gateway={"cors": {"origins": ["a.example"]}}), "cors.origins[0]"),
    "a login without tokens": (pool(gateway={"browser": {"loginURL": "https://a.example"}}), "browser.loginURL"),
    "a line break in a login": (trusting(browser={"loginURL": "https://a.example/\r\nX: y"}), "browser.loginURL"),
    "a script as a login": (trusting(browser={"loginURL": "javascript:alert(1)"}), "browser.loginURL"),
    "an issuer without tokens": (merged(trusting(), pool()), "spec.gateway.auth.publicKeys"),
    "a user in a key set's URL": (trusting("https://id.example@other.example/"), "issuers[0].jwksURL"),
    "a key set in a file": (trusting("file:///keys.json"), "issuers[0].jwksURL"),
    "a resource's wrong name": (renamed(keyed_resource("web", "alice"), "alice"), "metadata.name must be web.alice"),
    "an empty key": (keyed_resource("web", ""), "spec.key"),
    "a key of 258 bytes": (keyed_resource("web", "é" * 129), "spec.key"),
    "a control character in a key": (keyed_resource("web", "a\tb"), "spec.key"),
    "a resource's bad duration": (keyed_resource("web", "a", idleTimeout="soon"), "spec.idleTimeout"),
}

ACCEPTED = {
    "a placeholder as a whole argument": constructing({"exec": {"command": ["echo", "$(BERTH_KEY)", "$(date)"]}}),
    "a handler on the pool's port without a gateway": constructing({"http": {"path": "/a?b=c"}}, gateway=None),
    "shared tasks with keys": keyed_pool(tasks={"perInstance": 4, "handlers": [{"name": "a", **EXEC}]}),
    "a header key on a host route": keyed_pool(gateway={"route": "Host", "key": {"from": "Header", "name": "X-User"}}),
    "an issuer instead of keys": trusting("http://[::1]:5556/keys?v=2", browser={"loginURL": "https://a.example?b"}),
    "origins as they are copied": pool(gateway={"cors": {"origins": ["https://UI.example:8443/", "*"]}}),
    "a single port": keyed_pool(gateway={**BY_SUBDOMAIN, "ports": [{"from": 3000}]}),
    "compound durations": pool(scaling={"scaleDownDelay": "1h1.5m250ms", "scaleToZeroAfter": "0s"}),
    "a key of 256 bytes": keyed_resource("web", "é" * 128),
    "a key in capitals": keyed_resource("web", "Alice"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_object_is_refused_by_its_field(cluster, case):
    item, message = REFUSED[case]
    with pytest.raises(ApiError) as refusal:
        cluster.kube.create(item, dry_run=True)
    assert message in refusal.value.message


@pytest.mark.parametrize("case", ACCEPTED)
def test_a_good_object_is_accepted(cluster, case):
    assert cluster.kube.create(ACCEPTED[case], dry_run=True)["metadata"]["uid"]


def test_defaults_are_filled_in_and_the_template_is_kept_whole(cluster):
    given = merged(keyed_pool(), {"spec": {"template": {"metadata": {"labels": {"a": "b"}}, "spec": {"priority": 0}}}})
    assert cluster.kube.create(given, dry_run=True)["spec"] == {
        "template": given["spec"]["template"],
        "port": 8080,
        "reuse": False,
        "networkPolicy": "Managed",
        "scaling": {
            "minInstances": 0,
            "maxInstances": 100,
            "warm": {"min": 0},
            "scaleDownDelay": "45s",
            "scaleToZeroAfter": "5m",
            "drainTimeout": "5m",
        },
        "rollout": {"delay": "0s", "progressDeadline": "10m", "historyLimit": 10},
        "keys": {
            "perInstance": 1,
            "create": "OnRequest",
            "maxPending": 1000,
            "idleTimeout": "3m",
            "closeWindow": "10s",
        },
        "gateway": {
            "auth": {"mode": "None"},
            "key": {"from": "Path"},
            "route": "Path",
            "stripPrefix": True,
            "protocol": "HTTP1",
            "keepKey": False,
            "holdTimeout": "60s",
            "maxHeld": 1000,
            "maxConcurrency": 0,
        },
    }


def test_a_resource_cannot_change_its_pool_or_key(kube):
    name = kube.create(keyed_resource("web", "Alice"))["metadata"]["name"]
    for field, value in [("pool", "other"), ("key", "Bob")]:
        with pytest.raises(ApiError, match=f"spec.{field}.*immutable"):
            kube.patch("kr", name, {"spec": {field: value}})


def undescribed(schema, path):
    for name, field in schema.get("items", schema).get("properties", {}).items():
        if not field.get("description"):
            yield f"{path}.{name}"
        yield from undescribed(field, f"{path}.{name}")


@pytest.mark.parametrize("file", CRD_FILES, ids=lambda file: file.stem)
def test_kubectl_explains_every_field(cluster, file):
    schema = yaml.safe_load(file.read_text())["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert list(undescribed(schema, file.stem)) == []

    explained = " ".join(cluster.kube.kubectl("explain", f"{file.stem}.spec").stdout.split())
    for field in schema["properties"]["spec"]["properties"].values():
        assert " ".join(field["description"].split()) in explained


def test_the_api_reference_is_current():
    generated = subprocess.check_output([ROOT / "hack/api-reference"], text=True)
    assert generated == (ROOT / "docs/api.md").read_text(), "run: hack/api-reference >docs/api.md"
