/* A tenant's calls to the API server: creating, renewing or abandoning its resource, and confirming that it has none.
 */
#include "gateway/tenant.h"

#include "base/random.h"
#include "base/text.h"
#include "informer/freshness.h"

/* Per pool, so that a flood of new keys in one does not queue ahead of another's. */
#define MAX_WRITES 48
/* The rest are kept for writes that someone waits for. */
#define MAX_ROUTINE_WRITES 32
#define OVERDUE 500

static struct informer *resources_of(const struct tenant *tenant)
{
    return tenant->site->router->options.resources;
}

void tenant_stop_counting(struct tenant *tenant)
{
    tenant->site->creating -= tenant->creating;
    tenant->creating = false;
}

static void set_deserted(struct tenant *tenant, bool deserted)
{
    tenant->site->deserted += deserted - tenant->deserted;
    tenant->deserted = deserted;
}

static void forget_call(struct tenant *tenant)
{
    tenant->site->writing_routine -= tenant->routine;
    tenant->site->writing--;
    tenant->call = NULL;
    object_release(tenant->basis);
    tenant->basis = NULL;
}

static void cancel_call(struct tenant *tenant)
{
    kube_call_cancel(tenant->call);
    if (tenant->call)
        forget_call(tenant);
}

void tenant_stop_acting(struct tenant *tenant)
{
    cancel_call(tenant);
    set_deserted(tenant, false);
    freshness_cancel(tenant->wait);
    list_remove(&tenant->in_writers);
    tenant_stop_counting(tenant);
}

bool tenant_awaits_api(const struct tenant *tenant)
{
    return tenant->call &&
           (tenant->failures || clock_cached(tenant->site->router->process) - tenant->called_at > OVERDUE);
}

static bool has_room(const struct site *site, bool routine)
{
    return site->writing < MAX_WRITES && (!routine || site->writing_routine < MAX_ROUTINE_WRITES);
}

/* A key that is about to close under its users goes before a new one, and that before housekeeping. */
static struct tenant *next_writer(struct site *site)
{
    /* Or a flood would create keys faster than it gives them up. */
    bool tidy_first = site->deserted > MAX_WRITES || !site->waking.length;
    struct list *line = site->expiring.length                                        ? &site->expiring
                        : tidy_first && site->routine.length && has_room(site, true) ? &site->routine
                                                                                     : &site->waking;
    return has_room(site, false) ? list_first(line, struct tenant, in_writers) : NULL;
}

static void pass_turn(struct site *site)
{
    for (struct tenant *next; (next = next_writer(site));) {
        list_remove(&next->in_writers);
        tenant_stop_counting(next);
        tenant_review(next);
    }
}

/* Whether or not the cache caught up, deciding again is safe: every write is conditional. */
static void on_caught_up(void *context, const char *failure)
{
    struct tenant *tenant = context;
    tenant->wait = NULL;
    tenant_stop_counting(tenant);
    if (failure)
        router_warn(tenant->site->router, "the cache of KeyedResources is late", failure);
    tenant_review(tenant);
}

/* The server's words can name accounts and addresses, so a client gets them only for its own namespace's quota. */
static void fail(struct tenant *tenant, const struct kube_response *response)
{
    struct router *router = tenant->site->router;
    router_warn(router, "cannot write a KeyedResource", response->message);
    tenant_stop_counting(tenant);
    tenant->retry_at = clock_cached(router->process) + random_backoff(router->process, ++tenant->failures, 100, SECOND);

    struct refusal refusal;
    const char *quota = response->outcome == KUBE_FORBIDDEN ? strstr(response->message, "exceeded quota") : NULL;
    refusal_set(&refusal, REFUSAL_API_UNAVAILABLE, "cannot record the key: %s",
                quota                                   ? quota
                : response->outcome == KUBE_UNAVAILABLE ? "the Kubernetes API does not answer"
                                                        : "the Kubernetes API refuses; the gateway's log says why");
    tenant_review(tenant);
    if (!tenant->in_line.list)
        tenant_refuse_held(tenant, &refusal, UINT64_MAX);
    /* Activity that is older than the idle timeout would keep nothing awake. */
    if (tenant->resource &&
        clock_wall(router->process) - tenant->active_at > resource_idle_timeout(tenant->resource, tenant->site->pool))
        tenant->active_at = 0;
}

static void succeed(struct tenant *tenant, struct slice body, bool provisional)
{
    AUTO_JSON cJSON *json = json_parse(body);
    const struct resource *written = json ? (const struct resource *)object_decode(&resource_type, json) : NULL;
    struct informer *resources = resources_of(tenant);
    if (written && provisional)
        text_replace(&tenant->provisional, written->object.uid);
    if (!written) {
        tenant->wait = freshness_wait_now(resources, FRESHNESS_DEADLINE, on_caught_up, tenant);
    } else if (version_compare(written->object.version, informer_version(resources)) <= 0) {
        tenant_stop_counting(tenant);
    } else if (written->status.phase == RESOURCE_READY && tenant->resource &&
               version_compare(written->object.version, tenant->resource->object.version) > 0) {
        /* The write was conditional, so the key was still open when it was renewed. */
        tenant_adopt(tenant, written);
    } else {
        tenant->wait =
            freshness_wait_version(resources, written->object.version, FRESHNESS_DEADLINE, on_caught_up, tenant);
    }
    object_release(written);
}

