#include "gateway/tenant.h"

#include "base/text.h"
#include "gateway/reporter.h"

/* Keeps a key that only passive requests use from being looked up for each of them. */
#define LINGER SECOND
/* The clocks are read at different moments, which is no reason to move a timer. */
#define TIMER_SLACK 10
/* After a 504 the key keeps its place for this long, for the client's next try. */
#define RETRY_GRACE (10 * SECOND)
/* While clients leave their new keys at once, a key is created only after its client has stayed for a moment. */
#define WARY_FOR SECOND
#define CREATE_DELAY_WHEN_WARY 100

static struct tenant_view view_of(const struct tenant *tenant, bool arriving)
{
    instant now = clock_wall(tenant->site->router->process);
    bool waiting = arriving || tenant->queue.count;
    return (struct tenant_view){
        .key = tenant->key,
        .pool = tenant->site->pool,
        .resource = tenant->resource,
        .pod = tenant->backend ? tenant->backend->pod : NULL,
        .now = now,
        .active_at = waiting || tenant->open ? now : tenant->active_at,
        .waiting = waiting,
        .flushing = tenant->site->router->flushing,
        .provisional = !waiting && tenant->resource && text_equal(tenant->provisional, tenant->resource->object.uid),
        .wanted_until = tenant->wanted_until,
    };
}

void tenant_adopt(struct tenant *tenant, const struct resource *resource)
{
    object_retain(resource);
    object_release(tenant->resource);
    tenant->resource = resource;
    if (resource && !tenant_is_unwanted(resource))
        tenant_stop_counting(tenant);
    if (resource && resource->abandoned)
        text_replace(&tenant->provisional, NULL);
}

static void unbind(struct tenant *tenant)
{
    /* A key skips Closing only when its instance has gone, which the cache of Pods may show later. */
    bool gone = (tenant->backend && !backend_exists(tenant->backend)) ||
                (tenant->resource && tenant->resource->status.phase == RESOURCE_PENDING);
    list_remove(&tenant->in_line);
    list_remove(&tenant->in_place);
    tenant->backend = NULL;
    list_for_each(ticket, &tenant->tickets, struct ticket, in_holder)
        ticket_revoke(ticket, gone);
}

static bool is_leaving(const struct tenant *tenant)
{
    return tenant->backend && tenant->backend->in_leaving.list;
}

/* On an instance that is leaving, sockets and streams end after the key's last plain request. */
static void dismiss_streams(struct tenant *tenant)
{
    if (!is_leaving(tenant) || tenant->open > tenant->streams)
        return;
    list_for_each(ticket, &tenant->tickets, struct ticket, in_holder) {
        if (ticket->stream)
            ticket_dismiss(ticket);
    }
}

void tenant_count_stream(struct tenant *tenant, const struct ticket *ticket)
{
    tenant->streams += !ticket->passive;
    dismiss_streams(tenant);
}

/* Follows the resource to its instance, and cuts the connections of a binding that has ended. */
static void follow_binding(struct tenant *tenant)
{
    const struct resource_status *status = tenant->resource ? &tenant->resource->status : NULL;
    bool bound = status && status->phase == RESOURCE_READY && status->instance_uid;
    struct site *site = tenant->site;
    struct backend *backend =
        bound ? map_get(&site->router->backends, status->instance_uid, struct backend, node) : NULL;
    if (backend && backend->site != site)
        backend = NULL;
    if (backend && backend == tenant->backend && status->epoch == tenant->epoch)
        return;
    unbind(tenant);
    if (bound)
        list_append(backend ? &backend->tenants : &site->unplaced, &tenant->in_place);
    if (!backend)
        return;
    tenant->backend = backend;
    tenant->epoch = status->epoch;
    stamp_set(&tenant->stamp, backend->pod, status->epoch);
}

