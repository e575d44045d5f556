/*
 * The simulated network, behind net/socket.h. It behaves as Linux does for refusals, resets, half-closes, full windows
 * and silent peers. Bytes take up to 2 ms and may arrive in pieces. The kernel goes on while its process is frozen.
 *
 * Left out: limits on listen queues and descriptors, and the time that an acknowledgement takes.
 */
#pragma once

#include "net/socket.h"
#include "test/sim/core/host.h"

struct lan;
struct interface;

/* Each may be NULL. */
struct interface_hooks {
    void (*sending)(void *context, struct slice bytes);
    /* Another host's connection was accepted or refused. */
    void (*dialled)(void *context, struct host *by, bool accepted);
    void *context;
};

struct lan *lan_new(struct world *world);
/* Its sockets' callbacks run on the host. The address must be free. */
struct interface *interface_new(struct lan *lan, struct host *host, const char *ip, struct interface_hooks hooks);
/* Frees the address. */
void interface_remove(struct interface *interface);
struct socket_driver *interface_driver(struct interface *interface);
/* Packets to and from it wait while it is cut off. */
void interface_cut_off(struct interface *interface, bool cut_off);
/* Resets both ends of each of its connections, as a firewall might. Returns how many there were. */
size_t interface_reset_connections(struct interface *interface);
/* Those that their owner has not closed, listeners included. */
size_t interface_open_sockets(const struct interface *interface);

/* Who is at the other end, and when it last sent. */
struct host *tcp_peer_host(const struct socket *socket);
instant tcp_peer_sent_at(const struct socket *socket);
