#include "gateway/ticket.h"

#include "gateway/tenant.h"

bool ticket_came_first(const struct heap_node *a, const struct heap_node *b)
{
    return container_of(a, struct ticket, in_queue)->number < container_of(b, struct ticket, in_queue)->number;
}

static void on_turn(struct dial *dial)
{
    struct ticket *ticket = container_of(dial, struct ticket, dial);
    ticket->changed(ticket);
}

void ticket_open(struct ticket *ticket, struct site *site, bool passive)
{
    *ticket = (struct ticket){
        .passive = passive,
        .site = site,
        .dial.resume = on_turn,
        .number = ++site->router->tickets_issued,
        .hold_until = clock_cached(site->router->process) + site->pool->gateway.hold_timeout,
    };
    list_append(&site->tickets, &ticket->in_site);
}

static void leave_queue(struct ticket *ticket)
{
    heap_remove(ticket->queue, &ticket->in_queue);
    ticket->queue = NULL;
    ticket->site->held--;
    site_touch(ticket->site);
}

/* Gives back whatever it has. */
static void loosen(struct ticket *ticket)
{
    struct backend *backend = ticket->backend;
    struct tenant *tenant = ticket->tenant;
    if (ticket->queue)
        leave_queue(ticket);
    dial_end(&ticket->dial);
    list_remove(&ticket->in_holder);
    ticket->state = TICKET_LOOSE;
    ticket->backend = NULL;
    ticket->stamp = NULL;
    ticket->tenant = NULL;
    if (tenant)
        tenant_left(tenant, ticket, backend != NULL);
    if (!backend)
        return;
    if (!ticket->passive) {
        ticket->site->in_flight--;
        site_touch(ticket->site);
    }
    backend_leave(backend, ticket);
}

static void announce(struct ticket *ticket, enum ticket_state state)
{
    ticket->state = state;
    if (ticket->changed)
        ticket->changed(ticket);
}

void ticket_refuse(struct ticket *ticket, const struct refusal *refusal)
{
    loosen(ticket);
    ticket->refusal = memory_resize(ticket->refusal, sizeof *refusal);
    *ticket->refusal = *refusal;
    announce(ticket, TICKET_REFUSED);
}

void ticket_revoke(struct ticket *ticket, bool instance_gone)
{
    loosen(ticket);
    ticket->instance_gone = instance_gone;
    announce(ticket, TICKET_REVOKED);
}

void ticket_dismiss(struct ticket *ticket)
{
    if (ticket->dismissed)
        return;
    ticket->dismissed = true;
    announce(ticket, TICKET_GRANTED);
}

void ticket_mark_stream(struct ticket *ticket)
{
    ticket->stream = true;
    if (ticket->tenant)
        tenant_count_stream(ticket->tenant, ticket);
}

bool ticket_hold(struct ticket *ticket, struct heap *queue)
{
    struct site *site = ticket->site;
    if (ticket->passive || (!ticket->was_held && site->held >= site->pool->gateway.max_held)) {
        struct refusal refusal;
        if (ticket->passive)
            refusal_set(&refusal, REFUSAL_ASLEEP, "nothing is awake to answer, and a passive path wakes nothing");
        else
            refusal_set(&refusal, REFUSAL_TOO_MANY_HELD, "%d requests already wait for this pool", site->held);
        ticket_refuse(ticket, &refusal);
        return false;
    }
    if (!ticket->was_held)
        ticket->state_since = clock_seconds(site->router->process);
    ticket->state = TICKET_HELD;
    ticket->was_held = true;
    ticket->queue = queue;
    heap_put(queue, &ticket->in_queue);
    site->held++;
    site_touch(site);
    return true;
}

void ticket_grant(struct ticket *ticket, struct backend *backend)
{
    struct site *site = ticket->site;
    struct tenant *tenant = ticket->tenant;
    double now = clock_seconds(site->router->process);
    if (ticket->queue) {
        leave_queue(ticket);
        if (!ticket->was_granted)
            series_observe(site->meter.holds, now - ticket->state_since);
    }
    ticket->state_since = now;
    ticket->was_granted = true;
    ticket->backend = backend;
    ticket->stamp = tenant ? &tenant->stamp : &backend->stamp;
    list_append(tenant ? &tenant->tickets : &backend->tickets, &ticket->in_holder);
    if (!ticket->passive) {
        site->in_flight++;
        site_touch(site);
        if (tenant)
            tenant->open++;
    }
    backend_enter(backend, ticket);
    announce(ticket, TICKET_GRANTED);
}

