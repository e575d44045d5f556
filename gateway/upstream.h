/* Connections to instances, and keeping them between requests. */
#pragma once

#include "base/address.h"
#include "base/list.h"
#include "gateway/wire.h"

#define UPSTREAM_IDLE_TIMEOUT (15 * SECOND)

struct upstreams {
    struct loop *loop;
    struct list idle; /* oldest first */
    struct timer expiry;
    size_t count, limit;                 /* at the limit, an idle one makes way for a new one */
    void (*dropped)(struct list *shelf); /* the instance has closed an idle connection */
};

struct upstream {
    struct wire wire;
    struct upstreams *upstreams;
    struct list_node in_all, in_shelf;
    void (*changed)(void *user); /* set by whoever takes it */
    void *user;
};

void upstreams_init(struct upstreams *upstreams, struct loop *loop, size_t limit, void (*dropped)(struct list *shelf));
/* Closes the connection that has been idle for longest, if there is one. */
bool upstreams_shed(struct upstreams *upstreams);

/* NULL and errno if there is no socket to be had. Any other failure shows as a broken wire that has sent nothing. */
struct upstream *upstream_connect(struct upstreams *upstreams, const union address *address);
/* A shelf holds the idle connections to one instance. Takes the newest, unless it has been idle beyond `max_idle`. */
struct upstream *upstream_take(struct list *shelf, duration max_idle);
void upstream_shelve(struct upstream *upstream, struct list *shelf);
void upstream_clear_shelf(struct list *shelf);
/* Takes NULL. */
void upstream_close(struct upstream *upstream);
