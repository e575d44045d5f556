/* What the parts of the file service share. */
#pragma once

#include "agent/system/container.h"
#include "base/budget.h"
#include "base/loop.h"

/* How long one call may keep the loop before the others get a turn. */
#define FILES_TURN 3
#define FILES_SCRATCH_SIZE ((size_t)128 * 1024)

struct files_context {
    struct loop *loop;
    struct process *process;
    const struct container *container;
    const struct budget *buffers; /* of the network */
    struct budget names;          /* that listings, watches and uploads hold */
    struct list transfers;
    size_t unpacking, walking; /* how many uploads hold zlib's memory, and how many calls an open directory */
    char *scratch;             /* for whoever is running */
};

/* An upload or a download, as far as the service must know it to stop. */
struct transfer {
    struct list_node node;
    void (*stop)(struct transfer *transfer);
};

static inline instant files_end_of_turn(const struct files_context *context)
{
    return clock_monotonic(context->process) + FILES_TURN;
}

static inline bool files_turn_lasts(const struct files_context *context, instant end)
{
    return clock_monotonic(context->process) < end;
}
