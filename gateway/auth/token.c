#include "gateway/auth/token.h"

#include "api/public_key.h"
#include "base/json.h"
#include "base/text.h"

#include <openssl/ec.h>
#include <openssl/err.h>

#define P256_SCALAR_SIZE 32
/* An issuer whose clock is ahead must not have its newest tokens refused. */
#define NOT_BEFORE_LEEWAY (5 * SECOND)

struct token_cache {
    struct map tokens;
    struct list by_use;
    size_t bytes;
    uint64_t keyrings_made;
};

struct signer {
    EVP_PKEY *key;
    const char *algorithm;
};

struct keyring {
    struct token_cache *cache;
    char *audience;
    struct buffer cache_prefix; /* unique in its cache */
    size_t count;
    struct signer signers[];
};

struct verified_token {
    struct map_node node;
    struct list_node use;
    double not_before, expires_at; /* in milliseconds since 1970 */
    char *key, *subject;
    size_t bytes;
    char text[];
};

static const char *algorithm_of(const EVP_PKEY *key)
{
    return EVP_PKEY_is_a(key, "RSA") ? "RS256" : EVP_PKEY_is_a(key, "EC") ? "ES256" : "EdDSA";
}

struct keyring *keyring_new(struct token_cache *cache, char *const *pems, const char *audience, struct error *error)
{
    size_t count = 0;
    while (pems && pems[count])
        count++;
    if (!count) {
        error_set(error, "spec.gateway.auth.publicKeys is empty");
        return NULL;
    }
    struct keyring *keyring = memory_zeroed(sizeof *keyring + count * sizeof(struct signer));
    keyring->audience = text_copy(audience);
    keyring->cache = cache;
    keyring->count = count;
    buffer_append_number(&keyring->cache_prefix, ++cache->keyrings_made, 16);
    buffer_append_slice(&keyring->cache_prefix, SLICE(" "));
    for (size_t i = 0; i < count; i++) {
        EVP_PKEY *key = public_key_parse(pems[i], error);
        if (!key) {
            struct error cause = *error;
            error_set(error, "spec.gateway.auth.publicKeys[%zu].pem %s", i, cause.message);
            keyring_free(keyring);
            return NULL;
        }
        keyring->signers[i] = (struct signer){key, algorithm_of(key)};
    }
    return keyring;
}

