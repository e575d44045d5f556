"""Timeouts, pauses, and what becomes of a sandbox when its pod, its volume or a part of Berth goes."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

from harness import ALONE, UNSCHEDULABLE, condition, consistently, dig, eventually, in_parallel
from harness.agent import agent_image
from harness.sandboxes import PORTS, resource_of, sandbox_pool, start_controller, start_gateway
from harness.volumes import claim_of, claims_of, stamp


def pod_of(kube, box):
    return dig(resource_of(kube, box), "status.instance")


def state_of(api, box):
    answer = api.on(box, "GET")
    return answer.json()["state"] if answer.status == 200 else answer.status


def test_a_sandbox_outlasts_idle_timeout_and_ends_at_its_own_although_it_is_in_use(kube, berth):
    kube.create(sandbox_pool(keys={"idleTimeout": "100ms"}))
    controller, api = start_controller(berth), start_gateway(berth)
    box = api.create()
    consistently(lambda: dig(resource_of(kube, box), "status.phase"), equals="Ready", duration=1)
    controller.kill()
    assert api.on(box, "POST", "/timeout", {"timeout": 1}).status == 204
    controller.start()
    eventually(lambda: api.data(box, "GET", "/files?path=/etc/hostname").status, equals=404)
    assert state_of(api, box) == 404
    eventually(lambda: kube.list("kr") + kube.list("pods", "berth.dev/state=busy"), equals=[])


def test_a_pause_keeps_files_and_variables_but_no_process_and_a_kill_deletes_the_volume(kube, berth):
    kube.create(sandbox_pool(volume=True))
    start_controller(berth)
    first, second = start_gateway(berth), start_gateway(berth)
    box = first.create(envVars={"TOKEN": "kept"})
    first.run(box, "echo mine >note; sleep 1000 >/dev/null 2>&1 &")
    probe = 'echo "$(cat note) $TOKEN $(ps | grep -c "[s]leep 1000")"'
    assert second.run(box, probe) == "mine kept 1\n"

    assert [first.on(box, "POST", "/pause").status, second.on(box, "POST", "/pause").status] == [204, 409]
    assert second.on(box, "POST", "/timeout", {"timeout": 60}).status == 409
    assert second.data(box, "GET", "/health").status == 502
    eventually(lambda: stamp(claims_of(kube, box["sandboxID"], "box")[0]))
    assert state_of(first, box) == "paused"
    eventually(lambda: condition(resource_of(kube, box))["reason"], equals="Paused")
    assert second.on(box, "POST", "/connect", {"timeout": 600}).json()["envdAccessToken"] == box["envdAccessToken"]
    assert first.run(box, probe) == "mine kept 0\n"

    # Requests resume it too, also several that come before its pod has stopped.
    assert first.on(box, "POST", "/pause").status == 204
    answers = in_parallel(lambda api: api.data(box, "GET", "/files?path=note"), [first, second] * 2)
    assert [answer.text for answer in answers] == ["mine\n"] * 4 and state_of(first, box) == "running"
    assert first.on(box, "GET").json()["lifecycle"]["onTimeout"] == "pause"

    # A Pool that lacks its volumes for a while loses no file.
    assert first.on(box, "POST", "/pause").status == 204
    volume = kube.get("pool", "box")["spec"]["keys"]["volume"]
    kube.patch("pool", "box", {"spec": {"keys": {"volume": None}}})
    first.process.catch_up_on_pools(kube.namespace)
    eventually(lambda: "lost spec.keys.volume" in first.data(box, "GET", "/files?path=note").text)
    kube.patch("pool", "box", {"spec": {"keys": {"volume": volume}}})
    eventually(lambda: first.data(box, "GET", "/files?path=note").text, equals="mine\n")

    assert first.on(box, "DELETE").status == 204
    eventually(lambda: kube.list("kr") + claims_of(kube, box["sandboxID"], "box"), equals=[])


def test_a_timeout_can_pause_and_a_paused_sandbox_ends_with_its_volume(kube, berth):
    kube.create(sandbox_pool(volume=True))
    start_controller(berth)
    api = start_gateway(berth)
    killed, expired = in_parallel(lambda _: api.create(autoPause=True, autoResume={"enabled": False}), range(2))
    assert "memory snapshots" in api.on(killed, "POST", "/pause", {"memory": True}).text
    for box in killed, expired:
        assert api.on(box, "POST", "/timeout", {"timeout": 0}).status == 204
    eventually(lambda: [dig(item, "status.phase") for item in kube.list("kr")], equals=["Released"] * 2)
    refused = api.data(killed, "GET", "/files?path=note")
    assert refused.status == 503 and "only connecting" in refused.text and state_of(api, killed) == "paused"

    assert api.on(killed, "DELETE").status == 204
    eventually(lambda: claims_of(kube, killed["sandboxID"], "box"), equals=[])
    assert claim_of(kube, expired["sandboxID"], "box")
    kube.patch("pool", "box", {"spec": {"keys": {"volume": {"retainFor": "1ms"}}}})
    eventually(lambda: state_of(api, expired), equals=404)
    eventually(lambda: kube.list("kr"), equals=[])


def test_a_sandbox_whose_pod_goes_while_nobody_leads_keeps_its_files(kube, berth):
    kube.create(sandbox_pool(volume=True))
    controller, api = start_controller(berth), start_gateway(berth)
    box = api.create()
    api.run(box, "echo mine >note")
    pod = pod_of(kube, box)
    controller.kill()
    kube.delete("pod", pod)
    eventually(lambda: not kube.find("pod", pod))
    controller.start()
    eventually(lambda: pod_of(kube, box) != pod)
    assert api.data(box, "GET", "/files?path=note").text == "mine\n"


def test_only_a_resume_that_succeeds_lets_the_timeout_end_a_sandbox(kube, berth):
    def on_timeout():
        return api.on(box, "GET").json()["lifecycle"]["onTimeout"]

    kube.create(sandbox_pool(volume=True))
    controller, api = start_controller(berth), start_gateway(berth)
    box = api.create()
    api.run(box, "echo mine >note")
    assert [api.on(box, "POST", action, {}).status for action in ("/pause", "/connect")] == [204, 200]
    assert on_timeout() == "kill"

    assert api.on(box, "POST", "/pause").status == 204
    controller.kill()
    kube.patch("pool", "box", {"spec": {"gateway": PORTS | {"holdTimeout": "1s"}}})
    assert api.on(box, "POST", "/connect", {"timeout": 600}).status == 504
    assert on_timeout() == "pause"
    controller.start()
    eventually(lambda: api.data(box, "GET", "/files?path=note").text, equals="mine\n")
    assert api.on(box, "POST", "/timeout", {"timeout": 0}).status == 204
    eventually(lambda: dig(resource_of(kube, box), "status.phase"), equals="Released")
    assert state_of(api, box) == "paused" and claim_of(kube, box["sandboxID"], "box")


def test_a_resume_succeeds_although_its_last_write_is_refused(kube, berth, proxy):
    kube.create(sandbox_pool(volume=True))
    start_controller(berth)
    api = start_gateway(berth, kubeconfig=proxy.kubeconfig)
    box = api.create()
    proxy.refuse(403, "Forbidden", verb="patch", where=lambda request: b'"onTimeout":"End"' in request.body)
    assert [api.on(box, "POST", action, {}).status for action in ("/pause", "/connect")] == [204, 200]
    assert api.on(box, "GET").json()["lifecycle"]["onTimeout"] == "pause"


def test_a_sandbox_that_is_restored_after_its_timeout_pauses_with_its_files(kube, berth):
    template = sandbox_pool(volume=True)
    kube.create(template)
    controller, api = start_controller(berth), start_gateway(berth)
    box = api.create()
    api.run(box, "echo mine >note")
    saved = resource_of(kube, box)
    kube.delete("pool", "box")
    eventually(lambda: kube.list("kr") + kube.list("pods"), equals=[])
    saved["metadata"] = {field: saved["metadata"][field] for field in ("name", "annotations")}
    saved["spec"]["sandbox"]["endAt"] = saved["spec"]["sandbox"]["startedAt"]
    del saved["status"]
    kube.create(saved)
    eventually(lambda: condition(resource_of(kube, box))["reason"], equals="PoolNotFound")
    controller.kill()
    kube.create(template)
    controller.start()
    eventually(lambda: state_of(api, box), equals="paused")
    assert api.data(box, "GET", "/files?path=note").text == "mine\n"


def test_a_dead_leaders_late_adoption_leaves_no_volume_of_an_ended_sandbox(kube, berth, proxy, cleanup):
    kube.create(sandbox_pool(volume=True))
    dead, api = start_controller(berth, kubeconfig=proxy.kubeconfig), start_gateway(berth)
    executor = cleanup.enter_context(ThreadPoolExecutor())
    late = proxy.hold(verb="patch", resource="persistentvolumeclaims", times=1)
    created = executor.submit(api.control, "POST", "/v2/sandboxes", {"templateID": "box"})
    spare = eventually(lambda: late.requests[0].name)
    dead.kill()
    # With its pod gone, nothing tells the next leader for which key the adoption was.
    kube.delete("pod", spare)
    eventually(lambda: not kube.find("pod", spare))
    box = {"templateID": "box", "sandboxID": kube.list("kr")[0]["spec"]["key"]}
    assert api.on(box, "DELETE").status == 204
    with proxy.refuse(403, "Forbidden", verb="delete", resource="persistentvolumeclaims"):
        start_controller(berth, kubeconfig=proxy.kubeconfig)
        eventually(lambda: condition(resource_of(kube, box))["reason"], equals="Ended")
        consistently(lambda: resource_of(kube, box), duration=2)
        late.remove()
        assert eventually(lambda: late.requests[0].status) == 200
    eventually(lambda: kube.list("kr") + claims_of(kube, box["sandboxID"], "box"), equals=[])
    assert created.result().status != 201


def test_a_sandbox_that_loses_its_pod_or_app_ends_unless_it_has_a_volume(kube, berth):
    kube.create(sandbox_pool())
    kube.create(sandbox_pool("kept", volume=True))
    start_controller(berth)
    api = start_gateway(berth)
    evicted, crashed, kept = in_parallel(api.create, ["box", "box", "kept"])
    api.run(kept, "echo mine >note")
    old_pod = kube.get("pod", pod_of(kube, kept))
    kube.exec(pod_of(kube, crashed), "kill", "1", check=False)
    for box in evicted, kept:
        kube.delete("pod", pod_of(kube, box))

    for box in evicted, crashed:
        eventually(lambda box=box: state_of(api, box), equals=404)
        eventually(lambda box=box: "SandboxLost" in json.dumps(kube.events(f"box.{box['sandboxID']}")))
    eventually(lambda: dig(resource_of(kube, kept), "status.instanceUID") not in (None, old_pod["metadata"]["uid"]))
    assert api.run(kept, "cat note") == "mine\n"


def test_a_late_gateway_knows_what_another_has_just_answered(kube, berth, proxy):
    kube.create(sandbox_pool())
    start_controller(berth)
    prompt, late = start_gateway(berth), start_gateway(berth, kubeconfig=proxy.kubeconfig)
    with proxy.delay_watches(1, resource="keyedresources"):
        box = prompt.create()
        assert late.data(box, "GET", "/health").status == 204
        assert prompt.on(box, "DELETE").status == 204
        assert late.on(box, "POST", "/timeout", {"timeout": 600}).status == 404
        assert late.on(box, "GET").status == 404


def test_lost_answers_of_the_api_server_make_one_sandbox_and_kill_it(kube, berth, proxy):
    kube.create(sandbox_pool())
    start_controller(berth)
    api = start_gateway(berth, kubeconfig=proxy.kubeconfig)
    proxy.lose_answers(verb="create", resource="keyedresources", times=1)
    proxy.lose_answers(verb="patch", resource="keyedresources", times=1)
    box = api.create()
    assert len(kube.list("kr")) == 1
    assert api.on(box, "DELETE").status == 204
    eventually(lambda: kube.list("kr"), equals=[])


def test_a_create_that_gets_no_pod_says_why_and_leaves_nothing(kube, berth):
    gateway = {"auth": {"mode": "None"}, "key": {"from": "Path"}, "holdTimeout": "2s"}
    kube.create(sandbox_pool(template=UNSCHEDULABLE, port=8080, gateway=gateway, keys={"maxPending": 1}))
    controller, api = berth.controller(ALONE), start_gateway(berth)

    def refusal():
        answer = api.control("POST", "/sandboxes", {"templateID": "box"})
        return answer.status, "--agent-image" in answer.text

    # On a busy machine the hold may end before the controller has named the cause.
    eventually(refusal, equals=(504, True))
    assert not kube.list("pods")
    eventually(lambda: kube.list("kr"), equals=[])

    controller.stop()
    start_controller(berth)
    kube.patch("pool", "box", {"spec": {"gateway": {"holdTimeout": "5m"}}})
    eventually(lambda: kube.get("pool", "box")["status"]["observedGeneration"], equals=2)
    api.process.catch_up_on_pools(kube.namespace)
    body = '{"templateID": "box"}'
    head = f"POST /_sandboxes/{kube.namespace}/sandboxes HTTP/1.1\r\nHost: a\r\nX-API-Key: {api.key}\r\n"
    with socket.create_connection(("127.0.0.1", api.process.port)) as client:
        client.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        eventually(lambda: kube.list("pods"))
        assert api.control("POST", "/sandboxes", {"templateID": "box"}).status == 429
    eventually(lambda: kube.list("kr"), equals=[])


def test_spares_are_replaced_when_a_pool_becomes_a_template_and_when_the_secret_changes(kube, berth):
    kube.create(sandbox_pool(sandbox=None, scaling={"warm": {"min": 1}}))
    start_controller(berth)
    api = start_gateway(berth)
    eventually(lambda: kube.instances("box", "idle"))
    assert not kube.list("secrets")

    kube.patch("pool", "box", {"spec": {"sandbox": sandbox_pool()["spec"]["sandbox"]}})
    old = api.create()
    assert api.run(old, "echo works") == "works\n"
    eventually(lambda: kube.instances("box", "idle"))

    key = kube.get("secret", "berth-sandboxes")["data"]
    kube.delete("secret", "berth-sandboxes")
    eventually(lambda: dig(kube.find("secret", "berth-sandboxes"), "data", key) != key)
    eventually(lambda: api.data(old, "GET", "/health").status, equals=401)
    assert api.run(api.create(), "echo works") == "works\n"


def test_a_controller_that_may_not_read_the_secret_says_so(kube, berth, proxy):
    kube.create(sandbox_pool(scaling={"warm": {"min": 1}}))
    proxy.refuse(403, message="no secrets for you", resource="secrets")
    start_controller(berth, kubeconfig=proxy.kubeconfig)
    eventually(lambda: "no secrets for you" in condition(kube.get("pool", "box")).get("message", ""))


def test_a_controller_that_may_not_create_the_secret_says_so_and_recovers(kube, berth, proxy):
    kube.create(sandbox_pool(scaling={"warm": {"min": 1}}))
    with proxy.refuse(403, resource="secrets", verb="create"):
        start_controller(berth, kubeconfig=proxy.kubeconfig)
        eventually(lambda: condition(kube.get("pool", "box")).get("reason"), equals="SandboxSecretUnusable")
        assert not kube.list("pods")
    eventually(lambda: kube.instances("box", "idle"))


def test_the_agent_passes_pod_security_and_a_quota_and_runs_the_templates_own_hook(kube, berth):
    kube.patch(
        "namespace", kube.namespace, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    )
    kube.kubectl("create", "quota", "memory", "--hard=limits.memory=1Gi")
    container = {
        "workingDir": "/dev/shm",
        "lifecycle": {"postStart": {"exec": {"command": ["sh", "-c", 'echo "it\'s $0" >/dev/shm/hook', "$(ready)"]}}},
        "resources": {"limits": {"memory": "256Mi"}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    security = {"runAsNonRoot": True, "runAsUser": 4321, "seccompProfile": {"type": "RuntimeDefault"}}
    kube.create(sandbox_pool(container=container, template={"spec": {"securityContext": security}}))
    start_controller(berth)
    api = start_gateway(berth)
    box = api.create()
    assert api.run(box, "cat hook; id -u") == "it's $(ready)\n4321\n"
    assert dig(kube.get("pod", pod_of(kube, box)), "spec.initContainers.0.image") == agent_image()
