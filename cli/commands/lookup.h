/* Finds what a command line names, with errors that point at the typo. The caller releases what it gets. */
#pragma once

#include "api/resource.h"
#include "cli/session/session.h"

/* An invalid Pool is returned too. */
const struct pool *lookup_pool(struct session *session, const char *name, struct error *error);
const struct pool *lookup_valid_pool(struct session *session, const char *name, struct error *error);
const struct pool *lookup_keyed_pool(struct session *session, const char *name, struct error *error);
/* Leaves `*resource` NULL for a key that only has a volume. Fails for one that has neither. */
bool lookup_key(struct session *session, const struct pool *pool, const char *key, const struct resource **resource,
                struct error *error);
/* The name of the container that was asked for or, for NULL, of the app's. The caller frees it. */
char *lookup_container(struct session *session, const struct pool *pool, const char *pod, const char *asked,
                       struct error *error);
