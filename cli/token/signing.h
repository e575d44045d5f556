/* Signs the tokens that a gateway takes. */
#pragma once

#include "api/pool.h"

#include <openssl/evp.h>

/* From PEM or DER, for the caller to free with EVP_PKEY_free; NULL with the cause. */
EVP_PKEY *signing_key_parse(struct slice bytes, struct error *error);
/* Whether the pool lists its public half. */
bool signing_key_is_trusted(const EVP_PKEY *key, const struct pool *pool);
/* A JWT for the caller to free; NULL with the cause. */
char *signing_make_token(EVP_PKEY *key, const cJSON *claims, struct error *error);
