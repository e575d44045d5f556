#include "gateway/auth/token.h"
#include "test/unit/signing.h"
#include "test/unit/unit.h"

#define EDDSA "{\"alg\":\"EdDSA\"}"
#define GOOD "\"aud\":\"team/web\",\"exp\":2000,\"key\":\"alice\""

static EVP_PKEY *edwards, *curve;
static struct keyring *keyring;
static struct token_cache *cache;

static struct keyring *ring_for(const char *audience)
{
    AUTO_FREE char *first = signing_public_pem(curve);
    AUTO_FREE char *second = signing_public_pem(edwards);
    return keyring_new(&(struct keyring_options){cache, audience, (char *[]){first, second, NULL}}, &(struct error){0});
}

static int set_up(UNUSED void **state)
{
    edwards = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    curve = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    cache = token_cache_new(&fixed_hash_seed);
    keyring = ring_for("team/web");
    return 0;
}

static int tear_down(UNUSED void **state)
{
    token_cache_free(cache);
    keyring_free(keyring);
    EVP_PKEY_free(edwards);
    EVP_PKEY_free(curve);
    return 0;
}

static int status_of(const struct keyring *ring, const char *token, const char *key, int seconds)
{
    struct token_result result;
    token_check(ring, slice_of(token), key, seconds * SECOND, &result);
    return result.verdict == TOKEN_GOOD ? 200 : result.verdict == TOKEN_MISPLACED ? 403 : 401;
}

TEST(headers_and_claims)
{
    const struct {
        EVP_PKEY *key;
        const char *header, *claims;
        int status;
    } cases[] = {
        {edwards, EDDSA, "{" GOOD "}", 200},
        {curve, "{\"alg\":\"ES256\",\"kid\":\"any\"}", "{" GOOD ",\"nbf\":1004}", 200},
        {curve, EDDSA, "{" GOOD "}", 401},
        {edwards, "{\"alg\":\"none\"}", "{" GOOD "}", 401},
        {edwards, "{}", "{" GOOD "}", 401},
        {edwards, "{\"alg\":\"EdDSA\",\"crit\":[\"b64\"]}", "{" GOOD "}", 401},
        {edwards, EDDSA, "{" GOOD ",\"nbf\":1006}", 401},
        {edwards, EDDSA, "{" GOOD ",\"nbf\":\"later\"}", 401},
        {edwards, EDDSA, "{" GOOD ",\"sub\":7}", 401},
        {edwards, EDDSA, "{\"aud\":\"team/web\",\"exp\":\"2000\",\"key\":\"alice\"}", 401},
        {edwards, EDDSA, "{\"aud\":\"team/web\",\"exp\":1000,\"key\":\"alice\"}", 401},
        {edwards, EDDSA, "{\"aud\":\"team/web\",\"exp\":1e300,\"key\":\"alice\"}", 200},
        {edwards, EDDSA, "{\"aud\":\"team/web2\",\"exp\":2000,\"key\":\"alice\"}", 403},
        {edwards, EDDSA, "{\"aud\":{\"a\":\"team/web\"},\"exp\":2000,\"key\":\"alice\"}", 403},
        {edwards, EDDSA, "{\"aud\":\"team/web\",\"exp\":2000,\"key\":\"alice\\u0000x\"}", 403},
        {edwards, EDDSA, "{\"aud\":\"team/web\",\"exp\":2000,\"KEY\":\"alice\"}", 403},
        {edwards, EDDSA, "[]", 401},
        {edwards, EDDSA, "not JSON", 401},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_FREE char *token = signing_token(cases[i].key, cases[i].header, slice_of(cases[i].claims));
        int status = status_of(keyring, token, "alice", 1000);
        if (status != cases[i].status)
            fail_msg("%s %s: %d", cases[i].header, cases[i].claims, status);
    }
}

TEST(a_cached_token_is_still_checked_for_time_key_and_pool)
{
    AUTO_FREE char *token = signing_token(edwards, EDDSA, slice_of("{" GOOD "}"));
    assert_int_equal(status_of(keyring, token, "alice", 1999), 200);
    assert_int_equal(status_of(keyring, token, "alice", 2000), 401);
    assert_int_equal(status_of(keyring, token, "bob", 1999), 403);
    assert_int_equal(status_of(keyring, token, "", 1999), 200);
    struct keyring *other = ring_for("team/other");
    assert_int_equal(status_of(other, token, "alice", 1999), 403);
    keyring_free(other);
    token[strlen(token) - 5] ^= 1;
    assert_int_equal(status_of(keyring, token, "alice", 1999), 401);
}

TEST(the_cache_is_bounded)
{
    enum { SUBJECT_LENGTH = 5800 };
    size_t count = TOKEN_CACHE_BYTES / SUBJECT_LENGTH / 2;
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *claims = text_format("{" GOOD ",\"sub\":\"%0*zu\"}", SUBJECT_LENGTH, i);
        AUTO_FREE char *token = signing_token(edwards, EDDSA, slice_of(claims));
        assert_int_equal(status_of(keyring, token, "alice", 1000), 200);
    }
    assert_in_range(token_cache_bytes(cache), TOKEN_CACHE_BYTES / 2, TOKEN_CACHE_BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(headers_and_claims),
        cmocka_unit_test(a_cached_token_is_still_checked_for_time_key_and_pool),
        cmocka_unit_test(the_cache_is_bounded),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
