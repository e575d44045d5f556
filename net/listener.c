#include "net/listener.h"

#include <errno.h>

#define ACCEPT_BATCH 64
#define ACCEPT_PAUSE 50
#define SILENCE MINUTE

struct listener {
    struct network *network;
    struct listener_options options;
    union address address;
    struct socket *socket;
    struct timer resume;
    struct log_throttle warnings;
};

/* Returns whether more may be waiting. */
static bool accept_one(struct listener *listener)
{
    const struct listener_options *options = &listener->options;
    union address peer;
    struct socket *socket = listener->socket->driver->accept(listener->socket, &peer);
    if (socket) {
        options->accepted(options->context, connection_adopt(listener->network, socket), &peer);
        return true;
    }
    int failure = errno;
    if (!socket_ran_out(failure))
        return failure != EAGAIN;
    if (options->make_room && options->make_room(options->context))
        return true;
    log_warn_throttled(network_process(listener->network), &listener->warnings, "cannot accept connections",
                       strerror(failure));
    /* The socket stays readable, so watching it would spin. */
    listener->socket->driver->watch(listener->socket, 0);
    timer_start(&listener->resume, ACCEPT_PAUSE);
    return false;
}

static void accept_up_to(struct listener *listener, int limit)
{
    for (int i = 0; i < limit && accept_one(listener); i++)
        continue;
}

static void on_ready(void *listener, UNUSED int events)
{
    accept_up_to(listener, ACCEPT_BATCH);
}

void listener_accept_queued(struct listener *listener)
{
    accept_up_to(listener, SOMAXCONN);
}

void listener_start(struct listener *listener)
{
    if (!timer_active(&listener->resume))
        listener->socket->driver->watch(listener->socket, SOCKET_READABLE);
}

static void on_resume(struct timer *timer)
{
    listener_start(container_of(timer, struct listener, resume));
}

struct listener *listener_new(struct network *network, const struct listener_options *options, struct error *error)
{
    union address address;
    if (!address_parse_listen(options->address, &address, error))
        return NULL;
    struct socket_driver *driver = network_driver(network);
    struct socket *socket = driver->listen(driver, &address, SILENCE);
    if (!socket) {
        error_set(error, "%s", strerror(errno));
        return NULL;
    }
    struct listener *listener = memory_new(struct listener);
    *listener = (struct listener){network, *options, address, socket};
    socket->ready = on_ready;
    socket->context = listener;
    timer_init(&listener->resume, network_process(network), on_resume);
    return listener;
}

void listener_free(struct listener *listener)
{
    if (!listener)
        return;
    timer_stop(&listener->resume);
    listener->socket->driver->close(listener->socket, false);
    free(listener);
}

const union address *listener_address(const struct listener *listener)
{
    return &listener->address;
}
