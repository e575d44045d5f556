/* What a Task and a CycleJob have in common: which handler to call, on which key, with what. */
#pragma once

#include "api/pool.h"

struct work_order {
    char *key;     /* or NULL */
    char *handler; /* NULL for the pool's first */
    char **args;   /* ends with NULL */
    struct buffer payload;
    duration timeout; /* 0 for the handler's */
};

bool work_order_decode(struct work_order *order, const cJSON *spec, struct error *error);
/* About how much memory its payload and arguments take. */
size_t work_order_input_size(const struct work_order *order);
/* Frees those two, and leaves `args` NULL. */
void work_order_drop_input(struct work_order *order);
void work_order_destroy(struct work_order *order);
/* Leaves `*result` alone if `spec` has no such field. */
bool work_duration_decode(const cJSON *spec, const char *field, duration *result, struct error *error);

/* These two say why a pool cannot run a piece of work, or return NULL if it can. The caller frees the cause. */

/* Whether the pool has the handler (NULL for its first), and lets it take these arguments. */
struct cause *work_handler_obstacle(const struct pool *pool, const char *handler, bool has_args);
/* Whether work has a key exactly if the pool has keys. */
struct cause *work_key_obstacle(const struct pool *pool, bool has_key);
