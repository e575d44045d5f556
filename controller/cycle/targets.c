/* Chooses a cycle's instances, and counts the calls on each. */
#include "controller/cycle/targets.h"

#include "base/text.h"

/* Bounds the walk that each cycle makes, however large the pool is. */
#define SPREAD_LIMIT 64

struct cycle_target {
    struct instance *instance;
    const struct pod *pod; /* as it was when it was added */
    int in_flight;
    bool unreachable;
    struct call_count count;
};

void targets_add(struct targets *targets, struct instance *instance)
{
    if ((targets->count & (targets->count - 1)) == 0)
        targets->all = memory_resize(targets->all, MAX(2 * targets->count, 1) * sizeof *targets->all);
    targets->all[targets->count++] = (struct cycle_target){instance, object_retain(instance_pod(instance))};
    instance_pin(instance);
}

void targets_add_all(struct targets *targets, const struct pool_state *state)
{
    instance_for_each_in(instance, state, SET_SERVING)
        targets_add(targets, instance);
}

size_t targets_find(const struct targets *targets, const struct instance *instance)
{
    for (size_t i = 0; instance_is_pinned(instance) && i < targets->count; i++) {
        if (targets->all[i].instance == instance)
            return i;
    }
    return NO_TARGET;
}

static struct instance *next_in_ring(const struct pool_state *state, const struct instance *instance)
{
    struct instance *next = instance_next_in(instance, SET_SERVING);
    return next ? next : pool_state_first_in(state, SET_SERVING);
}

void targets_add_some(struct targets *targets, const struct pool_state *state, size_t wanted, size_t offset)
{
    size_t serving = (size_t)pool_state_set_size(state, SET_SERVING);
    size_t had = targets->count;
    if (!serving)
        return;
    struct instance *instance = pool_state_first_in(state, SET_SERVING);
    for (size_t skip = offset % MIN(serving, SPREAD_LIMIT); skip; skip--)
        instance = next_in_ring(state, instance);
    /* The second round is the last resort. It takes instances that take no new work, such as superseded ones. */
    for (int round = 0; round < 2 && targets->count == had; round++) {
        for (size_t i = 0; i < serving && targets->count - had < wanted; i++) {
            if ((round || instance_takes_work(instance)) && (!had || targets_find(targets, instance) == NO_TARGET))
                targets_add(targets, instance);
            instance = next_in_ring(state, instance);
        }
    }
}

void targets_clear(struct targets *targets)
{
    for (size_t i = 0; i < targets->count; i++) {
        target_note_gone(targets, i);
        object_release(targets->all[i].pod);
    }
    free(targets->all);
    *targets = (struct targets){0};
}

static bool is_fit(const struct targets *targets, size_t index)
{
    return !targets->all[index].unreachable && !target_has_died(targets, index);
}

bool targets_any_fit(const struct targets *targets)
{
    for (size_t i = 0; i < targets->count; i++) {
        if (is_fit(targets, i))
            return true;
    }
    return false;
}

size_t targets_next(struct targets *targets, int limit)
{
    for (size_t i = 0; i < targets->count; i++) {
        size_t index = targets->turn++ % targets->count;
        if (targets->all[index].in_flight < limit && is_fit(targets, index))
            return index;
    }
    return NO_TARGET;
}

void targets_describe(const struct targets *targets, struct cycle_record *record)
{
    record->instances = memory_new_array(struct instance_count, MIN(targets->count, RECORD_INSTANCE_LIMIT) + 1);
    for (int with_failures = 1; with_failures >= 0; with_failures--) {
        for (size_t i = 0; i < targets->count && record->instance_count < RECORD_INSTANCE_LIMIT; i++) {
            struct call_count count = targets->all[i].count;
            if (with_failures ? count.failed : !count.failed && count.succeeded)
                record->instances[record->instance_count++] =
                    (struct instance_count){text_copy(target_name(targets, i)), count};
        }
    }
}

struct instance *target_instance(const struct targets *targets, size_t index)
{
    return targets->all[index].instance;
}

const char *target_name(const struct targets *targets, size_t index)
{
    return targets->all[index].pod->object.name;
}

bool target_has_died(const struct targets *targets, size_t index)
{
    const struct instance *instance = targets->all[index].instance;
    return !instance || !instance_pool(instance) || instance_phase(instance) == PHASE_TERMINATING ||
           !instance_is_ready(instance) ||
           app_differs(targets->all[index].pod, instance_pod(instance), instance_pool(instance));
}

void target_note_gone(struct targets *targets, size_t index)
{
    if (targets->all[index].instance)
        instance_unpin(targets->all[index].instance);
    targets->all[index].instance = NULL;
}

void target_note_unreachable(struct targets *targets, size_t index)
{
    targets->all[index].unreachable = true;
}

void target_count_calls(struct targets *targets, size_t index, int change)
{
    targets->all[index].in_flight += change;
}

void target_count_result(struct targets *targets, size_t index, bool succeeded)
{
    struct call_count *count = &targets->all[index].count;
    count->succeeded += succeeded;
    count->failed += !succeeded;
}
