/*
 * One TCP connection. It holds memory only for bytes that could not be dealt with at once.
 *
 * All wires read into one shared buffer, and keep what their owner leaves in `input`. A send goes to the kernel first,
 * and only the rest is kept. The owner bounds both: it sets `paused` while it cannot use more input, and sends nothing
 * big while output is waiting. `changed` runs from the loop, never from inside these functions.
 */
#pragma once

#include "base/buffer.h"
#include "base/loop.h"

#define WIRE_READ_SIZE ((size_t)64 * 1024)
#define WIRE_MAX_PARTS 4
/* While all wires together hold more than this, each reads only a little at a time. */
#define WIRE_BUDGET ((size_t)64 * 1024 * 1024)
#define WIRE_CONGESTED_READ_SIZE ((size_t)4 * 1024)

struct wire {
    uv_poll_t poll;
    struct process *process;
    void (*changed)(struct wire *wire);
    struct slice input; /* the owner takes from its front */
    struct buffer backlog, output;
    uint64_t sent; /* bytes that the kernel has taken */
    size_t kept;   /* by the owner on its behalf, which counts toward the budget too */
    size_t charged;
    instant moved_at; /* in either direction */
    instant sent_at;  /* when output last moved, or began to wait */
    int descriptor;
    int watched;
    bool paused;      /* the owner's; takes effect with wire_update */
    bool peer_closed; /* it will send no more, though some of what it sent may be unread */
    bool ended;       /* nothing follows `input` */
    bool broken;      /* nothing more can be sent */
    bool reset;       /* the connection did not end in good order */
    bool refused;     /* nothing listened at the address */
    bool parked, deaf, shut;
};

/* Takes over a non-blocking socket, which may still be connecting. On failure it closes the socket. */
bool wire_open(struct wire *wire, struct loop *loop, int descriptor, void (*changed)(struct wire *wire));
/* Closes the socket at once. The wire's memory must last until `closed` runs. */
void wire_close(struct wire *wire, uv_close_cb closed);
/* Makes the coming close a reset, so that the peer cannot take it for the end of a message. */
void wire_spoil(struct wire *wire);
void wire_send(struct wire *wire, const struct slice *parts, size_t count);
/* Ends the sending direction, once and only if no output is waiting. */
void wire_shut(struct wire *wire);
/* Call it after taking input, sending or pausing outside the wire's own callback. */
void wire_update(struct wire *wire);
/* Whether its handshake is complete, and it has not been reset. */
bool wire_connected(const struct wire *wire);
/* Whether the budget is spent. */
bool wire_congested(void);
/* How many of the bytes sent the peer has acknowledged. */
uint64_t wire_delivered(const struct wire *wire);
/* Whether a failure to make a socket is one that closing another can cure. */
bool wire_ran_out(int error_number);
/* Has the kernel look for a peer that vanished without a word. Accepted sockets inherit it. */
void wire_keep_alive(int descriptor);