void keyring_free(struct keyring *keyring)
{
    if (!keyring)
        return;
    for (size_t i = 0; i < keyring->count; i++)
        EVP_PKEY_free(keyring->signers[i].key);
    buffer_free(&keyring->cache_prefix);
    free(keyring->audience);
    free(keyring);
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

static bool signed_by(const struct signer *signer, struct slice message, struct slice signature)
{
    if (text_equal(signer->algorithm, "ES256"))
        return verify_es256(signer->key, message, signature);
    return verify(signer->key, text_equal(signer->algorithm, "RS256") ? EVP_sha256() : NULL, message, signature);
}

static cJSON *decode_part(struct slice part)
{
    AUTO_BUFFER struct buffer text = {0};
    return base64url_decode(&text, part) ? json_parse(buffer_slice(&text)) : NULL;
}

/* The token's claims, which are not read unless one of the keys has signed them. */
static cJSON *read_signed_claims(const struct keyring *keyring, struct slice token, struct error *error)
{
    struct slice rest = token;
    AUTO_JSON cJSON *header = decode_part(slice_take(&rest, '.'));
    struct slice claims = slice_take(&rest, '.');
    AUTO_BUFFER struct buffer signature = {0};
    if (!cJSON_IsObject(header) || json_at(header, "crit") || !rest.length || !base64url_decode(&signature, rest)) {
        error_set(error, "the token is not a signed JWT");
        return NULL;
    }
    struct slice message = {token.data, token.length - rest.length - 1};
    const char *algorithm = json_string(json_at(header, "alg"), "");
    for (const struct signer *signer = keyring->signers; signer < keyring->signers + keyring->count; signer++) {
        if (!text_equal(algorithm, signer->algorithm) || !signed_by(signer, message, buffer_slice(&signature)))
            continue;
        cJSON *json = decode_part(claims);
        if (!json)
            error_set(error, "the token's claims are not JSON");
        return json;
    }
    error_set(error, "the token is not signed by one of the pool's keys");
    return NULL;
}

static bool names_audience(const cJSON *claim, const char *audience)
{
    if (!cJSON_IsArray(claim))
        return text_equal(json_string(claim, NULL), audience);
    json_for_each(item, claim) {
        if (text_equal(json_string(item, NULL), audience))
            return true;
    }
    return false;
}

static bool check_claims(const cJSON *claims, struct error *error)
{
    if (json_number(json_at(claims, "exp"), -1) < 0)
        return error_set(error, "the token has no exp");
    if (json_at(claims, "nbf") && json_number(json_at(claims, "nbf"), -1) < 0)
        return error_set(error, "the token's nbf is not a time");
    if (json_at(claims, "sub") && !cJSON_IsString(json_at(claims, "sub")))
        return error_set(error, "the token's sub is not a string");
    return true;
}

static void forget(struct token_cache *cache, struct verified_token *token)
{
    map_remove(&cache->tokens, &token->node);
    list_remove(&token->use);
    cache->bytes -= token->bytes;
    free(token->key);
    free(token->subject);
    free(token);
}

struct token_cache *token_cache_new(const struct hash_seed *seed)
{
    struct token_cache *cache = memory_new(struct token_cache);
    map_init(&cache->tokens, seed);
    return cache;
}

void token_cache_free(struct token_cache *cache)
{
    list_for_each(token, &cache->by_use, struct verified_token, use)
        forget(cache, token);
    free(cache);
}

size_t token_cache_bytes(const struct token_cache *cache)
{
    return cache->bytes;
}

static struct verified_token *remember(struct token_cache *cache, const char *text, const cJSON *claims)
{
    size_t size = strlen(text) + 1;
    struct verified_token *token = memory_zeroed(sizeof *token + size);
    memcpy(token->text, text, size);
    token->not_before = json_number(json_at(claims, "nbf"), 0) * (double)SECOND;
    token->expires_at = json_number(json_at(claims, "exp"), 0) * (double)SECOND;
    token->key = json_copy_string(json_at(claims, "key"));
    token->subject = json_copy_string(json_at(claims, "sub"));
    token->bytes = sizeof *token + size + slice_of(token->key).length + slice_of(token->subject).length;
    cache->bytes += token->bytes;
    while (cache->bytes > TOKEN_CACHE_BYTES)
        forget(cache, list_first(&cache->by_use, struct verified_token, use));
    map_insert(&cache->tokens, &token->node, token->text);
    return token;
}

static enum token_verdict reject(enum token_verdict verdict, struct error *error, const char *message)
{
    error_set(error, "%s", message);
    return verdict;
}

static enum token_verdict find_or_verify(const struct keyring *keyring, struct slice token,
                                         struct verified_token **verified, struct error *error)
{
    char text[32 + TOKEN_MAX_LENGTH];
    char *after_prefix = mempcpy(text, keyring->cache_prefix.data, keyring->cache_prefix.length);
    *(char *)mempcpy(after_prefix, token.data, token.length) = '\0';
    *verified = map_get(&keyring->cache->tokens, text, struct verified_token, node);
    if (*verified)
        return TOKEN_GOOD;
    AUTO_JSON cJSON *claims = read_signed_claims(keyring, token, error);
    if (!claims || !check_claims(claims, error))
        return TOKEN_BAD;
    if (!names_audience(json_at(claims, "aud"), keyring->audience)) {
        error_set(error, "the token's aud does not hold %s", keyring->audience);
        return TOKEN_MISPLACED;
    }
    *verified = remember(keyring->cache, text, claims);
    return TOKEN_GOOD;
}

enum token_verdict token_check(const struct keyring *keyring, struct slice token, const char *key, instant wall,
                               const char **subject, struct error *error)
{
    if (!token.length)
        return reject(TOKEN_BAD, error,
                      "send a token as Authorization: Bearer, or as the cookie or parameter berth_token");
    if (token.length > TOKEN_MAX_LENGTH || memchr(token.data, '\0', token.length)) {
        error_set(error, "the token is not a JWT of at most %d bytes", TOKEN_MAX_LENGTH);
        return TOKEN_BAD;
    }
    struct verified_token *verified;
    enum token_verdict verdict = find_or_verify(keyring, token, &verified, error);
    if (verdict != TOKEN_GOOD)
        return verdict;
    list_append(&keyring->cache->by_use, &verified->use);
    if ((double)wall >= verified->expires_at)
        return reject(TOKEN_BAD, error, "the token has expired");
    if ((double)(wall + NOT_BEFORE_LEEWAY) < verified->not_before)
        return reject(TOKEN_BAD, error, "the token is not valid yet");
    if (*key && !text_equal(key, verified->key))
        return reject(TOKEN_MISPLACED, error, "the token is not for this key");
    *subject = verified->subject;
    return TOKEN_GOOD;
}
