/* The instances that one cycle calls. Each is pinned until the cycle ends. A target is named by its index. */
#pragma once

#include "controller/cycle/tally.h"
#include "controller/fleet/instance.h"

#define NO_TARGET SIZE_MAX

/* A zeroed one is empty. The members are this module's, but for reading `count`. */
struct targets {
    struct cycle_target *all;
    size_t count, turn;
};

void targets_add(struct targets *targets, struct instance *instance);
void targets_add_all(struct targets *targets, const struct pool_state *state);
/* Adds up to `wanted` ready instances that it does not have. `offset` spreads jobs over a pool. */
void targets_add_some(struct targets *targets, const struct pool_state *state, size_t wanted, size_t offset);
void targets_clear(struct targets *targets);
/* NO_TARGET if the instance is none. */
size_t targets_find(const struct targets *targets, const struct instance *instance);
/* A target is fit unless it has died, or a call has had to move away from it. */
bool targets_any_fit(const struct targets *targets);
/* The targets in turn: the next that is fit and has fewer than `limit` calls, or NO_TARGET. */
size_t targets_next(struct targets *targets, int limit);
void targets_describe(const struct targets *targets, struct cycle_record *record);

/* NULL once it has gone. */
struct instance *target_instance(const struct targets *targets, size_t index);
const char *target_name(const struct targets *targets, size_t index);
/* Whether its pod has gone, is going, has restarted or has stopped being ready. */
bool target_has_died(const struct targets *targets, size_t index);
void target_note_gone(struct targets *targets, size_t index);
void target_note_unreachable(struct targets *targets, size_t index);
/* Adds to its calls in flight. */
void target_count_calls(struct targets *targets, size_t index, int change);
void target_count_result(struct targets *targets, size_t index, bool succeeded);
