/* Checks a JWT's signature. The key's type fixes the algorithm: ES256 for P-256, EdDSA for Ed25519, RS256 for RSA. */
#pragma once

#include "base/slice.h"

#include <openssl/evp.h>

struct signer {
    EVP_PKEY *key;
    const char *algorithm;
};

/* The key must be usable (api/public_key.h), and stays the caller's. */
struct signer signer_of(EVP_PKEY *key);
bool signer_has_signed(const struct signer *signer, struct slice message, struct slice signature);
