"""The control calls of the sandbox API, and what they refuse."""

import datetime
import json

import pytest

from harness import ApiError, condition, dig, eventually, in_parallel, request
from harness.sandboxes import (
    API_KEYS,
    DOMAIN,
    PORTS,
    api_keys,
    resource_of,
    sandbox_pool,
    start_controller,
    start_gateway,
)
from harness.work import run_task, task

LIMITS = {"resources": {"limits": {"cpu": "1500m", "memory": "0.25Gi"}, "requests": {"cpu": "1m", "memory": "1Mi"}}}
TWO_CONTAINERS = {"spec": {"containers": [{"name": name, "image": "any"} for name in ("work", "proxy")]}}
SHELL = {"handlers": [{"name": "shell", "exec": {"command": ["sh"]}}]}


@pytest.fixture(scope="module")
def api(module_kube, module_berth):
    module_kube.create(sandbox_pool(container=LIMITS, tasks=SHELL, sandbox={"maxTimeout": "1h"}))
    module_kube.create(sandbox_pool("private", sandbox={"apiKeys": api_keys("lab")}))
    start_controller(module_berth)
    return start_gateway(module_berth)


@pytest.fixture(scope="module")
def box(api):
    return api.create()


def seconds_left(info):
    end = datetime.datetime.fromisoformat(info["endAt"])
    return (end - datetime.datetime.now(datetime.UTC)).total_seconds()


def refusal(answer):
    assert answer.json()["code"] == answer.status
    return answer.status, answer.json()["message"]


def test_a_sandbox_is_a_key_from_its_create_to_its_kill(api, module_kube):
    box = api.create(metadata={"user": "ann"}, timeout=600)
    resource = resource_of(module_kube, box)
    assert (dig(resource, "status.phase"), dig(resource, "spec.sandbox.owner")) == ("Ready", "ci")
    assert box["sandboxID"] in module_kube.kubectl("get", "kr").stdout
    info = api.on(box, "GET").json()
    assert (info["state"], info["templateID"], info["metadata"]) == ("running", "box", {"user": "ann"})
    assert (info["cpuCount"], info["memoryMB"], info["domain"]) == (2, 256, f"box.{api.namespace}.{DOMAIN}")
    assert 500 < seconds_left(info) <= 600

    api.run(box, "echo from the client >note")
    assert run_task(module_kube, "read", pool="box", key=box["sandboxID"], payload="cat note")["result"] == (
        "from the client\n"
    )

    assert api.on(box, "DELETE").status == 204
    for _ in "while it closes", "once it has gone":
        calls = [("GET", ""), ("DELETE", ""), ("POST", "/connect"), ("POST", "/timeout"), ("POST", "/pause")]
        assert {api.on(box, *call, {"timeout": 60}).status for call in calls} == {404}
        assert (api.data(box, "GET", "/files?path=note").status, api.data(box, "GET", "/health").status) == (404, 502)
        eventually(lambda: not resource_of(module_kube, box))
    eventually(lambda: not module_kube.find("pod", dig(resource, "status.instance")))


def test_no_task_creates_a_sandbox(api, module_kube):
    module_kube.create(task("lost", pool="box", key="nobody"))
    eventually(lambda: "no such sandbox" in json.dumps(module_kube.get("task", "lost").get("status")))
    assert not module_kube.find("kr", "box.nobody")


def test_setting_the_timeout_moves_it_either_way_and_connecting_only_extends_it(api, box):
    for action, seconds, left in [
        ("/timeout", 3000, 3000),
        ("/connect", 60, 3000),
        ("/timeout", 900, 900),
        ("/connect", 1800, 1800),
    ]:
        assert api.on(box, "POST", action, {"timeout": seconds}).status == (204 if action == "/timeout" else 200)
        assert left - 100 < seconds_left(api.on(box, "GET").json()) <= left


def test_the_client_gets_its_own_errors_for_a_sandbox_that_has_ended(api):
    names = api.sdk("""
        const box = await Sandbox.create('box')
        const running = await box.commands.run('sleep 1000', {background: true})
        assert.deepEqual([await box.isRunning(), await box.kill(), await box.kill(), await box.isRunning()],
                         [true, true, false, false])
        const calls = [() => box.getInfo(), () => Sandbox.connect(box.sandboxId), () => box.commands.run('true'),
                       () => box.files.exists('/'), () => running.wait()]
        const names = []
        for (const call of calls) names.push((await failure(call())).name)
        return names
    """)
    assert names == ["SandboxNotFoundError"] * 3 + ["TimeoutError"] * 2


def test_lists_filter_and_come_in_pages(api):
    odd = {"a b&c=d": "100% é+/?", "": ""}
    found = api.sdk(
        """
        const made = []
        for (const part of ['x', 'y', 'x'])
          made.push(await Sandbox.create('box', {metadata: {test: 'pages', part, ...given.odd}}))
        const pages = async options => {
          const all = []
          for (const pager = Sandbox.list(options); pager.hasNext;)
            all.push((await pager.nextItems()).map(item => made.findIndex(box => box.sandboxId == item.sandboxId)))
          return all
        }
        const metadata = {test: 'pages'}
        const found = [
          await pages({query: {metadata}, limit: 2}),
          await pages({query: {metadata}, limit: 1, order: 'asc'}),
          await pages({query: {metadata: {part: 'x', ...given.odd}, state: ['running', 'paused'], template: 'box'}}),
          await pages({query: {metadata, startedAfter: (await made[1].getInfo()).startedAt}}),
          await pages({query: {metadata, state: ['paused']}}),
          await pages({query: {metadata, template: 'private'}}),
        ]
        await Promise.all(made.map(box => box.kill()))
        return [...found, await pages({query: {metadata}})]
        """,
        odd=odd,
    )
    assert found == [[[2, 1], [0]], [[0], [1], [2]], [[2, 0]], [[2, 1]], [[]], [[]], [[]]]


