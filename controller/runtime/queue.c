/* Keeps one item for each key that waits, runs or has failed, and leaves their order to a fair queue. */
#include "controller/runtime/queue.h"

#include "base/object.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

struct item {
    struct map_node node;
    struct fair_queue_entry waiting;
    unsigned failures;
    bool running, added_while_running;
    char key[];
};

static void begin_waiting(struct queue *queue, struct item *item)
{
    struct object_key parts;
    snprintf(parts.text, sizeof parts.text, "%s", item->key);
    char *slash = strchr(parts.text, '/');
    char *dot = slash ? strchr(slash, '.') : NULL;
    if (slash)
        *slash = '\0';
    if (dot)
        *dot = '\0';
    fair_queue_add(&queue->order, &item->waiting,
                   (struct fair_queue_share){slash ? parts.text : NULL, dot ? slash + 1 : NULL});
}

void queue_init(struct queue *queue, const struct hash_seed *seed)
{
    map_init(&queue->items, seed);
    fair_queue_init(&queue->order, seed, (struct fair_queue_limits){0});
}

size_t queue_depth(const struct queue *queue)
{
    return queue->order.waiting;
}

void queue_add(struct queue *queue, const char *key)
{
    struct item *item = map_get(&queue->items, key, struct item, node);
    if (!item) {
        size_t size = strlen(key) + 1;
        item = memory_zeroed(sizeof *item + size);
        map_insert(&queue->items, &item->node, memcpy(item->key, key, size));
    }
    if (item->running)
        item->added_while_running = true;
    else if (!item->waiting.flow)
        begin_waiting(queue, item);
}

const char *queue_take(struct queue *queue)
{
    struct fair_queue_entry *entry = fair_queue_take(&queue->order);
    if (!entry)
        return NULL;
    struct item *item = container_of(entry, struct item, waiting);
    fair_queue_remove(&queue->order, &item->waiting);
    item->running = true;
    return item->key;
}

static void drop(struct queue *queue, struct item *item)
{
    fair_queue_remove(&queue->order, &item->waiting);
    map_remove(&queue->items, &item->node);
    free(item);
}

unsigned queue_done(struct queue *queue, const char *key, bool failed)
{
    struct item *item = map_get(&queue->items, key, struct item, node);
    assert(item && item->running);
    unsigned failures = item->failures = failed ? item->failures + 1 : 0;
    item->running = false;
    if (item->added_while_running) {
        item->added_while_running = false;
        begin_waiting(queue, item);
    } else if (!failed) {
        drop(queue, item);
    }
    return failures;
}

void queue_clear(struct queue *queue)
{
    map_for_each(item, &queue->items, struct item, node)
        drop(queue, item);
}
