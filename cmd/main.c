/* Puts the roles on the real loop, sockets and API server, and takes them down in order. */
#include "base/log.h"
#include "cmd/admin.h"
#include "cmd/options.h"
#include "cmd/process_metrics.h"
#include "cmd/roles/roles.h"
#include "gateway/auth/curl/fetcher.h"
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
    struct fetcher *fetcher;
    struct admin *admin;
    struct roles *roles;
    bool stopping;
};

static const char *not_ready(void *context)
{
    const struct program *program = context;
    return program->stopping ? "shutting down" : roles_not_ready(program->roles);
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
    if (options->gateway)
        program->fetcher = curl_fetcher_new(program->loop, variable("SSL_CERT_FILE"));
    if (!options->system_namespace)
        options->system_namespace = program->config.own_namespace;
    if (!options->system_namespace)
        options->system_namespace = "berth-system";
    struct roles_options roles = {
        .controller = options->controller,
        .leader_elect = options->leader_elect,
        .gateway = options->gateway ? &options->gateway_settings : NULL,
        .client = program->client,
        .sockets = program->sockets,
        .fetcher = program->fetcher,
        .max_descriptors = program->max_descriptors,
        .namespace = options->namespace,
        .system_namespace = options->system_namespace,
        .agent_image = options->agent_image && *options->agent_image ? options->agent_image : NULL,
        .host_name = program->host_name,
        .pod_name = variable("POD_NAME"),
        .pod_uid = variable("POD_UID"),
    };
    program->roles = roles_start(&roles, error);
    return program->roles != NULL;
}

static void on_shut_down(void *context)
{
    loop_stop(((struct program *)context)->loop);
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
    roles_shut_down(program->roles, on_shut_down, program);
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
    roles_free(program->roles);
    curl_fetcher_free(program->fetcher);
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
