/* What the body of a control call asks for. Pure. Whatever Berth cannot honour is refused. */
#pragma once

#include "api/pool.h"
#include "gateway/routing/refusal.h"

#define SANDBOX_MAX_METADATA_SIZE ((size_t)8 * 1024)
#define SANDBOX_MAX_METADATA_ENTRIES 256

struct creation {
    duration timeout;
    char *metadata;  /* a JSON object of strings */
    char *variables; /* likewise, or NULL for none */
    bool pauses_at_timeout, resumes_on_request;
};

#define AUTO_CREATION CLEANUP(creation_destroy)

/* Fills a zeroed struct, which must be destroyed after a failure too. */
bool creation_parse(struct creation *creation, const cJSON *body, const struct pool *pool, struct refusal *refusal);
void creation_destroy(struct creation *creation);
/* The default if the body has none. */
bool parameters_timeout(const cJSON *body, const struct pool *pool, duration *timeout, struct refusal *refusal);
/* Whether the pool can pause a sandbox, where `keep_memory` is the node that may ask for processes to be kept. */
bool parameters_allow_pause(const cJSON *keep_memory, const struct pool *pool, struct refusal *refusal);
