#include "gateway/auth/authenticator.h"

#include "base/text.h"
#include "gateway/auth/jwks_hosts.h"
#include "gateway/auth/origin.h"
#include "informer/informer.h"

struct authenticator {
    struct authenticator_options options;
    struct informer_subscription pool_changes;
    struct map pools; /* by namespace/name */
    struct token_cache *tokens;
    struct jwks_cache *key_sets;
};

struct pool_keyring {
    struct map_node node;
    const struct pool *pool; /* a reference */
    struct keyring *keyring; /* NULL if it is invalid */
    char *invalid;
    /* One of each for every issuer. A source is NULL if its host is not allowed. */
    struct trusted_issuer *issuers;
    struct jwks_source **sources;
};

static void trust_issuers(struct authenticator *authenticator, struct pool_keyring *keys)
{
    const struct pool_web *web = &keys->pool->gateway.web;
    if (!web->issuer_count)
        return;
    keys->issuers = memory_new_array(struct trusted_issuer, web->issuer_count);
    keys->sources = memory_new_array(struct jwks_source *, web->issuer_count);
    for (size_t i = 0; i < web->issuer_count; i++) {
        const char *url = web->issuers[i].jwks_url;
        keys->issuers[i].spec = &web->issuers[i];
        if (!jwks_hosts_allow(authenticator->options.jwks_hosts, url)) {
            log_warn(authenticator->options.process, "refusing an issuer whose host is not in --jwks-hosts", "pool",
                     keys->pool->object.key, "url", url);
            continue;
        }
        keys->sources[i] = jwks_cache_acquire(authenticator->key_sets, url);
        keys->issuers[i].keys = jwks_source_keys(keys->sources[i]);
    }
}

static struct pool_keyring *remember(struct authenticator *authenticator, const struct pool *pool)
{
    struct error error;
    struct pool_keyring *keys = memory_new(struct pool_keyring);
    keys->pool = object_retain(pool);
    trust_issuers(authenticator, keys);
    keys->keyring =
        keyring_new(&(struct keyring_options){authenticator->tokens, pool->object.key, pool->gateway.public_keys,
                                              keys->issuers, pool->gateway.web.issuer_count},
                    &error);
    keys->invalid = keys->keyring ? NULL : text_copy(error.message);
    map_insert(&authenticator->pools, &keys->node, pool->object.key);
    return keys;
}

static void pool_keyring_free(struct pool_keyring *keys)
{
    for (size_t i = 0; i < keys->pool->gateway.web.issuer_count; i++)
        jwks_source_release(keys->sources[i]);
    keyring_free(keys->keyring);
    object_release(keys->pool);
    free(keys->issuers);
    free(keys->sources);
    free(keys->invalid);
    free(keys);
}

/* The old keyring goes last, and outlasts a version that is invalid, so that no edit loses a good key set. */
static void on_pool(void *context, const void *before, const void *after)
{
    struct authenticator *authenticator = context;
    const struct pool *pool = after;
    if (!object_spec_changed(before, after) || (pool && pool->object.error))
        return;
    const struct object *either = after ? after : before;
    struct pool_keyring *old = map_get(&authenticator->pools, either->key, struct pool_keyring, node);
    if (old)
        map_remove(&authenticator->pools, &old->node);
    if (pool && pool->gateway.web.issuer_count)
        remember(authenticator, pool);
    if (old)
        pool_keyring_free(old);
}

struct authenticator *authenticator_new(const struct authenticator_options *options)
{
    struct authenticator *authenticator = memory_new(struct authenticator);
    authenticator->options = *options;
    authenticator->tokens = token_cache_new(&options->process->hash_seed);
    authenticator->key_sets = jwks_cache_new(options->process, options->fetcher);
    map_init(&authenticator->pools, &options->process->hash_seed);
    informer_subscribe(options->pools, &authenticator->pool_changes, on_pool, authenticator);
    return authenticator;
}

