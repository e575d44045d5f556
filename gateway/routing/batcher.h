/* Gathers the activity of keys, of all pools together, and writes it as ActivityRecords. */
#pragma once

#include "api/activity.h"
#include "kube/client.h"

struct batcher;
struct batch_ticket;

/* Runs once, from the loop, unless the ticket is cancelled first. `recorded` is NULL if the write has failed. */
typedef void batch_callback(void *context, const struct activity *recorded);

/* The namespace must outlive it. */
struct batcher *batcher_new(struct kube_client *client, const char *namespace);
/* Every ticket must have ended. Takes NULL. */
void batcher_free(struct batcher *batcher);
/* False for a while after a failed write, and for NULL. */
bool batcher_works(const struct batcher *batcher);

/* The write begins within `patience`, unless too many are in flight. The ticket is void after the callback. */
struct batch_ticket *batcher_add(struct batcher *batcher, struct activity_entry entry, duration patience,
                                 batch_callback *callback, void *context);
/* Sends what waits now. Takes NULL. */
void batcher_hurry(struct batcher *batcher);
/* The entry may still be written. Takes NULL. */
void batch_ticket_cancel(struct batch_ticket *ticket);
