/* The public keys that a Pool checks tokens with. */
#pragma once

#include "base/error.h"

#include <openssl/evp.h>

/* A PEM public key for ES256, EdDSA or RS256, for the caller to free with EVP_PKEY_free; NULL with the cause. */
EVP_PKEY *public_key_parse(const char *pem, struct error *error);
/* Whether it is a P-256 or Ed25519 key, or an RSA key of at least 2048 bits. */
bool public_key_is_usable(const EVP_PKEY *key);
/* That each parses. `pems` ends with NULL. */
bool public_keys_check(char *const *pems, struct error *error);