void authenticator_free(struct authenticator *authenticator)
{
    informer_unsubscribe(&authenticator->pool_changes);
    map_for_each(keys, &authenticator->pools, struct pool_keyring, node) {
        map_remove(&authenticator->pools, &keys->node);
        pool_keyring_free(keys);
    }
    jwks_cache_free(authenticator->key_sets);
    token_cache_free(authenticator->tokens);
    free(authenticator);
}

static void explain_unknown_key(const struct pool_keyring *keys, size_t issuer, struct authentication *result)
{
    struct jwks_source *source = keys->sources[issuer];
    if (!source) {
        result->verdict = AUTH_INVALID;
        error_set(&result->error, "the host of spec.gateway.auth.issuers[%zu].jwksURL is not in --jwks-hosts", issuer);
    } else if (!jwks_source_keys(source)->set) {
        result->verdict = AUTH_NO_KEYS;
        error_set(&result->error, "the keys of the token's issuer could not be fetched; the gateway's log says why");
    }
}

static void explain(const struct pool_keyring *keys, const struct token_result *token, struct authentication *result)
{
    result->verdict = token->verdict == TOKEN_MISPLACED ? AUTH_MISPLACED : AUTH_BAD;
    result->error = token->error;
    if (token->verdict == TOKEN_UNKNOWN_KEY)
        explain_unknown_key(keys, token->issuer, result);
}

/* The gateway sets cookies only in a pool with `browser`. Elsewhere a plain one is the affair of whoever has set it. */
static bool is_withheld(const struct credential *credential, const struct pool_web *web,
                        const struct http_head *request)
{
    bool guarded =
        credential->place == CREDENTIAL_IN_HOST_COOKIE || (credential->place == CREDENTIAL_IN_COOKIE && web->browser);
    return guarded && !origin_may_use_cookie(request, web);
}

static void check_credentials(const struct pool_keyring *keys, const struct http_head *request, const char *key,
                              instant wall, struct authentication *result)
{
    struct credential found[CREDENTIAL_LIMIT];
    size_t count = credentials_find(request, found);
    /* A refusal is about the first token that is for Berth, or else about the last. */
    bool explained = false;
    if (!count)
        error_set(&result->error, "send a token as Authorization: Bearer, or as the cookie or parameter berth_token");
    for (const struct credential *credential = found; credential < found + count; credential++) {
        if (is_withheld(credential, &keys->pool->gateway.web, request)) {
            if (!explained) {
                result->verdict = AUTH_CROSS_ORIGIN;
                error_set(&result->error, "the cookie does not count in a request from a page of another origin");
            }
            return;
        }
        struct token_result token;
        token_check(keys->keyring, credential->token, key, wall, &token);
        if (token.verdict == TOKEN_GOOD) {
            result->verdict = AUTH_GOOD;
            result->credential = *credential;
            result->subject = token.subject;
            result->lifetime = token.lifetime;
            return;
        }
        if (credential->place == CREDENTIAL_IN_HEADER && !token.for_berth)
            result->app_bearer = credential->field;
        struct jwks_source *source = token.verdict == TOKEN_UNKNOWN_KEY ? keys->sources[token.issuer] : NULL;
        if (source && token.for_berth && !result->fetching && jwks_source_demand(source))
            result->fetching = source;
        if (!explained)
            explain(keys, &token, result);
        explained |= token.for_berth;
    }
}

void authenticator_check(struct authenticator *authenticator, const struct pool *pool, const struct http_head *request,
                         const char *key, struct authentication *result)
{
    const struct pool_keyring *keys = map_get(&authenticator->pools, pool->object.key, struct pool_keyring, node);
    if (!keys)
        keys = remember(authenticator, pool);
    result->verdict = keys->invalid ? AUTH_INVALID : AUTH_BAD;
    result->app_bearer = NULL;
    result->fetching = NULL;
    if (keys->invalid)
        error_set(&result->error, "%s", keys->invalid);
    else
        check_credentials(keys, request, key, clock_wall(authenticator->options.process), result);
}
