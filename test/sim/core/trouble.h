/*
 * The record of a run's faults. The parts of the world ask it whether to misbehave, and the checks ask it whether a
 * failure has a cause.
 */
#pragma once

#include "test/sim/core/world.h"

#define TROUBLES(X) \
    X(OUTAGE, "API outage") \
    X(THROTTLING, "429") \
    X(SERVER_ERROR, "500") \
    X(LOST_ANSWER, "lost answer") \
    X(LATE_COMMIT, "late commit") \
    X(LATE_WATCH, "late watch") \
    X(CUT_WATCH, "cut watch") \
    X(SILENT_WATCH, "silent watch") \
    X(COMPACTION, "compaction") \
    X(ADMISSION, "refused admission") \
    X(CRASH_BEFORE_WRITE, "crash before a write") \
    X(CRASH_AFTER_WRITE, "crash after a write") \
    X(CRASH, "crash") \
    X(SIGTERM, "SIGTERM") \
    X(FREEZE, "frozen process") \
    X(SKEW, "clock skew") \
    X(SLOW_HANDLER, "slow handler") \
    X(FAILING_HANDLER, "failing handler") \
    X(DEAF_KUBELET, "unreachable kubelet") \
    X(CUT_EXEC, "cut exec") \
    X(CUT_CONNECTION, "cut connection") \
    X(APP_CRASH, "app crash") \
    X(SIDECAR_CRASH, "sidecar crash") \
    X(POD_FAILURE, "pod ended by its kubelet") \
    X(EVICTION, "eviction") \
    X(DRAIN, "drain") \
    X(LOST_NODE, "lost node") \
    X(REUSED_ADDRESS, "reused address") \
    X(SLOW_START, "slow pod start") \
    X(ROLLOUT, "new template") \
    X(BAD_TEMPLATE, "bad template") \
    X(POOL_EDIT, "edited Pool") \
    X(POOL_DELETION, "re-created Pool") \
    X(KEY_DELETION, "deleted key") \
    X(VOLUME_DELETION, "deleted volume") \
    X(VOLUME_IMPORT, "imported or doubled volume") \
    X(TASK_DELETION, "cancelled or re-created Task") \
    X(CYCLE_DELETION, "suspended or re-created CycleJob") \
    X(FLOOD, "flood")

#define TROUBLE_ENUM(name, text) TROUBLE_##name,
enum trouble_kind { TROUBLES(TROUBLE_ENUM) TROUBLE_COUNT };

/* A set of kinds. */
#define KIND(name) (UINT64_C(1) << TROUBLE_##name)
#define KINDS_WATCH (KIND(LATE_WATCH) | KIND(CUT_WATCH) | KIND(SILENT_WATCH) | KIND(COMPACTION))
#define KINDS_API \
    (KIND(OUTAGE) | KIND(THROTTLING) | KIND(SERVER_ERROR) | KIND(LOST_ANSWER) | KIND(LATE_COMMIT) | KINDS_WATCH)
#define KINDS_DOWN (KIND(CRASH_BEFORE_WRITE) | KIND(CRASH_AFTER_WRITE) | KIND(CRASH) | KIND(SIGTERM))
/* Whatever keeps one of Berth's processes from seeing or acting in time. */
#define KINDS_CONTROL (KINDS_API | KINDS_DOWN | KIND(FREEZE))
#define KINDS_CALL \
    (KIND(SLOW_HANDLER) | KIND(FAILING_HANDLER) | KIND(DEAF_KUBELET) | KIND(CUT_EXEC) | KIND(CUT_CONNECTION))
#define KINDS_POD (KIND(APP_CRASH) | KIND(POD_FAILURE) | KIND(EVICTION) | KIND(DRAIN) | KIND(LOST_NODE))
#define KINDS_VOLUME (KIND(VOLUME_DELETION) | KIND(VOLUME_IMPORT))
#define KINDS_START (KIND(ADMISSION) | KIND(SLOW_START) | KIND(BAD_TEMPLATE))

/* The effects of a fault may last this long: pauses between tries, a Lease, a pod's grace. */
#define AFTERMATH (90 * SECOND)

struct trouble {
    struct list_node node;
    enum trouble_kind kind;
    const char *subject; /* the name of a replica, a pod or a Pool; NULL for all */
    const char *detail;  /* for a fault of the API, the only plural that it touches, or NULL */
    instant from, until;
    bool hit;
    /* A silent watch stays so until its client gives up. The fault has effect while it has such victims. */
    int victims;
    instant last_victim_at;
};

const char *trouble_name(enum trouble_kind kind);
struct troubles *troubles_new(struct world *world);

/* The texts must outlive the run. */
struct trouble *trouble_begin(struct world *world, enum trouble_kind kind, const char *subject, const char *detail,
                              duration length);
/* One that has taken effect by itself. */
struct trouble *trouble_note(struct world *world, enum trouble_kind kind, const char *subject, duration length);
/* The trouble that is on for this subject and detail, so often, or else NULL. The caller must then misbehave. */
struct trouble *trouble_strikes(struct world *world, enum trouble_kind kind, const char *subject, const char *detail,
                                int percent);
/* Whether one of these kinds has taken effect and lasted until `since` or later. A NULL subject is any. */
bool troubled(const struct world *world, uint64_t kinds, const char *subject, instant since);
/* The same, leaving out faults of the API that touch only another plural. */
bool troubled_on(const struct world *world, uint64_t kinds, const char *subject, const char *plural, instant since);
/* When the last one is over. */
instant troubles_end(const struct world *world);
/* Adds those that have taken effect. */
void troubles_count(const struct world *world, uint64_t counts[TROUBLE_COUNT]);
