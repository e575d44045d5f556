/*
 * Outgoing connections: makes them, and keeps them between uses.
 *
 * A user asks for a connection to a named peer, and gets a `pooled_connection` at once. That holds a kept connection,
 * or waits for its turn to dial, or is dialing. The user reads its state after the call and after each `changed`, which
 * runs from the loop and may release it.
 */
#pragma once

#include "net/connection.h"

struct connection_pool;
struct pooled_connection;

struct connection_pool_options {
    duration idle_timeout;
    duration silence; /* see socket.h */
    size_t limit;     /* 0 for none. At the limit, an idle connection makes way for a new one */
    /* Asks the kernel whether a kept connection is still open, since the loop may not have seen its end yet. */
    bool verify_idle;
    /* Or NULL. The peer has closed an idle connection. */
    void (*dropped)(void *context, const char *peer);
    void *context;
};

struct connection_pool *connection_pool_new(struct network *network, const struct connection_pool_options *options);
/* Everything must have been released. */
void connection_pool_free(struct connection_pool *pool);
size_t connection_pool_count(const struct connection_pool *pool);
/* Closes the connection that has been idle for longest, if there is one. */
bool connection_pool_shed(struct connection_pool *pool);
void connection_pool_close_idle(struct connection_pool *pool, const char *peer_name);
/* Closes the peer's idle connections, and dismisses those who wait for their turn to dial it. */
void connection_pool_forget(struct connection_pool *pool, const char *peer_name);

struct dial_target {
    const char *peer; /* names what listens there, because an address can pass to another. NULL keeps nothing */
    const char *ip;
    int port;
    duration max_idle; /* of a kept connection that will do; 0 for a new one */
    duration connect_timeout;
    /*
     * For a peer whose accept queue may be short. Only a few new connections to it may be unacknowledged at a time, and
     * a handshake that gets no answer is begun anew sooner than the kernel would repeat it.
     */
    bool paced;
};

enum dial_phase {
    DIAL_QUEUED,
    DIAL_CONNECTING,
    DIAL_CONNECTED,
    DIAL_DISMISSED,   /* by connection_pool_forget */
    DIAL_NO_SOCKET,   /* `error` is set */
    DIAL_UNREACHABLE, /* `error` is set, to ETIMEDOUT after connect_timeout */
};

struct dial_state {
    enum dial_phase phase;
    int error;
    bool reused;
    struct connection *connection; /* to be used once it is DIAL_CONNECTED */
};

struct pooled_connection *connection_pool_acquire(struct connection_pool *pool, const struct dial_target *target,
                                                  void (*changed)(void *context), void *context);
/* It stays current until the release. */
const struct dial_state *pooled_connection_state(const struct pooled_connection *pooled);

enum pooled_release { POOLED_KEEP, POOLED_CLOSE, POOLED_RESET };

void pooled_connection_release(struct pooled_connection *pooled, enum pooled_release how);
