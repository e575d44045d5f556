#include "base/heap.h"

static void place(struct heap *heap, struct heap_node *node, size_t position)
{
    heap->nodes[position - 1] = node;
    node->position = position;
}

static void settle(struct heap *heap, struct heap_node *node, size_t position)
{
    for (; position > 1 && heap->before(node, heap->nodes[position / 2 - 1]); position /= 2)
        place(heap, heap->nodes[position / 2 - 1], position);
    for (size_t child; (child = position * 2) <= heap->count; position = child) {
        if (child < heap->count && heap->before(heap->nodes[child], heap->nodes[child - 1]))
            child++;
        if (!heap->before(heap->nodes[child - 1], node))
            break;
        place(heap, heap->nodes[child - 1], position);
    }
    place(heap, node, position);
}

void heap_put(struct heap *heap, struct heap_node *node)
{
    if (!node->position) {
        if (heap->count == heap->capacity) {
            heap->capacity = MAX(4, heap->capacity * 2);
            heap->nodes = memory_resize(heap->nodes, heap->capacity * sizeof(struct heap_node *));
        }
        node->position = ++heap->count;
    }
    settle(heap, node, node->position);
}

void heap_remove(struct heap *heap, struct heap_node *node)
{
    if (!node->position)
        return;
    struct heap_node *last = heap->nodes[--heap->count];
    if (last != node)
        settle(heap, last, node->position);
    node->position = 0;
    if (!heap->count) {
        free(heap->nodes);
        *heap = (struct heap){.before = heap->before};
    }
}
