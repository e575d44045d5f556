#include "test/sim/net/tcp.h"

#include "base/text.h"

#include <assert.h>
#include <errno.h>

#define WINDOW ((size_t)64 * 1024)
#define RETRANSMIT_PAUSE 500
#define CONNECT_LIMIT (127 * SECOND)

struct lan {
    struct world *world;
    struct map interfaces;
};

struct interface {
    struct socket_driver driver;
    struct map_node node;
    struct lan *lan;
    struct host *host;
    const char *ip;
    struct interface_hooks hooks;
    struct list open, listeners;
    instant cut_off; /* since when, or 0 */
    bool removed;
};

struct tcp {
    struct socket socket;
    struct interface *interface;
    struct list_node open;
    struct list_node queued; /* among the listeners, or in a listener's backlog */
    struct list backlog;
    struct tcp *peer;
    union address address; /* listened on, or dialled */
    struct buffer in_flight, received;
    duration silence;
    instant dialled_at, sent_at;
    int watched;
    int error; /* that the next call reports */
    bool shut, fin_sent, fin_received;
    bool resetting, failed, closed;
    bool transmitting, notifying;
};

static struct tcp *tcp_of(const struct socket *socket)
{
    struct tcp *tcp = container_of((struct socket *)socket, struct tcp, socket);
    assert(!tcp->closed);
    return tcp;
}

static struct world *world_of(const struct tcp *tcp)
{
    return tcp->interface->lan->world;
}

static size_t room(const struct tcp *tcp)
{
    return tcp->peer ? WINDOW - MIN(WINDOW, tcp->in_flight.length + tcp->peer->received.length) : 0;
}

static int pending_events(const struct tcp *tcp)
{
    if (tcp->failed)
        return tcp->watched ? tcp->watched | SOCKET_FAILED : 0;
    int events = tcp->received.length || tcp->backlog.length ? SOCKET_READABLE : 0;
    events |= tcp->fin_received ? SOCKET_READABLE | SOCKET_PEER_CLOSED : 0;
    return (events | (room(tcp) ? SOCKET_WRITABLE : 0)) & tcp->watched;
}

static void notify(void *context);

static void poke(struct tcp *tcp)
{
    if (tcp->closed || tcp->notifying || !pending_events(tcp))
        return;
    tcp->notifying = true;
    later(tcp->interface->host, 0, notify, tcp);
}

static void notify(void *context)
{
    struct tcp *tcp = context;
    int events = tcp->closed ? 0 : pending_events(tcp);
    tcp->notifying = false;
    if (events & SOCKET_FAILED)
        tcp->watched = 0;
    if (events)
        tcp->socket.ready(tcp->socket.context, events);
    poke(tcp);
}

static void fail(struct tcp *tcp, int error)
{
    if (tcp->failed)
        return;
    tcp->failed = true;
    tcp->error = error == ECONNRESET && tcp->fin_received ? EPIPE : error;
    poke(tcp);
}

static void time_out(void *tcp)
{
    fail(tcp, ETIMEDOUT);
}

static void deliver(struct tcp *tcp)
{
    struct world *world = world_of(tcp);
    size_t count = tcp->in_flight.length;
    if (count > 1 && chance(world, 5))
        count = (size_t)roll(world, 1, (int64_t)count);
    if (count) {
        buffer_append(&tcp->peer->received, tcp->in_flight.data, count);
        buffer_consume(&tcp->in_flight, count);
    }
    if (!tcp->in_flight.length && tcp->resetting) {
        tcp->failed = true;
        fail(tcp->peer, ECONNRESET);
    } else if (!tcp->in_flight.length && tcp->shut) {
        tcp->fin_sent = tcp->peer->fin_received = true;
    }
    poke(tcp->peer);
}

static void transmit(void *context);

static void transmit_after(struct tcp *tcp, duration delay)
{
    bool news = tcp->in_flight.length || tcp->resetting || (tcp->shut && !tcp->fin_sent);
    if (!news || !tcp->peer || tcp->failed || tcp->transmitting)
        return;
    tcp->transmitting = true;
    later(world_of(tcp)->host, delay, transmit, tcp);
}

static void transmit_soon(struct tcp *tcp)
{
    transmit_after(tcp, roll(world_of(tcp), 0, 2));
}

