#include "test/sim/history/answers.h"

#include "base/text.h"
#include "test/sim/core/trouble.h"

/* Starts that fail are tried up to 5 minutes apart. */
#define START_AFTERMATH (5 * MINUTE)
#define HOLD_SLACK (4 * SECOND)

#define KINDS_REPLACEMENT \
    (KIND(ROLLOUT) | KIND(BAD_TEMPLATE) | KIND(POOL_DELETION) | KIND(KEY_DELETION) | KIND(VOLUME_DELETION))

/* Without `close` or with a volume, a key waits until its last pod's app has stopped, which can take its grace. */
static bool waited_for_an_app(struct records *records, const struct pool_record *pool, const struct answer *answer)
{
    duration hold = pool_duration(pool, "gateway", "holdTimeout");
    map_for_each(pod, &records->pods.map, struct pod_record, node) {
        instant until = pod->life ? records->world->now : pod->stopped_at;
        /* A cycle's call there puts the deletion off. */
        instant since = pod->volume && pod->drained_at ? pod->drained_at : pod->deleted_at;
        if (pod->pool == pool && since && until - MAX(since, answer->asked_at) > hold / 2)
            return !pool_spec(pool, "keys", "close") || pool_spec(pool, "keys", "volume");
    }
    return false;
}

static bool may_be_cut(struct records *records, const struct pool_record *pool, const struct answer *answer)
{
    instant since = answer->asked_at - AFTERMATH;
    uint64_t anywhere = KINDS_POD | KINDS_CALL | KINDS_REPLACEMENT;
    /* A pool without keys ends a long stream when it shrinks and drainTimeout passes. */
    bool deadline = pool_spec(pool, "keys") ? pool->expired_at >= answer->asked_at - SECOND
                                            : records->world->now - answer->asked_at + records_skew(records) >=
                                                  pool_duration(pool, "scaling", "drainTimeout");
    return deadline || troubled(records->world, anywhere, NULL, since) ||
           troubled(records->world, KINDS_CONTROL, pool_spec(pool, "keys", "close") ? NULL : answer->gateway, since);
}

bool answers_have_cause(struct records *records, const struct answer *answer)
{
    const struct pool_record *pool = records_pool(records, answer->pool);
    struct world *world = records->world;
    uint64_t stalls = KINDS_CONTROL | KINDS_CALL | KINDS_POD | KINDS_START | KIND(POOL_DELETION);
    switch (answer->status) {
    case 0:
        return troubled(world, KINDS_DOWN | KIND(FREEZE), answer->gateway, answer->asked_at);
    case 404:
        return !pool->present || pool->created_at >= answer->asked_at;
    case 421: /* the app's own, for another pod's UID */
        return troubled(world, KINDS_CONTROL | KINDS_POD, NULL, answer->asked_at - AFTERMATH);
    case 429:
        return troubled(world, KIND(FLOOD), answer->pool, 0);
    case 503:
        if (strstr(answer->body, "VolumeUnusable"))
            return troubled(world, KINDS_VOLUME, answer->pool, answer->asked_at - AFTERMATH) ||
                   pool->erased_at >= answer->asked_at - SECOND ||
                   (pool->erased_at && troubled(world, KINDS_CONTROL, NULL, answer->asked_at - AFTERMATH));
        return troubled(world, stalls, NULL, answer->asked_at - AFTERMATH);
    case 504:
        if (pool->full_until < answer->asked_at)
            return waited_for_an_app(records, pool, answer) ||
                   troubled(world, stalls, NULL, answer->asked_at - AFTERMATH) ||
                   troubled(world, KINDS_START, NULL, answer->asked_at - START_AFTERMATH);
        tally(world, FULL_POOLS);
        return true;
    case 101:
    case 200:
    case 502:
        return may_be_cut(records, pool, answer);
    default:
        return false;
    }
}

bool answers_judge(struct records *records, const struct answer *answer)
{
    struct world *world = records->world;
    const struct pool_record *pool = records_pool(records, answer->pool);
    int id = answer->script.id;
    tally(world, REQUESTS);
    /* A GET may be made twice. */
    duration limit = pool_duration(pool, "gateway", "holdTimeout") + 2 * answer->script.takes + HOLD_SLACK;
    if (world->now > answer->asked_at + limit &&
        !troubled(world, KIND(FREEZE) | KINDS_POD | KIND(CUT_CONNECTION), NULL, answer->asked_at))
        violate(world, "G8", "the request %d took %s", id, duration_format(world->now - answer->asked_at).text);
    if (!answer->whole || (answer->status != 200 && answer->status != 101)) {
        if (!answers_have_cause(records, answer))
            violate(world, answer->status >= 503 ? "G9" : "G4", "the request %d got %s%d without a cause: %s", id,
                    answer->whole ? "" : "a cut ", answer->status, answer->body);
        return false;
    }
    if (answer->status == 200 && !text_equal(answer->body, script_result(id, 0).text))
        violate(world, "HTTP", "the request %d got another's answer: %s", id, answer->body);
    tally(world, SERVED);
    return true;
}