def test_an_api_key_sees_only_the_sandboxes_of_its_name(api, box):
    other = api.with_key(API_KEYS["lab"])
    calls = [("GET", ""), ("DELETE", ""), ("POST", "/connect"), ("POST", "/timeout"), ("POST", "/pause")]
    assert {other.on(box, *call, {"timeout": 1}).status for call in calls} == {404}
    assert other.control("GET", "/v2/sandboxes").json() == []
    assert box["sandboxID"] in [item["sandboxID"] for item in api.control("GET", "/v2/sandboxes").json()]
    assert refusal(api.control("POST", "/sandboxes", {"templateID": "private"}))[0] == 404
    for key in "", "guess", api_keys("ci")[0]["sha256"], box["envdAccessToken"]:
        assert api.with_key(key).on(box, "GET").status == 401
    elsewhere = request(api.address, "GET", "/_sandboxes/default/v2/sandboxes", None, {"X-API-Key": api.key})
    assert elsewhere.status == 401


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"templateID": "nope"}, 404, 'no template "nope"'),
        ({"templateID": "../box"}, 404, "no template"),
        ({"timeout": 3601}, 400, "maxTimeout of 1h"),
        ({"timeout": 1e300}, 400, "maxTimeout"),
        ({"timeout": -1}, 400, "not negative"),
        ({"timeout": "60"}, 400, "number of seconds"),
        ({"metadata": ["a"]}, 400, "metadata must be an object"),
        ({"metadata": {"n": 1}}, 400, '"n" must be a string'),
        ({"metadata": {"a": "x" * 8192}}, 400, "more than 8192 bytes"),
        ({"metadata": {str(n): "" for n in range(257)}}, 400, "more than 256 entries"),
        ({"envVars": {"A": "se\0cret"}}, 400, "without NUL"),
        ({"envVars": {"A=B": "c"}}, 400, "a name must not"),
        ({"envVars": {"A": "x" * 32768}}, 400, "more than 32768 bytes"),
        ({"envVars": {"A": "x" * 300000}}, 400, "the body has more than"),
        ({"autoPause": "yes"}, 400, "true or false"),
        ({"autoPause": True}, 501, "spec.keys.volume"),
        ({"allow_internet_access": False}, 501, "NetworkPolicy"),
        ({"network": {"denyOut": ["0.0.0.0/0"]}}, 501, '"network"'),
        ({"mcp": {"a": {}}}, 501, '"mcp"'),
    ],
)
def test_a_create_that_cannot_be_honoured_is_refused_and_makes_nothing(api, module_kube, fields, status, words):
    before = {item["metadata"]["name"] for item in module_kube.list("kr")}
    answer = refusal(api.control("POST", "/v2/sandboxes", {"templateID": "box", **fields}))
    assert answer[0] == status and words in answer[1]
    assert {item["metadata"]["name"] for item in module_kube.list("kr")} <= before


def test_other_bad_calls_name_their_fault(api, box):
    for answer, status, words in [
        (api.control("POST", "/v2/sandboxes", b"{"), 400, "not a JSON object"),
        (api.control("GET", "/v2/sandboxes?limit=0"), 400, "limit"),
        (api.control("GET", "/v2/sandboxes?state=dead"), 400, "state"),
        (api.control("GET", "/v2/sandboxes?nextToken=x"), 400, "nextToken"),
        (api.control("GET", "/v2/sandboxes?metadata=%zz"), 400, "percent"),
        (api.control("GET", "/sandboxes/NOT%20ONE"), 404, "never existed"),
        (api.on(box, "POST", "/timeout", {}), 400, "timeout is missing"),
        (api.on(box, "POST", "/pause"), 501, "spec.keys.volume"),
        (api.on(box, "PUT"), 501, "no such call"),
    ]:
        assert refusal(answer)[0] == status and words in refusal(answer)[1]


def test_an_invalid_template_says_so_and_its_sandboxes_have_not_ended(api, module_kube):
    lab = api.with_key(API_KEYS["lab"])
    box, runaway = in_parallel(lab.create, ["private"] * 2)
    module_kube.patch("pool", "private", {"spec": {"template": {"spec": {"volumes": [{"name": "berth-agent"}]}}}})
    eventually(lambda: "which Berth adds" in condition(module_kube.get("pool", "private")).get("message", ""))
    api.process.catch_up_on_pools(api.namespace)
    assert refusal(lab.on(box, "GET"))[0] == 503 and lab.on(runaway, "DELETE").status == 204
    module_kube.patch("pool", "private", {"spec": {"template": {"spec": {"volumes": None}}}})
    eventually(lambda: lab.data(box, "GET", "/health").status, equals=204)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"keys": None}, "needs spec.keys"),
        ({"reuse": True}, "does not go with spec.reuse"),
        ({"keys": {"idleCheck": {"exec": {"command": ["true"]}}}}, "never idle"),
        ({"sandbox": {"container": "other"}}, "must name one of"),
        ({"port": 80, "gateway": PORTS | {"maxConcurrency": 1}}, "hold back all other calls"),
        ({"template": TWO_CONTAINERS, "appContainers": ["proxy"]}, "must have the sandbox's container"),
        ({"sandbox": {"apiKeys": []}}, "at least 1"),
        ({"sandbox": {"apiKeys": [{"name": "ci", "sha256": "the key itself"}]}}, "sha256"),
    ],
)
def test_a_pool_that_cannot_be_a_template_is_refused(module_kube, spec, words):
    with pytest.raises(ApiError, match=words):
        module_kube.create(sandbox_pool("bad", **spec), dry_run=True)
