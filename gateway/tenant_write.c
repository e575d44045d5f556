/* A tenant's calls to the API server: creating its resource, renewing it, and confirming that there is none. */
#include "gateway/tenant.h"

#include "base/random.h"
#include "base/text.h"
#include "informer/freshness.h"

/* Per pool, so that a flood of new keys in one does not queue ahead of another's. */
#define MAX_WRITES 48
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

static void forget_call(struct tenant *tenant)
{
    tenant->site->writing--;
    tenant->call = NULL;
    object_release(tenant->basis);
    tenant->basis = NULL;
}

void tenant_stop_acting(struct tenant *tenant)
{
    kube_call_cancel(tenant->call);
    if (tenant->call)
        forget_call(tenant);
    freshness_cancel(tenant->wait);
    list_remove(&tenant->in_writers);
    tenant_stop_counting(tenant);
}

bool tenant_awaits_api(const struct tenant *tenant)
{
    return tenant->call && (tenant->failures || loop_now(tenant->site->router->loop) - tenant->called_at > OVERDUE);
}

static void pass_turn(struct site *site)
{
    while (site->writers.length && site->writing < MAX_WRITES) {
        struct tenant *next = list_first(&site->writers, struct tenant, in_writers);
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
    tenant->retry_at = loop_now(router->loop) + random_backoff(++tenant->failures, 100, SECOND);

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
        clock_wall() - tenant->active_at > resource_idle_timeout(tenant->resource, tenant->site->pool))
        tenant->active_at = 0;
}

static void succeed(struct tenant *tenant, struct slice body)
{
    AUTO_JSON cJSON *json = json_parse(body);
    const struct resource *written = json ? (const struct resource *)object_decode(&resource_type, json) : NULL;
    struct informer *resources = resources_of(tenant);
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
        succeed(tenant, response->body);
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

static void send_write(struct tenant *tenant, const struct tenant_step *step)
{
    struct site *site = tenant->site;
    bool create = step->action == TENANT_CREATE;
    AUTO_JSON cJSON *body = create ? resource_new_json(site->pool, tenant->key, clock_wall())
                                   : resource_renewal_json(tenant->resource, step->renew_to);
    const struct kube_request request = {
        .verb = create ? KUBE_CREATE : KUBE_MERGE_PATCH,
        .type = &resource_type,
        .namespace = site->pool->object.namespace,
        .name = create ? NULL : tenant->resource->object.name,
        .body = body,
    };
    site->writing++;
    tenant->basis = object_retain(tenant->resource);
    tenant->called_at = loop_now(site->router->loop);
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
    size_t pending = informer_index_count(site->router->pending_by_pool, site->key) + (size_t)site->creating;
    if (pending >= (size_t)site->pool->keys.max_pending) {
        struct refusal refusal;
        refusal_set(&refusal, REFUSAL_TOO_MANY_PENDING, "%zu keys already wait for an instance of this pool", pending);
        tenant_refuse_held(tenant, &refusal, UINT64_MAX);
        return false;
    }
    site->creating++;
    tenant->creating = true;
    return true;
}

void tenant_act(struct tenant *tenant, const struct tenant_step *step)
{
    struct site *site = tenant->site;
    bool wakes = step->action == TENANT_CREATE || tenant_is_released(tenant->resource);
    if (step->action == TENANT_CONFIRM_ABSENCE) {
        tenant->confirmed_up_to = site->router->tickets_issued;
        tenant->wait = freshness_wait_now(resources_of(tenant), FRESHNESS_DEADLINE, on_absence_checked, tenant);
    } else if (wakes && !count_as_pending(tenant)) {
        return;
    } else if (site->writing < MAX_WRITES) {
        send_write(tenant, step);
    } else if (!wakes) {
        /* A key that is in use goes before one that is new. */
        list_prepend(&site->writers, &tenant->in_writers);
    } else {
        list_append(&site->writers, &tenant->in_writers);
    }
}
