/* One of a Pool's templates, kept as a ControllerRevision. */
#pragma once

#include "api/pool.h"

struct revision {
    struct object object;
    char *pool_key;  /* namespace/name, from the label */
    char *owner_uid; /* of the Pool that owns it, or NULL */
    char *template;  /* JSON */
    char hash[REVISION_SIZE];
    int port;       /* the Pool's, when this template was last current */
    bool http2;     /* likewise */
    int64_t number; /* the highest was current last */
};

extern const struct object_type revision_type;

struct object_key revision_key(const struct pool *pool, const char *hash);
/* The Pool's current template as a new object or, without the template, as a merge patch. */
cJSON *revision_json(const struct pool *pool, int64_t number, bool with_template);
/* For an index by pool. */
const char *revision_pool_key(const void *revision);
