#include "gateway/backend.h"

#include "base/random.h"
#include "base/text.h"
#include "gateway/reporter.h"
#include "gateway/tenant.h"
#include "informer/freshness.h"

#include <inttypes.h>

/* An app that is still starting is found within the longest rest. */
#define SHORTEST_REST 5
#define LONGEST_REST 50

void stamp_set(struct stamp *stamp, const struct pod *pod, int64_t epoch)
{
    stamp_destroy(stamp);
    buffer_printf(&stamp->request, "Berth-Instance-UID: %s\r\n", pod->object.uid);
    buffer_printf(&stamp->response, "Berth-Instance: %s\r\n", pod->object.name);
    if (!epoch)
        return;
    buffer_printf(&stamp->request, "Berth-Epoch: %" PRId64 "\r\n", epoch);
    buffer_printf(&stamp->response, "Berth-Epoch: %" PRId64 "\r\n", epoch);
}

void stamp_destroy(struct stamp *stamp)
{
    buffer_free(&stamp->request);
    buffer_free(&stamp->response);
}

bool backend_exists(const struct backend *backend)
{
    return backend->address.any.sa_family && !backend->outdated;
}

bool backend_reachable(const struct backend *backend)
{
    return backend_exists(backend) && !backend->trial && !timer_active(&backend->rest) &&
           !crash_watch_in_doubt(&backend->crash_watch);
}

bool backend_has_room(const struct backend *backend)
{
    int limit = backend->site->pool->gateway.max_concurrency;
    return backend_reachable(backend) && (!limit || backend->load < limit);
}

void backend_rank(struct backend *backend)
{
    struct site *site = backend->site;
    if (site->pool->keys.present)
        return;
    if (backend->in_site.list && backend_reachable(backend) && pod_takes_requests(backend->pod))
        heap_put(&site->available, &backend->in_available);
    else
        heap_remove(&site->available, &backend->in_available);
}

static struct tenant *longest_waiting(const struct backend *backend)
{
    struct tenant *first = NULL;
    list_for_each(tenant, &backend->line, struct tenant, in_line) {
        if (!first || ticket_came_first(tenant->queue.nodes[0], first->queue.nodes[0]))
            first = tenant;
    }
    return first;
}

void backend_serve(struct backend *backend)
{
    backend_rank(backend);
    site_serve(backend->site);
    while (backend->line.length && backend_has_room(backend))
        tenant_serve_next(longest_waiting(backend));
}

static void on_rested(struct timer *timer)
{
    backend_serve(container_of(timer, struct backend, rest));
}

void backend_add(struct site *site, const struct pod *pod)
{
    struct backend *backend = memory_new(struct backend);
    backend->site = site;
    backend->uid = text_copy(pod->object.uid);
    timer_init(&backend->rest, site->router->process, on_rested);
    backend_init_health(backend);
    dialer_init(&backend->dialer, site->router->loop);
    if (!site->pool->keys.present)
        stamp_set(&backend->stamp, pod, 0);
    map_insert(&site->router->backends, &backend->node, backend->uid);
    list_append(&site->backends, &backend->in_site);
    backend_update(backend, pod);
}

/* Whether what listened at the first one's address may be gone from it in the second. */
static bool has_moved(const struct pod *before, const struct pod *after, const struct pool *pool)
{
    return !text_equal(before->ip, after->ip) || before->stopped != after->stopped || app_differs(before, after, pool);
}

void backend_update(struct backend *backend, const struct pod *pod)
{
    bool moved = !backend->pod || has_moved(backend->pod, pod, backend->site->pool);
    bool leaving = pod_is_leaving(pod);
    /* A key goes by the containers that it was constructed in, which need not be the app as the Pool has it now. */
    bool concerns_keys = moved || leaving != pod_is_leaving(backend->pod) || pod->restarts != backend->pod->restarts;
    object_retain(pod);
    object_release(backend->pod);
    backend->pod = pod;
    backend->outdated &= !moved;

    int old_port = address_port(&backend->address);
    if (!pod->ip || pod->stopped || !address_from_ip(pod->ip, pod_port(pod, backend->site->pool), &backend->address))
        memset(&backend->address, 0, sizeof backend->address);
    if (moved || old_port != address_port(&backend->address))
        backend_reset_health(backend);
    if (moved || leaving || old_port != address_port(&backend->address))
        upstream_clear_shelf(&backend->shelf);
    if (leaving)
        list_append(&backend->site->router->leaving, &backend->in_leaving);
    else
        list_remove(&backend->in_leaving);

    if (concerns_keys) {
        list_for_each(tenant, &backend->tenants, struct tenant, in_place)
            tenant_review(tenant);
    }
    backend_serve(backend);
}

