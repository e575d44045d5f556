#include "gateway/routing/health.h"

/* Their rests add up to more time than a crashed container takes to show in its Pod. */
#define STRIKES 5
#define FIRST_REST 500
#define LONGEST_REST (2 * SECOND)
#define REST_WHEN_FAILING (10 * SECOND)
/* For each failure, the other instances must have given this many answers. */
#define ANSWERS_PER_FAILURE 10

#define HASH_START 2166136261U

/* FNV-1a. A collision only blurs the evidence. */
static uint32_t hash(uint32_t value, struct slice bytes)
{
    for (size_t i = 0; i < bytes.length; i++)
        value = (value ^ (uint8_t)bytes.data[i]) * 16777619U;
    return value;
}

struct fingerprint fingerprint_of(struct slice method, struct slice path, struct slice query)
{
    uint32_t of_path = hash(HASH_START, path);
    return (struct fingerprint){of_path, hash(hash(of_path, query), method)};
}

static void distinct_add(struct distinct_hashes *distinct, uint32_t value)
{
    for (int i = 0; i < distinct->count; i++) {
        if (distinct->values[i] == value)
            return;
    }
    if (distinct->count < HEALTH_SEVERAL)
        distinct->values[distinct->count++] = value;
}

static uint32_t *slot_of(struct pool_health *pool, const struct fingerprint *request)
{
    return &pool->answered[request->request % ARRAY_LENGTH(pool->answered)];
}

void health_note_answer(struct health *health, struct pool_health *pool, const struct fingerprint *request)
{
    pool->answers++;
    *slot_of(pool, request) = request->request;
    if (health->failures)
        *health = (struct health){0};
}

duration health_rest(const struct health *health)
{
    return health->failing ? REST_WHEN_FAILING : MIN((duration)FIRST_REST << health->strikes, LONGEST_REST);
}

static void note_variety(struct health *health, struct pool_health *pool, struct health_failure failure)
{
    if (failure.key)
        distinct_add(&health->keys, hash(HASH_START, slice_of(failure.key)));
    if (failure.request)
        distinct_add(&health->paths, failure.request->path);
    health->not_the_path |= !failure.request || health->paths.count == HEALTH_SEVERAL ||
                            *slot_of(pool, failure.request) == failure.request->request;
}

static bool others_succeed(const struct health *health, const struct pool_health *pool)
{
    return (pool->failures - health->failures_before) * ANSWERS_PER_FAILURE <= pool->answers - health->answers_before;
}

void health_note_failure(struct health *health, struct pool_health *pool, struct health_failure failure, instant now)
{
    note_variety(health, pool, failure);
    if (!health_is_suspect(health)) {
        health->failures++;
        health->failures_before = ++pool->failures;
        health->answers_before = pool->answers;
    } else if (now >= health->rests_until && pool->answers > health->answers_at_strike) {
        health->strikes = MIN(health->strikes + 1, STRIKES);
        health->failing |= health->strikes == STRIKES && others_succeed(health, pool) && health->not_the_path &&
                           (!failure.key || health->keys.count == HEALTH_SEVERAL) &&
                           !(failure.request && failure.serves_long_lived);
    } else {
        return;
    }
    health->answers_at_strike = pool->answers;
    health->rests_until = now + health_rest(health);
}
