/* The agent's HTTP server: it checks each request's credential, and hands the request to a service. */
#pragma once

#include "agent/system/container.h"
#include "base/address.h"
#include "base/loop.h"

/* Of those that have shown the credential. gate.h limits the others. */
#define AGENT_MAX_CONNECTIONS 1024

struct agent_server;

struct agent_server_options {
    const char *listen;            /* as for address_parse_listen */
    const char *credential_sha256; /* 64 lower-case hex digits */
    const struct container *container;
    bool restarted; /* an earlier agent has served in this container */
};

/* What the options point to is borrowed. */
struct agent_server *agent_server_start(struct loop *loop, const struct agent_server_options *options,
                                        struct error *error);
const union address *agent_server_address(const struct agent_server *server);
/* Ends every call and kills every command. Takes NULL. */
void agent_server_free(struct agent_server *server);
