#include "gateway/auth/signature.h"

#include "base/text.h"

#include <openssl/ec.h>
#include <openssl/err.h>

#define P256_SCALAR_SIZE 32

struct signer signer_of(EVP_PKEY *key)
{
    return (struct signer){key, EVP_PKEY_is_a(key, "RSA") ? "RS256" : EVP_PKEY_is_a(key, "EC") ? "ES256" : "EdDSA"};
}

static bool verify(EVP_PKEY *key, const EVP_MD *digest, struct slice message, struct slice signature)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool valid = context && EVP_DigestVerifyInit(context, NULL, digest, NULL, key) == 1 &&
                 EVP_DigestVerify(context, (const unsigned char *)signature.data, signature.length,
                                  (const unsigned char *)message.data, message.length) == 1;
    EVP_MD_CTX_free(context);
    /* libcurl reads the same error queue. */
    ERR_clear_error();
    return valid;
}

/* A token holds the two numbers side by side, and OpenSSL wants them in DER. */
static bool verify_es256(EVP_PKEY *key, struct slice message, struct slice signature)
{
    if (signature.length != (size_t)2 * P256_SCALAR_SIZE)
        return false;
    const unsigned char *numbers = (const unsigned char *)signature.data;
    ECDSA_SIG *pair = ECDSA_SIG_new();
    if (!pair)
        return false;
    ECDSA_SIG_set0(pair, BN_bin2bn(numbers, P256_SCALAR_SIZE, NULL),
                   BN_bin2bn(numbers + P256_SCALAR_SIZE, P256_SCALAR_SIZE, NULL));
    unsigned char *der = NULL;
    int length = i2d_ECDSA_SIG(pair, &der);
    bool valid = length > 0 && verify(key, EVP_sha256(), message, (struct slice){(const char *)der, (size_t)length});
    OPENSSL_free(der);
    ECDSA_SIG_free(pair);
    return valid;
}

bool signer_has_signed(const struct signer *signer, struct slice message, struct slice signature)
{
    if (text_equal(signer->algorithm, "ES256"))
        return verify_es256(signer->key, message, signature);
    return verify(signer->key, text_equal(signer->algorithm, "RS256") ? EVP_sha256() : NULL, message, signature);
}
