#include "api/public_key.h"

#include "base/text.h"

#include <openssl/err.h>
#include <openssl/pem.h>

bool public_key_is_usable(const EVP_PKEY *key)
{
    char curve[32];
    if (EVP_PKEY_is_a(key, "EC"))
        return EVP_PKEY_get_group_name(key, curve, sizeof curve, NULL) && text_equal(curve, "prime256v1");
    return EVP_PKEY_is_a(key, "ED25519") || (EVP_PKEY_is_a(key, "RSA") && EVP_PKEY_get_bits(key) >= 2048);
}

/* OpenSSL would otherwise ask the terminal for the passphrase of an encrypted key. */
static int no_passphrase(UNUSED char *buffer, UNUSED int size, UNUSED int writing, UNUSED void *context)
{
    return -1;
}

EVP_PKEY *public_key_parse(const char *pem, struct error *error)
{
    BIO *input = BIO_new_mem_buf(pem, -1);
    EVP_PKEY *key = PEM_read_bio_PUBKEY(input, NULL, no_passphrase, NULL);
    BIO_free(input);
    bool usable = key && public_key_is_usable(key);
    ERR_clear_error();
    if (usable)
        return key;
    error_set(error, key ? "is not a P-256, Ed25519 or RSA key of at least 2048 bits"
                         : "is not a public key in PEM form (BEGIN PUBLIC KEY)");
    EVP_PKEY_free(key);
    return NULL;
}

bool public_keys_check(char *const *pems, struct error *error)
{
    for (size_t i = 0; pems[i]; i++) {
        EVP_PKEY *key = public_key_parse(pems[i], error);
        if (!key)
            return error_set(error, "spec.gateway.auth.publicKeys[%zu].pem %s", i, error->message);
        EVP_PKEY_free(key);
    }
    return true;
}
