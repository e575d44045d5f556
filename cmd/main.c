/* Wires the roles to one loop, one client and one set of caches, and takes them down in order. */
#include "api/cycle.h"
#include "api/names.h"
#include "api/pod.h"
#include "api/policy.h"
#include "api/report.h"
#include "api/resource.h"
#include "api/task.h"
#include "base/admin.h"
#include "base/log.h"
#include "cmd/options.h"
#include "cmd/process_metrics.h"
#include "controller/controller.h"

#include <signal.h>
#include <sys/resource.h>

struct process {
    struct options options;
    struct loop loop;
    uv_signal_t signals[2];
    struct process_metrics metrics;
    struct kube_client *client;
    struct caches caches;
    struct admin *admin;
    struct controller *controller;
    struct gateway *gateway;
    bool stopping;
};

static const char *not_ready(void *context)
{
    const struct process *process = context;
    if (process->stopping)
        return "shutting down";
    for (size_t i = 0; i < CACHE_COUNT; i++) {
        if (process->caches.all[i] && !informer_synced(process->caches.all[i]))
            return "the caches have not synced; the log says why";
    }
    return process->gateway && !gateway_ready(process->gateway) ? "the gateway has not written its report" : NULL;
}

static struct informer *watch(const struct process *process, const struct object_type *type, const char *selector)
{
    const char *namespace = type == &report_type ? process->options.system_namespace : process->options.namespace;
    return informer_start(process->client, &(struct informer_options){type, namespace, selector});
}

static void start_caches(struct process *process)
{
    struct caches *caches = &process->caches;
    caches->pools = watch(process, &pool_type, NULL);
    caches->pods = watch(process, &pod_type, LABEL_POOL);
    caches->resources = watch(process, &resource_type, NULL);
    if (!process->options.controller)
        return;
    caches->tasks = watch(process, &task_type, NULL);
    caches->cycles = watch(process, &cycle_type, NULL);
    caches->reports = watch(process, &report_type, NULL);
    caches->policies = watch(process, &policy_type, LABEL_POOL);
}

static bool start(struct process *process, struct error *error)
{
    struct options *options = &process->options;
    if (!(process->client = kube_client_new(&process->loop, options->kubeconfig, options->context, error)) ||
        !(process->admin = admin_start(&process->loop, options->admin_listen, not_ready, process, error)))
        return false;
    if (!options->system_namespace)
        options->system_namespace = kube_client_own_namespace(process->client);
    if (!options->system_namespace)
        options->system_namespace = "berth-system";
    start_caches(process);
    if (options->gateway) {
        struct gateway_options gateway = {
            .settings = &options->gateway_settings,
            .client = process->client,
            .pools = process->caches.pools,
            .pods = process->caches.pods,
            .resources = process->caches.resources,
            .namespace = options->namespace,
            .system_namespace = options->system_namespace,
        };
        if (!(process->gateway = gateway_start(&gateway, error)))
            return false;
    }
    if (options->controller)
        process->controller = controller_start(&(struct controller_options){
            process->client, process->caches, options->namespace, options->system_namespace, options->leader_elect});
    return true;
}

static void on_controller_done(void *context)
{
    loop_stop(&((struct process *)context)->loop);
}

/* The controller goes last, because the requests that the gateway still holds need it. */
static void on_gateway_done(void *context)
{
    struct process *process = context;
    if (process->controller)
        controller_shut_down(process->controller, on_controller_done, process);
    else
        on_controller_done(process);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct process *process = handle->data;
    if (process->stopping) {
        /* An impatient person at a terminal; a repeated SIGTERM changes nothing. */
        if (number == SIGINT)
            loop_stop(&process->loop);
        return;
    }
    process->stopping = true;
    log_info("shutting down", "signal", number == SIGINT ? "SIGINT" : "SIGTERM");
    if (process->gateway)
        gateway_shut_down(process->gateway, on_gateway_done, process);
    else
        on_gateway_done(process);
}

static void handle_signals(struct process *process)
{
    static const int numbers[] = {SIGTERM, SIGINT};
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++) {
        uv_signal_init(&process->loop.uv, &process->signals[i]);
        process->signals[i].data = process;
        uv_signal_start(&process->signals[i], on_signal, numbers[i]);
    }
}

static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static void take_down(struct process *process)
{
    process->stopping = true;
    controller_free(process->controller);
    gateway_free(process->gateway);
    for (size_t i = 0; i < CACHE_COUNT; i++)
        informer_free(process->caches.all[i]);
    admin_free(process->admin);
    if (process->client)
        kube_client_free(process->client);
    metrics_remove_collector(&process->metrics.collector);
    for (size_t i = 0; i < ARRAY_LENGTH(process->signals); i++)
        uv_close((uv_handle_t *)&process->signals[i], NULL);
    loop_close(&process->loop);
}

int main(UNUSED int argument_count, char **arguments)
{
    struct process process = {0};
    int status;
    if (!options_parse(&process.options, arguments + 1, &status))
        return status;
    log_configure((enum log_level)process.options.log_level, (enum log_format)process.options.log_format);
    raise_descriptor_limit();
    loop_init(&process.loop);
    handle_signals(&process);
    process_metrics_start(&process.metrics, &process.loop);

    struct error error;
    bool started = start(&process, &error);
    if (started) {
        log_info("started", "version", BERTH_VERSION, "role", arguments[1], "namespace", process.options.namespace);
        loop_run(&process.loop);
    } else {
        log_error("cannot start", "error", error.message);
    }
    take_down(&process);
    return started ? EXIT_SUCCESS : EXIT_FAILURE;
}
