/* A doubly linked list whose nodes are embedded in their owners. Zeroed lists and nodes are ready for use. */
#pragma once

#include "base/memory.h"

struct list_node {
    struct list_node *next, *previous;
    struct list *list; /* NULL when in no list */
};

struct list {
    struct list_node *first, *last;
    size_t length;
};

/* Does nothing to a node that is in no list. */
void list_remove(struct list_node *node);
/* Both first take the node out of any list that it is in. */
void list_append(struct list *list, struct list_node *node);
void list_prepend(struct list *list, struct list_node *node);

static inline void *list_owner(struct list_node *node, size_t offset)
{
    return node ? (char *)node - offset : NULL;
}

#define list_entry(node, type, member) ((type *)list_owner(node, offsetof(type, member)))
#define list_first(list, type, member) list_entry((list)->first, type, member)

/* The body may remove or free `item`, but no other. */
#define list_for_each(item, list, type, member) \
    for (__typeof__(type) *(item) = list_first(list, type, member), *item##_next = NULL; \
         (item) && (item##_next = list_entry((item)->member.next, type, member), true); (item) = item##_next)
