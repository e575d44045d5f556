/* A runtime on a virtual clock and a stub API server, for tests that run the controller's modules. The namespace is
 * `n`. */
#pragma once

#include "unit.h"

#include "api/cycle.h"
#include "api/names.h"
#include "api/pod.h"
#include "api/policy.h"
#include "api/report.h"
#include "api/resource.h"
#include "api/task.h"
#include "base/text.h"
#include "controller/runtime/write.h"
#include "test/unit/support/stub_api.h"
#include "test/unit/support/virtual_process.h"

static struct process *process;
static struct stub_api *api;
static struct runtime runtime;

static inline bool always_open(UNUSED const struct kube_fence *fence)
{
    return true;
}

static inline void cluster_up(void)
{
    static const struct kube_fence fence = {always_open};
    const struct object_type *types[CACHE_COUNT] = {&pool_type,  &pod_type,    &resource_type, &task_type,
                                                    &cycle_type, &report_type, &policy_type};
    process = virtual_process_new(1);
    api = stub_api_new(process);
    runtime = (struct runtime){
        .process = process, .client = stub_api_client(api), .system_namespace = "berth", .fence = &fence};
    runtime.events = kube_events_new(runtime.client, "test", &fence);
    runtime.writer = writer_new();
    for (size_t i = 0; i < CACHE_COUNT; i++) {
        struct informer_options options = {types[i], .label_selector = types[i] == &pod_type ? LABEL_POOL : NULL};
        runtime.caches.all[i] = informer_start(runtime.client, &options);
    }
    virtual_process_advance(process, 0);
}

/* Free the writer and stop the modules first. */
static inline void cluster_down(void)
{
    kube_events_free(runtime.events);
    for (size_t i = 0; i < CACHE_COUNT; i++)
        informer_free(runtime.caches.all[i]);
    stub_api_free(api);
    virtual_process_free(process);
}

/* Runs the controller, and commits each request with `part` in its target, until none is left. NULL is for all. */
static inline void settle_only(const char *part)
{
    for (int round = 0; round < 10000; round++) {
        virtual_process_advance(process, 0);
        struct stub_request *event = stub_api_request(api, NULL, "/events");
        struct stub_request *request = stub_api_request(api, NULL, part);
        if (event)
            stub_api_answer(event, 201, "{}");
        else if (request)
            stub_api_commit(request);
        else
            return;
    }
    fail_msg("the controller keeps writing");
}

static inline void settle(void)
{
    settle_only(NULL);
}

static inline void pass_time(duration length)
{
    for (duration passed = 0; passed < length; passed += 100) {
        virtual_process_advance(process, 100);
        settle();
    }
}

/* Creates a Pool, or gives it its next generation. `spec` is the members beside the template. */
static inline void put_pool(const char *name, const char *image, const char *spec)
{
    const cJSON *old = stub_api_object(api, &pool_type, object_key("n", name).text);
    AUTO_FREE char *status = old && json_at(old, "status") ? json_print(json_at(old, "status")) : text_copy("{}");
    stub_api_put(api, &pool_type,
                 "{'metadata': {'namespace': 'n', 'name': '%s', 'generation': %d}, 'status': %s, "
                 "'spec': {'template': {'spec': {'containers': [{'name': 'app', 'image': '%s'}]}}, %s}}",
                 name, json_int(json_at(old, "metadata", "generation"), 0) + 1, status, image, spec);
    virtual_process_advance(process, 0);
}

/* Does what the kubelet would. */
static inline void set_pod_ready(const char *name, bool ready)
{
    stub_api_patch(
        api, &pod_type, object_key("n", name).text,
        "{'status': {'phase': 'Running', 'podIP': '10.0.0.1', 'conditions': [{'type': 'Ready', 'status': '%s'}], "
        "'containerStatuses': [{'name': 'app', 'containerID': 'c://1', 'state': {'running': {}}}]}}",
        ready ? "True" : "False");
    virtual_process_advance(process, 0);
}

/* A pod of the Pool's current revision that has not started. Its UID is its name. It is younger than all before it. */
static inline void put_pod(const char *pool_name, const char *name)
{
    const struct pool *pool = informer_get(runtime.caches.pools, object_key("n", pool_name).text);
    virtual_process_advance(process, 1);
    stub_api_put(api, &pod_type,
                 "{'metadata': {'namespace': 'n', 'name': '%s', 'uid': '%s', "
                 "'labels': {'" LABEL_POOL "': '%s', '" LABEL_REVISION "': '%s'}, "
                 "'ownerReferences': [{'apiVersion': '" BERTH_API_VERSION "', 'kind': 'Pool', 'uid': '%s'}]}, "
                 "'spec': {'containers': [{'name': 'app'}]}}",
                 name, name, pool_name, pool->revision, pool->object.uid);
    virtual_process_advance(process, 0);
}

static inline void put_ready_pod(const char *pool_name, const char *name)
{
    put_pod(pool_name, name);
    set_pod_ready(name, true);
    settle();
}

/* As the cache shows it, or NULL. */
static inline const struct pod *cached_pod(const char *name)
{
    return informer_get(runtime.caches.pods, object_key("n", name).text);
}
