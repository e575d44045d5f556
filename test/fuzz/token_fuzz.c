/* Tokens. By its first byte, the input is a whole token, which must fail, or claims that are signed here. */
#include "base/json.h"
#include "gateway/auth/token.h"
#include "test/unit/signing.h"

#include <assert.h>

#define NOW (1000 * SECOND)

static EVP_PKEY *signer;
static struct keyring *keyring;

static void make_keys(void)
{
    signer = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    EVP_PKEY *other = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    AUTO_FREE char *first = signing_public_pem(signer);
    AUTO_FREE char *second = signing_public_pem(other);
    keyring = keyring_new(
        &(struct keyring_options){token_cache_new(&fixed_hash_seed), "team/web", (char *[]){first, second, NULL}},
        &(struct error){0});
    EVP_PKEY_free(other);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    if (!keyring)
        make_keys();
    struct slice input = {(const char *)data + 1, size - 1};
    AUTO_FREE char *signed_token = data[0] & 1 ? signing_token(signer, "{\"alg\":\"EdDSA\"}", input) : NULL;
    struct slice token = signed_token ? slice_of(signed_token) : input;
    struct token_result first;
    struct token_result second;
    token_check(keyring, token, "alice", NOW, &first);
    /* The second check may find it in the cache. */
    token_check(keyring, token, "alice", NOW, &second);
    assert(first.verdict == second.verdict && first.for_berth == second.for_berth);
    if (first.verdict == TOKEN_GOOD) {
        AUTO_JSON cJSON *claims = json_parse(input);
        assert(signed_token && text_equal(json_string(json_at(claims, "key"), NULL), "alice"));
        assert(json_number(json_at(claims, "exp"), 0) * SECOND > NOW);
    }
    return 0;
}
