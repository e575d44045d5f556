#include "base/list.h"

void list_remove(struct list_node *node)
{
    struct list *list = node->list;
    if (!list)
        return;
    *(node->previous ? &node->previous->next : &list->first) = node->next;
    *(node->next ? &node->next->previous : &list->last) = node->previous;
    list->length--;
    *node = (struct list_node){0};
}

void list_append(struct list *list, struct list_node *node)
{
    list_remove(node);
    *node = (struct list_node){.previous = list->last, .list = list};
    *(list->last ? &list->last->next : &list->first) = node;
    list->last = node;
    list->length++;
}

void list_prepend(struct list *list, struct list_node *node)
{
    list_remove(node);
    *node = (struct list_node){.next = list->first, .list = list};
    *(list->first ? &list->first->previous : &list->last) = node;
    list->first = node;
    list->length++;
}
