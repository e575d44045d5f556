"""Commands and terminals of a sandbox's agent on loopback, with the real client and with plain HTTP."""

from harness import request


def test_every_request_needs_the_credential(agent):
    for path in "/health", "/files", "/process.Process/List", "/nothing":
        for headers in {}, {"Berth-Credential": ""}, {"Berth-Credential": agent.credential[:-1]}:
            assert request(agent.address, "GET", path, headers=headers).status == 401
    assert agent.request("GET", "/nothing").status == 404
    assert agent.sdk("return await box.isRunning()") is True
