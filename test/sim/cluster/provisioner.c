#include "test/sim/cluster/provisioner.h"

#include "base/text.h"
#include "test/sim/core/host.h"
#include "test/sim/core/trouble.h"

struct provisioner {
    struct api_observer observer;
    struct records *records;
};

struct claim_job {
    struct records *records;
    const struct volume_record *volume;
};

static void bind_claim(void *context)
{
    const struct claim_job *job = context;
    const struct api_object *claim = job->volume->object;
    AUTO_FREE char *status = text_format("%s/status", claim->name);
    if (!job->volume->deleted_at)
        store_send(job->records->world, "PATCH", CLAIMS, claim->namespace, status, "{'status':{'phase':'Bound'}}");
}

static void release_claim(void *context)
{
    struct claim_job *job = context;
    struct world *world = job->records->world;
    AUTO_SNAPSHOT struct snapshot pods = store_list(world, "pods");
    snapshot_for_each(pod, pods) {
        if (records_pod(job->records, pod->uid)->volume == job->volume) {
            later(world->host, roll(world, 50, 500), release_claim, job);
            return;
        }
    }
    const struct api_object *claim = job->volume->object;
    store_send(world, "PATCH", CLAIMS, claim->namespace, claim->name, "{'metadata':{'finalizers':null}}");
}

static void on_change(struct api_observer *observer, const struct api_change *change)
{
    struct records *records = container_of(observer, struct provisioner, observer)->records;
    struct world *world = records->world;
    if (!change->kind->is_claim || !change->after ||
        (change->before && stored_deleting(change->before) == stored_deleting(change->after)))
        return;
    struct claim_job *job = world_new(world, struct claim_job);
    *job = (struct claim_job){records, records_volume(records, change->after->uid)};
    bool slow = !change->before && trouble_strikes(world, TROUBLE_SLOW_START, NULL, NULL, 30);
    later(world->host, slow ? roll(world, SECOND, 40 * SECOND) : roll_low(world, 10, SECOND),
          change->before ? release_claim : bind_claim, job);
}

void provisioner_start(struct records *records)
{
    struct provisioner *provisioner = world_new(records->world, struct provisioner);
    *provisioner = (struct provisioner){{.changed = on_change}, records};
    api_server_observe(records->world->api, &provisioner->observer);
}

const char *provisioner_obstacle(struct world *world, const struct pod_record *pod)
{
    if (!*stored_claim_name(pod->object))
        return NULL;
    const struct api_object *claim =
        api_server_get(world->api, CLAIMS, pod->object->namespace, stored_claim_name(pod->object));
    if (!claim || stored_deleting(claim))
        return "persistentvolumeclaim not found, or being deleted";
    return stored_phase_is(claim, "Bound") ? NULL : "pod has unbound immediate PersistentVolumeClaims";
}
