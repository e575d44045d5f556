/* A KeyedResource: one key's place on one instance. */
#pragma once

#include "api/pool.h"

#define KEY_MAX_LENGTH 256
/* Gateways record activity as soon as they see a shorter idleTimeout. This is the longest that they get for it. */
#define IDLE_EDIT_GRACE_LIMIT MINUTE

/* Reasons of the Ready condition that a gateway acts on: waiting will not help. */
#define REASON_CONSTRUCT_FAILED "ConstructFailed"
#define REASON_INVALID "Invalid"
#define REASON_VOLUME_TERMINATING "VolumeTerminating"
#define REASON_VOLUME_LOST "VolumeLost"
#define REASON_VOLUME_DOUBLED "VolumeDoubled"
#define REASON_VOLUME_INVALID "VolumeInvalid"
#define REASON_VOLUMES_FORBIDDEN "VolumesForbidden"

/* Whether the reason is one of those about volumes. */
bool reason_is_unusable_volume(const char *reason);

enum resource_phase {
    RESOURCE_PENDING, /* also before any status is written */
    RESOURCE_CONSTRUCTING,
    RESOURCE_READY,
    RESOURCE_CLOSING,
    RESOURCE_RELEASED,
};

struct resource_status {
    enum resource_phase phase;
    int restarts; /* the pod's when the key was constructed */
    char *instance, *instance_uid;
    char *volume;     /* the name of its PersistentVolumeClaim, or NULL */
    char *containers; /* the record of the app that it was constructed in (api/app.h), or NULL */
    int64_t epoch;
    int64_t observed_generation;
    instant bound_at, closing_at, idle_checked_at, retry_at;
    instant closed_activity; /* `last_active` when it closed; anything later wakes it */
    int unanswered_checks, failures;
    struct condition ready;
};

struct resource {
    struct object object;
    char *pool_key;  /* namespace/name */
    char *owner_uid; /* of a Pool that is its only owner, or NULL */
    char *key;
    struct sandbox *sandbox; /* or NULL */
    struct buffer payload;   /* empty if `payload_omitted` */
    duration idle_timeout;   /* 0 for the pool's */
    instant last_active;     /* the annotation, or the creation time if there is none */
    bool payload_omitted;    /* it is too large for a cache: read it from the API server */
    bool delete_when_idle;
    bool abandoned; /* a gateway has said that nobody waits for it any more, and there has been no activity since */
    struct resource_status status;
};

extern const struct object_type resource_type;

/* 1 to 256 bytes of UTF-8 without control characters. */
bool key_valid(struct slice key, struct error *error);

struct resource_name {
    char text[63 + 1 + 63 + 1];
};

struct resource_name resource_name(const char *pool, const char *key);
/* The `namespace/name` under which a cache holds this key's resource. */
struct object_key resource_cache_key(const struct pool *pool, const char *key);
duration resource_idle_timeout(const struct resource *resource, const struct pool *pool);
/* Of one that is closing or released: whether it has been asked for since. */
bool resource_is_woken(const struct resource *resource);
/* Whether it is a sandbox that has been paused, and whose processes may still run. */
bool resource_is_pausing(const struct resource *resource);
const char *resource_phase_name(enum resource_phase phase);
/* The body that creates a key's resource on demand: owned by its Pool, and deleted when idle. */
cJSON *resource_new_json(const struct pool *pool, const char *key, instant active_at);
/* A merge patch that records activity, on condition that the resource is unchanged. */
cJSON *resource_renewal_json(const struct resource *resource, instant active_at);
/* A merge patch that sets `abandoned`, on the same condition. */
cJSON *resource_abandonment_json(const struct resource *resource);
/* A merge patch of the status: all of `status`, with `ready` for its condition. */
cJSON *resource_status_json(const struct resource *resource, const struct resource_status *status,
                            struct condition ready, instant wall);
/* For an index by pool. */
const char *resource_pool_key(const void *resource);
