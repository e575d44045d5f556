/* What a run counts, so that a run that tests nothing shows. Faults are counted apart, in trouble.h. */
#pragma once

#define TALLIES(X) \
    X(SECONDS, "simulated seconds") \
    X(API_CALLS, "API calls") \
    X(PODS, "pods") \
    X(BINDINGS, "bindings") \
    X(REQUESTS, "requests") \
    X(SERVED, "requests served") \
    X(ATTEMPTS, "Task attempts") \
    X(CYCLE_CALLS, "calls of cycles") \
    X(EXECS, "execs") \
    X(FAULTS, "faults") \
    X(LEADERS, "leaders") \
    X(CONFLICTS, "writes that met a conflict") \
    X(EXPIRED_WATCHES, "watches that had expired") \
    X(ORPHAN_WRITES, "writes that landed under the next leader") \
    X(IDLE_CLOSES, "idle closes") \
    X(BATCHES, "batches of activity") \
    X(EARLY_REQUESTS, "requests that came before their key's status") \
    X(CLOSE_RACES, "requests aimed at an idle close") \
    X(ORDERLY_CLOSES, "keys closed on a terminating pod") \
    X(REPEATED_CONSTRUCTS, "constructs repeated with one epoch") \
    X(LATE_CONSTRUCTS, "constructs that outlived their close") \
    X(FAILOVERS, "keys that failed over") \
    X(WRONG_PODS, "calls that reached a reused address") \
    X(EMPTY_APPS, "requests that reached a restarted app") \
    X(REPEATED_REQUESTS, "requests that were repeated") \
    X(ATTACHES, "execs that were found again") \
    X(BARRED_STARTS, "execs that were stopped before they began") \
    X(LOST_OUTCOMES, "Tasks that ended as OutcomeLost") \
    X(DEADLINE_DRAINS, "busy pods drained at a deadline") \
    X(REFUSED_EVICTIONS, "evictions that a budget refused") \
    X(FULL_POOLS, "requests that timed out at a full pool") \
    X(WAKES, "pods that started on a key's volume") \
    X(EXPIRED_VOLUMES, "volumes deleted after retainFor") \
    X(RETURNED_VOLUMES, "adoptions that were undone") \
    X(SANDBOX_CALLS, "calls of the sandbox API") \
    X(EXPIRED_SANDBOXES, "sandboxes that ended at their timeout") \
    X(LOST_SANDBOXES, "sandboxes that ended with their files") \
    X(RESUMED_SANDBOXES, "sandboxes that were resumed") \
    X(KEPT_FILES, "files found again under a new epoch") \
    X(CANARIES, "new keys timed beside a flood")

#define TALLY_ENUM(name, text) TALLY_##name,
enum tally { TALLIES(TALLY_ENUM) TALLY_COUNT };
