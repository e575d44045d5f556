#include "test/sim/berth/exec_link.h"

#include "base/text.h"
#include "test/sim/core/trouble.h"

#include <assert.h>

/* How long the API server takes to give up on a kubelet that drops packets. */
#define KUBELET_DIAL_LIMIT (30 * SECOND)
#define SLOWEST_START (20 * SECOND)
/* The wrapper's text, which the model of the shell does not read. */
#define SCRIPT_WORD 3

struct exec_link {
    struct kube_exec_transport transport;
    struct link_options options;
    struct world *world;
    size_t open;
};

struct exec {
    struct kube_channels handle;
    struct exec_link *link;
    struct kube_channels_request request;
    struct shell_session session;
    const struct placement *placement;
    instant last_due;
    bool closed, ended;
};

struct exec_parcel {
    struct exec *exec;
    enum kube_channel channel;
    const char *text;
    struct kube_channels_end end; /* if it has a cause */
};

static void deliver(void *context)
{
    const struct exec_parcel *parcel = context;
    const struct kube_channels_request *request = &parcel->exec->request;
    if (parcel->text && !parcel->exec->closed)
        request->callbacks->data(request->context, parcel->channel, slice_of(parcel->text), true);
    if (parcel->end.cause && !parcel->exec->closed)
        request->callbacks->end(request->context, &parcel->end);
}

static void post(struct exec_parcel parcel, duration delay)
{
    struct exec *exec = parcel.exec;
    struct world *world = exec->link->world;
    if (exec->ended)
        return;
    struct exec_parcel *kept = world_new(world, struct exec_parcel);
    *kept = parcel;
    exec->ended = parcel.end.cause != NULL;
    exec->last_due = MAX(exec->last_due, world->now + delay);
    later(exec->link->options.host, exec->last_due - world->now, deliver, kept);
}

static void break_off(struct exec *exec, duration delay)
{
    post((struct exec_parcel){exec, .end = {"the connection was reset", true}}, delay);
}

static void post_status(struct exec *exec, duration delay, const char *status)
{
    post((struct exec_parcel){exec, KUBE_CHANNEL_STATUS, status, {"the connection was closed", true}}, delay);
}

static void post_failure(struct exec *exec, duration delay, const char *message)
{
    post_status(exec, delay, world_format(exec->link->world, "{\"status\":\"Failure\",\"message\":\"%s\"}", message));
}

/* Whether what the command says still gets through. */
static bool is_connected(struct exec *exec)
{
    const struct link_options *options = &exec->link->options;
    if (!cluster_reaches(exec->placement))
        break_off(exec, KUBELET_DIAL_LIMIT);
    else if (trouble_strikes(options->world, TROUBLE_CUT_EXEC, NULL, NULL, 30) ||
             trouble_strikes(options->world, TROUBLE_OUTAGE, host_name(options->host), NULL, 100))
        break_off(exec, 1);
    return !exec->ended;
}

static void on_output(struct shell_session *session, const char *text)
{
    struct exec *exec = container_of(session, struct exec, session);
    if (is_connected(exec))
        post((struct exec_parcel){exec, KUBE_CHANNEL_STDOUT, text}, roll(exec->link->world, 1, 10));
}

static void on_exit_code(struct shell_session *session, int code)
{
    struct exec *exec = container_of(session, struct exec, session);
    if (is_connected(exec))
        post_status(exec, 1,
                    code
                        ? world_format(exec->link->world,
                                       "{\"status\":\"Failure\",\"reason\":\"NonZeroExitCode\",\"details\":{\"causes\":"
                                       "[{\"reason\":\"ExitCode\",\"message\":\"%d\"}]}}",
                                       code)
                        : "{\"status\":\"Success\"}");
}

