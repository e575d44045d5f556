/* What to do next about one key. Pure; all times are on the wall clock. */
#pragma once

#include "api/activity.h"
#include "controller/volume/decide.h"

#define REASON_WAITING "WaitingForInstance"
/* Of a sandbox. */
#define REASON_PAUSED "Paused"
#define REASON_ENDED "Ended"
#define MAX_UNANSWERED_CHECKS 3

enum answer { ANSWER_NONE, ANSWER_YES, ANSWER_NO, ANSWER_SILENCE };

/* The claim that a resource holds. */
struct binding_view {
    const char *instance, *instance_uid;
    int64_t epoch;
    int restarts;
    const char *containers;
    bool recorded;   /* on the Pod */
    bool open;       /* gateways serve the key as soon as it is */
    bool unsettling; /* the Pod does not show yet that a `construct` went unanswered */
    bool ending;     /* it is being closed */
    bool close_failed;
    bool missing; /* its Pod is being looked for */
    bool leaving; /* its instance drains or terminates */
    /* Until when a leaving instance waits for the key's open requests and running Tasks; 0 if there are none. */
    instant in_use_until;
    instant leaving_since;
    enum app_change app; /* since the claim */
    bool instance_ready;
    instant unready_since; /* or 0 */
    const char *refusal;   /* of the last write to the Pod, or NULL */
    bool has_alternative;  /* another instance has room */
};

struct resource_view {
    const struct resource *resource;
    const struct pool *pool; /* NULL if there is none, or none that has decoded */
    bool pool_gone;          /* confirmed by a fresh cache */
    bool pool_fresh;         /* the cache of Pools has just been confirmed */
    bool pool_deleted;       /* with its dependents, while this resource existed */
    bool pool_invalid;
    instant idle_grace_until;
    const struct binding_view *binding; /* or NULL */
    const char *blocking_pod;           /* that still lists the key for an earlier binding, or NULL */
    bool revivable;                     /* that binding is parked, and the key can have its place again */
    bool queued;                        /* for an instance */
    bool granted;                       /* room for a pod of its own */
    struct key_volume volume;
    const struct cause *obstacle; /* why the pool has none to give, or NULL */
    bool held;                    /* by a Task or a CycleJob */
    instant held_until;           /* when the last hold ended */
    struct activity batched;      /* the latest that gateways have recorded in batches */
    instant known_until;          /* the view has every batch and every edit of the Pool from before this */
    bool flush;                   /* the term is ending: record that activity now */
    enum answer constructed;      /* for the binding's epoch */
    const char *construct_failure;
    const char *payload_failure; /* why the payload for `construct` could not be read, or NULL */
    instant payload_retry_at;
    enum answer idle_check; /* just received */
};

enum resource_action {
    RESOURCE_WAIT,
    RESOURCE_CONFIRM_POOL,
    RESOURCE_CONFIRM_IDLE,
    RESOURCE_QUEUE,
    RESOURCE_REVIVE,
    RESOURCE_RECLAIM,
    RESOURCE_CONSTRUCT,
    RESOURCE_ASK_IDLE,
    RESOURCE_END_BINDING,
    RESOURCE_WRITE_STATUS,
    RESOURCE_RENEW,
    RESOURCE_DISOWN,
    RESOURCE_DELETE,
    RESOURCE_STOP_SANDBOX,
    RESOURCE_DISCARD_VOLUME,
};

struct resource_step {
    enum resource_action action;
    bool wants_instance;
    instant idle_at, lifetime_at, retry_at, renew_at; /* timers; NEVER to stop one */
    struct resource_status status;                    /* to write; borrows from the view */
    struct condition ready;
    instant active_at;                /* to renew with */
    enum sandbox_state sandbox_state; /* to stop it in */
    const char *loss;                 /* a literal: why it ends before its timeout; or NULL */
};

struct resource_step resource_decide(const struct resource_view *view, instant now);
