/*
 * Verifies JSON Web Tokens. The algorithm follows from each configured key, never from the token: ES256 for P-256,
 * EdDSA for Ed25519, RS256 for RSA of 2048 bits or more.
 */
#pragma once

#include "base/map.h"
#include "base/time.h"
#include "gateway/refusal.h"

#define TOKEN_MAX_LENGTH 8192
#define TOKEN_CACHE_BYTES ((size_t)8 * 1024 * 1024)

/* The keys that sign for one audience. */
struct keyring;

/* `pems` ends with NULL. Fails if there is none, or if any is not a usable public key. */
struct keyring *keyring_new(char *const *pems, const char *audience, struct error *error);
/* Takes NULL. Tokens that were cached for it are never found again. */
void keyring_free(struct keyring *keyring);

/* Tokens whose signature and audience have been checked; the least recently used go first. Zeroed, it is empty. */
struct token_cache {
    struct map tokens;
    struct list by_use;
    size_t bytes;
};

void token_cache_clear(struct token_cache *cache);

/* `key` is empty in a pool without keys. `*subject` may be NULL, and is borrowed until the cache is next used. */
bool token_check(struct token_cache *cache, const struct keyring *keyring, struct slice token, const char *key,
                 instant wall, const char **subject, struct refusal *refusal);
