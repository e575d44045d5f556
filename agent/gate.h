/*
 * Where a new connection waits until its first head has shown the credential. Any pod may reach the agent's port, so a
 * stranger gets no place among the server's connections, and no more than one answer.
 *
 * What the strangers hold together is limited. Beyond the limit, the address that holds most loses its oldest
 * connection, so a new one is always heard.
 */
#pragma once

#include "api/agent.h"
#include "net/connection.h"

/* Each connection counts with its unfinished head, and with GATE_CONNECTION_SIZE. */
#define GATE_BUDGET ((size_t)1024 * 1024)
#define GATE_CONNECTION_SIZE 1024
#define GATE_NO_CREDENTIAL "the request lacks this sandbox's " AGENT_FIELD_CREDENTIAL

struct gate;

struct gate_options {
    duration timeout; /* for the head */
    bool (*is_credential)(void *context, struct slice text);
    /* The connection is the callee's, and none of its input has been consumed. Runs from the loop. */
    void (*admitted)(void *context, struct connection *connection, const union address *peer);
    void *context;
};

struct gate *gate_new(struct process *process, const struct gate_options *options);
void gate_free(struct gate *gate);
/* Takes the connection over. */
void gate_enter(struct gate *gate, struct connection *connection, const union address *peer);
/* Closes a stranger's connection, if there is one. */
bool gate_shed(struct gate *gate);
