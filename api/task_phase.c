/* Maps a Task's phase to its name, and back. */
#include "api/task_phase.h"

#include "base/text.h"

static const char *const names[] = {"Queued", "Running", "Succeeded", "Failed"};

const char *task_phase_name(enum task_phase phase)
{
    return names[phase];
}

enum task_phase task_phase_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        if (text_equal(name, names[i]))
            return (enum task_phase)i;
    }
    return TASK_QUEUED;
}
