/*
 * Verifies JSON Web Tokens, against a pool's own public keys or the key set of an issuer that it trusts. The algorithm
 * follows from each key, never from the token.
 */
#pragma once

#include "api/web.h"
#include "base/map.h"
#include "base/time.h"
#include "gateway/auth/jwks.h"

#define TOKEN_MAX_LENGTH 8192
#define TOKEN_CACHE_BYTES ((size_t)8 * 1024 * 1024)

/* Tokens whose signature and audience have been checked. The least recently used go first. */
struct token_cache;

struct token_cache *token_cache_new(const struct hash_seed *seed);
void token_cache_free(struct token_cache *cache);
size_t token_cache_bytes(const struct token_cache *cache);

/* An issuer's keys as they are now. Their owner raises the version when it replaces the set. */
struct issuer_keys {
    struct jwks *set; /* NULL until there is one */
    uint64_t version;
};

struct trusted_issuer {
    const struct issuer *spec;
    const struct issuer_keys *keys; /* NULL if there will never be any */
};

/* Those who may sign for one pool. */
struct keyring;

/* The cache and the issuers must outlive the keyring's use. */
struct keyring_options {
    struct token_cache *cache;
    const char *audience;
    char *const *pems; /* ends with NULL */
    const struct trusted_issuer *issuers;
    size_t issuer_count;
};

/* Fails if any of the PEMs is not a usable public key. */
struct keyring *keyring_new(const struct keyring_options *options, struct error *error);
/* Takes NULL. Tokens that were cached for it are never found again. */
void keyring_free(struct keyring *keyring);

enum token_verdict {
    TOKEN_GOOD,
    TOKEN_BAD,        /* malformed, not signed by these keys, or not valid now */
    TOKEN_MISPLACED,  /* good, but for another audience or key */
    TOKEN_UNKNOWN_KEY /* it names a trusted issuer, whose present keys have not signed it */
};

struct token_result {
    enum token_verdict verdict;
    /* The pool's own keys have signed it, or it says that it is for the pool. Any other token may be the app's. */
    bool for_berth;
    const char *subject; /* of a good one: NULL, or borrowed until the cache is next used */
    duration lifetime;   /* that a good one has left */
    size_t issuer;       /* with TOKEN_UNKNOWN_KEY: its index */
    struct error error;  /* unless it is good */
};

/* `key` is empty in a pool without keys. */
void token_check(const struct keyring *keyring, struct slice token, const char *key, instant wall,
                 struct token_result *result);