/* The last tenth of the connections is kept for the other pools. */
static bool crowds_others_out(const struct site *site)
{
    const struct router *router = site->router;
    return site->tickets.length > router->connection_limit - router->connection_limit / 10 &&
           informer_count(router->options.pools) > 1;
}

void ticket_request(struct ticket *ticket, const char *key)
{
    struct refusal refusal;
    struct site *site = ticket->site;
    loosen(ticket);
    if (!site) {
        refusal_set(&refusal, REFUSAL_NO_SUCH_POOL, "the pool has been deleted, or its gateway changed");
        ticket_refuse(ticket, &refusal);
    } else if (!ticket->was_granted && crowds_others_out(site)) {
        refusal_set(&refusal, REFUSAL_TOO_MANY_REQUESTS, "this pool has all of its share of the gateway's connections");
        ticket_refuse(ticket, &refusal);
    } else if (site->pool->keys.present) {
        tenant_admit(site, key, ticket);
    } else {
        site_admit(site, ticket);
    }
}

static const char *describe_backend(const struct backend *backend)
{
    if (crash_watch_in_doubt(&backend->crash_watch))
        return "the instance stopped accepting connections, and its app may have restarted";
    if (backend->failures)
        return "the instance does not accept connections on the pool's port";
    return backend_reachable(backend) ? "the instance is at maxConcurrency" : NULL;
}

static const char *describe_backends(const struct site *site)
{
    if (site->available.count)
        return site->suspects.length ? "every instance is at maxConcurrency or fails its connections"
                                     : "every instance is at maxConcurrency";
    list_for_each(backend, &site->backends, struct backend, in_site) {
        if (backend->failures && pod_takes_requests(backend->pod))
            return describe_backend(backend);
    }
    return NULL;
}

void ticket_expire(struct ticket *ticket)
{
    const struct site *site = ticket->site;
    const struct tenant *tenant = ticket->tenant;
    const struct condition *ready = &site->pool->status.ready;
    const char *why = NULL;
    if (ticket->state == TICKET_GRANTED)
        why = "the instance does not accept connections in time";
    else if (!tenant)
        why = describe_backends(site);
    else if (tenant->backend && tenant->backend->in_leaving.list)
        why = "the key's instance is leaving, and the key has not moved yet";
    else if (tenant->backend && tenant->in_line.list)
        why = describe_backend(tenant->backend);
    if (tenant && tenant->resource && tenant->resource->status.ready.present)
        ready = &tenant->resource->status.ready;

    struct refusal refusal;
    const char *limit = "holdTimeout passed";
    if (!why && tenant && tenant_awaits_api(tenant))
        refusal_set(&refusal, REFUSAL_API_UNAVAILABLE, "%s: the Kubernetes API does not answer", limit);
    else if (!why && ready->present && !ready->holds)
        refusal_set(&refusal, REFUSAL_HOLD_TIMEOUT, "%s: %s: %s", limit, ready->reason, ready->message);
    else
        refusal_set(&refusal, REFUSAL_HOLD_TIMEOUT, "%s: %s", limit, why ? why : "no instance became ready");
    ticket_refuse(ticket, &refusal);
}

static void add_to_totals(struct site *site, double seconds, bool stream)
{
    site->totals.finished++;
    if (stream)
        return;
    site->totals.timed++;
    site->totals.duration_sum += seconds;
    site->totals.duration_squares += seconds * seconds;
    series_observe(site->meter.durations, seconds);
}

void ticket_close(struct ticket *ticket, const struct outcome *outcome)
{
    struct site *site = ticket->site;
    if (site && ticket->state == TICKET_GRANTED && !ticket->passive)
        add_to_totals(site, clock_seconds(site->router->process) - ticket->state_since, outcome->stream);
    if (site)
        meter_count(&site->meter, outcome);
    loosen(ticket);
    list_remove(&ticket->in_site);
    free(ticket->refusal);
    ticket->refusal = NULL;
    ticket->site = NULL;
}
