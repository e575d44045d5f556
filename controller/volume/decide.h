/* What to do next about a volume, and what a key's volume means for the key. Pure; all times are on the wall clock. */
#pragma once

#include "api/pod.h"
#include "api/volume.h"
#include "controller/runtime/optional_cache.h"

#define REASON_VOLUME_PENDING "VolumePending"
#define REASON_WAITING_FOR_VOLUME "WaitingForVolume"

/* The volumes that name one key. */
struct volume_census {
    int count;
    const struct volume *first, *second; /* by name */
    const struct volume *invalid;        /* any that is, or NULL */
    const struct volume *stamped;        /* any whose stamp Berth may clear, or NULL */
};

void volume_census_add(struct volume_census *census, const struct volume *volume);
/* Why the key cannot be woken with them, for the caller to free. NULL if it can, or has none. */
struct cause *volume_census_fault(const struct volume_census *census);

/* Why nothing is known of volumes, for the caller to free. */
struct cause *volume_access_cause(enum cache_access access);

/* A pod that was made as a spare, and the volume of its name. Either may be NULL. */
struct spare_view {
    const struct pod *pod;
    const struct volume *volume;
    const struct pool *pool; /* the pod's, if that gives its keys volumes */
    bool leaving;            /* the pod drains or terminates */
    bool owner_lives;        /* the pod that the volume names has not stopped or gone */

    const struct resource *claimant; /* whose binding the pod records, unless that is closing; or NULL */
    int claimants_volumes;
    bool touched;  /* something of that key may have reached the app */
    bool rivalled; /* another adoption for that key may still commit */
};

enum spare_action {
    SPARE_WAIT,
    SPARE_CREATE,
    SPARE_REPLACE_POD,
    SPARE_ADOPT,
    SPARE_AWAIT_RIVAL,
    SPARE_RETURN, /* the key turned out to have a volume already */
    SPARE_DELETE,
};

enum spare_action spare_decide(const struct spare_view *view);
/* Whether the pod may be given to a key. */
bool spare_is_fresh(const struct spare_view *view);

struct retention_view {
    const struct volume *volume;
    const struct pool *pool; /* NULL unless one of its name exists and is valid */
    bool open;               /* its key is active, or a pod has it */
    bool confirmed;          /* the caches have just been fresh */
    bool reimported;         /* it has got its labels back since it was stamped */
};

enum retention_action { RETENTION_WAIT, RETENTION_STAMP, RETENTION_CONFIRM, RETENTION_DELETE };

struct retention_step {
    enum retention_action action;
    instant wake_at; /* NEVER if only an event can change anything */
};

struct retention_step retention_decide(const struct retention_view *view, instant now);

/* How a bound key stands with its pod's volume. */
enum volume_mount {
    MOUNT_RIGHT,     /* it is the key's one volume, or none is needed */
    MOUNT_UNSETTLED, /* it may turn out to be, and until then the key must not start */
    MOUNT_OUTDATED,  /* the Pool has gained or lost `keys.volume` since the pod was made */
    MOUNT_WRONG,     /* it is not the key's, or is being deleted */
};

struct key_volume_view {
    const char *key_id;
    bool wanted; /* its Pool gives keys volumes */
    enum cache_access access;
    struct volume_census census;
    const struct pod *occupant;  /* any pod that has the key's volume, or NULL */
    const struct cause *failure; /* of the last try to get the key its volume or its pod, or NULL */
    instant retry_at;
    bool adopting; /* it is a sandbox, and an adoption for it may still commit */

    const struct pod *pod;        /* that the key is bound to, or NULL */
    const struct volume *mounted; /* that pod's, or NULL */
    bool waking;                  /* the pod has not been ready yet */
    bool touched;                 /* something of the key may have reached the app */
    bool relabelling;             /* a write to the labels of `mounted` may still commit */
    bool relisting;               /* the cache shows `mounted`, but perhaps not yet all that came before it */
};

/* Zeroed, it says that volumes play no part. */
struct key_volume {
    bool unknown;        /* `name` cannot be told now */
    const char *name;    /* of the key's volume, or NULL; borrowed from the view */
    bool absent;         /* the cache is ready, and has none of the key. A missing name alone does not say so */
    struct cause *cause; /* what the key waits for, or NULL; the caller frees it */
    bool unusable;       /* and somebody has to step in */
    bool blocked;        /* a key without a binding must not get one now */
    instant retry_at;    /* when that, or MOUNT_UNSETTLED, may end by itself; or 0 */
    enum volume_mount mount;
    bool disposable; /* it has no binding, and one volume that is certainly its own and is not being deleted */
};

struct key_volume key_volume_judge(const struct key_volume_view *view, instant now);
