#include "controller/pool/policies.h"

#include "api/policy.h"
#include "base/text.h"
#include "controller/pool/manifest.h"
#include "controller/write.h"

struct policies {
    struct term *term;
    struct reconciler *reconciler;
    struct informer_subscription pool_events, policy_events;
    struct list writes;
};

struct policy_write {
    struct list_node node;
    struct term *term;
    struct work *work;
};

static void on_written(void *context, enum write_outcome outcome, const char *message)
{
    struct policy_write *write = context;
    const struct object *pool = informer_get(write->term->caches.pools, work_key(write->work));
    if (outcome == WRITE_REFUSED && pool) {
        kube_event(write->term->events, pool, EVENT_WARNING, "NetworkPolicyRefused", "%s", message);
        work_failed(write->work, message);
    } else {
        work_again(write->work);
    }
    list_remove(&write->node);
    free(write);
}

static void write_policy(struct policies *policies, struct work *work, struct write request)
{
    struct policy_write *write = memory_new(struct policy_write);
    *write = (struct policy_write){.term = policies->term, .work = work};
    list_append(&policies->writes, &write->node);
    request.cache = policies->term->caches.policies;
    write_start(policies->term, request, on_written, write);
}

/* A merge patch that turns `from` into `to`. */
static cJSON *difference(const cJSON *from, const cJSON *to)
{
    cJSON *patch = cJSON_Duplicate(to, true);
    if (!cJSON_IsObject(from) || !cJSON_IsObject(to))
        return patch;
    json_for_each(member, from) {
        const cJSON *wanted = json_at(to, member->string);
        json_set(patch, member->string, wanted ? difference(member, wanted) : cJSON_CreateNull());
    }
    return patch;
}

static void reconcile(void *context, const char *key, struct work *work)
{
    struct policies *policies = context;
    const struct caches *caches = &policies->term->caches;
    const struct pool *pool = informer_get(caches->pools, key);
    /* A deleted Pool's policy goes with it, as its pods do. */
    if (!pool || pool->object.error || pool->object.deleting) {
        work_done(work);
        return;
    }
    const struct policy *policy = informer_get(caches->policies, manifest_policy_key(&pool->object).text);
    bool owned = policy && text_equal(policy->owner_uid, pool->object.uid);
    if (!pool->managed_network_policy) {
        if (owned && !policy->object.deleting)
            write_policy(policies, work, (struct write){WRITE_DELETE, .object = policy});
        else
            work_done(work);
        return;
    }
    cJSON *wanted = manifest_policy(pool, policies->term->system_namespace);
    AUTO_JSON cJSON *spec = policy ? json_parse(slice_of(policy->spec)) : NULL;
    if (owned && cJSON_Compare(spec, json_at(wanted, "spec"), true)) {
        cJSON_Delete(wanted);
        work_done(work);
        return;
    }
    json_set(wanted, "spec", difference(spec, json_at(wanted, "spec")));
    write_policy(policies, work, (struct write){policy ? WRITE_PATCH : WRITE_CREATE, .object = policy, .body = wanted});
}

static void on_pool(void *context, const void *before, const void *after)
{
    const struct object *pool = after ? after : before;
    if (object_spec_changed(before, after))
        reconciler_enqueue(((struct policies *)context)->reconciler, pool->key);
}

static void on_policy(void *context, const void *before, const void *after)
{
    const struct policy *policy = before ? before : after;
    reconciler_enqueue(((struct policies *)context)->reconciler, policy->pool_key);
}

struct policies *policies_start(struct term *term)
{
    struct policies *policies = memory_new(struct policies);
    policies->term = term;
    policies->reconciler = reconciler_new(term, "networkpolicy", reconcile, policies);
    informer_subscribe(term->caches.pools, &policies->pool_events, on_pool, policies);
    informer_subscribe(term->caches.policies, &policies->policy_events, on_policy, policies);
    informer_for_each(pool, term->caches.pools, struct pool)
        on_pool(policies, NULL, pool);
    return policies;
}

void policies_free(struct policies *policies)
{
    informer_unsubscribe(&policies->pool_events);
    informer_unsubscribe(&policies->policy_events);
    list_for_each(write, &policies->writes, struct policy_write, node)
        free(write);
    reconciler_free(policies->reconciler);
    free(policies);
}
