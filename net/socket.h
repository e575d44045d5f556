/*
 * Non-blocking TCP sockets, as an interface. kernel.h has the real ones, and a test may bring its own.
 *
 * The calls mirror the kernel's, and a failed one sets errno. Only connection.c and listener.c make them.
 */
#pragma once

#include "base/address.h"
#include "base/slice.h"
#include "base/time.h"

#include <sys/types.h>

#define SOCKET_MAX_PARTS 3

enum socket_event {
    SOCKET_READABLE = 1,
    SOCKET_WRITABLE = 2,
    SOCKET_PEER_CLOSED = 4,
    SOCKET_FAILED = 8, /* comes with any of the others watched, and ends the watch */
};

/* A driver embeds this in a struct of its own. The socket's owner sets `ready`, which runs from the loop. */
struct socket {
    struct socket_driver *driver;
    void (*ready)(void *context, int events);
    void *context;
};

/* With `silence`, the kernel probes a peer that has been silent for so long, and gives up after as long again. */
struct socket_driver {
    /* Port 0 in `address` is replaced by the one that was picked. Accepted sockets inherit `silence`. */
    struct socket *(*listen)(struct socket_driver *driver, union address *address, duration silence);
    struct socket *(*accept)(struct socket *listener, union address *peer);
    /* NULL if there is no socket to be had. Otherwise `*failure` is 0, or the errno of a connect that failed at once.
     */
    struct socket *(*connect)(struct socket_driver *driver, const union address *address, duration silence,
                              int *failure);
    /* Whether the handshake is complete, and the connection has not been reset. */
    bool (*connected)(struct socket *socket);
    /* `ready` runs for as long as any of these events holds. */
    void (*watch)(struct socket *socket, int events);
    ssize_t (*receive)(struct socket *socket, char *into, size_t size);
    ssize_t (*send)(struct socket *socket, const struct slice *parts, size_t count);
    /* How many of the bytes sent the peer has yet to acknowledge. */
    size_t (*unacknowledged)(struct socket *socket);
    /* Ends the sending direction. */
    void (*shut)(struct socket *socket);
    /* `ready` does not run again. */
    void (*close)(struct socket *socket, bool reset);
};

/* Whether a failure to make a socket is one that closing another can cure. */
bool socket_ran_out(int error_number);
/* Such as "connection refused". */
const char *socket_describe_error(int error_number);
