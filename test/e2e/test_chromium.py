"""Headless Chromium in front of the gateway. Every host name that it is given leads to loopback."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from harness import eventually
from harness.jupyter import jupyter_pool
from harness.stage import Stage
from harness.tokens import Signer
from harness.wait import NotYet

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1280,900",
]
SIGNER = Signer()


@pytest.fixture
def chromium(tmp_path):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in [*FLAGS, f"--user-data-dir={tmp_path}/profile", *["--no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(flag)
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        driver.set_script_timeout(60)
        yield driver


def on_page(probe):
    """Waits as `eventually` does, for a page that is still being built."""

    def attempt():
        try:
            return probe()
        except WebDriverException as error:
            raise NotYet(error.msg) from error

    return eventually(attempt, timeout=240)


def page(html):
    return lambda call: call.answer(html.encode(), "Content-Type: text/html")


def test_two_keys_are_open_side_by_side_by_path(kube, berth, chromium):
    def script(call):
        call.answer(f"document.title = '{call.headers['Berth-Key']}'".encode(), "Content-Type: text/javascript")

    with Stage(kube) as stage:
        path = stage.keyed_pool(reuse=True, keys={"perInstance": 2}, gateway={"auth": SIGNER.auth, "browser": {}})
        app = stage.instance(routes={"/": page("<script src='./static/main.js'></script>"), "/static/main.js": script})
        pool = f"http://{berth.gateway().address}{path}"
        for key in ("ann", "bob"):
            stage.bind(key, app)
            chromium.get(f"{pool}/{key}?berth_token={SIGNER.token(path[1:], key)}")
            assert (chromium.current_url, chromium.title) == (f"{pool}/{key}/", key)
        chromium.get(f"{pool}/ann")
        assert (chromium.title, chromium.execute_script("return document.cookie")) == ("ann", "")
        assert len(kube.list("kr")) == 2


TRIES = """
const [site, done] = arguments;
const settled = (element) => new Promise((end) => { element.onload = element.onerror = element.onclose = end; });
const frame = document.body.appendChild(Object.assign(document.createElement("iframe"), {name: "sink"}));
const form = document.createElement("form");
Object.assign(form, {method: "POST", action: `http://${site}/form`, target: "sink"});
const waits = [
    fetch(`http://${site}/fetch`, {method: "POST", mode: "no-cors", credentials: "include"}),
    settled(new WebSocket(`ws://${site}/socket`)),
    settled(Object.assign(new Image(), {src: `http://${site}/image`})),
    settled(frame),
];
if (isSecureContext) {
    const unnamed = {referrerPolicy: "no-referrer"};
    waits.push(settled(Object.assign(new Image(), unnamed, {src: `http://${site}/quiet`})));
    const embedded = Object.assign(document.createElement("iframe"), unnamed, {src: `http://${site}/frame`});
    waits.push(settled(document.body.appendChild(embedded)));
}
document.body.appendChild(form).submit();
Promise.allSettled(waits).then(() => done());
"""


@pytest.mark.parametrize(("top", "more"), [("test", set()), ("localhost", {"/quiet", "/frame"})])
def test_another_keys_page_cannot_act_as_the_user(kube, berth, chromium, top, more):
    """A browser treats localhost as it does TLS."""
    with Stage(kube) as stage:
        routing = {"route": "Host", "key": {"from": "Subdomain"}, "auth": SIGNER.auth, "browser": {}}
        path = stage.keyed_pool(gateway=routing)
        domain = f"web.{kube.namespace}.apps.{top}:{berth.gateway(f'--domain=apps.{top}').port}"
        apps = {key: stage.instance(routes={"/": page("<body>")}) for key in ("ann", "bob")}

        def reached_from(key):
            stage.bind(key, apps[key])
            chromium.get(f"http://{key}.{domain}/?berth_token={SIGNER.token(path[1:], key)}")
            apps["ann"].calls.clear()
            chromium.execute_async_script(TRIES, f"ann.{domain}")
            return {call.path for call in apps["ann"].calls} - {"/favicon.ico"}

        assert reached_from("ann") == {"/fetch", "/socket", "/image", "/form"} | more
        assert reached_from("bob") == set()


@pytest.mark.timeout(600)
def test_a_notebook_that_was_saved_in_jupyterlab_is_there_after_a_sleep(kube, berth, chromium):
    def find(selector):
        return chromium.find_element(By.CSS_SELECTOR, selector)

    kube.create(jupyter_pool(SIGNER.auth))
    gateway = berth.run("--domain=apps.test")
    lab = f"http://alice.jupyter.{kube.namespace}.apps.test:{gateway.port}/lab"
    chromium.get(f"{lab}?berth_token={SIGNER.token(f'{kube.namespace}/jupyter', 'alice')}")
    assert "berth_token" not in chromium.current_url
    on_page(lambda: not find(".jp-LauncherCard[data-category=Notebook]").click())
    on_page(lambda: find(".jp-Notebook-ExecutionIndicator[data-status=idle]"))
    on_page(lambda: not find(".jp-Notebook .cm-content").click())
    ActionChains(chromium).send_keys("6 * 7").key_down(Keys.SHIFT).send_keys(Keys.ENTER).key_up(Keys.SHIFT).perform()
    on_page(lambda: find(".jp-OutputArea-output").text == "42")
    find("[data-command='docmanager:save']").click()
    on_page(lambda: not find(".jp-Dialog .jp-mod-accept").click())  # the first save asks for a name
    saved = "return fetch('/api/contents/Untitled.ipynb').then(answer => answer.text())"
    on_page(lambda: '"42"' in chromium.execute_script(saved))

    first = kube.get("kr", "jupyter.alice")["status"]
    chromium.switch_to.new_window()
    chromium.execute_cdp_cmd("Target.closeTarget", {"targetId": chromium.window_handles[0]})
    kube.patch("pool", "jupyter", {"spec": {"keys": {"idleTimeout": "2s"}, "scaling": {"warm": {"min": 0}}}})
    eventually(lambda: not kube.find("pod", first["instance"]))

    kube.patch("pool", "jupyter", {"spec": {"keys": {"idleTimeout": "30m"}}})
    chromium.get(f"{lab}/tree/Untitled.ipynb")
    on_page(lambda: find(".jp-OutputArea-output").text == "42")
    assert kube.get("kr", "jupyter.alice")["status"]["instanceUID"] != first["instanceUID"]
