/* A Lease as the election sees it, and what to do about it: the pure half of election.c. */
#pragma once

#include "base/object.h"

#define LEASE_DURATION (15 * SECOND)
#define LEASE_RENEW_DEADLINE (10 * SECOND)
#define LEASE_RENEW_INTERVAL (2 * SECOND)

struct lease {
    struct object object;
    char *holder; /* NULL if it is free */
    duration lasts;
    int64_t transitions, handed_on;
    bool released; /* its last holder gave it up */
};

extern const struct object_type lease_type;

/* A merge patch that is conditioned on `current`, or a new object if that is NULL. A NULL holder releases the Lease. */
cJSON *lease_write(const struct lease *current, const char *namespace, const char *name, const char *holder,
                   int64_t handed_on, instant wall);

/* What a process that does not lead knows. Instants are monotonic. */
struct lease_view {
    const struct lease *lease; /* NULL if there is none */
    const char *identity;
    instant changed_at;    /* when this process saw the record change, or vanish */
    bool vanished_if_held; /* it was deleted or cleared under another holder, which may not know yet */
};

/* From when this process may try to take the Lease. */
instant lease_free_at(const struct lease_view *view);
