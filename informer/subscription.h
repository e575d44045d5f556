/* How a cache tells of its changes. informer_subscribe begins a subscription. */
#pragma once

#include "base/list.h"

/*
 * Hears each later change after the store and its indexes show it. `before` is NULL for an addition and `after` for a
 * removal. Both have the same UID: an object that was deleted and made again is a removal, then an addition. During a
 * call, informer_version already covers the change if it came from a watch.
 */
struct informer_subscription {
    struct list_node node;
    void (*changed)(void *context, const void *before, const void *after);
    void *context;
};

/* Takes a zeroed subscription too. */
static inline void informer_unsubscribe(struct informer_subscription *subscription)
{
    list_remove(&subscription->node);
}
