/* Reads a private key and signs with it, by OpenSSL. */
#include "cli/token/signing.h"

#include "api/public_key.h"
#include "base/text.h"
#include "gateway/auth/signature.h"

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/pem.h>

static int note_encryption(UNUSED char *buffer, UNUSED int size, UNUSED int writing, void *encrypted)
{
    *(bool *)encrypted = true;
    return -1;
}

static bool mentions(struct slice bytes, const char *text)
{
    return memmem(bytes.data, bytes.length, text, strlen(text)) != NULL;
}

static const char *why_unreadable(struct slice bytes, bool encrypted)
{
    if (!bytes.length)
        return "is empty";
    if (encrypted)
        return "is encrypted. Pass it as --private-key <(openssl pkey -in FILE)";
    if (mentions(bytes, "PUBLIC KEY-----"))
        return "is a public key, and signing needs the private one";
    if (mentions(bytes, "OPENSSH PRIVATE KEY"))
        return "is in OpenSSH's form. Make a key with: openssl genpkey -algorithm ed25519";
    if (memmem(bytes.data, bytes.length, "-\0-\0-\0-\0-", 9))
        return "is UTF-16 text. Save it as UTF-8";
    if (mentions(bytes, "PRIVATE KEY-----"))
        return "is damaged PEM: it needs all its lines, without indentation, and each ended by LF or CRLF";
    return "is not a private key in PEM (BEGIN PRIVATE KEY) or DER form";
}

EVP_PKEY *signing_key_parse(struct slice bytes, struct error *error)
{
    bool encrypted = false;
    BIO *input = BIO_new_mem_buf(bytes.data, (int)bytes.length);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(input, NULL, note_encryption, &encrypted);
    BIO_free(input);
    const unsigned char *der = (const unsigned char *)bytes.data;
    if (!key)
        key = d2i_AutoPrivateKey(NULL, &der, (long)bytes.length);
    bool usable = key && public_key_is_usable(key);
    ERR_clear_error();
    if (usable)
        return key;
    error_set(error, "%s",
              key ? "is not a P-256, Ed25519 or RSA key of at least 2048 bits" : why_unreadable(bytes, encrypted));
    EVP_PKEY_free(key);
    return NULL;
}

bool signing_key_is_trusted(const EVP_PKEY *key, const struct pool *pool)
{
    bool trusted = false;
    for (char *const *pem = pool->gateway.public_keys; pem && *pem && !trusted; pem++) {
        EVP_PKEY *listed = public_key_parse(*pem, &(struct error){0});
        trusted = listed && EVP_PKEY_eq(key, listed) == 1;
        EVP_PKEY_free(listed);
    }
    ERR_clear_error();
    return trusted;
}

static void append_base64url(struct buffer *out, struct slice bytes)
{
    AUTO_BUFFER struct buffer standard = {0};
    base64_encode(&standard, bytes);
    for (const char *at = standard.data; *at && *at != '='; at++)
        buffer_append(out, *at == '+' ? "-" : *at == '/' ? "_" : at, 1);
}

/* OpenSSL gives ECDSA's two numbers in DER, and a token holds them side by side. */
static size_t unwrap_es256(unsigned char *signature, size_t length)
{
    const int size = 32;
    const unsigned char *der = signature;
    ECDSA_SIG *pair = d2i_ECDSA_SIG(NULL, &der, (long)length);
    bool done = pair && BN_bn2binpad(ECDSA_SIG_get0_r(pair), signature, size) == size &&
                BN_bn2binpad(ECDSA_SIG_get0_s(pair), signature + size, size) == size;
    ECDSA_SIG_free(pair);
    return done ? 2 * (size_t)size : 0;
}

char *signing_make_token(EVP_PKEY *key, const cJSON *claims, struct error *error)
{
    const char *algorithm = signer_of(key).algorithm;
    AUTO_FREE char *header = text_format("{\"alg\":\"%s\",\"typ\":\"JWT\"}", algorithm);
    AUTO_FREE char *payload = json_print(claims);
    AUTO_BUFFER struct buffer token = {0};
    append_base64url(&token, slice_of(header));
    buffer_append_text(&token, ".");
    append_base64url(&token, slice_of(payload));

    size_t length = (size_t)EVP_PKEY_get_size(key);
    AUTO_FREE unsigned char *signature = memory_zeroed(length);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    const EVP_MD *digest = text_equal(algorithm, "EdDSA") ? NULL : EVP_sha256();
    bool done = context && EVP_DigestSignInit(context, NULL, digest, NULL, key) == 1 &&
                EVP_DigestSign(context, signature, &length, (const unsigned char *)token.data, token.length) == 1;
    EVP_MD_CTX_free(context);
    if (done && text_equal(algorithm, "ES256"))
        length = unwrap_es256(signature, length);
    if (!done || !length) {
        error_set(error, "OpenSSL cannot sign with this key");
        return NULL;
    }
    buffer_append_text(&token, ".");
    append_base64url(&token, (struct slice){(const char *)signature, length});
    return buffer_take(&token);
}
