/* Berth's view of a Pod that carries its label. */
#pragma once

#include "api/app.h"
#include "api/ledger.h"
#include "api/marks.h"
#include "api/pool.h"

#define REASON_POD_UPDATE_REFUSED "PodUpdateRefused"

/* The volume that Berth gave a pod. */
struct pod_volume {
    const char *key, *name; /* `namespace/name`, and the name alone */
    const char *spec_hash;  /* of the Pool's `claim`, if the pod was made as a spare; else NULL */
    const char *wait;       /* the scheduler's words while the pod waits for a PersistentVolumeClaim, or NULL */
};

/* The agent that Berth gave a sandbox's pod. Its annotation holds these three, joined by slashes. */
struct pod_agent {
    const char *container;
    const char *secret_id, *nonce; /* what its credential is derived from (sandbox_secret.h) */
};

struct pod {
    struct object object;
    char *pool_key;            /* namespace/name, from the label */
    char *owner_uid;           /* of the Pool that owns it, or NULL */
    char *ip;                  /* or NULL */
    char *node;                /* or NULL */
    char *foreign_uid;         /* what its UID annotation holds, unless that is its own UID */
    struct cause *problem;     /* why it cannot run, in Kubernetes' words; or NULL */
    struct pod_volume *volume; /* or NULL */
    struct pod_agent *agent;   /* or NULL */
    struct ledger ledger;
    struct containers containers;
    instant readiness_changed_at; /* by the kubelet's clock */
    instant deleted_at;           /* by the API server's clock, cut to whole seconds */
    int grace_seconds;            /* from then until it is killed */
    int sleep_seconds;            /* the shortest preStop sleep of the template's containers, or 0 */
    int port;                     /* the Pool's when this pod was made */
    int restarts;                 /* of all its containers together */
    struct marks marks;
    char revision[REVISION_SIZE];
    bool http2;        /* the Pool's protocol was H2C when this pod was made */
    bool stamped;      /* its UID annotation holds its own UID */
    bool running;      /* every container is */
    bool ready;        /* by the kubelet's probe, or by Berth's own until the kubelet has had its say */
    bool stopped;      /* for good */
    bool has_attempts; /* its label says that Tasks' attempts are noted on it */
    bool awaits_probe; /* nothing but the template's one readiness probe keeps it from being ready */
};

extern const struct object_type pod_type;

bool pod_is_instance_of(const struct pod *pod, const struct pool *pool);
/* Whether it was made from the record of an instance, as by a restore, and was never one itself. */
bool pod_is_copy(const struct pod *pod, const struct pool *pool);
/* Whether it is being stopped in order: it drains or terminates, and its keys get no new request. */
bool pod_is_leaving(const struct pod *pod);
/* Whether a pool without keys may send it a new request. */
bool pod_takes_requests(const struct pod *pod);
/* Where it takes requests: an instance of an old revision keeps the port that it was made for. */
int pod_port(const struct pod *pod, const struct pool *pool);
/* It keeps its protocol in the same way. */
bool pod_speaks_http2(const struct pod *pod, const struct pool *pool);
/* For indexes. */
const char *pod_pool_key(const void *pod);
const char *pod_volume_key(const void *pod);
