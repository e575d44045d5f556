/* A binary heap of nodes that are embedded in their owners. Set `before` and zero the rest; empty, it holds no memory.
 */
#pragma once

#include "base/memory.h"

struct heap_node {
    size_t position; /* from 1; 0 when in no heap */
};

struct heap {
    bool (*before)(const struct heap_node *a, const struct heap_node *b);
    struct heap_node **nodes;
    size_t count, capacity;
};

/* Inserts the node, or moves it to its place after its order has changed. O(log n). */
void heap_put(struct heap *heap, struct heap_node *node);
/* Does nothing to a node that is in no heap. O(log n). */
void heap_remove(struct heap *heap, struct heap_node *node);

static inline void *heap_first_owner(const struct heap *heap, size_t offset)
{
    return heap->count ? (char *)heap->nodes[0] - offset : NULL;
}

#define heap_first(heap, type, member) ((type *)heap_first_owner(heap, offsetof(type, member)))