void tenant_refuse_held(struct tenant *tenant, const struct refusal *refusal, uint64_t up_to)
{
    for (struct ticket *first; (first = heap_first(&tenant->queue, struct ticket, in_queue)) && first->number <= up_to;)
        ticket_refuse(first, refusal);
}

static bool is_acting(const struct tenant *tenant)
{
    return tenant->call || tenant->wait || tenant->in_writers.list;
}

/* Returns whether it has anything left to do. */
static bool advance(struct tenant *tenant)
{
    follow_binding(tenant);
    dismiss_streams(tenant);
    struct refusal refusal;
    struct tenant_view view = view_of(tenant, false);
    struct tenant_step step = tenant_decide(&view, &refusal);
    list_remove(&tenant->in_line);
    if (step.verdict == TENANT_REFUSE) {
        tenant_refuse_held(tenant, &refusal, UINT64_MAX);
    } else if (step.verdict == TENANT_FORWARD && tenant->queue.count) {
        list_append(&tenant->backend->line, &tenant->in_line);
        backend_serve(tenant->backend);
    }

    tenant_reconsider(tenant, &step, view.now);
    if (step.urgent_at > view.now && step.urgent_at != NEVER)
        timer_start_by(&tenant->timer, step.urgent_at - view.now);
    duration backoff = tenant->retry_at - clock_cached(tenant->site->router->process);
    if (step.action != TENANT_REST && backoff > 0)
        timer_start_by(&tenant->timer, backoff);
    else if (step.action != TENANT_REST && !is_acting(tenant))
        tenant_act(tenant, &step, view.now);
    else if (step.decide_again_at != NEVER)
        timer_start_by(&tenant->timer, step.decide_again_at - view.now);
    return step.action != TENANT_REST || step.decide_again_at != NEVER || is_acting(tenant) || tenant->queue.count ||
           tenant->tickets.length;
}

void tenant_review(struct tenant *tenant)
{
    if (!advance(tenant))
        timer_start_by(&tenant->timer, 0);
}

static void on_timer(struct timer *timer)
{
    struct tenant *tenant = container_of(timer, struct tenant, timer);
    if (!advance(tenant))
        tenant_free(tenant);
}

void tenant_observe(struct tenant *tenant, const struct resource *before, const struct resource *after)
{
    const struct resource *known = tenant->resource;
    /* The watch may still be on its way to a version that a renewal has returned. */
    if (known && after && version_compare(after->object.version, known->object.version) < 0 &&
        text_equal(after->object.uid, known->object.uid))
        return;
    if (known && !after && !text_equal(before->object.uid, known->object.uid))
        return;
    tenant_adopt(tenant, after);
    tenant_review(tenant);
}

static struct tenant *tenant_new(struct site *site, const char *key)
{
    struct router *router = site->router;
    const struct object *pool = &site->pool->object;
    struct tenant *tenant = memory_new(struct tenant);
    tenant->site = site;
    tenant->key = text_copy(key);
    tenant->resource_key = text_copy(object_key(pool->namespace, resource_name(pool->name, key).text).text);
    tenant->queue.before = ticket_came_first;
    timer_init(&tenant->timer, router->process, on_timer);
    map_insert(&site->tenants, &tenant->by_key, tenant->key);
    map_insert(&router->tenants, &tenant->by_resource, tenant->resource_key);
    tenant_adopt(tenant, informer_get(router->options.resources, tenant->resource_key));
    follow_binding(tenant);
    instant now = clock_cached(router->process);
    if (!tenant->resource && site->pool->keys.create_on_request && now - site->deserted_at < WARY_FOR)
        tenant->retry_at = now + CREATE_DELAY_WHEN_WARY;
    return tenant;
}

void tenant_free(struct tenant *tenant)
{
    unbind(tenant);
    tenant_stop_acting(tenant);
    timer_stop(&tenant->timer);
    map_remove(&tenant->site->tenants, &tenant->by_key);
    map_remove(&tenant->site->router->tenants, &tenant->by_resource);
    object_release(tenant->resource);
    stamp_destroy(&tenant->stamp);
    free(tenant->resource_key);
    free(tenant->provisional);
    free(tenant->key);
    free(tenant);
}

