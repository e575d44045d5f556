/* Wires the roles to one loop, one client and one set of caches, and takes them down in order. */
#include "api/cycle.h"
#include "api/names.h"
#include "api/pod.h"
#include "api/policy.h"
#include "api/report.h"
#include "api/resource.h"
#include "api/task.h"
#include "base/log.h"
#include "cmd/admin.h"
#include "cmd/options.h"
#include "cmd/process_metrics.h"
#include "controller/controller.h"
#include "kube/config/load.h"
#include "kube/transport/curl/transport.h"
#include "net/kernel.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

struct program {
    struct options options;
    struct loop *loop;
    uv_signal_t signals[2];
    struct process_metrics metrics;
    char host_name[256];
    size_t max_descriptors;
    struct socket_driver *sockets;
    struct kube_config config;
    struct kube_transport *transport;
    struct kube_client *client;
    struct caches caches;
    struct admin *admin;
    struct controller *controller;
    struct gateway *gateway;
    bool stopping;
};

static const char *not_ready(void *context)
{
    const struct program *program = context;
    if (program->stopping)
        return "shutting down";
    for (size_t i = 0; i < CACHE_COUNT; i++) {
        if (program->caches.all[i] && !informer_synced(program->caches.all[i]))
            return "the caches have not synced; the log says why";
    }
    return program->gateway && !gateway_ready(program->gateway) ? "the gateway has not written its report" : NULL;
}

static struct informer *watch(const struct program *program, const struct object_type *type, const char *selector)
{
    const char *namespace = type == &report_type ? program->options.system_namespace : program->options.namespace;
    return informer_start(program->client, &(struct informer_options){type, namespace, selector});
}

static void start_caches(struct program *program)
{
    struct caches *caches = &program->caches;
    caches->pools = watch(program, &pool_type, NULL);
    caches->pods = watch(program, &pod_type, LABEL_POOL);
    caches->resources = watch(program, &resource_type, NULL);
    if (!program->options.controller)
        return;
    caches->tasks = watch(program, &task_type, NULL);
    caches->cycles = watch(program, &cycle_type, NULL);
    caches->reports = watch(program, &report_type, NULL);
    caches->policies = watch(program, &policy_type, LABEL_POOL);
}

/* NULL if it is unset or empty. */
static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool start(struct program *program, struct error *error)
{
    struct options *options = &program->options;
    if (!kube_config_load(&program->config, options->kubeconfig, options->context, error) ||
        !(program->admin = admin_start(loop_process(program->loop), program->sockets, options->admin_listen, not_ready,
                                       program, error)))
        return false;
    gethostname(program->host_name, sizeof program->host_name - 1);
    program->transport = kube_curl_transport_new(program->loop, &program->config);
    program->client = kube_client_new(loop_process(program->loop), program->transport);
    if (!options->system_namespace)
        options->system_namespace = program->config.own_namespace;
    if (!options->system_namespace)
        options->system_namespace = "berth-system";
    start_caches(program);
    if (options->gateway) {
        struct gateway_options gateway = {
            .settings = &options->gateway_settings,
            .sockets = program->sockets,
            .max_descriptors = program->max_descriptors,
            .client = program->client,
            .pools = program->caches.pools,
            .pods = program->caches.pods,
            .resources = program->caches.resources,
            .namespace = options->namespace,
            .system_namespace = options->system_namespace,
            .host_name = program->host_name,
            .pod_name = variable("POD_NAME"),
            .pod_uid = variable("POD_UID"),
        };
        if (!(program->gateway = gateway_start(&gateway, error)))
            return false;
    }
    if (options->controller)
        program->controller = controller_start(&(struct controller_options){
            program->client, program->caches, options->namespace, options->system_namespace, options->leader_elect,
            program->host_name, program->sockets});
    return true;
}

static void on_controller_done(void *context)
{
    loop_stop(((struct program *)context)->loop);
}

/* The controller goes last, because the requests that the gateway still holds need it. */
static void on_gateway_done(void *context)
{
    struct program *program = context;
    if (program->controller)
        controller_shut_down(program->controller, on_controller_done, program);
    else
        on_controller_done(program);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct program *program = handle->data;
    if (program->stopping) {
        /* An impatient person at a terminal; a repeated SIGTERM changes nothing. */
        if (number == SIGINT)
            loop_stop(program->loop);
        return;
    }
    program->stopping = true;
    log_info(loop_process(program->loop), "shutting down", "signal", number == SIGINT ? "SIGINT" : "SIGTERM");
    if (program->gateway)
        gateway_shut_down(program->gateway, on_gateway_done, program);
    else
        on_gateway_done(program);
}

static void handle_signals(struct program *program)
{
    static const int numbers[] = {SIGTERM, SIGINT};
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++) {
        uv_signal_init(loop_uv(program->loop), &program->signals[i]);
        program->signals[i].data = program;
        uv_signal_start(&program->signals[i], on_signal, numbers[i]);
    }
}

/* Returns the new limit. */
static size_t raise_descriptor_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    return setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0 ? limit.rlim_max
                                                                                           : limit.rlim_cur;
}

static void take_down(struct program *program)
{
    program->stopping = true;
    controller_free(program->controller);
    gateway_free(program->gateway);
    for (size_t i = 0; i < CACHE_COUNT; i++)
        informer_free(program->caches.all[i]);
    admin_free(program->admin);
    kube_client_free(program->client);
    kube_curl_transport_free(program->transport);
    kube_config_free(&program->config);
    metrics_remove_collector(&program->metrics.collector);
    for (size_t i = 0; i < ARRAY_LENGTH(program->signals); i++)
        uv_close((uv_handle_t *)&program->signals[i], NULL);
    loop_free(program->loop);
    free(program->sockets);
}

int main(UNUSED int argument_count, char **arguments)
{
    struct program program = {0};
    int status;
    if (!options_parse(&program.options, arguments + 1, &status))
        return status;
    program.max_descriptors = raise_descriptor_limit();
    program.loop = loop_new();
    program.sockets = kernel_sockets_new(program.loop);
    struct process *process = loop_process(program.loop);
    process->log_level = (enum log_level)program.options.log_level;
    process->log_format = (enum log_format)program.options.log_format;
    handle_signals(&program);
    process_metrics_start(&program.metrics, program.loop);

    struct error error;
    bool started = start(&program, &error);
    if (started) {
        log_info(process, "started", "version", BERTH_VERSION, "role", arguments[1], "namespace",
                 program.options.namespace);
        loop_run(program.loop);
    } else {
        log_error(process, "cannot start", "error", error.message);
    }
    take_down(&program);
    return started ? EXIT_SUCCESS : EXIT_FAILURE;
}
