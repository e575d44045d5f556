/* Standard status conditions. */
#pragma once

#include "base/json.h"

struct condition {
    bool present, holds;
    char *reason, *message; /* never NULL when present */
    instant changed_at;
};

/* From an object's `status.conditions`. */
void condition_decode(struct condition *condition, const cJSON *object, const char *type);
void condition_destroy(struct condition *condition);

/* A condition as it should be. Borrows its strings. */
struct verdict {
    bool holds;
    const char *reason, *message;
};

bool condition_says(const struct condition *condition, struct verdict verdict);
/* Appends to `status.conditions`, keeping the transition time of `recorded` if the truth has not changed. */
void condition_append(cJSON *status, const char *type, struct verdict verdict, const struct condition *recorded,
                      int64_t generation, instant wall);
