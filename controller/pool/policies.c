/* Compares the policy that a Pool should have with the cached one, and writes the difference. */
#include "controller/pool/policies.h"

#include "api/names.h"
#include "api/policy.h"
#include "base/text.h"
#include "controller/pool/dependent.h"
#include "controller/pool/manifest.h"
#include "controller/runtime/optional_cache.h"

struct policies {
    const struct runtime *runtime;
    struct reconciler *reconciler;
    struct reconciler *pools; /* or NULL */
    struct informer *cache;
    struct optional_cache *optional; /* that has `cache`, or NULL */
    struct informer_subscription pool_events, policy_events;
    struct dependent_writer *writer;
    cJSON *(*manifest)(const struct runtime *runtime, const struct pool *pool); /* NULL if the Pool wants none */
};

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

/* An integer that was set is raw text, which cJSON never takes for the number that was parsed. */
static bool prints_as(const cJSON *built, const cJSON *parsed)
{
    AUTO_FREE char *text = json_print(built);
    AUTO_JSON cJSON *copy = json_parse(slice_of(text));
    return cJSON_Compare(copy, parsed, true);
}

static const struct policy *policy_of(const struct policies *policies, const struct pool *pool)
{
    return informer_get(policies->cache, manifest_policy_key(&pool->object).text);
}

static void reconcile(void *context, const char *key, struct work *work)
{
    struct policies *policies = context;
    const struct pool *pool = informer_get(policies->runtime->caches.pools, key);
    /* A deleted Pool's policy goes with it, as its pods do. */
    if (!pool || pool->object.error || pool->object.deleting ||
        (policies->optional && optional_cache_access(policies->optional) != CACHE_READY)) {
        work_done(work);
        return;
    }
    const struct policy *policy = policy_of(policies, pool);
    bool owned = policy && text_equal(policy->owner_uid, pool->object.uid);
    cJSON *wanted = policies->manifest(policies->runtime, pool);
    if (!wanted) {
        if (owned && !policy->object.deleting)
            dependent_write(policies->writer, (struct write){WRITE_DELETE, policies->cache, policy}, work);
        else
            work_done(work);
        return;
    }
    AUTO_JSON cJSON *spec = policy ? json_parse(slice_of(policy->spec)) : NULL;
    if (owned && prints_as(json_at(wanted, "spec"), spec)) {
        cJSON_Delete(wanted);
        work_done(work);
        return;
    }
    json_set(wanted, "spec", difference(spec, json_at(wanted, "spec")));
    dependent_write(policies->writer,
                    (struct write){policy ? WRITE_PATCH : WRITE_CREATE, policies->cache, policy, wanted}, work);
}

static void enqueue(const struct policies *policies, const char *pool_key)
{
    reconciler_enqueue(policies->reconciler, pool_key);
    if (policies->pools)
        reconciler_enqueue(policies->pools, pool_key);
}

static void on_pool(void *context, const void *before, const void *after)
{
    const struct object *pool = after ? after : before;
    if (object_spec_changed(before, after))
        enqueue(context, pool->key);
}

static void on_policy(void *context, const void *before, const void *after)
{
    const struct policy *policy = before ? before : after;
    enqueue(context, policy->pool_key);
}

static void enqueue_all(void *context)
{
    struct policies *policies = context;
    informer_for_each(pool, policies->runtime->caches.pools, struct object)
        enqueue(policies, pool->key);
}

static struct policies *policies_new(const struct runtime *runtime, const char *name, const char *refusal_reason)
{
    struct policies *policies = memory_new(struct policies);
    policies->runtime = runtime;
    policies->reconciler = reconciler_new(runtime, name, reconcile, policies);
    policies->writer = dependent_writer_new(runtime, refusal_reason);
    informer_subscribe(runtime->caches.pools, &policies->pool_events, on_pool, policies);
    return policies;
}

static cJSON *network_policy_for(const struct runtime *runtime, const struct pool *pool)
{
    return pool->managed_network_policy ? manifest_policy(pool, runtime->system_namespace) : NULL;
}

struct policies *network_policies_start(const struct runtime *runtime)
{
    struct policies *policies = policies_new(runtime, "networkpolicy", "NetworkPolicyRefused");
    policies->manifest = network_policy_for;
    policies->cache = runtime->caches.policies;
    informer_subscribe(policies->cache, &policies->policy_events, on_policy, policies);
    enqueue_all(policies);
    return policies;
}

static cJSON *budget_for(UNUSED const struct runtime *runtime, const struct pool *pool)
{
    return pool->disruption.protect_busy ? manifest_budget(pool) : NULL;
}

struct policies *budgets_start(const struct runtime *runtime, struct reconciler *pools)
{
    struct policies *policies = policies_new(runtime, "poddisruptionbudget", "BudgetRefused");
    policies->manifest = budget_for;
    policies->pools = pools;
    policies->optional = optional_cache_start(
        runtime, (struct optional_cache_options){
                     {&budget_type, runtime->namespace, LABEL_POOL}, policies, on_policy, enqueue_all});
    policies->cache = optional_cache_informer(policies->optional);
    return policies;
}

void policies_free(struct policies *policies)
{
    informer_unsubscribe(&policies->pool_events);
    informer_unsubscribe(&policies->policy_events);
    optional_cache_free(policies->optional);
    dependent_writer_free(policies->writer);
    reconciler_free(policies->reconciler);
    free(policies);
}

bool policies_cover(const struct policies *policies, const struct pool *pool)
{
    const struct policy *policy = policy_of(policies, pool);
    return (policies->optional && optional_cache_access(policies->optional) == CACHE_PENDING) ||
           (policy && text_equal(policy->owner_uid, pool->object.uid));
}
