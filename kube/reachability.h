/* Whether the API server answers. Logs one line when it stops or starts being usable. */
#pragma once

#include "base/process.h"

/* Set the first two members and zero the rest. Only this module writes the others. */
struct reachability {
    struct process *process;
    const char *server_name;

    instant answered_at, failing_since; /* monotonic */
    bool reported_unreachable, reported_rejected;
};

void reachability_note_answer(struct reachability *reachability, int status);
void reachability_note_failure(struct reachability *reachability, const char *cause, bool connected);