void backend_free(struct backend *backend)
{
    if (!backend)
        return;
    map_remove(&backend->site->router->backends, &backend->node);
    list_remove(&backend->in_site);
    backend->outdated = true;
    backend_reset_health(backend);
    list_for_each(ticket, &backend->tickets, struct ticket, in_holder)
        ticket_revoke(ticket, true);
    list_for_each(tenant, &backend->tenants, struct tenant, in_place)
        tenant_review(tenant);
    list_remove(&backend->in_leaving);
    upstream_clear_shelf(&backend->shelf);
    timer_stop(&backend->rest);
    kube_call_cancel(backend->confirmation);
    freshness_cancel(backend->catch_up);
    stamp_destroy(&backend->stamp);
    object_release(backend->pod);
    free(backend->uid);
    free(backend);
}

void backend_enter(struct backend *backend, const struct ticket *ticket)
{
    if (backend->failures)
        backend->trial = ticket;
    backend->last_ticket = ticket->number;
    if (!ticket->passive && ++backend->load == 1 && backend->in_leaving.list)
        reporter_note(backend->site->router->reporter, REPORT_SOON);
    backend_rank(backend);
}

void backend_leave(struct backend *backend, const struct ticket *ticket)
{
    if (backend->trial == ticket)
        backend->trial = NULL;
    if (!ticket->passive && --backend->load == 0 && backend->in_leaving.list)
        reporter_note(backend->site->router->reporter, REPORT_SOON);
    backend_serve(backend);
}

void backend_connected(struct backend *backend)
{
    backend->listened = true;
    if (!backend->failures)
        return;
    backend->failures = 0;
    backend->trial = NULL;
    timer_stop(&backend->rest);
    backend_serve(backend);
}

static void on_caught_up(void *context, const char *failure)
{
    struct backend *backend = context;
    backend->catch_up = NULL;
    if (failure)
        router_warn(backend->site->router, "the cache of Pods is late", failure);
}

static void on_confirmation(void *context, const struct kube_response *response)
{
    struct backend *backend = context;
    backend->confirmation = NULL;
    AUTO_JSON cJSON *json = response->outcome == KUBE_OK ? json_parse(response->body) : NULL;
    const struct pod *pod = json ? (const struct pod *)object_decode(&pod_type, json) : NULL;
    const struct pod *cached = backend->pod;
    if (pod && version_compare(pod->object.version, cached->object.version) > 0)
        backend->outdated = !text_equal(pod->object.uid, backend->uid) || has_moved(cached, pod, backend->site->pool);
    else if (response->outcome == KUBE_NOT_FOUND)
        backend->outdated = true;
    else if (!pod)
        router_warn(backend->site->router, "cannot confirm a pod that refuses connections", response->message);
    object_release(pod);
    /* The address may be another pod's by now, so it is not even probed. */
    if (backend->outdated)
        backend_reset_health(backend);
    /* Waiting for the cache is what makes a stalled watch catch up. */
    if (backend->outdated && !backend->catch_up)
        backend->catch_up = freshness_wait_change(backend->site->router->options.pods, &cached->object,
                                                  FRESHNESS_DEADLINE, on_caught_up, backend);
    backend_serve(backend);
}

void backend_refused(struct backend *backend)
{
    if (timer_active(&backend->rest))
        return;
    timer_start(&backend->rest,
                random_backoff(backend->site->router->process, ++backend->failures, SHORTEST_REST, LONGEST_REST));
    upstream_clear_shelf(&backend->shelf);
    dialer_dismiss(&backend->dialer);
    backend_rank(backend);
    if (backend->failures > 1 || backend->confirmation)
        return;
    const struct kube_request request = {
        .verb = KUBE_GET,
        .type = &pod_type,
        .namespace = backend->pod->object.namespace,
        .name = backend->pod->object.name,
        .pool = backend->site->pool->object.name,
    };
    backend->confirmation = kube_send(backend->site->router->options.client, &request, on_confirmation, backend);
}
