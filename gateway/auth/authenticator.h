/* Checks requests' tokens against the keys of their Pools, which it parses once for each version of a Pool's spec. */
#pragma once

#include "api/pool.h"
#include "gateway/auth/token.h"

struct authenticator;
struct informer;
struct process;

/* The cache of Pools must outlive it. */
struct authenticator *authenticator_new(struct process *process, struct informer *pools);
void authenticator_free(struct authenticator *authenticator);
/* For a Pool with token auth. NULL if its keys are not usable, and `*invalid` then says why. Both last until the loop
 * runs. */
const struct keyring *authenticator_keyring(struct authenticator *authenticator, const struct pool *pool,
                                            const char **invalid);
/* As token_check. */
enum token_verdict authenticator_check(struct authenticator *authenticator, const struct keyring *keyring,
                                       struct slice token, const char *key, const char **subject, struct error *error);
