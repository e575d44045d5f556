/*
 * The gateway's view of the cluster: which instance may take which request now.
 *
 *     router ─► site (a Pool) ─► backend (a Pod) ◄─ tenant (a key) ◄─ ticket (a request)
 *
 * A site is made by its pool's first request and follows the caches from then on. Nothing here touches a client's
 * connection: a ticket's owner is only told to look at it.
 */
#pragma once

#include "api/pool.h"
#include "gateway/gateway.h"
#include "gateway/token.h"
#include "gateway/upstream.h"

struct reporter;
struct site;

struct router {
    struct gateway_options options;
    struct process *process;
    struct loop *loop;
    struct reporter *reporter;
    struct map sites;    /* by namespace/name */
    struct map backends; /* by the Pod's UID */
    struct map tenants;  /* by the KeyedResource's namespace/name */
    struct list leaving; /* backends whose pods drain or terminate */
    struct informer_index *pods_by_pool, *pending_by_pool;
    struct informer_subscription pool_changes, pod_changes, resource_changes;
    struct upstreams upstreams;
    struct token_cache tokens;
    uint64_t tickets_issued;
    size_t connection_limit;
    instant warned_at;
    bool flushing; /* all activity is recorded at once */
};

void router_init(struct router *router, const struct gateway_options *options, size_t connection_limit);
/* Every ticket must have been closed. */
void router_destroy(struct router *router);
/* NULL unless the cache holds this pool with a gateway. `*invalid` is set to why, if the Pool does not decode. */
struct site *router_site(struct router *router, const char *pool_key, const char **invalid);
/* Records all activity now. It is done when router_flushed says so. */
void router_flush(struct router *router);
bool router_flushed(const struct router *router);
/* Logs at most one line in ten seconds, since an outage fails every key alike. */
void router_warn(struct router *router, const char *message, const char *error);
