/* Any JSON with a name decodes as every kind: to an object, or to a stub that says why. */
#include "api/activity.h"
#include "api/cycle.h"
#include "api/node.h"
#include "api/pod.h"
#include "api/policy.h"
#include "api/pool.h"
#include "api/report.h"
#include "api/resource.h"
#include "api/revision.h"
#include "api/sandbox_secret.h"
#include "api/task.h"
#include "api/volume.h"
#include "kube/election/lease.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct object_type *const types[] = {
        &activity_record_type,
        &budget_type,
        &cycle_type,
        &lease_type,
        &node_type,
        &pod_type,
        &policy_type,
        &pool_type,
        &report_type,
        &resource_type,
        &revision_type,
        &sandbox_secret_type,
        &task_type,
        &volume_type,
        &whole_task_type,
    };
    AUTO_JSON cJSON *json = json_parse((struct slice){(const char *)data, size});
    for (size_t i = 0; i < ARRAY_LENGTH(types); i++) {
        struct object *object = object_decode(types[i], json);
        assert(!object == !json_string(json_at(json, "metadata", "name"), NULL));
        assert(!object || !object->error || *object->error);
        object_release(object);
    }
    return 0;
}
