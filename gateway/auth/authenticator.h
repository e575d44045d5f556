/*
 * Decides whether a request's tokens admit it to a pool and key. It parses a Pool's keys once for each version of its
 * spec, and has its issuers' keys fetched as soon as it sees the Pool.
 */
#pragma once

#include "api/pool.h"
#include "gateway/auth/credential.h"
#include "gateway/auth/jwks_cache.h"

struct authenticator;
struct informer;

/* All of it outlives the authenticator. The cache of Pools must not have synced yet. */
struct authenticator_options {
    struct process *process;
    struct informer *pools;
    struct fetcher *fetcher; /* may be NULL if there are no hosts */
    const char *jwks_hosts;  /* see jwks_hosts.h */
};

struct authenticator *authenticator_new(const struct authenticator_options *options);
void authenticator_free(struct authenticator *authenticator);

enum auth_verdict {
    AUTH_GOOD,
    AUTH_BAD,          /* there is no token, or it is not valid */
    AUTH_MISPLACED,    /* it is for another audience or key */
    AUTH_CROSS_ORIGIN, /* it is in a cookie, and another origin's page has made the request */
    AUTH_NO_KEYS,      /* its issuer's keys have never been fetched */
    AUTH_INVALID,      /* the Pool's keys or its issuer cannot be used */
};

/* What it points to lasts until the next check, or until the loop runs. */
struct authentication {
    enum auth_verdict verdict;
    /* If it is good: */
    struct credential credential;
    const char *subject; /* or NULL */
    duration lifetime;
    const struct http_field *app_bearer; /* an `Authorization: Bearer` that is not for Berth, or NULL */
    /* If not: */
    struct error error;
    struct jwks_source *fetching; /* or NULL; the keys that it is fetching may change the verdict */
};

/* For a Pool with token auth. One good token is enough. `key` is empty in a pool without keys. */
void authenticator_check(struct authenticator *authenticator, const struct pool *pool, const struct http_head *request,
                         const char *key, struct authentication *result);
