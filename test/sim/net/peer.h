/*
 * One end of an HTTP/1.1 connection, for simulated apps and users. It shares no code with Berth's own HTTP, so what
 * Berth writes is read by an outsider. Malformed HTTP is a violation.
 */
#pragma once

#include "test/sim/net/tcp.h"

struct peer;

/* Valid during the callback. */
struct peer_message {
    const char *method, *target; /* of a request */
    int status;                  /* of an answer */
    const char *body;
    struct slice fields;
};

struct peer_callbacks {
    /* A whole message, or the head of an upgrade. */
    void (*message)(void *context, const struct peer_message *message);
    /* The other end has closed, reset, or sent a WebSocket frame. The peer is then closed. */
    void (*ended)(void *context);
};

struct peer *peer_new(struct world *world, struct socket *socket, bool server, const struct peer_callbacks *callbacks,
                      void *context);
/* Both do nothing to a peer that is closed. */
PRINTF_LIKE(2) void peer_send(struct peer *peer, const char *format, ...);
void peer_close(struct peer *peer);
/* The status of an answer whose head has come, or 0. */
int peer_status(const struct peer *peer);
/* The field's value, or NULL. */
const char *peer_field(const struct peer_message *message, const char *name);
