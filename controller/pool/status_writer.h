/* Tells users how one pool is: through its status, its Events, and the keys and Tasks that wait for it. */
#pragma once

#include "controller/fleet/pool_state.h"
#include "controller/pool/rollout.h"
#include "controller/runtime/optional_cache.h"

struct status_writer;

/* What a reconcile has found, beyond what the fleet knows. */
struct pool_findings {
    const struct pool_view *view;
    const struct plan *plan;
    struct rollout_times rollout;
    const struct cause *create_refusal; /* or NULL */
    enum cache_access node_access;
    bool has_budget;
    int resources;
};

struct status_writer *status_writer_new(const struct runtime *runtime, struct pool_state *state);
void status_writer_free(struct status_writer *writer);
/* Both end the work, after a write if the status is out of date. */
void status_writer_report(struct status_writer *writer, const struct pool_findings *findings, struct work *work);
void status_report_invalid(const struct runtime *runtime, const struct pool *pool, struct work *work);
