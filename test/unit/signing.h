/* Makes keys and signs tokens, for the tests of the gateway's verifier. */
#pragma once

#include "base/text.h"

#include <openssl/ec.h>
#include <openssl/pem.h>

static inline void signing_append_part(struct buffer *out, struct slice bytes)
{
    AUTO_BUFFER struct buffer text = {0};
    base64_encode(&text, bytes);
    for (size_t i = 0; i < text.length && text.data[i] != '='; i++)
        buffer_append(out, text.data[i] == '+' ? "-" : text.data[i] == '/' ? "_" : &text.data[i], 1);
}

static inline char *signing_public_pem(EVP_PKEY *key)
{
    BIO *sink = BIO_new(BIO_s_mem());
    PEM_write_bio_PUBKEY(sink, key);
    char *data;
    size_t length = (size_t)BIO_get_mem_data(sink, &data);
    char *pem = text_from_slice((struct slice){data, length});
    BIO_free(sink);
    return pem;
}

static inline char *signing_token(EVP_PKEY *key, const char *header, struct slice claims)
{
    struct buffer token = {0};
    signing_append_part(&token, slice_of(header));
    buffer_append_text(&token, ".");
    signing_append_part(&token, claims);

    unsigned char signature[512];
    size_t length = sizeof signature;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    EVP_DigestSignInit(context, NULL, EVP_PKEY_is_a(key, "ED25519") ? NULL : EVP_sha256(), NULL, key);
    EVP_DigestSign(context, signature, &length, (const unsigned char *)token.data, token.length);
    EVP_MD_CTX_free(context);
    if (EVP_PKEY_is_a(key, "EC")) {
        const unsigned char *der = signature;
        ECDSA_SIG *pair = d2i_ECDSA_SIG(NULL, &der, (long)length);
        BN_bn2binpad(ECDSA_SIG_get0_r(pair), signature, 32);
        BN_bn2binpad(ECDSA_SIG_get0_s(pair), signature + 32, 32);
        ECDSA_SIG_free(pair);
        length = 64;
    }
    buffer_append_text(&token, ".");
    signing_append_part(&token, (struct slice){(const char *)signature, length});
    return buffer_take(&token);
}
