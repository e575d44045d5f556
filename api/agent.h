/*
 * What Berth and the agent in a sandbox's pod agree on. A running pod keeps its agent through an upgrade of Berth, so
 * none of this may change.
 *
 *     berth-agent install DIRECTORY                       the init container: copies the agent there
 *     DIRECTORY/agent start --credential-sha256 HEX [--then HOOK]
 *                                                         the postStart hook: returns once the agent listens, and after
 *                                                         HOOK, which is the template's own postStart as JSON
 */
#pragma once

#define AGENT_PORT 49983
/* Of the init container, and of the volume that it fills. */
#define AGENT_NAME "berth-agent"
#define AGENT_INSTALLER "/usr/bin/berth-agent"
#define AGENT_DIRECTORY "/.berth"
#define AGENT_PROGRAM AGENT_DIRECTORY "/agent"
/* Clients switch features on by this version of the sandbox API's data calls. */
#define AGENT_PROTOCOL_VERSION "0.5.7"

/* Every request has the instance's credential. The agent knows only the SHA-256 of this text. */
#define AGENT_FIELD_CREDENTIAL "Berth-Credential"
/* The sandbox's variables for a command: a JSON object of strings, in base64. */
#define AGENT_FIELD_VARIABLES "Berth-Variables"
#define AGENT_MAX_VARIABLES_SIZE ((size_t)32 * 1024)
/* With this, the request is not for the agent, which passes it on to this port of the pod. */
#define AGENT_FIELD_PORT "Berth-Port"

/* Exec handlers run below this path. Only the controller calls it: gateways pass on nothing but the data calls. */
#define AGENT_RUNS_PATH "/berth/runs/"
