#include "gateway/auth/token.h"

#include "api/public_key.h"
#include "base/text.h"

/* An issuer whose clock is ahead must not have its newest tokens refused. */
#define NOT_BEFORE_LEEWAY (5 * SECOND)
/* `exp` can be any number, and a duration cannot. */
#define LONGEST_LIFETIME (HOUR * 24 * 365)

struct token_cache {
    struct map tokens;
    struct list by_use;
    size_t bytes;
    uint64_t keyrings_made;
};

struct keyring {
    struct token_cache *cache;
    char *audience;
    struct buffer cache_prefix; /* unique in its cache */
    const struct trusted_issuer *issuers;
    size_t issuer_count, signer_count;
    struct signer signers[];
};

struct verified_token {
    struct map_node node;
    struct list_node use;
    const struct trusted_issuer *issuer; /* NULL if one of the pool's own keys signed it */
    uint64_t keys_version;               /* of that issuer's */
    double not_before, expires_at;       /* in milliseconds since 1970 */
    char *key, *subject;
    size_t bytes;
    char text[];
};

/* A token in its parts. Until the signature is checked, its claims only choose the key to check it with. */
struct jwt {
    cJSON *header, *claims;
    const char *algorithm;
    struct slice message;
    struct buffer signature;
};

struct keyring *keyring_new(const struct keyring_options *options, struct error *error)
{
    size_t count = 0;
    while (options->pems[count])
        count++;
    struct keyring *keyring = memory_zeroed(sizeof *keyring + count * sizeof(struct signer));
    keyring->audience = text_copy(options->audience);
    keyring->cache = options->cache;
    keyring->issuers = options->issuers;
    keyring->issuer_count = options->issuer_count;
    keyring->signer_count = count;
    buffer_append_number(&keyring->cache_prefix, ++options->cache->keyrings_made, 16);
    buffer_append_slice(&keyring->cache_prefix, SLICE(" "));
    for (size_t i = 0; i < count; i++) {
        EVP_PKEY *key = public_key_parse(options->pems[i], error);
        if (!key) {
            error_set(error, "spec.gateway.auth.publicKeys[%zu].pem %s", i, error->message);
            keyring_free(keyring);
            return NULL;
        }
        keyring->signers[i] = signer_of(key);
    }
    return keyring;
}

void keyring_free(struct keyring *keyring)
{
    if (!keyring)
        return;
    for (size_t i = 0; i < keyring->signer_count; i++)
        EVP_PKEY_free(keyring->signers[i].key);
    buffer_free(&keyring->cache_prefix);
    free(keyring->audience);
    free(keyring);
}

static cJSON *decode_part(struct slice part)
{
    AUTO_BUFFER struct buffer text = {0};
    return base64url_decode(&text, part) ? json_parse(buffer_slice(&text)) : NULL;
}

static bool jwt_parse(struct jwt *jwt, struct slice token)
{
    struct slice rest = token;
    jwt->header = decode_part(slice_take(&rest, '.'));
    jwt->claims = decode_part(slice_take(&rest, '.'));
    if (!cJSON_IsObject(jwt->header) || json_at(jwt->header, "crit") || !cJSON_IsObject(jwt->claims) || !rest.length)
        return false;
    jwt->algorithm = json_string(json_at(jwt->header, "alg"), "");
    jwt->message = (struct slice){token.data, token.length - rest.length - 1};
    return base64url_decode(&jwt->signature, rest);
}

static void jwt_destroy(struct jwt *jwt)
{
    cJSON_Delete(jwt->header);
    cJSON_Delete(jwt->claims);
    buffer_free(&jwt->signature);
}

static bool is_signed_by(const struct jwt *jwt, const struct signer *signer)
{
    return signer && text_equal(jwt->algorithm, signer->algorithm) &&
           signer_has_signed(signer, jwt->message, buffer_slice(&jwt->signature));
}

static bool is_signed_by_pool(const struct jwt *jwt, const struct keyring *keyring)
{
    for (size_t i = 0; i < keyring->signer_count; i++) {
        if (is_signed_by(jwt, &keyring->signers[i]))
            return true;
    }
    return false;
}

static bool is_signed_by_issuer(const struct jwt *jwt, const struct trusted_issuer *issuer)
{
    const char *id = json_string(json_at(jwt->header, "kid"), NULL);
    return issuer->keys && issuer->keys->set && is_signed_by(jwt, jwks_find(issuer->keys->set, id, jwt->algorithm));
}

static bool names_audience(const struct jwt *jwt, const char *audience)
{
    const cJSON *claim = json_at(jwt->claims, "aud");
    if (!cJSON_IsArray(claim))
        return json_is(claim, audience);
    json_for_each(item, claim) {
        if (json_is(item, audience))
            return true;
    }
    return false;
}

/* `issuer` is NULL for the pool's own keys. */
static const char *audience_for(const struct keyring *keyring, const struct trusted_issuer *issuer)
{
    return issuer && issuer->spec->audience ? issuer->spec->audience : keyring->audience;
}

