/*
 * Verifies JSON Web Tokens. The algorithm follows from each configured key, never from the token: ES256 for P-256,
 * EdDSA for Ed25519, RS256 for RSA of 2048 bits or more.
 */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "base/slice.h"
#include "base/time.h"

#define TOKEN_MAX_LENGTH 8192
#define TOKEN_CACHE_BYTES ((size_t)8 * 1024 * 1024)

/* Tokens whose signature and audience have been checked. The least recently used go first. */
struct token_cache;

struct token_cache *token_cache_new(const struct hash_seed *seed);
void token_cache_free(struct token_cache *cache);
size_t token_cache_bytes(const struct token_cache *cache);

/* The keys that sign for one audience. */
struct keyring;

/* `pems` ends with NULL. Fails if there is none, or if any is not a usable public key. The cache must outlive its use.
 */
struct keyring *keyring_new(struct token_cache *cache, char *const *pems, const char *audience, struct error *error);
/* Takes NULL. Tokens that were cached for it are never found again. */
void keyring_free(struct keyring *keyring);

enum token_verdict {
    TOKEN_GOOD,
    TOKEN_BAD,      /* missing, malformed, not signed by these keys, or not valid now */
    TOKEN_MISPLACED /* good, but for another audience or key */
};

/* `key` is empty in a pool without keys. `*subject` may be NULL, and is borrowed until the cache is next used. */
enum token_verdict token_check(const struct keyring *keyring, struct slice token, const char *key, instant wall,
                               const char **subject, struct error *error);
