/* The listening socket and what all client connections share. */
#pragma once

#include "gateway/meter.h"
#include "gateway/router.h"

#include <time.h>

struct server {
    struct router *router;
    const struct gateway_settings *settings;
    struct process *process;
    struct loop *loop;
    char *domain; /* without dots at its ends, or NULL */
    uv_poll_t *poll;
    int descriptor, port;
    struct timer resume;
    struct list idle; /* clients without a request, the oldest first */
    struct list busy;
    struct buffer head, body, spare; /* scratch space, good until the next message is handled */
    struct meter unrouted;
    time_t date_made_at;
    char date[48];
    bool serving; /* until then every request is refused */
    bool leaving; /* each answer ends its connection */
};

/* Listens, and leaves connections in the kernel's queue until server_accept. */
bool server_init(struct server *server, struct router *router, struct error *error);
void server_accept(struct server *server);
/* Takes in what the kernel has queued, closes the socket, and gives idle connections a moment more. */
void server_stop_accepting(struct server *server);
/* Closes every client but the WebSockets, which it begins to end with close frames. */
void server_end_requests(struct server *server);
void server_close_clients(struct server *server);
void server_destroy(struct server *server);
/* Whether a Service should send it new connections. */
bool server_ready(const struct server *server);
/* The Date header line for now. */
const char *server_date(struct server *server);

static inline size_t server_connections(const struct server *server)
{
    return server->idle.length + server->busy.length;
}

static inline bool server_listening(const struct server *server)
{
    return server->descriptor >= 0;
}
