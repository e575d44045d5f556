#include "kube/auth/plugin.h"

#include "base/text.h"
#include "kube/config/yaml.h"

#include <signal.h>
#include <unistd.h>

/* Long enough for a plugin that sends its user to a browser. */
#define TIME_LIMIT (2 * MINUTE)
#define OUTPUT_LIMIT ((size_t)1 << 20)
#define CHUNK 4096

struct plugin_run {
    const struct kube_plugin *plugin;
    plugin_callback *callback;
    void *context;
    uv_process_t process;
    uv_pipe_t pipe;
    struct timer timer;
    struct buffer output;
    struct error failure;
    bool running, reading;
    int open_handles;
};

static void on_closed(uv_handle_t *handle)
{
    struct plugin_run *run = handle->data;
    if (--run->open_handles)
        return;
    buffer_free(&run->output);
    free(run);
}

static void stop_reading(struct plugin_run *run)
{
    run->callback = NULL;
    timer_stop(&run->timer);
    uv_close((uv_handle_t *)&run->pipe, on_closed);
}

/* The process's handle stays open until on_process_exit has reaped it. */
static void abandon(struct plugin_run *run)
{
    stop_reading(run);
    if (run->running)
        uv_process_kill(&run->process, SIGKILL);
    else
        uv_close((uv_handle_t *)&run->process, on_closed);
}

void plugin_cancel(struct plugin_run *run)
{
    if (!run)
        return;
    bool running = run->running;
    abandon(run);
    /* The loop is about to end, so nothing would reap it. */
    if (running)
        uv_close((uv_handle_t *)&run->process, on_closed);
}

static const char *fault_of(const struct plugin_run *run, const cJSON *answer)
{
    if (*run->failure.message)
        return run->failure.message;
    if (run->running || run->reading)
        return "did not finish in 2 minutes";
    if (!text_equal(json_string(json_at(answer, "kind"), "ExecCredential"), "ExecCredential") || !answer)
        return "did not print an ExecCredential";
    if (!text_equal(json_string(json_at(answer, "apiVersion"), run->plugin->api_version), run->plugin->api_version))
        return "printed another apiVersion than the kubeconfig states";
    return json_at(answer, "status") ? NULL : "printed no status";
}

static void finish(struct timer *timer)
{
    struct plugin_run *run = container_of(timer, struct plugin_run, timer);
    struct error ignored;
    AUTO_JSON cJSON *answer = json_parse(buffer_slice(&run->output));
    if (!answer)
        answer = yaml_to_json(buffer_slice(&run->output), &ignored);
    const char *fault = fault_of(run, answer);
    AUTO_FREE char *failure =
        fault ? text_format("the credential plugin %s %s", run->plugin->command->child->valuestring, fault) : NULL;
    plugin_callback *callback = run->callback;
    abandon(run);
    callback(run->context, failure ? NULL : json_at(answer, "status"), failure);
}

static void finish_if_over(struct plugin_run *run)
{
    if (*run->failure.message || (!run->running && !run->reading))
        timer_start(&run->timer, 0);
}

static void on_process_exit(uv_process_t *process, int64_t code, int signal_number)
{
    struct plugin_run *run = process->data;
    run->running = false;
    if (!run->callback) {
        uv_close((uv_handle_t *)process, on_closed);
        return;
    }
    if (signal_number)
        error_set(&run->failure, "was killed by signal %d", signal_number);
    else if (code)
        error_set(&run->failure, "failed with exit code %d", (int)code);
    finish_if_over(run);
}

static void on_allocate(uv_handle_t *handle, UNUSED size_t suggested, uv_buf_t *space)
{
    struct plugin_run *run = handle->data;
    *space = uv_buf_init(buffer_reserve(&run->output, CHUNK), CHUNK);
}

static void on_read(uv_stream_t *stream, ssize_t count, UNUSED const uv_buf_t *space)
{
    struct plugin_run *run = stream->data;
    buffer_commit(&run->output, (size_t)MAX(count, 0));
    if (run->output.length > OUTPUT_LIMIT)
        error_set(&run->failure, "printed more than 1 MiB");
    else if (count >= 0)
        return;
    uv_read_stop(stream);
    run->reading = false;
    finish_if_over(run);
}

static void set_variable(char **variables, char *assignment)
{
    size_t name_length = strcspn(assignment, "=") + 1;
    while (*variables && strncmp(*variables, assignment, name_length) != 0)
        variables++;
    *variables = assignment;
}

static int spawn(struct plugin_run *run, struct loop *loop)
{
    const struct kube_plugin *plugin = run->plugin;
    size_t count = 0;
    AUTO_FREE char **arguments = memory_new_array(char *, (size_t)cJSON_GetArraySize(plugin->command) + 1);
    json_for_each(argument, plugin->command)
        arguments[count++] = argument->valuestring;
    for (count = 0; environ[count];)
        count++;
    AUTO_FREE char **variables = memory_new_array(char *, count + (size_t)cJSON_GetArraySize(plugin->environment) + 1);
    memcpy(variables, environ, count * sizeof(char *));
    json_for_each(assignment, plugin->environment)
        set_variable(variables, assignment->valuestring);

    /* The plugin talks to its user on standard error. */
    uv_stdio_container_t streams[] = {
        {.flags = UV_IGNORE},
        {.flags = UV_CREATE_PIPE | UV_WRITABLE_PIPE, .data.stream = (uv_stream_t *)&run->pipe},
        {.flags = UV_INHERIT_FD, .data.fd = STDERR_FILENO},
    };
    uv_process_options_t options = {.exit_cb = on_process_exit,
                                    .file = arguments[0],
                                    .args = arguments,
                                    .env = variables,
                                    .stdio_count = ARRAY_LENGTH(streams),
                                    .stdio = streams};
    return uv_spawn(loop_uv(loop), &run->process, &options);
}

struct plugin_run *plugin_start(struct loop *loop, const struct kube_plugin *plugin, plugin_callback *callback,
                                void *context)
{
    struct plugin_run *run = memory_new(struct plugin_run);
    *run = (struct plugin_run){.plugin = plugin, .callback = callback, .context = context, .open_handles = 2};
    timer_init(&run->timer, loop_process(loop), finish);
    timer_start(&run->timer, TIME_LIMIT);
    uv_pipe_init(loop_uv(loop), &run->pipe, 0);
    int status = spawn(run, loop);
    run->process.data = run->pipe.data = run;
    run->running = status == 0;
    if (run->running)
        run->reading = uv_read_start((uv_stream_t *)&run->pipe, on_allocate, on_read) == 0;
    else
        error_set(&run->failure, "cannot be started: %s%s%s", uv_strerror(status), *plugin->install_hint ? ". " : "",
                  plugin->install_hint);
    finish_if_over(run);
    return run;
}
