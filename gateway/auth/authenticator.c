#include "gateway/auth/authenticator.h"

#include "base/process.h"
#include "base/text.h"
#include "informer/informer.h"

struct authenticator {
    struct process *process;
    struct informer_subscription pool_changes;
    struct map pools; /* by namespace/name */
    struct token_cache *tokens;
};

struct pool_keyring {
    struct map_node node;
    struct keyring *keyring;
    char *invalid;
    char key[];
};

static void forget(struct authenticator *authenticator, struct pool_keyring *keys)
{
    map_remove(&authenticator->pools, &keys->node);
    keyring_free(keys->keyring);
    free(keys->invalid);
    free(keys);
}

static void on_pool(void *context, const void *before, const void *after)
{
    struct authenticator *authenticator = context;
    const struct object *pool = before;
    struct pool_keyring *keys = pool ? map_get(&authenticator->pools, pool->key, struct pool_keyring, node) : NULL;
    if (keys && object_spec_changed(before, after))
        forget(authenticator, keys);
}

struct authenticator *authenticator_new(struct process *process, struct informer *pools)
{
    struct authenticator *authenticator = memory_new(struct authenticator);
    authenticator->process = process;
    authenticator->tokens = token_cache_new(&process->hash_seed);
    map_init(&authenticator->pools, &process->hash_seed);
    informer_subscribe(pools, &authenticator->pool_changes, on_pool, authenticator);
    return authenticator;
}

void authenticator_free(struct authenticator *authenticator)
{
    informer_unsubscribe(&authenticator->pool_changes);
    map_for_each(keys, &authenticator->pools, struct pool_keyring, node)
        forget(authenticator, keys);
    token_cache_free(authenticator->tokens);
    free(authenticator);
}

const struct keyring *authenticator_keyring(struct authenticator *authenticator, const struct pool *pool,
                                            const char **invalid)
{
    const char *pool_key = pool->object.key;
    struct pool_keyring *keys = map_get(&authenticator->pools, pool_key, struct pool_keyring, node);
    if (!keys) {
        struct error error;
        size_t size = strlen(pool_key) + 1;
        keys = memory_zeroed(sizeof *keys + size);
        keys->keyring = keyring_new(authenticator->tokens, pool->gateway.public_keys, pool_key, &error);
        keys->invalid = keys->keyring ? NULL : text_copy(error.message);
        map_insert(&authenticator->pools, &keys->node, memcpy(keys->key, pool_key, size));
    }
    *invalid = keys->invalid;
    return keys->keyring;
}

enum token_verdict authenticator_check(struct authenticator *authenticator, const struct keyring *keyring,
                                       struct slice token, const char *key, const char **subject, struct error *error)
{
    return token_check(keyring, token, key, clock_wall(authenticator->process), subject, error);
}
