#include "controller/queue.h"

#include <assert.h>
#include <string.h>

struct item {
    struct map_node node;
    struct list_node waiting;
    unsigned failures;
    bool running, added_while_running;
    char key[];
};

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
    else if (!item->waiting.list)
        list_append(&queue->waiting, &item->waiting);
}

const char *queue_take(struct queue *queue)
{
    struct item *item = list_first(&queue->waiting, struct item, waiting);
    if (!item)
        return NULL;
    list_remove(&item->waiting);
    item->running = true;
    return item->key;
}

static void drop(struct queue *queue, struct item *item)
{
    list_remove(&item->waiting);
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
        list_append(&queue->waiting, &item->waiting);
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