static void transmit(void *context)
{
    struct tcp *tcp = context;
    struct interface *own = tcp->interface, *other = tcp->peer->interface;
    tcp->transmitting = false;
    if (tcp->failed)
        return;
    if (own->cut_off || other->cut_off) {
        /* A reset is sent only once, so the bytes before it are lost. The peer learns of it when the link is back. */
        if (tcp->resetting)
            buffer_free(&tcp->in_flight);
        if (!own->removed && !other->removed)
            transmit_after(tcp, RETRANSMIT_PAUSE);
    } else if ((tcp->peer->closed || tcp->peer->failed) && tcp->in_flight.length) {
        /* What the peer sent before it closed is ahead of its reset. */
        while (!tcp->peer->failed && tcp->peer->in_flight.length)
            deliver(tcp->peer);
        tcp->fin_received |= tcp->peer->shut && !tcp->peer->resetting && !tcp->peer->failed;
        fail(tcp, ECONNRESET);
    } else {
        deliver(tcp);
        transmit_soon(tcp);
    }
}

static void free_buffers(void *context)
{
    struct tcp *tcp = context;
    buffer_free(&tcp->in_flight);
    buffer_free(&tcp->received);
}

static struct tcp *tcp_new(struct interface *interface, duration silence)
{
    struct tcp *tcp = world_new(interface->lan->world, struct tcp);
    *tcp = (struct tcp){.socket.driver = &interface->driver, .interface = interface, .silence = silence};
    list_append(&interface->open, &tcp->open);
    world_defer(interface->lan->world, free_buffers, tcp);
    return tcp;
}

static struct tcp *find_listener(const struct interface *interface, int port)
{
    list_for_each(listener, &interface->listeners, struct tcp, queued) {
        if (address_port(&listener->address) == port)
            return listener;
    }
    return NULL;
}

static void send_syn(void *context)
{
    struct tcp *tcp = context;
    struct world *world = world_of(tcp);
    if (tcp->closed)
        return;
    struct interface *target =
        map_get(&tcp->interface->lan->interfaces, address_ip(&tcp->address).text, struct interface, node);
    if (!target || target->cut_off) {
        duration waited = world->now - tcp->dialled_at;
        if (waited < CONNECT_LIMIT)
            later(world->host, waited + SECOND, send_syn, tcp);
        else
            time_out(tcp);
        return;
    }
    struct tcp *listener = find_listener(target, address_port(&tcp->address));
    if (target->hooks.dialled)
        target->hooks.dialled(target->hooks.context, tcp->interface->host, listener != NULL);
    if (!listener) {
        fail(tcp, ECONNREFUSED);
        return;
    }
    tcp->peer = tcp_new(target, listener->silence);
    tcp->peer->peer = tcp;
    list_append(&listener->backlog, &tcp->peer->queued);
    poke(listener);
    poke(tcp);
    transmit_soon(tcp);
}

static struct socket *tcp_listen(struct socket_driver *driver, union address *address, duration silence)
{
    struct tcp *tcp = tcp_new(container_of(driver, struct interface, driver), silence);
    tcp->address = *address;
    list_append(&tcp->interface->listeners, &tcp->queued);
    return &tcp->socket;
}

static struct socket *tcp_accept(struct socket *listener, union address *peer)
{
    struct tcp *tcp = list_first(&tcp_of(listener)->backlog, struct tcp, queued);
    if (!tcp) {
        errno = EAGAIN;
        return NULL;
    }
    list_remove(&tcp->queued);
    address_from_ip(tcp->peer->interface->ip, 49152, peer);
    return &tcp->socket;
}

static struct socket *tcp_connect(struct socket_driver *driver, const union address *address, duration silence,
                                  int *failure)
{
    struct tcp *tcp = tcp_new(container_of(driver, struct interface, driver), silence);
    struct world *world = world_of(tcp);
    tcp->address = *address;
    tcp->dialled_at = world->now;
    later(world->host, roll(world, 0, 2), send_syn, tcp);
    *failure = 0;
    return &tcp->socket;
}

static bool tcp_connected(struct socket *socket)
{
    return tcp_of(socket)->peer && !tcp_of(socket)->failed;
}

static void tcp_watch(struct socket *socket, int events)
{
    tcp_of(socket)->watched = events;
    poke(tcp_of(socket));
}

/* The kernel reports an error once. */
static ssize_t take_error(struct tcp *tcp, int otherwise)
{
    errno = tcp->error ? tcp->error : otherwise;
    tcp->error = 0;
    return errno ? -1 : 0;
}

static ssize_t tcp_receive(struct socket *socket, char *into, size_t size)
{
    struct tcp *tcp = tcp_of(socket);
    size_t count = MIN(size, tcp->received.length);
    if (!count)
        return tcp->fin_received ? 0 : take_error(tcp, tcp->failed ? 0 : EAGAIN);
    memcpy(into, tcp->received.data, count);
    buffer_consume(&tcp->received, count);
    poke(tcp->peer);
    return (ssize_t)count;
}

