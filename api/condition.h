/* Standard status conditions, both as an object shows them and as a reconciler wants them. */
#pragma once

#include "api/cause.h"
#include "base/json.h"

/* A decoded condition owns its texts. Any other borrows them. */
struct condition {
    bool present, holds;
    const char *reason, *message; /* never NULL in a decoded one that is present */
    instant changed_at;           /* only in a decoded one */
};

/* From an object's `status.conditions`. */
void condition_decode(struct condition *condition, const cJSON *object, const char *type);
void condition_destroy(struct condition *condition);

static inline struct condition condition_of(bool holds, const char *reason, const char *message)
{
    return (struct condition){true, holds, reason, message};
}

/* A condition that is false for this cause. */
static inline struct condition condition_failing(const struct cause *cause)
{
    return condition_of(false, cause->reason, cause->message);
}

/* Whether writing `wanted` would leave `recorded` as it is. */
bool condition_says(const struct condition *recorded, struct condition wanted);
/* Appends to `status.conditions`, keeping the transition time of `recorded` if the truth has not changed. */
void condition_append(cJSON *status, const char *type, struct condition wanted, const struct condition *recorded,
                      int64_t generation, instant wall);
