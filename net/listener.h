/* A listening socket. Its callbacks run from the loop, or from inside listener_accept_queued. */
#pragma once

#include "base/error.h"
#include "net/connection.h"

struct listener;

struct listener_options {
    const char *address; /* as for address_parse_listen */
    /* The connection is the callee's. */
    void (*accepted)(void *context, struct connection *connection, const union address *peer);
    /* Or NULL. The process is out of descriptors: closes a connection if it can spare one, and says so. */
    bool (*make_room)(void *context);
    void *context;
};

/* Listens, and leaves connections in the kernel's queue until listener_start. */
struct listener *listener_new(struct network *network, const struct listener_options *options, struct error *error);
/* Takes NULL. */
void listener_free(struct listener *listener);
const union address *listener_address(const struct listener *listener);
void listener_start(struct listener *listener);
/* Takes in all that the kernel has queued, which closing the socket would reset. */
void listener_accept_queued(struct listener *listener);
