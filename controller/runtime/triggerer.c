/* A heap of timers by due time, and a map from each key to its own. */
#include "controller/runtime/triggerer.h"

#include <string.h>

/* A key has a handful of timers at most, so they are a plain chain. */
struct keyed {
    struct map_node node;
    struct trigger *first;
    char key[];
};

struct trigger {
    struct heap_node node;
    struct keyed *keyed;
    struct trigger *sibling;
    const char *name;
    instant due;
};

static bool due_before(const struct heap_node *a, const struct heap_node *b)
{
    return container_of(a, struct trigger, node)->due < container_of(b, struct trigger, node)->due;
}

void triggerer_init(struct triggerer *triggerer, struct queue *queue, const struct process *process)
{
    *triggerer = (struct triggerer){.process = process, .queue = queue, .timers.before = due_before};
    map_init(&triggerer->keys, &process->hash_seed);
}

static struct keyed *find_key(const struct triggerer *triggerer, const char *key)
{
    return map_get(&triggerer->keys, key, struct keyed, node);
}

static struct trigger *find_name(const struct keyed *keyed, const char *name)
{
    struct trigger *trigger = keyed ? keyed->first : NULL;
    while (trigger && strcmp(trigger->name, name) != 0)
        trigger = trigger->sibling;
    return trigger;
}

static void drop(struct triggerer *triggerer, struct trigger *trigger)
{
    struct keyed *keyed = trigger->keyed;
    struct trigger **link = &keyed->first;
    while (*link != trigger)
        link = &(*link)->sibling;
    *link = trigger->sibling;
    heap_remove(&triggerer->timers, &trigger->node);
    free(trigger);
    if (!keyed->first) {
        map_remove(&triggerer->keys, &keyed->node);
        free(keyed);
    }
}

void triggerer_after(struct triggerer *triggerer, const char *key, const char *name, duration delay)
{
    if (delay <= 0) {
        triggerer_stop(triggerer, key, name);
        queue_add(triggerer->queue, key);
        return;
    }
    struct keyed *keyed = find_key(triggerer, key);
    if (!keyed) {
        size_t size = strlen(key) + 1;
        keyed = memory_zeroed(sizeof *keyed + size);
        map_insert(&triggerer->keys, &keyed->node, memcpy(keyed->key, key, size));
    }
    struct trigger *trigger = find_name(keyed, name);
    if (!trigger) {
        trigger = memory_new(struct trigger);
        *trigger = (struct trigger){.keyed = keyed, .sibling = keyed->first, .name = name};
        keyed->first = trigger;
    }
    trigger->due = clock_monotonic(triggerer->process) + delay;
    heap_put(&triggerer->timers, &trigger->node);
}

void triggerer_stop(struct triggerer *triggerer, const char *key, const char *name)
{
    struct trigger *trigger = find_name(find_key(triggerer, key), name);
    if (trigger)
        drop(triggerer, trigger);
}

void triggerer_stop_all(struct triggerer *triggerer, const char *key)
{
    const struct keyed *keyed = find_key(triggerer, key);
    for (struct trigger *trigger = keyed ? keyed->first : NULL, *sibling; trigger; trigger = sibling) {
        sibling = trigger->sibling;
        drop(triggerer, trigger);
    }
}

instant triggerer_next(const struct triggerer *triggerer)
{
    const struct trigger *next = heap_first(&triggerer->timers, struct trigger, node);
    return next ? next->due : NEVER;
}

void triggerer_fire_due(struct triggerer *triggerer)
{
    instant now = clock_monotonic(triggerer->process);
    for (struct trigger *next; (next = heap_first(&triggerer->timers, struct trigger, node)) && next->due <= now;) {
        queue_add(triggerer->queue, next->keyed->key);
        drop(triggerer, next);
    }
}

void triggerer_clear(struct triggerer *triggerer)
{
    for (struct trigger *next; (next = heap_first(&triggerer->timers, struct trigger, node));)
        drop(triggerer, next);
}