/* An issuer may be listed once for each of several audiences. */
static const struct trusted_issuer *find_issuer(const struct keyring *keyring, const struct jwt *jwt)
{
    const struct trusted_issuer *found = NULL;
    for (size_t i = 0; i < keyring->issuer_count; i++) {
        const struct trusted_issuer *issuer = &keyring->issuers[i];
        if (!json_is(json_at(jwt->claims, "iss"), issuer->spec->name))
            continue;
        if (names_audience(jwt, audience_for(keyring, issuer)))
            return issuer;
        found = found ? found : issuer;
    }
    return found;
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

/* Many providers let users enter any address, and say in this claim whether it is theirs. */
static bool has_unverified_email(const cJSON *claims)
{
    const cJSON *verified = json_at(claims, "email_verified");
    return verified && !json_is_true(verified) && !json_is(verified, "true");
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

static struct verified_token *remember(struct token_cache *cache, const char *text, const cJSON *claims,
                                       const struct trusted_issuer *issuer)
{
    size_t size = strlen(text) + 1;
    struct verified_token *token = memory_zeroed(sizeof *token + size);
    memcpy(token->text, text, size);
    token->issuer = issuer;
    token->keys_version = issuer ? issuer->keys->version : 0;
    token->not_before = json_number(json_at(claims, "nbf"), 0) * (double)SECOND;
    token->expires_at = json_number(json_at(claims, "exp"), 0) * (double)SECOND;
    token->key = json_copy_string(json_at(claims, issuer ? issuer->spec->key_claim : "key"));
    token->subject = json_copy_string(json_at(claims, "sub"));
    token->bytes = sizeof *token + size + slice_of(token->key).length + slice_of(token->subject).length;
    cache->bytes += token->bytes;
    while (cache->bytes > TOKEN_CACHE_BYTES)
        forget(cache, list_first(&cache->by_use, struct verified_token, use));
    map_insert(&cache->tokens, &token->node, token->text);
    return token;
}

static bool reject(struct token_result *result, enum token_verdict verdict, const char *message)
{
    result->verdict = verdict;
    return error_set(&result->error, "%s", message);
}

/* Sets `*issuer` to the one that has signed it, or to NULL for the pool's own keys. */
static bool check_signature(const struct keyring *keyring, const struct jwt *jwt, const struct trusted_issuer **issuer,
                            struct token_result *result)
{
    bool by_pool = is_signed_by_pool(jwt, keyring);
    *issuer = by_pool ? NULL : find_issuer(keyring, jwt);
    result->for_berth =
        by_pool || names_audience(jwt, keyring->audience) || names_audience(jwt, audience_for(keyring, *issuer));
    if (by_pool || (*issuer && is_signed_by_issuer(jwt, *issuer)))
        return true;
    if (!*issuer)
        return reject(result, TOKEN_BAD,
                      keyring->issuer_count
                          ? "the token is neither from one of the pool's issuers nor signed by its keys"
                          : "the token is not signed by one of the pool's keys");
    result->issuer = (size_t)(*issuer - keyring->issuers);
    return reject(result, TOKEN_UNKNOWN_KEY, "the token is not signed by one of its issuer's keys");
}

static bool verify(const struct keyring *keyring, struct slice token, struct jwt *jwt,
                   const struct trusted_issuer **issuer, struct token_result *result)
{
    if (!jwt_parse(jwt, token))
        return reject(result, TOKEN_BAD, "the token is not a signed JWT");
    if (!check_signature(keyring, jwt, issuer, result) || !check_claims(jwt->claims, &result->error))
        return false;
    if (!names_audience(jwt, audience_for(keyring, *issuer))) {
        result->verdict = TOKEN_MISPLACED;
        return error_set(&result->error, "the token's aud does not hold %s", audience_for(keyring, *issuer));
    }
    return !*issuer || !text_equal((*issuer)->spec->key_claim, "email") || !has_unverified_email(jwt->claims) ||
           reject(result, TOKEN_MISPLACED, "the token's email is not verified");
}

static struct verified_token *find_or_verify(const struct keyring *keyring, struct slice token,
                                             struct token_result *result)
{
    char text[32 + TOKEN_MAX_LENGTH];
    char *after_prefix = mempcpy(text, keyring->cache_prefix.data, keyring->cache_prefix.length);
    *(char *)mempcpy(after_prefix, token.data, token.length) = '\0';
    struct verified_token *cached = map_get(&keyring->cache->tokens, text, struct verified_token, node);
    if (cached && (!cached->issuer || cached->keys_version == cached->issuer->keys->version))
        return cached;
    if (cached)
        forget(keyring->cache, cached);
    CLEANUP(jwt_destroy) struct jwt jwt = {0};
    const struct trusted_issuer *issuer = NULL;
    return verify(keyring, token, &jwt, &issuer, result) ? remember(keyring->cache, text, jwt.claims, issuer) : NULL;
}

static bool fits_request(const struct verified_token *token, const char *key, instant wall, struct token_result *result)
{
    if ((double)wall >= token->expires_at)
        return reject(result, TOKEN_BAD, "the token has expired");
    if ((double)(wall + NOT_BEFORE_LEEWAY) < token->not_before)
        return reject(result, TOKEN_BAD, "the token is not valid yet");
    return !*key || text_equal(key, token->key) || reject(result, TOKEN_MISPLACED, "the token is not for this key");
}

void token_check(const struct keyring *keyring, struct slice token, const char *key, instant wall,
                 struct token_result *result)
{
    result->verdict = TOKEN_BAD;
    result->for_berth = false;
    if (token.length > TOKEN_MAX_LENGTH || memchr(token.data, '\0', token.length)) {
        error_set(&result->error, "the token is not a JWT of at most %d bytes", TOKEN_MAX_LENGTH);
        return;
    }
    struct verified_token *verified = find_or_verify(keyring, token, result);
    if (!verified)
        return;
    list_append(&keyring->cache->by_use, &verified->use);
    result->for_berth = true;
    if (!fits_request(verified, key, wall, result))
        return;
    result->verdict = TOKEN_GOOD;
    result->subject = verified->subject;
    result->lifetime = (duration)MIN(verified->expires_at - (double)wall, (double)LONGEST_LIFETIME);
}
