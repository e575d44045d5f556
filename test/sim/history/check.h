/* A check hears what happens, after the records have, and calls `violate`. It leaves NULL what it does not need. */
#pragma once

#include "base/text.h"
#include "test/sim/core/host.h"
#include "test/sim/core/trouble.h"
#include "test/sim/history/records.h"

struct check {
    /* `object` is the new version, or the last one if it was removed. */
    void (*changed)(struct check *check, const struct api_change *change, const struct api_object *object);
    void (*began)(struct check *check, const struct work *work);
    void (*ended)(struct check *check, const struct work *work);
    /* Both before the records hear of it. */
    void (*starting)(struct check *check, const struct pod_record *pod);
    void (*stopping)(struct check *check, const struct pod_record *pod, bool crashed);
    void (*dialled)(struct check *check, const struct pod_record *pod, struct host *by, bool accepted);

    struct records *records;
    struct world *world;
};

struct check *owner_check_new(struct records *records);    /* G1 */
struct check *tenant_check_new(struct records *records);   /* G2 */
struct check *surplus_check_new(struct records *records);  /* G3, for pods and their room */
struct check *cycle_check_new(struct records *records);    /* G3, for CycleJobs */
struct check *busy_check_new(struct records *records);     /* G4 */
struct check *claim_check_new(struct records *records);    /* G4, for pods that are leaving */
struct check *idle_check_new(struct records *records);     /* G5 */
struct check *task_check_new(struct records *records);     /* G3 and G6, for Tasks */
struct check *delivery_check_new(struct records *records); /* G1, for requests */
struct check *pace_check_new(struct records *records);     /* G8, for keys */
struct check *volume_check_new(struct records *records);   /* G11 */
struct check *sandbox_check_new(struct records *records);  /* G5 and G6, for sandboxes */
