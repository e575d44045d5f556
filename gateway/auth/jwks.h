/* A JSON Web Key Set (RFC 7517): the public keys that an identity provider signs tokens with. Pure. */
#pragma once

#include "base/error.h"
#include "gateway/auth/signature.h"

#define JWKS_MAX_SIZE ((size_t)256 * 1024)
#define JWKS_MAX_KEYS 100

struct jwks;

/* Skips keys that are malformed, or are for another use or algorithm. Fails if that leaves none. */
struct jwks *jwks_parse(struct slice text, struct error *error);
/* Takes NULL. */
void jwks_free(struct jwks *set);
size_t jwks_count(const struct jwks *set);
/* The key of this ID and algorithm, or NULL. Without an ID it must be the set's only key for the algorithm. */
const struct signer *jwks_find(const struct jwks *set, const char *id, const char *algorithm);
