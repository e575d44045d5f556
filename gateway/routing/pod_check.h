/*
 * Asks the API server for a Pod that refuses connections, because the cache may be late and the address may have passed
 * to another pod.
 */
#pragma once

#include "api/pod.h"
#include "gateway/routing/context.h"

struct pod_check;

/* Whether what listened at the first one's address may be gone from it in the second. */
bool pod_has_moved(const struct pod *before, const struct pod *after, const struct pool *pool);

/* `moved` runs from the loop, if the server's Pod has gone or moved from the one that the cache then holds. */
struct pod_check *pod_check_new(const struct pool_context *context, const struct pod *pod, void (*moved)(void *owner),
                                void *owner);
/* Takes NULL. */
void pod_check_free(struct pod_check *check);
/* Does nothing while the last question is open. */
void pod_check_ask(struct pod_check *check);
