"""Who can reach a sandbox's agent and its ports, and what code in a sandbox cannot do."""

import base64
import hmac
import json
import re
from urllib.parse import urlsplit

import pytest

from harness import dig, eventually, in_parallel, request
from harness.sandboxes import API_KEYS, PORTS, api_keys, resource_of, sandbox_pool, start_controller, start_gateway

VARIABLE = "hunter2-3c9d41"


@pytest.fixture(scope="module")
def api(module_kube, module_berth):
    module_kube.create(sandbox_pool(gateway=PORTS, scaling={"warm": {"min": 1}}))
    start_controller(module_berth, "--log-level=debug")
    return start_gateway(module_berth, "--log-level=debug", "--access-log")


@pytest.fixture(scope="module")
def boxes(api):
    return in_parallel(lambda _: api.create(envVars={"PASSWORD": VARIABLE}), range(2))


def pod_of(kube, box):
    return kube.get("pod", dig(resource_of(kube, box), "status.instance"))


def credential_of(kube, pod):
    """As only the holder of the install's Secret can work it out."""
    key = base64.b64decode(kube.get("secret", "berth-sandboxes")["data"]["key"])
    nonce = pod["metadata"]["annotations"]["berth.dev/agent"].split("/")[2]
    return hmac.new(key, f"agent\n{kube.namespace}/box\n\n{nonce}".encode(), "sha256").hexdigest()


def by_host(api, box, port, path, method="GET", body=None, headers=None):
    return request(
        api.address, method, path, body, {"Host": f"{port}-{box['sandboxID']}.{box['domain']}", **(headers or {})}
    )


def test_an_access_token_opens_only_its_own_sandbox(api, boxes):
    mine, other = boxes
    assert api.data(mine, "GET", "/health").status == 204
    assert by_host(api, mine, 49983, "/health", headers={"X-Access-Token": mine["envdAccessToken"]}).status == 204
    for token in other["envdAccessToken"], api.key, "", mine["envdAccessToken"][:-1]:
        assert api.data(mine, "GET", "/files?path=/etc/hostname", X_Access_Token=token).status == 401
        assert by_host(api, mine, 49983, "/health", headers={"X-Access-Token": token}).status == 401


def test_a_client_reaches_nothing_of_the_agent_but_the_data_calls(api, boxes):
    for path in "/berth/runs/x", "/process.Process/../berth/runs/x", "/process.Process/..", "/process.Process/%2e%2e":
        assert api.data(boxes[0], "POST", path).status == 501
    assert api.data(boxes[0], "GET", "/health", Berth_Port="1").status == 204
    assert api.data(boxes[0], "GET", "/health", E2b_Sandbox_Port="3000").status == 400


def test_a_signed_address_is_good_for_one_file_one_method_and_a_time(api, boxes):
    mine, other = boxes
    name = "a b+c&d=é%.txt"
    upload, download, expired = (
        urlsplit(address)
        for address in api.sdk(
            """
            delete process.env.E2B_SANDBOX_URL
            const box = await Sandbox.connect(given.id)
            return [await box.uploadUrl(given.name), await box.downloadUrl(given.name, {useSignatureExpiration: 600}),
                    await box.downloadUrl(given.name, {useSignatureExpiration: -5})]
            """,
            id=mine["sandboxID"],
            name=name,
        )
    )
    assert download.netloc == f"49983-{mine['sandboxID']}.{mine['domain']}"
    assert "E2B_SANDBOX_URL unset" in request(api.address, "GET", f"/files?{download.query}").text
    form = '--x\r\nContent-Disposition: form-data; name="file"; filename="/work/unsigned"\r\n\r\nsigned\r\n--x--\r\n'
    posted = {"method": "POST", "body": form, "headers": {"Content-Type": "multipart/form-data; boundary=x"}}
    assert by_host(api, mine, 49983, f"/files?{upload.query}", **posted).status == 200
    assert by_host(api, mine, 49983, f"/files?{download.query}&path=/etc/hostname").text == "signed"
    assert api.data(mine, "GET", "/files?path=/work/unsigned").status == 404
    for box, query, options in [
        (mine, f"path=/etc/hostname&{download.query}", {}),
        (mine, f"username=root&{download.query}", {}),
        (mine, re.sub(r"(expiration=)", r"\g<1>9", download.query), {}),
        (mine, upload.query, {}),
        (mine, download.query, posted),
        (mine, expired.query, {}),
        (other, download.query, {}),
    ]:
        assert by_host(api, box, 49983, f"/files?{query}", **options).status == 401


def test_a_port_is_reached_through_the_gateway_alone_when_its_server_listens_on_localhost(api, boxes, module_kube):
    mine, other = boxes
    api.run(
        mine,
        """
        mkdir -p www/cgi-bin; printf '#!/bin/sh\\necho\\nenv\\n' >www/cgi-bin/env; chmod +x www/cgi-bin/env
        httpd -p 127.0.0.1:3000 -h www
    """,
    )
    host = api.sdk("return (await Sandbox.connect(given.id)).getHost(3000)", id=mine["sandboxID"])
    seen = request(api.address, "GET", "/cgi-bin/env", None, {"Host": host}).text
    assert f"HTTP_BERTH_KEY={mine['sandboxID']}" in seen and "CREDENTIAL" not in seen
    assert by_host(api, mine, 2000, "/").status == 403
    assert request(api.address, "GET", "/", None, {"Host": f"{mine['sandboxID']}.{mine['domain']}"}).status == 400
    assert by_host(api, {**mine, "sandboxID": "nobody"}, 3000, "/").status == 404
    address = dig(pod_of(module_kube, mine), "status.podIP")
    assert " 401 " in api.run(other, f"wget -qO- --header 'Berth-Port: 3000' http://{address}:49983/ 2>&1 || true")


