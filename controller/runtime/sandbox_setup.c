/* Watches one Secret, and creates it whenever it is absent. */
#include "controller/runtime/sandbox_setup.h"

#include "controller/runtime/optional_cache.h"
#include "controller/runtime/write.h"

#define REASON_SECRET_UNUSABLE "SandboxSecretUnusable"

struct sandbox_setup {
    const struct runtime *runtime;
    void (*changed)(void *context);
    void *context;
    struct informer_subscription pool_events;
    struct object_key key;
    /* Both are NULL until a Pool has asked for them. */
    struct optional_cache *cache;
    struct reconciler *reconciler;
    struct work *creating;
    struct cause *trouble; /* or NULL */
};

static const struct sandbox_secret *cached_secret(const struct sandbox_setup *setup)
{
    return setup && setup->cache ? informer_get(optional_cache_informer(setup->cache), setup->key.text) : NULL;
}

const struct sandbox_secret *runtime_sandbox_secret(const struct runtime *runtime)
{
    const struct sandbox_secret *secret = cached_secret(runtime->sandbox_setup);
    return secret && !secret->object.error ? secret : NULL;
}

const struct cause *sandbox_setup_obstacle(const struct runtime *runtime, const struct pool *pool)
{
    static const struct cause no_image = {"NoAgentImage", "spec.sandbox needs the controller's flag --agent-image"};
    static const struct cause unread = {"Starting", "waiting for the Secret " SANDBOX_SECRET_NAME};
    if (!pool || !pool->sandbox.present)
        return NULL;
    if (!runtime->agent_image)
        return &no_image;
    if (runtime_sandbox_secret(runtime))
        return NULL;
    return runtime->sandbox_setup->trouble ? runtime->sandbox_setup->trouble : &unread;
}

/* Takes NULL for no trouble. */
static void announce(struct sandbox_setup *setup, const char *trouble)
{
    free(setup->trouble);
    setup->trouble =
        trouble ? cause_format(REASON_SECRET_UNUSABLE, "the Secret %s: %s", setup->key.text, trouble) : NULL;
    setup->changed(setup->context);
}

static void on_created(void *context, enum write_outcome outcome, const char *message)
{
    struct sandbox_setup *setup = context;
    if (outcome == WRITE_REFUSED) {
        announce(setup, message);
        work_failed(setup->creating, message);
    } else {
        work_again(setup->creating);
    }
}

static void reconcile(void *context, UNUSED const char *key, struct work *work)
{
    struct sandbox_setup *setup = context;
    struct informer *cache = optional_cache_informer(setup->cache);
    const struct sandbox_secret *secret = cached_secret(setup);
    if (secret || optional_cache_access(setup->cache) != CACHE_READY) {
        announce(setup, secret ? secret->object.error : informer_refusal(cache));
        work_done(work);
        return;
    }
    setup->creating = work;
    cJSON *body = sandbox_secret_new_json(setup->runtime->process, setup->runtime->system_namespace);
    write_start(setup->runtime, (struct write){WRITE_CREATE, cache, .body = body}, on_created, setup);
}

static void on_access_changed(void *context)
{
    struct sandbox_setup *setup = context;
    reconciler_enqueue(setup->reconciler, setup->key.text);
}

/* The fleet must hear of a new Secret before it sees a pod that was made under it. */
static void on_secret(void *context, UNUSED const void *before, UNUSED const void *after)
{
    announce(context, NULL);
    on_access_changed(context);
}

static void on_pool(void *context, UNUSED const void *before, const void *after)
{
    struct sandbox_setup *setup = context;
    const struct pool *pool = after;
    if (setup->cache || !pool || !pool->sandbox.present)
        return;
    const struct informer_options only_ours = {&sandbox_secret_type, setup->runtime->system_namespace,
                                               .name = SANDBOX_SECRET_NAME};
    setup->reconciler = reconciler_new(setup->runtime, "secret", reconcile, setup);
    setup->cache = optional_cache_start(
        setup->runtime, (struct optional_cache_options){only_ours, setup, on_secret, on_access_changed});
}

struct sandbox_setup *sandbox_setup_start(const struct runtime *runtime, void (*changed)(void *context), void *context)
{
    struct sandbox_setup *setup = memory_new(struct sandbox_setup);
    *setup = (struct sandbox_setup){runtime, changed, context,
                                    .key = object_key(runtime->system_namespace, SANDBOX_SECRET_NAME)};
    informer_subscribe(runtime->caches.pools, &setup->pool_events, on_pool, setup);
    informer_for_each(pool, runtime->caches.pools, struct pool)
        on_pool(setup, NULL, pool);
    return setup;
}

void sandbox_setup_free(struct sandbox_setup *setup)
{
    informer_unsubscribe(&setup->pool_events);
    if (setup->cache)
        reconciler_free(setup->reconciler);
    optional_cache_free(setup->cache);
    free(setup->trouble);
    free(setup);
}
