#include "gateway/site.h"

#include "base/random.h"
#include "base/text.h"
#include "gateway/reporter.h"
#include "gateway/tenant.h"

/* Which request tries a suspect is left to chance, or a bad one that comes at intervals could be it every time. */
#define TRIAL_ODDS 4

/* Equally loaded instances take turns. */
static bool less_loaded(const struct heap_node *a, const struct heap_node *b)
{
    const struct backend *first = container_of(a, struct backend, in_available);
    const struct backend *second = container_of(b, struct backend, in_available);
    if (first->in_suspects.list != second->in_suspects.list)
        return !first->in_suspects.list;
    return first->load != second->load ? first->load < second->load : first->last_ticket < second->last_ticket;
}

static void read_keys(struct site *site)
{
    struct error error;
    keyring_free(site->keyring);
    site->keyring = NULL;
    text_replace(&site->invalid, NULL);
    if (!site->pool->gateway.token_auth)
        return;
    site->keyring = keyring_new(site->pool->gateway.public_keys, site->key, &error);
    if (!site->keyring)
        text_replace(&site->invalid, error.message);
}

static void visit_pod(void *site, const void *pod)
{
    site_add_pod(site, pod);
}

struct site *site_new(struct router *router, const struct pool *pool)
{
    struct site *site = memory_new(struct site);
    site->router = router;
    site->key = text_copy(pool->object.key);
    site->pool = object_retain(pool);
    site->available.before = less_loaded;
    site->queue.before = ticket_came_first;
    map_init(&site->tenants, &router->process->hash_seed);
    meter_init(&site->meter, router->process, &pool->object);
    read_keys(site);
    map_insert(&router->sites, &site->node, site->key);
    informer_index_each(router->pods_by_pool, site->key, visit_pod, site);
    return site;
}

void site_update(struct site *site, const struct pool *pool)
{
    if (pool->object.error) {
        text_replace(&site->invalid, pool->object.error);
        return;
    }
    bool respecified = pool->object.generation != site->pool->object.generation;
    object_release(site->pool);
    site->pool = object_retain(pool);
    if (!respecified)
        return;
    read_keys(site);
    list_for_each(backend, &site->backends, struct backend, in_site)
        backend_update(backend, backend->pod);
    map_for_each(tenant, &site->tenants, struct tenant, by_key)
        tenant_review(tenant);
}

void site_free(struct site *site)
{
    struct refusal refusal;
    refusal_set(&refusal, REFUSAL_NO_SUCH_POOL, "the pool %s has been deleted, or its gateway changed", site->key);
    /* The held ones go first, so that none is granted the room that a cut one leaves. */
    list_for_each(ticket, &site->tickets, struct ticket, in_site) {
        if (ticket->state == TICKET_HELD)
            ticket_refuse(ticket, &refusal);
    }
    list_for_each(ticket, &site->tickets, struct ticket, in_site) {
        if (ticket->state == TICKET_GRANTED)
            ticket_revoke(ticket, false);
        list_remove(&ticket->in_site);
        ticket->site = NULL;
    }
    map_for_each(tenant, &site->tenants, struct tenant, by_key)
        tenant_free(tenant);
    list_for_each(backend, &site->backends, struct backend, in_site)
        backend_free(backend);
    map_remove(&site->router->sites, &site->node);
    meter_destroy(&site->meter);
    keyring_free(site->keyring);
    object_release(site->pool);
    free(site->invalid);
    free(site->key);
    free(site);
}

void site_add_pod(struct site *site, const struct pod *pod)
{
    if (!pod_is_instance_of(pod, site->pool) || map_find(&site->router->backends, pod->object.uid))
        return;
    backend_add(site, pod);
    list_for_each(tenant, &site->unplaced, struct tenant, in_place) {
        if (text_equal(tenant->resource->status.instance_uid, pod->object.uid))
            tenant_review(tenant);
    }
}

static struct backend *least_loaded(const struct site *site)
{
    return heap_first(&site->available, struct backend, in_available);
}

bool site_has_other(const struct site *site, const struct backend *backend)
{
    return site->available.count > (backend->in_available.position ? 1U : 0U);
}

static struct backend *second_least_loaded(struct site *site, struct backend *first)
{
    heap_remove(&site->available, &first->in_available);
    struct backend *second = least_loaded(site);
    heap_put(&site->available, &first->in_available);
    return second;
}

static struct backend *take_trial(const struct site *site, bool needed)
{
    list_for_each(suspect, &site->suspects, struct backend, in_suspects) {
        if (timer_active(&suspect->passed_over) || !suspect->in_available.position || !backend_has_room(suspect))
            continue;
        if (!needed && random_number(site->router->process) % TRIAL_ODDS)
            return NULL;
        backend_pass_over(suspect);
        return suspect;
    }
    return NULL;
}

/* NULL if the ticket has to wait. */
static struct backend *choose(struct site *site, const struct ticket *ticket)
{
    struct backend *best = least_loaded(site);
    if (!best)
        return NULL;
    struct backend *other = ticket->failed_at == best ? second_least_loaded(site, best) : NULL;
    if (ticket->passive)
        return other ? other : best;
    if (site->suspects.length && !best->in_suspects.list && !ticket->failed_at)
        other = take_trial(site, !backend_has_room(best));
    return other && backend_has_room(other) ? other : backend_has_room(best) ? best : NULL;
}

void site_admit(struct site *site, struct ticket *ticket)
{
    struct backend *backend = ticket->passive || !site->queue.count ? choose(site, ticket) : NULL;
    if (backend)
        ticket_grant(ticket, backend);
    else if (ticket_hold(ticket, &site->queue) && site->held == 1)
        reporter_note(site->router->reporter, REPORT_AT_ONCE);
}

void site_serve(struct site *site)
{
    for (struct ticket *first; (first = heap_first(&site->queue, struct ticket, in_queue));) {
        struct backend *backend = choose(site, first);
        if (!backend)
            return;
        ticket_grant(first, backend);
    }
}

void site_touch(struct site *site)
{
    if (site->unreported)
        return;
    site->unreported = true;
    if (!site->since)
        site->since = clock_wall(site->router->process);
    reporter_note(site->router->reporter, site->pool->keys.present ? REPORT_AT_LEISURE : REPORT_SOON);
}