/* Makes sure that the timer comes in time for what a request that went through leaves to record. */
static void plan_record(struct tenant *tenant, const struct tenant_step *step, instant now)
{
    if (is_acting(tenant))
        return;
    duration delay = step->action == TENANT_REST ? step->decide_again_at - now : 0;
    if (!timer_active(&tenant->timer) ||
        tenant->timer.due > clock_cached(tenant->site->router->process) + delay + TIMER_SLACK)
        timer_start_by(&tenant->timer, delay);
}

static bool can_go_at_once(const struct tenant *tenant, const struct ticket *ticket, const struct tenant_view *view,
                           enum tenant_verdict verdict)
{
    const struct backend *backend = tenant->backend;
    if (!backend)
        return false;
    if (ticket->passive)
        return tenant_is_awake(view) && backend_reachable(backend);
    return verdict == TENANT_FORWARD && !tenant->queue.count && !backend->line.length && backend_has_room(backend);
}

void tenant_admit(struct site *site, const char *key, struct ticket *ticket)
{
    struct tenant *tenant = map_get(&site->tenants, key, struct tenant, by_key);
    if (!tenant)
        tenant = tenant_new(site, key);
    struct refusal refusal;
    struct tenant_view view = view_of(tenant, !ticket->passive);
    struct tenant_step step = tenant_decide(&view, &refusal);
    if (can_go_at_once(tenant, ticket, &view, step.verdict)) {
        ticket->tenant = tenant;
        ticket_grant(ticket, tenant->backend);
        if (!ticket->passive)
            plan_record(tenant, &step, view.now);
        return;
    }
    if (!ticket->passive && step.verdict == TENANT_REFUSE)
        ticket_refuse(ticket, &refusal);
    else if (ticket_hold(ticket, &tenant->queue))
        ticket->tenant = tenant;
    tenant_review(tenant);
}

void tenant_serve_next(struct tenant *tenant)
{
    /* It may have waited for room until its key came close to expiring. */
    struct refusal refusal;
    struct tenant_view view = view_of(tenant, false);
    bool forward = tenant_decide(&view, &refusal).verdict == TENANT_FORWARD;
    if (forward)
        ticket_grant(heap_first(&tenant->queue, struct ticket, in_queue), tenant->backend);
    else
        timer_start(&tenant->timer, 0);
    if (!forward || !tenant->queue.count)
        list_remove(&tenant->in_line);
}

static void note_unserved(struct tenant *tenant, const struct ticket *ticket)
{
    instant now = clock_cached(tenant->site->router->process);
    /* The same clock that the request's expiry was decided by. */
    if (clock_monotonic(tenant->site->router->process) >= ticket->hold_until)
        tenant->wanted_until = clock_wall(tenant->site->router->process) + RETRY_GRACE;
    else if (!tenant->resource || (tenant->provisional && !tenant->resource->status.epoch))
        tenant->site->deserted_at = now;
    if (!tenant->queue.count)
        timer_start_by(&tenant->timer, 0);
}

void tenant_left(struct tenant *tenant, const struct ticket *ticket, bool granted)
{
    if (!granted)
        note_unserved(tenant, ticket);
    if (!tenant->queue.count)
        list_remove(&tenant->in_line);
    if (!ticket->passive) {
        tenant->open -= granted;
        tenant->streams -= ticket->stream;
        tenant->active_at = clock_wall(tenant->site->router->process);
    }
    if (granted && !ticket->passive && !tenant->open && is_leaving(tenant))
        reporter_note(tenant->site->router->reporter, REPORT_SOON);
    if (granted && !ticket->stream)
        dismiss_streams(tenant);
    if (!timer_active(&tenant->timer))
        timer_start(&tenant->timer, ticket->passive ? LINGER : 0);
}
