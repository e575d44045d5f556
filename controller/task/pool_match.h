/*
 * Which pools can run which Tasks. A Task names a pool or a queue, and a pool must have its handler, allow its
 * arguments, and have keys exactly if the Task has one. It has no clock and does no I/O.
 */
#pragma once

#include "api/task.h"

/* The pools, by their own names and by the queues that they serve. */
struct pool_catalog;
/* The pools for all Tasks that have the same pool_match_name, kept current. */
struct pool_match;

struct pool_catalog *pool_catalog_new(const struct hash_seed *seed);
/* Every pool must have been removed, and every match freed. */
void pool_catalog_free(struct pool_catalog *catalog);
/*
 * Replaces one version of a Pool by another, which it borrows. Either may be NULL. Once the catalog is current, each
 * match that may be affected is worked out again and told.
 */
void pool_catalog_replace(struct pool_catalog *catalog, const struct pool *old, const struct pool *pool);

/* The caller frees it. */
char *pool_match_name(const struct task *task);
/* `changed` must not make or free any match. */
struct pool_match *pool_match_new(struct pool_catalog *catalog, const struct task *task,
                                  void (*changed)(void *context, bool obstacle_changed), void *context);
void pool_match_free(struct pool_match *match);
/* In the order of their names, which is the same under every leader. It ends with NULL. */
const struct pool *const *pool_match_pools(const struct pool_match *match);
/* Why there is no pool, or NULL. */
const struct cause *pool_match_obstacle(const struct pool_match *match);
