/* Who holds an instance: the part of a Pod's labels and annotations that the leader writes. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* A Pod whose claims have reached this size takes no more. Annotations end at 256 KiB. */
#define LEDGER_CLAIMS_LIMIT (192 * 1024)

enum instance_state { INSTANCE_STARTING, INSTANCE_IDLE, INSTANCE_BUSY, INSTANCE_DRAINING };

struct claim {
    const char *key, *resource_uid;
    const char *containers; /* the record of the app when the claim was made (api/app.h), or NULL */
    int64_t epoch;          /* 0 in a pod that was made for the key, until that is ready */
    int restarts;           /* the pod's, when the claim was made */
    bool unsettled;         /* a `construct` went unanswered, and may still be running */
    bool open;              /* the key needs no set-up, so it may be served before its status says so (api/binding.h) */
};

struct ledger {
    struct claim *claims;
    int claim_count;
    int task_slots;
    instant draining_since, cordoned_since;
    instant probed; /* the readiness transition that stood when Berth's own probe passed */
    enum instance_state state;
    bool used; /* it has had a key or a task slot; never cleared */
};

bool ledger_decode(struct ledger *ledger, const cJSON *metadata, struct error *error);
/* Writes the whole ledger into the metadata of a merge patch. */
void ledger_encode(const struct ledger *ledger, cJSON *metadata);
void ledger_destroy(struct ledger *ledger);
/* An upper bound on what a claim adds to the annotation. */
size_t ledger_claim_size(const char *key, const char *containers);
/* 0 for a value that no leader can have issued, and that would overflow when it is raised. */
int64_t epoch_decode(const cJSON *json);
const char *instance_state_name(enum instance_state state);
