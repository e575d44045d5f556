#include "api/app.h"

#include "api/names.h"
#include "api/pod.h"
#include "base/shared_text.h"
#include "base/text.h"

#include <stdio.h>

static bool rule_restarts(const cJSON *rule, int exit_code)
{
    bool listed = false;
    json_for_each(value, json_at(rule, "exitCodes", "values"))
        listed |= json_int(value, -1) == exit_code;
    return listed == json_is(json_at(rule, "exitCodes", "operator"), "In");
}

static bool will_restart(const cJSON *pod_spec, const cJSON *spec, int exit_code)
{
    json_for_each(rule, json_at(spec, "restartPolicyRules")) {
        if (rule_restarts(rule, exit_code))
            return true;
    }
    const cJSON *deciding = json_at(spec, "restartPolicy") ? spec : pod_spec;
    return json_is(json_at(deciding, "restartPolicy"), "OnFailure")
               ? exit_code != 0
               : !json_is(json_at(deciding, "restartPolicy"), "Never");
}

static void decode_status(struct container *container, const cJSON *pod_spec, const cJSON *spec, const cJSON *status)
{
    const cJSON *exit = json_at(status, "state", "terminated");
    /* The ID is preferred to the restart count, because a node's reboot can set the count back. */
    const char *id = strstr(json_string(json_at(status, "containerID"), ""), "://");
    if (id && id[3])
        snprintf(container->run, RUN_ID_SIZE, "%s", id + 3);
    else
        snprintf(container->run, RUN_ID_SIZE, "%d", json_int(json_at(status, "restartCount"), 0));
    container->running = json_at(status, "state", "running") != NULL;
    container->ended = exit && !will_restart(pod_spec, spec, json_int(json_at(exit, "exitCode"), 0));
}

static void add_container(struct containers *containers, const cJSON *pod, const cJSON *spec, const char *statuses,
                          bool own)
{
    struct container *container = &containers->all[containers->count++];
    *container = (struct container){.name = text_share(json_string(json_at(spec, "name"), "")), .own = own};
    json_for_each(status, json_at(pod, "status", statuses)) {
        if (json_is(json_at(status, "name"), container->name))
            decode_status(container, json_at(pod, "spec"), spec, status);
    }
}

void containers_decode(struct containers *containers, const cJSON *pod)
{
    const cJSON *regular = json_at(pod, "spec", "containers");
    const cJSON *init = json_at(pod, "spec", "initContainers");
    /* A pod of version 0.1.0 does not say which containers a webhook added. */
    const char *own = json_string(json_at(pod, "metadata", "annotations", ANNOTATION_CONTAINERS), NULL);
    containers->all =
        memory_new_array(struct container, (size_t)(cJSON_GetArraySize(regular) + cJSON_GetArraySize(init)));
    json_for_each(spec, regular) {
        const char *name = json_string(json_at(spec, "name"), "");
        add_container(containers, pod, spec, "containerStatuses", !own || text_list_has(own, name));
    }
    json_for_each(spec, init) {
        if (json_is(json_at(spec, "restartPolicy"), "Always"))
            add_container(containers, pod, spec, "initContainerStatuses", false);
    }
}

void containers_destroy(struct containers *containers)
{
    for (int i = 0; i < containers->count; i++)
        text_unshare(containers->all[i].name);
    free(containers->all);
}

bool app_includes(const struct pool *pool, const char *container, bool own)
{
    for (char **name = pool->app_containers; name && *name; name++) {
        if (text_equal(*name, container))
            return true;
    }
    return own && !pool->app_containers;
}

/* An instance of an old revision may have none of the containers that the Pool names now. Then its own are the app. */
static bool is_app(const struct pod *pod, const struct pool *pool, const struct container *container)
{
    for (int i = 0; i < pod->containers.count; i++) {
        if (app_includes(pool, pod->containers.all[i].name, pod->containers.all[i].own))
            return app_includes(pool, container->name, container->own);
    }
    return container->own;
}

#define app_for_each(container, pod, pool) \
    for (const struct container *(container) = (pod)->containers.all; \
         (container) && (container) < (pod)->containers.all + (pod)->containers.count; (container)++) \
        if (*(container)->run && is_app(pod, pool, container))

char *app_record(const struct pod *pod, const struct pool *pool)
{
    struct buffer record = {0};
    app_for_each(container, pod, pool)
        buffer_printf(&record, "%s%s=%s", record.length ? "," : "", container->name, container->run);
    return record.data;
}

static const struct container *find(const struct pod *pod, struct slice name)
{
    for (int i = 0; i < pod->containers.count; i++) {
        if (slice_equal(slice_of(pod->containers.all[i].name), name))
            return &pod->containers.all[i];
    }
    return NULL;
}

/* How many of the recorded runs have come to each end. */
static void count_changes(const struct pod *pod, const char *record, int counts[APP_RESTARTED + 1])
{
    for (const char *at = record; *at; at += *at == ',') {
        size_t name_length = strcspn(at, "=,");
        const struct container *container = find(pod, (struct slice){at, name_length});
        at += name_length + (at[name_length] == '=');
        struct slice run = {at, strcspn(at, ",")};
        at += run.length;
        if (container && !container->running)
            counts[APP_STOPPED]++;
        else
            counts[container && slice_equal(slice_of(container->run), run) ? APP_UNCHANGED : APP_RESTARTED]++;
    }
}

enum app_change app_change_since(const struct pod *pod, const char *record, int restarts)
{
    if (!record)
        return pod->restarts == restarts ? APP_UNCHANGED : APP_RESTARTED;
    int counts[APP_RESTARTED + 1] = {0};
    count_changes(pod, record, counts);
    return counts[APP_STOPPED] ? APP_STOPPED : counts[APP_RESTARTED] ? APP_RESTARTED : APP_UNCHANGED;
}

bool app_replaced_since(const struct pod *pod, const char *record)
{
    int counts[APP_RESTARTED + 1] = {0};
    count_changes(pod, record ? record : "", counts);
    return counts[APP_RESTARTED] && !counts[APP_STOPPED] && !counts[APP_UNCHANGED];
}

bool app_differs(const struct pod *before, const struct pod *after, const struct pool *pool)
{
    app_for_each(container, after, pool) {
        const struct container *earlier = find(before, slice_of(container->name));
        if (!earlier || earlier->running != container->running || !text_equal(earlier->run, container->run))
            return true;
    }
    return false;
}

struct app_census app_census(const struct pod *pod, const struct pool *pool)
{
    struct app_census census = {0};
    app_for_each(container, pod, pool) {
        census.containers++;
        census.stopped += !container->running;
        census.ended += container->ended;
    }
    return census;
}
