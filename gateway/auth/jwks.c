#include "gateway/auth/jwks.h"

#include "api/public_key.h"
#include "base/json.h"
#include "base/text.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/param_build.h>

#define COORDINATE_SIZE 32
/* Larger numbers would make each check slow. */
#define MAX_MODULUS_BITS 8192
#define MAX_EXPONENT_BITS 64

struct jwks {
    size_t count;
    struct {
        char *id; /* or NULL */
        struct signer signer;
    } keys[];
};

/* Some providers pad these, against RFC 7515. */
static bool append_bytes(struct buffer *out, const cJSON *jwk, const char *member)
{
    struct slice text = slice_of(json_string(json_at(jwk, member), ""));
    while (text.length && text.data[text.length - 1] == '=')
        text.length--;
    return text.length && base64url_decode(out, text);
}

static bool append_coordinate(struct buffer *out, const cJSON *jwk, const char *member)
{
    size_t start = out->length;
    return append_bytes(out, jwk, member) && out->length - start == COORDINATE_SIZE;
}

static BIGNUM *read_number(const cJSON *jwk, const char *member)
{
    AUTO_BUFFER struct buffer bytes = {0};
    return append_bytes(&bytes, jwk, member) ? BN_bin2bn((const unsigned char *)bytes.data, (int)bytes.length, NULL)
                                             : NULL;
}

static EVP_PKEY *build_key(const char *type, OSSL_PARAM_BLD *builder)
{
    EVP_PKEY *key = NULL;
    OSSL_PARAM *parameters = OSSL_PARAM_BLD_to_param(builder);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, type, NULL);
    if (parameters && context && EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, parameters);
    EVP_PKEY_CTX_free(context);
    OSSL_PARAM_free(parameters);
    return key;
}

static EVP_PKEY *read_rsa(const cJSON *jwk, OSSL_PARAM_BLD *builder)
{
    BIGNUM *modulus = read_number(jwk, "n");
    BIGNUM *exponent = read_number(jwk, "e");
    /* With an exponent of 1, anyone can sign. */
    bool sound = modulus && exponent && BN_num_bits(modulus) <= MAX_MODULUS_BITS && BN_is_odd(exponent) &&
                 !BN_is_one(exponent) && BN_num_bits(exponent) <= MAX_EXPONENT_BITS &&
                 OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, modulus) &&
                 OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent);
    EVP_PKEY *key = sound ? build_key("RSA", builder) : NULL;
    BN_free(modulus);
    BN_free(exponent);
    return key;
}

static EVP_PKEY *read_p256(const cJSON *jwk, OSSL_PARAM_BLD *builder)
{
    AUTO_BUFFER struct buffer point = {0};
    buffer_append_slice(&point, SLICE("\x04")); /* uncompressed */
    bool sound = append_coordinate(&point, jwk, "x") && append_coordinate(&point, jwk, "y") &&
                 OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, "prime256v1", 0) &&
                 OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point.data, point.length);
    return sound ? build_key("EC", builder) : NULL;
}

static EVP_PKEY *read_ed25519(const cJSON *jwk)
{
    AUTO_BUFFER struct buffer point = {0};
    return append_coordinate(&point, jwk, "x")
               ? EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, (const unsigned char *)point.data, point.length)
               : NULL;
}

static bool is_for_signatures(const cJSON *jwk)
{
    bool verifies = !json_at(jwk, "key_ops");
    json_for_each(operation, json_at(jwk, "key_ops"))
        verifies |= json_is(operation, "verify");
    return verifies && (!json_at(jwk, "use") || json_is(json_at(jwk, "use"), "sig"));
}

static EVP_PKEY *read_key(const cJSON *jwk)
{
    if (!is_for_signatures(jwk))
        return NULL;
    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    EVP_PKEY *key = NULL;
    if (builder && json_is(json_at(jwk, "kty"), "RSA"))
        key = read_rsa(jwk, builder);
    else if (builder && json_is(json_at(jwk, "kty"), "EC") && json_is(json_at(jwk, "crv"), "P-256"))
        key = read_p256(jwk, builder);
    else if (json_is(json_at(jwk, "kty"), "OKP") && json_is(json_at(jwk, "crv"), "Ed25519"))
        key = read_ed25519(jwk);
    OSSL_PARAM_BLD_free(builder);
    bool usable = key && public_key_is_usable(key) &&
                  (!json_at(jwk, "alg") || json_is(json_at(jwk, "alg"), signer_of(key).algorithm));
    /* libcurl reads the same error queue. */
    ERR_clear_error();
    if (usable)
        return key;
    EVP_PKEY_free(key);
    return NULL;
}

struct jwks *jwks_parse(struct slice text, struct error *error)
{
    AUTO_JSON cJSON *json = text.length <= JWKS_MAX_SIZE ? json_parse(text) : NULL;
    const cJSON *keys = json_at(json, "keys");
    if (!cJSON_IsArray(keys) || cJSON_GetArraySize(keys) > JWKS_MAX_KEYS) {
        error_set(error, "the answer is not a JSON Web Key Set of at most %d keys", JWKS_MAX_KEYS);
        return NULL;
    }
    struct jwks *set = memory_zeroed(sizeof *set + (size_t)cJSON_GetArraySize(keys) * sizeof set->keys[0]);
    json_for_each(jwk, keys) {
        EVP_PKEY *key = read_key(jwk);
        if (!key)
            continue;
        set->keys[set->count].id = json_copy_string(json_at(jwk, "kid"));
        set->keys[set->count++].signer = signer_of(key);
    }
    if (set->count)
        return set;
    error_set(error, "the key set has no key for RS256, ES256 or EdDSA");
    free(set);
    return NULL;
}

void jwks_free(struct jwks *set)
{
    for (size_t i = 0; set && i < set->count; i++) {
        free(set->keys[i].id);
        EVP_PKEY_free(set->keys[i].signer.key);
    }
    free(set);
}

size_t jwks_count(const struct jwks *set)
{
    return set->count;
}

const struct signer *jwks_find(const struct jwks *set, const char *id, const char *algorithm)
{
    const struct signer *found = NULL;
    size_t matches = 0;
    for (size_t i = 0; i < set->count; i++) {
        if (!text_equal(set->keys[i].signer.algorithm, algorithm) || (id && !text_equal(set->keys[i].id, id)))
            continue;
        if (!matches++)
            found = &set->keys[i].signer;
    }
    return id || matches == 1 ? found : NULL;
}
