/* The facts that all checks read: each Pool and pod as the API and the apps have shown it, and the work done there. */
#pragma once

#include "test/sim/core/store.h"
#include "test/sim/core/table.h"
#include "test/sim/history/script.h"

/* What users edit in a Pool, besides its template. */
struct pool_limits {
    duration idle_timeout;
    int64_t max_instances;
};

/* No two namespaces of a run have a Pool of the same name. */
struct pool_record {
    struct map_node node;            /* its key is the name */
    const struct api_object *object; /* the last version, also after a deletion */
    bool present;
    instant created_at;
    struct pool_limits limits;
    struct list past_limits;
    instant idle_lowered_at;
    instant full_until; /* when it last had no room and could not grow; NEVER while that lasts */
    instant expired_at; /* when a key last closed at maxLifetime */
    instant erased_at;  /* when a key's volume was last being deleted */
};

/* A PersistentVolumeClaim, and the disk behind it. */
struct volume_record {
    struct map_node node;            /* its key is the UID */
    const struct api_object *object; /* the last version */
    bool imported;                   /* a user made it */
    instant deleted_at;
    const char *files;              /* that agents have stored there, or NULL */
    struct sandbox_record *sandbox; /* that has adopted it, or NULL */
};

struct sandbox_record {
    struct map_node node; /* its key is the number of its create, which is also in its metadata */

    /* From the API's log. */
    const char *id;
    const struct pool_record *pool;
    const struct volume_record *volume; /* or NULL */
    instant paused_at, paused_until;    /* the last pause; NEVER while that lasts */
    bool ended;
    bool disowned; /* a user has deleted its KeyedResource or its Pool, which leaves the volume in place */
    bool gone;     /* either of those */

    /* From its user's calls. */
    bool pauses, resumes, kill_asked;
    bool resume_failed;   /* its last connect found it paused, and ran out of time */
    instant runs_until;   /* by acknowledged calls; 0 until the create is one */
    instant shortened_to; /* by calls that may have taken effect, or may yet; NEVER for none */
    instant stops_by, killed_at;
    const char *files; /* the acknowledged ones, each with a comma after it; or NULL */
    int64_t epoch;     /* under which it was last served */
};

struct pod_record {
    struct map_node node; /* its key is the UID */
    struct pool_record *pool;
    const char *name;
    const struct api_object *object; /* the last version */
    struct volume_record *volume;    /* that it had when it got its node, or NULL */
    instant created_at, drained_at, deleted_at;
    instant outdated_at; /* when its Pool's template first changed */
    bool was_ready, has_room;
    instant unready_since; /* or 0; only once it has been ready */
    duration longest_unready;

    int life; /* of the app's process, from 1; 0 while none runs */
    int lives;
    instant began_at; /* that life */
    instant stopped_at, crashed_at;
    struct list open;  /* work */
    const char *files; /* that the agent has stored in this life, without a volume; or NULL */
};

enum work_kind { WORK_CONSTRUCT, WORK_CLOSE, WORK_IDLE_CHECK, WORK_TASK, WORK_CYCLE, WORK_REQUEST };

/* A handler call or a request, as its app saw it. */
struct work {
    enum work_kind kind;
    struct pod_record *pod;
    const char *key; /* POOL/KEY, or NULL */
    int64_t epoch, attempt, serial;
    struct script script;
    bool by_exec;
    bool repeatable; /* a request with an idempotent method */
    bool long_lived; /* a stream or a socket */
    struct host *sender;
    instant sent_at;

    /* The records fill in the rest. */
    struct list_node node;
    instant left_at; /* when it ended, or its caller hung up */
    bool over, succeeded;
};

struct records {
    struct world *world;
    struct table pools, pods, volumes, sandboxes;
    struct host *leader; /* whose name is in the Lease */
};

void records_init(struct records *records, struct world *world);
struct pool_record *records_pool(struct records *records, const char *name);
struct pod_record *records_pod(struct records *records, const char *uid);
struct volume_record *records_volume(struct records *records, const char *uid);
struct sandbox_record *records_sandbox(struct records *records, int number);
struct sandbox_record *records_sandbox_of(struct records *records, const struct api_object *resource);

void records_change(struct records *records, const struct api_change *change);
void records_app_began(struct records *records, struct pod_record *pod);
void records_app_stopped(struct records *records, struct pod_record *pod, bool crashed);
void records_work_began(struct work *work);
void records_work_left(struct records *records, struct work *work);
void records_work_ended(struct records *records, struct work *work, bool succeeded);

#define pool_spec(pool, ...) stored_at((pool)->object, "spec", __VA_ARGS__)
#define pool_duration(pool, ...) duration_or_zero(pool_spec(pool, __VA_ARGS__))
/* Whether a fault may have kept the author of this change from acting on the Pools as they are. */
bool records_view_may_be_old(const struct records *records, const struct api_change *change);
/* The most lenient of the limits by which its author may have decided on this change. */
struct pool_limits records_limits_for(const struct records *records, const struct pool_record *pool,
                                      const struct api_change *change);
/* How far apart two of Berth's clocks may be in this run. */
duration records_skew(const struct records *records);
/* The KeyedResources or Tasks that are in that phase on the pod. */
size_t records_count_on(const struct records *records, const struct pod_record *pod, const char *plural,
                        const char *phase);
