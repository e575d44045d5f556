"""A sandbox's agent on loopback, without a cluster or a gateway. Its commands really run on this machine."""

import base64
import hashlib
import http.client
import json
import os
import re
import secrets
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .cluster import ROOT
from .host_image import host_image
from .process import BINARY, SANITIZER_REPORT, memory_of
from .sdk import run_sdk
from .wait import eventually
from .web import Response, request

AGENT_BINARY = BINARY.with_name("berth-agent")
# Sanitizers multiply the memory that a program takes, so bounds are checked on this one.
RELEASE_AGENT_BINARY = ROOT / "build/release/berth-agent"
_HEADER = (ROOT / "api/agent.h").read_text()
PROTOCOL_VERSION: str = re.findall(r'AGENT_PROTOCOL_VERSION "(.*)"', _HEADER)[0]

# Adds the headers that a gateway would add to each request of the client.
_OPEN_BOX = """
const {subscribe} = await import('node:diagnostics_channel')
subscribe('undici:request:create', ({request}) => {
  for (const [name, value] of Object.entries(given.agent.headers)) request.addHeader(name, value)
})
const box = new Sandbox({sandboxId: 'local', envdVersion: given.agent.version})
"""


def agent_image() -> str:
    """Loads an image with the built agent as /usr/bin/berth-agent, and returns its name, for --agent-image."""
    return host_image("berth-agent", {"berth-agent": str(AGENT_BINARY)}, directory="usr/bin", user="65532:65532")


def frame(message: object, flags: int = 0) -> bytes:
    data = message if isinstance(message, bytes) else json.dumps(message).encode()
    return struct.pack(">BI", flags, len(data)) + data


def as_user(name: str) -> dict[str, str]:
    """The header that asks for a user."""
    return {"Authorization": "Basic " + base64.b64encode(f"{name}:".encode()).decode()}


def with_variables(variables: object) -> dict[str, str]:
    """The header in which a gateway sends the sandbox's variables."""
    return {"Berth-Variables": base64.b64encode(json.dumps(variables).encode()).decode()}


class Stream:
    """The messages of a streamed answer. After the last one, `end` is the closing frame, with any "error"."""

    def __init__(self, connection: http.client.HTTPConnection) -> None:
        self.connection, self.response = connection, connection.getresponse()
        assert self.response.status == 200, self.response.read()
        self.end: Any = None

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if self.end is None:
            flags, length = struct.unpack(">BI", self.response.read(5))
            message = json.loads(self.response.read(length))
            if not flags:
                return message
            self.end = message
            self.close()
        raise StopIteration

    def close(self) -> None:
        self.response.close()
        self.connection.close()


class AgentClient:
    """Calls the agent at `address`, with a credential whose SHA-256 is `digest`."""

    address: str

    def __init__(self) -> None:
        self.credential = secrets.token_hex(32)
        self.headers = {"Berth-Credential": self.credential}
        self.digest = hashlib.sha256(self.credential.encode()).hexdigest()

    def request(
        self, method: str, path: str, body: bytes | str | None = None, headers: Mapping[str, str] | None = None
    ) -> Response:
        """With the credential."""
        return request(self.address, method, path, body, {**self.headers, **(headers or {})})

    def call(self, method: str, message: object, headers: Mapping[str, str] | None = None) -> Response:
        """A unary call, such as "process.Process/List"."""
        headers = {"Content-Type": "application/json", **(headers or {})}
        return self.request("POST", f"/{method}", json.dumps(message), headers)

    def stream(self, method: str, message: object, headers: Mapping[str, str] | None = None) -> Stream:
        """A streaming call. Bytes are sent as they are, and anything else as one frame."""
        connection = http.client.HTTPConnection(self.address, timeout=90)
        headers = {**self.headers, "Content-Type": "application/connect+json", **(headers or {})}
        connection.request("POST", f"/{method}", message if isinstance(message, bytes) else frame(message), headers)
        return Stream(connection)

    def sdk(self, script: str, headers: Mapping[str, str] | None = None, **given: Any) -> Any:
        """As run_sdk, and the script has this agent's sandbox as `box`."""
        __tracebackhide__ = True
        agent = {"headers": {**self.headers, **(headers or {})}, "version": PROTOCOL_VERSION}
        return run_sdk(_OPEN_BOX + script, {"E2B_SANDBOX_URL": f"http://{self.address}"}, agent=agent, **given)


class Agent(AgentClient):
    """`directory` is its working directory, and `home` its HOME. `wrapper` is a command that executes the agent.

    On leaving its `with` block it must exit cleanly on SIGTERM, without a sanitizer report.
    """

    def __init__(
        self,
        binary: Path = AGENT_BINARY,
        env: Mapping[str, str] | None = None,
        uid: int | None = None,
        wrapper: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self._root = Path(tempfile.mkdtemp(prefix="berth-agent-")).resolve()
        self.directory, self.home = self._root / "work", self._root / "home"
        self._root.chmod(0o755)
        for directory in self.directory, self.home:
            directory.mkdir()
            directory.chmod(0o777)
        if uid is not None:
            binary = Path(shutil.copy(binary, self._root))  # The build may be where that user cannot go.
            wrapper = [*wrapper, "setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
        with (self._root / "log").open("wb") as log:
            self.process = subprocess.Popen(
                [*wrapper, binary, "serve", "--credential-sha256", self.digest, "--listen", "127.0.0.1:0"],
                cwd=self.directory,
                env={"PATH": os.environ["PATH"], "HOME": str(self.home), **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.port = int(eventually(self._logged_port, "the agent to listen"))
        self.address = f"127.0.0.1:{self.port}"

    def _logged_port(self) -> str:
        if self.process.poll() is not None:
            raise RuntimeError(f"the agent exited with {self.process.returncode}:\n{self.log[-4000:]}")
        return str(re.findall(r"msg=listening .*port=(\d+)\n", self.log)[0])

    @property
    def log(self) -> str:
        return (self._root / "log").read_text(errors="replace")

    def memory(self, field: str = "VmHWM") -> int:
        """The default is the highest RSS so far."""
        return memory_of(self.process.pid, field)

    def __enter__(self) -> "Agent":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        try:
            status = self.process.wait(60)
        finally:
            self.process.kill()
            log = self.log
            shutil.rmtree(self._root, ignore_errors=True)
        assert status == 0 and not SANITIZER_REPORT.search(log), f"the agent exited with {status}:\n{log[-8000:]}"
