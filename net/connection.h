/*
 * One TCP connection. It holds memory only for bytes that could not be dealt with at once.
 *
 * The connections of a network read into one shared buffer, and each keeps what its owner leaves of its input. A send
 * goes to the socket first, and only the rest is queued. The owner bounds both: it pauses the connection while it
 * cannot use more input, and sends nothing big while output is queued.
 *
 * `changed` runs from the loop, never from inside these functions. It may close the connection.
 */
#pragma once

#include "base/budget.h"
#include "base/process.h"
#include "net/socket.h"

/* While the connections of a network together hold more than this, each reads only a little at a time. */
#define NETWORK_BUDGET ((size_t)64 * 1024 * 1024)

/* What the connections of one gateway or controller share. */
struct network;

struct network *network_new(struct process *process, struct socket_driver *driver);
/* Its connections must have been closed. Takes NULL. */
void network_free(struct network *network);
struct process *network_process(const struct network *network);
struct socket_driver *network_driver(const struct network *network);
/* Whoever keeps bytes on a connection's behalf charges them here too. */
struct budget *network_budget(struct network *network);

struct connection;

struct connection_state {
    struct slice input; /* has arrived, and has not been consumed */
    size_t queued;      /* output that the socket has yet to take */
    uint64_t sent;      /* output that it has taken */
    instant moved_at;   /* monotonic; in either direction */
    instant sent_at;    /* when output last moved, or began to wait */
    int error;          /* the errno of the first call that failed, or 0 */
    bool connecting;    /* its handshake has not completed; stays set if that fails */
    bool peer_closed;   /* the peer will send no more, though some of what it sent may be unread */
    bool ended;         /* nothing follows `input` */
    bool broken;        /* nothing more can be sent */
    bool reset;         /* it did not end in good order */
};

/* Takes over an accepted socket. */
struct connection *connection_adopt(struct network *network, struct socket *socket);
/* NULL and errno if there is no socket to be had. Any other failure shows as `broken` while it is `connecting`. */
struct connection *connection_dial(struct network *network, const union address *address, duration silence);
/* Call it before the loop next runs, and again to hand the connection on. */
void connection_set_owner(struct connection *connection, void (*changed)(void *context), void *context);
/* Frees it, and drops queued output. A reset cannot be taken for the end of a message. Takes NULL. */
void connection_close(struct connection *connection, bool reset);

/* It stays current for as long as the connection lives. */
const struct connection_state *connection_state(const struct connection *connection);
/* Drops all input but `rest`, which is its end. The dropped bytes stay readable until the next connection_pause. */
void connection_consume(struct connection *connection, struct slice rest);
/* Stops or resumes reading. Call it after consuming input outside `changed`, so that the memory goes. */
void connection_pause(struct connection *connection, bool paused);
/* Reads now, without waiting for the loop, and drops what it finds. Returns whether there was nothing, not even an end.
 */
bool connection_drain(struct connection *connection);
void connection_send(struct connection *connection, const struct slice *parts, size_t count);
/* Ends the sending direction, once the queued output has gone. */
void connection_shut(struct connection *connection);
/* How many of the bytes sent the peer has acknowledged. It costs a system call. */
uint64_t connection_delivered(const struct connection *connection);

/* Tells a slow reader from one that has stopped. It starts zeroed. */
struct reader_check {
    uint64_t delivered;
    instant at; /* monotonic */
};

/* Whether the peer has taken anything since the last check. `sent_at` moves only once half the kernel's buffer is free.
 */
bool connection_is_being_read(const struct connection *connection, struct reader_check *last);
