"""Runs JavaScript with the unmodified npm package e2b, which hack/e2e installs in test/e2e/sdk."""

import json
import os
import subprocess
from collections.abc import Mapping
from typing import Any

from .cluster import ROOT

DIRECTORY = ROOT / "test/e2e/sdk"
# The client's defaults are public hosts. Nothing listens on this port.
_NOWHERE = "http://127.0.0.1:1"
_PROGRAM = """
import * as e2b from 'e2b'
import assert from 'node:assert/strict'
const {Sandbox} = e2b
const given = JSON.parse(process.env.BERTH_GIVEN)
const failure = promise => promise.then(
  value => assert.fail(`expected a failure, and got ${JSON.stringify(value)}`),
  error => ({name: error.name, message: error.message, ...error.result}))
const until = async probe => {
  for (const deadline = Date.now() + 60000; Date.now() < deadline; await new Promise(go => setTimeout(go, 10))) {
    const value = await probe()
    if (value) return value
  }
  assert.fail(`waited in vain for ${probe}`)
}
const result = await (async () => {
%s
})()
process.stdout.write('\\n' + JSON.stringify(result ?? null), () => process.exit(0))
"""


def run_sdk(script: str, env: Mapping[str, str] | None = None, timeout: float = 120, **given: Any) -> Any:
    """Runs the body of an async function, and returns what that returns, through JSON.

    The script has `e2b`, `Sandbox`, `assert`, the keyword arguments as `given`, `await until(probe)`, and
    `await failure(promise)`, which gives the error's name and message, and a failed command's result.
    `env` sets E2B_API_URL, E2B_SANDBOX_URL and the like. Those that it leaves out lead to a closed loopback port.
    """
    __tracebackhide__ = True
    assert (DIRECTORY / "node_modules/e2b").exists(), f"run hack/e2e, or `npm ci` in {DIRECTORY}"
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("E2B_")}
    closed = {"E2B_API_URL": _NOWHERE, "E2B_SANDBOX_URL": _NOWHERE, "E2B_DOMAIN": "localhost"}
    done = subprocess.run(
        ["node", "--input-type=module"],
        input=_PROGRAM % script,
        cwd=DIRECTORY,
        env={**inherited, **closed, **(env or {}), "BERTH_GIVEN": json.dumps(given)},
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    assert done.returncode == 0, f"the script failed:\n{done.stdout[-2000:]}\n{done.stderr[-6000:]}"
    return json.loads(done.stdout.rpartition("\n")[2])
