/* Key sets from an identity provider. */
#include "gateway/auth/jwks.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error = {0};
    struct jwks *set = jwks_parse((struct slice){(const char *)data, size}, &error);
    assert(set ? jwks_count(set) > 0 && jwks_count(set) <= JWKS_MAX_KEYS : *error.message);
    const struct signer *signer = set ? jwks_find(set, NULL, "ES256") : NULL;
    assert(!signer || !signer_has_signed(signer, SLICE("message"), (struct slice){(const char *)data, MIN(size, 64)}));
    jwks_free(set);
    return 0;
}
