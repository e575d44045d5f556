/* One reconcile of a pool: what it has found, for the files that act on it and report it. */
#pragma once

#include "controller/pool/internal.h"

struct pass {
    struct pools *pools;
    struct work *work;
    const struct pool *pool;
    struct group *group;
    struct sizing *sizing;
    struct pool_view view;
    struct plan plan;
    const struct revision *fallback; /* the last good template, while that makes the pool's pods; else NULL */
    instant now, wall;
    bool load_expired;
};

static inline void wake_in(const struct pass *pass, const char *timer, duration delay)
{
    reconciler_after(pass->pools->reconciler, pass->group->key, timer, delay);
}

static inline int count_of(const struct group *group, enum age age, enum standing standing)
{
    return (int)group->instances[age][standing].length;
}

static inline int total_of(const struct group *group, enum standing standing)
{
    return count_of(group, AGE_CURRENT, standing) + count_of(group, AGE_OLD, standing);
}

/* Both end the work, after a write if the status is out of date. */
void pool_report_status(const struct pass *pass);
void pool_report_invalid(struct pools *pools, const struct pool *pool, struct work *work);
