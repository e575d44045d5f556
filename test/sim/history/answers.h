/* Judges what a user got. Anything but the app's own answer needs a cause (G4, G5, G9), and no wait is endless (G8). */
#pragma once

#include "test/sim/history/records.h"

struct answer {
    const char *pool, *gateway;
    struct script script;
    instant asked_at;
    int status; /* 0 if none came */
    bool whole; /* the answer or socket ended as the app meant it to */
    const char *body;
};

/* For any answer but the app's own. */
bool answers_have_cause(struct records *records, const struct answer *answer);
/* Tells whether the app served it. */
bool answers_judge(struct records *records, const struct answer *answer);
