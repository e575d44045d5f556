/*
 * One client's connection: it takes requests one at a time, and keeps every deadline.
 *
 * Any event on it, on its upstream or on its ticket leads to client_advance, which moves whatever can move.
 */
#pragma once

#include "gateway/rewrite.h"
#include "gateway/server.h"

struct exchange;
struct freshness_wait;

/* What is known of the request that is arriving. */
struct intake {
    size_t scanned;
    instant began_at;              /* monotonic; 0 before its first byte */
    struct freshness_wait *lookup; /* for a pool that the cache does not hold */
    bool looked_up, lookup_failed;
    bool awaits_chunk;
};

enum client_phase {
    CLIENT_OPEN,
    CLIENT_CLOSING,   /* sends what is left */
    CLIENT_LINGERING, /* discards input for a moment, so that a reset does not overtake the answer */
};

struct client {
    struct wire wire;
    struct list_node node;
    struct server *server;
    struct timer timer;
    struct exchange *exchange;
    struct intake intake;
    enum client_phase phase;
    instant idle_since;
    uint64_t delivered; /* as of the last check for a stall */
    bool used;          /* it has had a request */
    bool probed;        /* the first byte of the next answer has been sent */
    bool said_all;      /* it has promised to send nothing more */
    struct ip_text ip;
};

void client_open(struct server *server, int descriptor, const union address *peer);
/* May close the client, whose memory lasts until the loop next runs. */
void client_advance(struct client *client);
/* Advances it soon, from a clean stack. */
void client_wake(struct client *client);
void client_close(struct client *client);

/* Sends parts of which the first begins a response. */
void client_send_head(struct client *client, struct slice *parts, size_t count);
/* Tells a client that has only stopped sending from one that has gone: the second answers with a reset. */
void client_probe(struct client *client);
/* Answers /readyz. */
void client_tell_readiness(struct client *client, struct recipient recipient);
/* Sends Berth's own answer, and returns its outcome. */
struct outcome client_refuse(struct client *client, const struct refusal *refusal, struct recipient recipient);