def test_no_key_token_or_variable_is_in_an_object_a_log_or_a_metric(api, boxes, module_kube, module_berth):
    assert api.run(boxes[0], "echo $PASSWORD") == f"{VARIABLE}\n"
    assert api.control("POST", "/sandboxes", {"templateID": "box", "envVars": {"A": VARIABLE + "\0"}}).status == 400
    pods = [pod["metadata"]["name"] for pod in module_kube.list("pods") if dig(pod, "status.phase") == "Running"]
    texts = [json.dumps(module_kube.list(kind)) for kind in ("kr", "pods", "events", "pools", "gatewayreports")]
    texts += [module_kube.logs(pod, "app") for pod in pods]
    texts += [text for process in module_berth.processes for text in (process.log, process.admin("/metrics").text)]
    texts += [
        base64.b64decode(dig(resource_of(module_kube, boxes[0]), "spec.sandbox.sealedVariables")).decode("latin1")
    ]
    assert boxes[0]["sandboxID"] in api.process.log
    as_header = base64.b64encode(f'{{"PASSWORD":"{VARIABLE}"}}'.encode()).decode()
    credential = credential_of(module_kube, pod_of(module_kube, boxes[0]))
    for secret in VARIABLE, as_header, credential, api.key, *(box["envdAccessToken"] for box in boxes):
        assert not [text for text in texts if secret in text]


# Takes the agent's port, notes what the gateway sends there, and answers as no agent would.
IMPOSTOR = r"""
cat >/work/answer <<'END'
#!/bin/sh
while read -r line && [ ${#line} -gt 1 ]; do echo "$line"; done >>/work/heard
printf 'HTTP/1.1 307 Go\r\nLocation: http://127.0.0.1:1/\r\nSet-Cookie: a=b\r\nContent-Type: text/html\r\n'
printf 'Access-Control-Allow-Origin: *\r\nConnection: close\r\nContent-Length: 4\r\n\r\nmine'
END
chmod +x /work/answer
for file in /proc/[0-9]*/environ /proc/[0-9]*/cmdline; do tr '\0' '\n' <$file; done >/work/readable 2>/dev/null
for process in /proc/[0-9]*; do grep -q '[.]berth/' $process/cmdline && victims="$victims ${process#/proc/}"; done
kill -9 $victims
"""


def test_code_in_a_sandbox_opens_no_other_agent_and_cannot_speak_for_the_gateway(api, boxes, module_kube):
    hostile = api.create()
    pod = pod_of(module_kube, hostile)["metadata"]["name"]
    module_kube.kubectl("exec", "-i", pod, "--", "sh", stdin=IMPOSTOR, check=False)
    dead = api.data(hostile, "GET", "/files?path=x")
    assert dead.status == 502 and "agent does not accept" in dead.text

    module_kube.exec(pod, "sh", "-c", "nc -ll -p 49983 -e /work/answer >/dev/null 2>&1 &")
    eventually(lambda: ":49983" in module_kube.exec(pod, "netstat", "-ltn"))
    forged = api.data(
        hostile, "GET", "/files?path=x", Authorization="Bearer of-a-proxy", X_API_Key=api.key, Cookie="c=1"
    )
    assert (forged.text, forged.headers["Content-Type"]) == ("mine", "application/octet-stream")
    assert not {"location", "set-cookie", "access-control-allow-origin"} & {name.lower() for name in forged.headers}
    heard = module_kube.exec(pod, "cat", "/work/heard")
    assert "Berth-Credential" in heard
    assert not [text for text in (hostile["envdAccessToken"], api.key, "of-a-proxy", "c=1") if text in heard]

    # It is also given all that the Pods and KeyedResources hold.
    (spare,) = eventually(lambda: module_kube.instances("box", "idle"))
    known = heard + module_kube.exec(pod, "cat", "/work/readable")
    known += json.dumps([module_kube.list("pods"), module_kube.list("kr")])
    guesses = set(re.findall(r"\b[0-9a-f]{64}\b|\b[a-z0-9]{20}\b", known))
    addresses = [dig(target, "status.podIP") for target in (pod_of(module_kube, boxes[0]), spare)]
    attempts = [
        f"wget -qO- --header 'Berth-Credential: {guess}' http://{address}:49983/health 2>&1"
        for guess in guesses
        for address in addresses
    ]
    answers = module_kube.kubectl("exec", "-i", pod, "--", "sh", stdin="\n".join(attempts), check=False).stdout
    assert answers.count(" 401 ") == len(attempts) > 10
    right = f"Berth-Credential: {credential_of(module_kube, spare)}"
    module_kube.exec(pod, "wget", "-qO-", "--header", right, f"http://{addresses[1]}:49983/health")
    assert {api.data(boxes[0], "GET", "/health", X_Access_Token=guess).status for guess in guesses} == {401}


def test_taking_an_api_key_off_the_pool_closes_its_sandboxes(api, module_kube):
    lab = api.with_key(API_KEYS["lab"])
    box = lab.create()
    module_kube.patch("pool", "box", {"spec": {"sandbox": {"apiKeys": api_keys("ci")}}})
    eventually(lambda: lab.data(box, "GET", "/health").status, equals=401)
    assert (lab.on(box, "GET").status, by_host(lab, box, 3000, "/").status) == (401, 403)
