/*
 * Creates pods. Pools take turns, and one whose creates hang holds back no other.
 *
 * A create whose outcome is unknown may commit at any later time. Its name is kept, and the pool's next create uses it
 * again, so that only one of the two can make a pod (G3).
 */
#pragma once

#include "api/revision.h"
#include "controller/fleet/fleet.h"
#include "controller/runtime/reconciler.h"

struct pod_creator;

struct pod_order {
    const struct revision *earlier; /* NULL for the current template */
    int count;
    bool noteworthy; /* worth an Event, which refilling after each key or Task is not */
};

struct pod_creator *pod_creator_new(const struct runtime *runtime, struct fleet *fleet);
/* Only when the term ends. */
void pod_creator_free(struct pod_creator *creator);
/* Creates pods in doubling batches, until all exist or one is refused. Then runs the work's key again. */
void pod_creator_start(struct pod_creator *creator, const struct pool_state *state, struct pod_order order,
                       struct work *work);
/* The reason to give for a create that was refused: `if_invalid` where the object itself is at fault. */
const char *create_refusal_reason(const struct kube_response *response, const char *if_invalid);
/* Whether a create is still unanswered. */
bool pod_creator_is_busy(const struct pod_creator *creator);

/* Why the last create of this age was refused, or NULL. */
const struct cause *pod_creator_refusal(const struct pod_creator *creator, const struct pool_state *state,
                                        enum revision_age age);
/* For when no such pod is wanted any more. */
void pod_creator_clear_refusal(struct pod_creator *creator, const struct pool_state *state, enum revision_age age);
/* When the backoff after refusals ends. Monotonic. */
instant pod_creator_retry_at(const struct pod_creator *creator, const struct pool_state *state, enum revision_age age);