static void on_written(void *context, const struct kube_response *response)
{
    struct tenant *tenant = context;
    struct informer *resources = resources_of(tenant);
    const struct resource *basis = object_retain(tenant->basis);
    enum kube_outcome outcome = response->outcome;
    bool overtaken = basis ? outcome == KUBE_CONFLICT || outcome == KUBE_NOT_FOUND : outcome == KUBE_ALREADY_EXISTS;
    forget_call(tenant);
    if (outcome == KUBE_OK)
        succeed(tenant, response->body, !basis || basis->abandoned);
    else if (overtaken && basis && basis == tenant->resource)
        tenant->wait = freshness_wait_change(resources, &basis->object, FRESHNESS_DEADLINE, on_caught_up, tenant);
    else if (overtaken && !basis && tenant->creating)
        tenant->wait = freshness_wait_now(resources, FRESHNESS_DEADLINE, on_caught_up, tenant);
    object_release(basis);
    pass_turn(tenant->site);
    if (outcome != KUBE_OK && !overtaken) {
        fail(tenant, response);
        return;
    }
    tenant->failures = 0;
    tenant_review(tenant);
}

static void send_write(struct tenant *tenant, const struct tenant_step *step, bool routine)
{
    struct site *site = tenant->site;
    bool create = step->action == TENANT_CREATE;
    AUTO_JSON cJSON *body = create ? resource_new_json(site->pool, tenant->key, clock_wall(site->router->process))
                            : step->action == TENANT_ABANDON ? resource_abandonment_json(tenant->resource)
                                                             : resource_renewal_json(tenant->resource, step->renew_to);
    const struct kube_request request = {
        .verb = create ? KUBE_CREATE : KUBE_MERGE_PATCH,
        .type = &resource_type,
        .namespace = site->pool->object.namespace,
        .name = create ? NULL : tenant->resource->object.name,
        .body = body,
        .pool = site->pool->object.name,
        .priority = routine ? KUBE_BACKGROUND : KUBE_FOREGROUND,
    };
    tenant->routine = routine;
    site->writing_routine += routine;
    site->writing++;
    tenant->basis = object_retain(tenant->resource);
    tenant->called_at = clock_cached(site->router->process);
    tenant->call = kube_send(site->router->options.client, &request, on_written, tenant);
}

static void on_absence_checked(void *context, const char *failure)
{
    struct tenant *tenant = context;
    tenant->wait = NULL;
    struct refusal refusal;
    if (failure) {
        router_warn(tenant->site->router, "cannot confirm that a key does not exist", failure);
        refusal_set(&refusal, REFUSAL_API_UNAVAILABLE, "cannot look the key up: the Kubernetes API does not answer");
    } else {
        refusal_set(&refusal, REFUSAL_NO_SUCH_KEY, "the key has no KeyedResource, and this pool creates none");
    }
    if (!tenant->resource)
        tenant_refuse_held(tenant, &refusal, tenant->confirmed_up_to);
    tenant_review(tenant);
}

static bool count_as_pending(struct tenant *tenant)
{
    struct site *site = tenant->site;
    /* It may still count for waking a resource that has been deleted since. */
    tenant_stop_counting(tenant);
    int pending = (int)informer_index_count(site->router->pending_by_pool, site->key) + site->creating - site->deserted;
    if (pending >= site->pool->keys.max_pending) {
        struct refusal refusal;
        refusal_set(&refusal, REFUSAL_TOO_MANY_PENDING, "%d keys already wait for an instance of this pool", pending);
        tenant_refuse_held(tenant, &refusal, UINT64_MAX);
        return false;
    }
    site->creating++;
    tenant->creating = true;
    return true;
}

void tenant_reconsider(struct tenant *tenant, const struct tenant_step *step, instant now)
{
    set_deserted(tenant, step->action == TENANT_ABANDON);
    if (!tenant->queue.count)
        tenant_stop_counting(tenant);
    bool urgent = step->action != TENANT_REST && now >= step->urgent_at;
    if (step->action == TENANT_REST || (urgent && tenant->in_writers.list == &tenant->site->routine))
        list_remove(&tenant->in_writers);
    if (urgent && tenant->routine)
        cancel_call(tenant);
}

void tenant_act(struct tenant *tenant, const struct tenant_step *step, instant now)
{
    struct site *site = tenant->site;
    bool wakes = step->action == TENANT_CREATE || tenant_is_unwanted(tenant->resource);
    bool routine = now < step->urgent_at;
    if (step->action == TENANT_CONFIRM_ABSENCE) {
        tenant->confirmed_up_to = site->router->tickets_issued;
        tenant->wait = freshness_wait_now(resources_of(tenant), FRESHNESS_DEADLINE, on_absence_checked, tenant);
    } else if (wakes && !count_as_pending(tenant)) {
        return;
    } else if (has_room(site, routine)) {
        send_write(tenant, step, routine);
    } else {
        list_append(routine ? &site->routine : wakes ? &site->waking : &site->expiring, &tenant->in_writers);
    }
}