static void arrive(void *context)
{
    struct exec *exec = context;
    struct world *world = exec->link->world;
    exec->placement = cluster_find(exec->link->options.cluster, exec->request.namespace, exec->request.pod);
    trace(world, host_name(exec->session.sender), "execs %s in %s", exec->session.words[SCRIPT_WORD + 1],
          exec->request.pod);
    if (!exec->placement)
        post((struct exec_parcel){exec, .end = {"refused", false, 404, SLICE("")}}, 1);
    else if (!cluster_reaches(exec->placement))
        post_failure(exec, KUBELET_DIAL_LIMIT, "error dialing backend: dial tcp: i/o timeout");
    else if (trouble_strikes(world, TROUBLE_DEAF_KUBELET, NULL, NULL, 100))
        post_failure(exec, 1, "error dialing backend: dial tcp: connect: connection refused");
    else if (!pod_worker_shell(exec->placement->worker))
        post_failure(exec, 1, "unable to upgrade connection: container not found");
    else
        shell_execute(pod_worker_shell(exec->placement->worker), &exec->session);
}

static void send_request(void *context)
{
    struct exec *exec = context;
    const struct link_options *options = &exec->link->options;
    struct world *world = options->world;
    if (exec->closed || host_halted(options->host))
        return;
    traffic_note_try(options->traffic, "an exec");
    if (trouble_strikes(world, TROUBLE_OUTAGE, host_name(options->host), NULL, 100) ||
        !exec->request.callbacks->may_send(exec->request.context)) {
        post((struct exec_parcel){exec, .end = {"connection refused"}}, 1);
        return;
    }
    tally(world, EXECS);
    traffic_note(options->traffic, options->host, "GET", "pods", "an exec");
    history_leader_acts(options->history, options->host, "an exec");
    exec->session.sent_at = world->now;
    /* A runtime under load can take seconds to start a command. */
    bool slow = trouble_strikes(world, TROUBLE_SLOW_HANDLER, exec->request.pod, NULL, 30);
    later(world->host, roll(world, 30, slow ? SLOWEST_START : 90), arrive, exec);
}

static struct kube_channels *open_channels(struct kube_exec_transport *transport,
                                           const struct kube_channels_request *request)
{
    struct exec_link *link = container_of(transport, struct exec_link, transport);
    struct world *world = link->world;
    size_t count = 0;
    while (request->command[count])
        count++;
    const char **words = world_keep(world, memory_new_array(const char *, count + 1));
    for (size_t i = 0; i < count; i++)
        words[i] = i == SCRIPT_WORD ? "" : world_copy(world, request->command[i]);
    struct exec *exec = world_new(world, struct exec);
    *exec = (struct exec){{transport}, link, *request, {words, "", link->options.host, 0, on_output, on_exit_code}};
    exec->request.namespace = world_copy(world, request->namespace);
    exec->request.pod = world_copy(world, request->pod);
    link->open++;
    later(link->options.host, 0, send_request, exec);
    return &exec->handle;
}

static struct exec *exec_of(struct kube_channels *channels)
{
    struct exec *exec = container_of(channels, struct exec, handle);
    assert(!exec->closed);
    return exec;
}

static void write_stdin(struct kube_channels *channels, struct slice bytes)
{
    struct exec *exec = exec_of(channels);
    exec->session.input = world_format(exec->link->world, "%s%.*s", exec->session.input, (int)bytes.length, bytes.data);
}

/* All input goes with the request. */
static void close_stdin(struct kube_channels *channels)
{
    assert(exec_of(channels)->request.has_stdin);
}

static void close_channels(struct kube_channels *channels)
{
    struct exec *exec = exec_of(channels);
    exec->closed = true;
    exec->link->open--;
}

struct kube_exec_transport *exec_link_new(const struct link_options *options)
{
    struct exec_link *link = world_new(options->world, struct exec_link);
    *link = (struct exec_link){{open_channels, write_stdin, close_stdin, close_channels}, *options, options->world};
    return &link->transport;
}

size_t exec_link_open_channels(const struct kube_exec_transport *transport)
{
    return container_of(transport, const struct exec_link, transport)->open;
}
