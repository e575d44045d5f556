/*
 * The order of waiting Tasks: by priority, then submitters in turn, then by age. It has no clock and does no I/O.
 *
 * A zeroed backlog is empty, and an empty one holds no memory. `turns` counts for all backlogs that may be compared.
 */
#pragma once

#include "base/heap.h"
#include "base/map.h"
#include "base/time.h"

struct backlog {
    struct heap flows; /* one for each priority and submitter */
    struct map flows_by_name;
    size_t count;
};

/* Embedded in a Task's owner, which sets the age. */
struct backlog_item {
    instant created_at;
    uint64_t sequence; /* orders those of one second */
    struct heap_node node;
    struct backlog_flow *flow; /* NULL when it is in no backlog */
};

/* Adds the item, or moves it. A submitter that was not waiting goes to the back of the round. O(log n). */
void backlog_put(struct backlog *backlog, const struct hash_seed *seed, struct backlog_item *item, int priority,
                 const char *submitter, uint64_t *turns);
static inline bool backlog_holds(const struct backlog_item *item)
{
    return item->flow != NULL;
}

/* Does nothing to an item that is in no backlog. O(log n). */
void backlog_remove(struct backlog_item *item);
/* Removes and returns the next item of several backlogs taken as one, or NULL. O(count log n). */
struct backlog_item *backlogs_take(struct backlog *const *backlogs, size_t count, uint64_t *turns);
