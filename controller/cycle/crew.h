/* The instances that one cycle uses. Each is pinned until the cycle ends. A zeroed crew is empty. */
#pragma once

#include "controller/cycle/tally.h"
#include "controller/fleet/fleet.h"

struct member {
    struct instance *instance; /* NULL once it has gone */
    const struct pod *pod;     /* as it was when it joined */
    int in_flight;
    bool unreachable;
    struct call_count count;
};

struct crew {
    struct member *members; /* moves when the crew grows */
    size_t count, turn;
};

void crew_add(struct crew *crew, struct instance *instance);
void crew_add_all(struct crew *crew, const struct group *group);
/* Adds up to `wanted` ready instances that it does not have. `offset` spreads jobs over a pool. */
void crew_recruit(struct crew *crew, const struct group *group, size_t wanted, size_t offset);
/* The members in turn: the next that is fit and has fewer than `limit` calls, or NULL. */
struct member *crew_next(struct crew *crew, int limit);
bool crew_has_fit_member(const struct crew *crew);
/* NULL if the instance is not a member. */
struct member *crew_find(const struct crew *crew, const struct instance *instance);
void crew_describe(const struct crew *crew, struct cycle_record *record);
void crew_dismiss(struct crew *crew);

/* Whether its pod has gone, is going, has restarted or has stopped being ready. */
bool member_died(const struct member *member);
void member_forget_instance(struct member *member);