static ssize_t tcp_send(struct socket *socket, const struct slice *parts, size_t count)
{
    struct tcp *tcp = tcp_of(socket);
    const struct interface *interface = tcp->interface;
    if (tcp->failed || tcp->shut || host_halted(interface->host))
        return take_error(tcp, EPIPE);
    if (!room(tcp))
        return take_error(tcp, EAGAIN);
    size_t before = tcp->in_flight.length;
    for (size_t i = 0; i < count; i++) {
        if (parts[i].length)
            buffer_append(&tcp->in_flight, parts[i].data, MIN(parts[i].length, room(tcp)));
    }
    if (interface->hooks.sending)
        interface->hooks.sending(interface->hooks.context, slice_after(buffer_slice(&tcp->in_flight), before));
    tcp->sent_at = world_of(tcp)->now;
    transmit_soon(tcp);
    return (ssize_t)(tcp->in_flight.length - before);
}

static size_t tcp_unacknowledged(struct socket *socket)
{
    return tcp_of(socket)->in_flight.length;
}

static void tcp_shut(struct socket *socket)
{
    tcp_of(socket)->shut = true;
    transmit_soon(tcp_of(socket));
}

static void close_one(struct tcp *tcp, bool reset)
{
    tcp->closed = tcp->shut = true;
    tcp->resetting = reset || tcp->received.length;
    list_remove(&tcp->open);
    list_remove(&tcp->queued);
    transmit_soon(tcp);
}

static void tcp_close(struct socket *socket, bool reset)
{
    struct tcp *tcp = tcp_of(socket);
    list_for_each(waiting, &tcp->backlog, struct tcp, queued)
        close_one(waiting, true);
    close_one(tcp, reset);
}

static void free_lan(void *context)
{
    map_clear(&((struct lan *)context)->interfaces);
}

struct lan *lan_new(struct world *world)
{
    struct lan *lan = world_new(world, struct lan);
    lan->world = world;
    map_init(&lan->interfaces, &fixed_hash_seed);
    world_defer(world, free_lan, lan);
    return lan;
}

struct interface *interface_new(struct lan *lan, struct host *host, const char *ip, struct interface_hooks hooks)
{
    struct interface *interface = world_new(lan->world, struct interface);
    *interface = (struct interface){
        .driver = {tcp_listen, tcp_accept, tcp_connect, tcp_connected, tcp_watch, tcp_receive, tcp_send,
                   tcp_unacknowledged, tcp_shut, tcp_close},
        .lan = lan,
        .host = host,
        .ip = ip,
        .hooks = hooks,
    };
    map_insert(&lan->interfaces, &interface->node, ip);
    return interface;
}

void interface_remove(struct interface *interface)
{
    struct lan *lan = interface->lan;
    interface->removed = true;
    map_remove(&lan->interfaces, &interface->node);
}

struct socket_driver *interface_driver(struct interface *interface)
{
    return &interface->driver;
}

static void give_up_if_cut_off(void *context)
{
    struct tcp *tcp = context;
    instant since = tcp->peer->interface->cut_off;
    if (since && world_of(tcp)->now >= since + 2 * tcp->silence)
        time_out(tcp);
}

void interface_cut_off(struct interface *interface, bool cut_off)
{
    struct world *world = interface->lan->world;
    interface->cut_off = cut_off ? world->now : 0;
    /* Only keep-alive probes tell its peers. */
    list_for_each(tcp, &interface->open, struct tcp, open) {
        if (cut_off && tcp->peer && tcp->peer->silence)
            later(world->host, 2 * tcp->peer->silence, give_up_if_cut_off, tcp->peer);
    }
}

size_t interface_reset_connections(struct interface *interface)
{
    size_t count = 0;
    list_for_each(tcp, &interface->open, struct tcp, open) {
        if (tcp->peer && !tcp->failed) {
            fail(tcp, ECONNRESET);
            fail(tcp->peer, ECONNRESET);
            count++;
        }
    }
    return count;
}

size_t interface_open_sockets(const struct interface *interface)
{
    return interface->open.length;
}

struct host *tcp_peer_host(const struct socket *socket)
{
    return tcp_of(socket)->peer->interface->host;
}

instant tcp_peer_sent_at(const struct socket *socket)
{
    return tcp_of(socket)->peer->sent_at;
}
