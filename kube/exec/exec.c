/* Feeds a command its input, passes its output on, and turns its status or a broken channel into one result. */
#include "kube/exec/exec.h"

#include "kube/exec/kubelet_error.h"
#include "kube/exec/status.h"
#include "kube/protocol.h"
#include "kube/transport/exec_transport.h"
#include "kube/transport/transport.h"

#define STATUS_LIMIT 16384

_Static_assert(KUBE_EXEC_CAPACITY <= KUBE_CHANNELS_LIMIT, "the transport must carry every exec");

struct kube_exec {
    struct kube_exec_request request; /* only its fence, callbacks and context are still valid */
    struct kube_channels *channels;
    struct buffer status;
    size_t status_limit;
    bool fenced;

    bool over, answering;
    struct timer answer;
    struct kube_exec_result result;
    struct error message;
};

/* The caller hears of it from the timer, outside the transport's callbacks. */
static void conclude(struct kube_exec *exec, enum kube_exec_outcome outcome, const char *message)
{
    exec->over = true;
    exec->result.outcome = outcome;
    if (outcome != KUBE_EXEC_EXITED) {
        enum kubelet_error error = kubelet_error_explain(message, &exec->message);
        if (error != KUBELET_ERROR_NONE)
            exec->result.outcome = KUBE_EXEC_NOT_STARTED;
        exec->result.kubelet_unreachable = error == KUBELET_UNREACHABLE;
        exec->result.message = exec->message.message;
    }
    timer_start(&exec->answer, 0);
}

static bool may_send(void *context)
{
    struct kube_exec *exec = context;
    const struct kube_fence *fence = exec->request.fence;
    exec->fenced = fence && !fence->open(fence);
    return !exec->fenced;
}

static void receive_status(struct kube_exec *exec, struct slice bytes, bool ends_message)
{
    buffer_append(&exec->status, bytes.data, MIN(bytes.length, exec->status_limit - exec->status.length));
    AUTO_JSON cJSON *status = ends_message ? json_parse(buffer_slice(&exec->status)) : NULL;
    if (status)
        conclude(exec, exec_status_outcome(status, &exec->result.exit_code),
                 json_string(json_at(status, "message"), "the command failed"));
}

static void on_data(void *context, enum kube_channel channel, struct slice bytes, bool ends_message)
{
    struct kube_exec *exec = context;
    if (exec->over)
        return;
    if (channel == KUBE_CHANNEL_STATUS)
        receive_status(exec, bytes, ends_message);
    else if (bytes.length && exec->request.output)
        exec->request.output(exec->request.context,
                             channel == KUBE_CHANNEL_STDOUT ? KUBE_EXEC_STDOUT : KUBE_EXEC_STDERR, bytes);
}

static void on_end(void *context, const struct kube_channels_end *end)
{
    struct kube_exec *exec = context;
    if (exec->over)
        return;
    struct error message;
    error_set(&message, "%s", exec->fenced ? KUBE_FENCED_MESSAGE : end->cause);
    if (end->refusal_status)
        protocol_outcome(end->refusal_status, end->refusal_body, &message);
    conclude(exec, end->maybe_started ? KUBE_EXEC_LOST : KUBE_EXEC_NOT_STARTED, message.message);
}

static void release(struct kube_exec *exec)
{
    exec->channels->transport->close(exec->channels);
    timer_stop(&exec->answer);
    buffer_free(&exec->status);
    free(exec);
}

static void answer(struct timer *timer)
{
    struct kube_exec *exec = container_of(timer, struct kube_exec, answer);
    exec->answering = true;
    exec->request.done(exec->request.context, &exec->result);
    release(exec);
}

/* An error may quote the whole URL. Percent-encoding triples the command, and JSON's escapes may double that. */
static size_t status_limit(const char *const *command)
{
    size_t limit = STATUS_LIMIT;
    for (const char *const *argument = command; *argument; argument++)
        limit += 2 * (sizeof "&command=" + 3 * strlen(*argument));
    return limit;
}

struct kube_exec *kube_exec_start(struct kube_client *client, const struct kube_exec_request *request)
{
    static const struct kube_channels_callbacks callbacks = {may_send, on_data, on_end};
    struct kube_exec_transport *transport = kube_client_transport(client)->exec;
    struct kube_exec *exec = memory_new(struct kube_exec);
    *exec = (struct kube_exec){*request, .status_limit = status_limit(request->command)};
    timer_init(&exec->answer, kube_client_process(client), answer);
    bool has_stdin = request->input.length != 0 || request->interactive;
    exec->channels = transport->open(
        transport, &(struct kube_channels_request){request->namespace, request->pod, request->container,
                                                   request->command, has_stdin, &callbacks, exec, request->terminal});
    if (request->input.length) {
        kube_exec_write(exec, request->input);
        kube_exec_end_input(exec);
    }
    return exec;
}

void kube_exec_cancel(struct kube_exec *exec)
{
    if (exec && !exec->answering)
        release(exec);
}

void kube_exec_write(struct kube_exec *exec, struct slice bytes)
{
    exec->channels->transport->write_stdin(exec->channels, bytes);
}

size_t kube_exec_unsent(const struct kube_exec *exec)
{
    return exec->channels->transport->unsent_stdin(exec->channels);
}

void kube_exec_end_input(struct kube_exec *exec)
{
    exec->channels->transport->close_stdin(exec->channels);
}

void kube_exec_resize(struct kube_exec *exec, uint16_t columns, uint16_t rows)
{
    exec->channels->transport->resize(exec->channels, columns, rows);
}
