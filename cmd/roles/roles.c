#include "cmd/roles/roles.h"

#include "api/cycle.h"
#include "api/names.h"
#include "api/pod.h"
#include "api/policy.h"
#include "api/report.h"
#include "api/resource.h"
#include "api/task.h"
#include "controller/controller.h"
#include "gateway/gateway.h"

struct roles {
    struct caches caches;
    struct controller *controller;
    struct gateway *gateway;
    void (*done)(void *context);
    void *done_context;
};

static struct informer *watch(const struct roles_options *options, const struct object_type *type, const char *selector)
{
    const char *namespace = type == &report_type ? options->system_namespace : options->namespace;
    /* A gateway alone has too few other watches for a second connection to pay. */
    bool busy = options->controller && (type == &pod_type || type == &resource_type);
    return informer_start(options->client, &(struct informer_options){type, namespace, selector, .busy = busy});
}

static void start_caches(struct caches *caches, const struct roles_options *options)
{
    caches->pools = watch(options, &pool_type, NULL);
    caches->pods = watch(options, &pod_type, LABEL_POOL);
    caches->resources = watch(options, &resource_type, NULL);
    if (!options->controller)
        return;
    caches->tasks = watch(options, &task_type, NULL);
    caches->cycles = watch(options, &cycle_type, NULL);
    caches->reports = watch(options, &report_type, NULL);
    caches->policies = watch(options, &policy_type, LABEL_POOL);
}

struct roles *roles_start(const struct roles_options *options, struct error *error)
{
    struct roles *roles = memory_new(struct roles);
    start_caches(&roles->caches, options);
    struct gateway_options gateway = {
        .settings = options->gateway,
        .sockets = options->sockets,
        .fetcher = options->fetcher,
        .max_descriptors = options->max_descriptors,
        .client = options->client,
        .pools = roles->caches.pools,
        .pods = roles->caches.pods,
        .resources = roles->caches.resources,
        .namespace = options->namespace,
        .system_namespace = options->system_namespace,
        .host_name = options->host_name,
        .pod_name = options->pod_name,
        .pod_uid = options->pod_uid,
    };
    if (options->gateway && !(roles->gateway = gateway_start(&gateway, error))) {
        roles_free(roles);
        return NULL;
    }
    if (options->controller)
        roles->controller = controller_start(&(struct controller_options){
            options->client, roles->caches, options->namespace, options->system_namespace, options->leader_elect,
            options->host_name, options->sockets, options->agent_image});
    return roles;
}

const char *roles_not_ready(const struct roles *roles)
{
    if (roles->done)
        return "shutting down";
    for (size_t i = 0; i < CACHE_COUNT; i++) {
        if (roles->caches.all[i] && !informer_synced(roles->caches.all[i]))
            return "the caches have not synced; the log says why";
    }
    return roles->gateway && !gateway_ready(roles->gateway) ? "the gateway has not written its report" : NULL;
}

/* The controller goes last, because the requests that the gateway still holds need it. */
static void on_gateway_done(void *context)
{
    struct roles *roles = context;
    if (roles->controller)
        controller_shut_down(roles->controller, roles->done, roles->done_context);
    else
        roles->done(roles->done_context);
}

void roles_shut_down(struct roles *roles, void (*done)(void *context), void *context)
{
    roles->done = done;
    roles->done_context = context;
    if (roles->gateway)
        gateway_shut_down(roles->gateway, on_gateway_done, roles);
    else
        on_gateway_done(roles);
}

void roles_free(struct roles *roles)
{
    if (!roles)
        return;
    controller_free(roles->controller);
    gateway_free(roles->gateway);
    for (size_t i = 0; i < CACHE_COUNT; i++)
        informer_free(roles->caches.all[i]);
    free(roles);
}
