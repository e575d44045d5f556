#include "test/sim/cluster/pod_status.h"

#include "base/text.h"

static bool exists(const struct world *world, const struct pod_record *pod)
{
    const struct api_object *stored = api_server_get(world->api, "pods", pod->object->namespace, pod->name);
    return stored && text_equal(stored->uid, pod->node.key);
}

static void print_container(struct buffer *out, const struct pod_record *pod, const cJSON *spec,
                            struct container_status status, bool ready)
{
    const char *name = json_string(json_at(spec, "name"), "");
    buffer_printf(out, "{'name':'%s','restartCount':%d,'ready':%s,", name, status.restarts, ready ? "true" : "false");
    if (status.phase == CONTAINER_UNPULLED) {
        buffer_append_text(out, "'state':{'waiting':{'reason':'ErrImagePull','message':'no such image'}}}");
        return;
    }
    buffer_printf(out, "'containerID':'sim://%d%.3s%.6s',", status.restarts, name, pod->node.key);
    if (status.phase == CONTAINER_RUNNING)
        buffer_append_text(out, "'state':{'running':{}}}");
    else
        buffer_printf(out, "'state':{'terminated':{'reason':'%s','exitCode':%d}}}",
                      status.exit_code ? "Error" : "Completed", status.exit_code);
}

static void write_status(struct world *world, const struct pod_record *pod, bool ready, instant since, const char *more)
{
    AUTO_FREE char *name = text_format("%s/status", pod->name);
    if (exists(world, pod))
        store_send(world, "PATCH", "pods", pod->object->namespace, name,
                   "{'status':{%s'conditions':[{'type':'Ready','status':'%s','lastTransitionTime':'%s'}]}}", more,
                   ready ? "True" : "False", time_format_seconds(since).text);
}

void pod_status_write(struct world *world, const struct pod_record *pod, const struct pod_status *status)
{
    bool failed = status->failure || status->app.exit_code;
    const char *phase = status->ended                             ? failed ? "Failed" : "Succeeded"
                        : status->app.phase == CONTAINER_UNPULLED ? "Pending"
                                                                  : "Running";
    AUTO_BUFFER struct buffer out = {0};
    buffer_printf(&out, "'phase':'%s','podIP':'%s','containerStatuses':[", phase, status->ip);
    const cJSON *containers = stored_at(pod->object, "spec", "containers");
    json_for_each(spec, containers) {
        bool first = spec == containers->child;
        buffer_append_text(&out, first ? "" : ",");
        print_container(&out, pod, spec, first ? status->app : status->other, status->ready);
    }
    buffer_append_text(&out, "],");
    const cJSON *initial = stored_at(pod->object, "spec", "initContainers");
    json_for_each(spec, initial) {
        struct container_status own =
            json_at(spec, "restartPolicy") ? status->sidecar : (struct container_status){CONTAINER_EXITED};
        buffer_append_text(&out, spec == initial->child ? "'initContainerStatuses':[" : "");
        print_container(&out, pod, spec, own, own.phase == CONTAINER_RUNNING);
        buffer_append_text(&out, spec->next ? "," : "],");
    }
    if (status->failure)
        buffer_printf(&out, "'reason':'%s','message':'the node was low on memory',", status->failure);
    write_status(world, pod, status->ready, status->readiness_changed_at, out.data);
}

void pod_status_write_unready(struct world *world, const struct pod_record *pod)
{
    if (text_equal(stored_condition(pod->object, "Ready", "status"), "True"))
        write_status(world, pod, false, world_wall(world), "");
}

void pod_status_write_unschedulable(struct world *world, const struct pod_record *pod, const char *message)
{
    AUTO_FREE char *name = text_format("%s/status", pod->name);
    store_send(world, "PATCH", "pods", pod->object->namespace, name,
               "{'status':{'conditions':[{'type':'PodScheduled','status':'False','reason':'Unschedulable',"
               "'message':'%s'}]}}",
               message);
}
