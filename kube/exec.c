#include "kube/exec.h"

#include "base/text.h"
#include "kube/kubelet_error.h"
#include "kube/protocol.h"
#include "kube/session.h"
#include "kube/tunnel.h"

#include <libwebsockets.h>
#include <sys/resource.h>

#define PROTOCOL_V5 "v5.channel.k8s.io"
#define PROTOCOL_V4 "v4.channel.k8s.io"
#define HANDSHAKE_LIMIT (30 * SECOND)
/* A quiet connection is pinged after this long, and given up after as long again. */
#define QUIET_LIMIT (15 * SECOND)
#define CHUNK 16384
#define STATUS_LIMIT 16384
#define ORDINARY_FILE_LIMIT ((rlim_t)1 << 20)

enum channel { CHANNEL_NONE = -1, CHANNEL_INPUT, CHANNEL_OUTPUT, CHANNEL_ERROR, CHANNEL_STATUS, CHANNEL_CLOSE = 255 };

static const struct object_type pod_kind = {"v1", "Pod", "pods"};

struct kube_exec {
    struct session *session;
    struct kube_exec_request request; /* only its callbacks and context */
    char *target;
    struct tunnel *tunnel;
    struct lws *socket;
    struct timer timer;

    struct buffer input;
    size_t input_sent;
    bool much_input, input_open, requested, established, pinged, ping_due;
    int channel; /* of the message being received */
    struct buffer status;

    bool over, answering;
    struct kube_exec_result result;
    struct error message;
};

/* The caller hears of it from the timer, outside the callbacks of libwebsockets and of the tunnel. */
static void conclude(struct kube_exec *exec, enum kube_exec_outcome outcome, const char *message)
{
    if (exec->over)
        return;
    exec->over = true;
    exec->result.outcome = outcome;
    if (outcome != KUBE_EXEC_EXITED) {
        enum kubelet_error error = kubelet_error_explain(message, &exec->message);
        if (error != KUBELET_ERROR_NONE)
            exec->result.outcome = KUBE_EXEC_NOT_STARTED;
        exec->result.kubelet_unreachable = error == KUBELET_UNREACHABLE;
        exec->result.message = exec->message.message;
    }
    timer_start(&exec->timer, 0);
}

static void conclude_from_status(struct kube_exec *exec)
{
    AUTO_JSON cJSON *status = json_parse(buffer_slice(&exec->status));
    if (status)
        conclude(exec, protocol_exec_outcome(status, &exec->result.exit_code),
                 json_string(json_at(status, "message"), "the command failed"));
}

static void receive(struct kube_exec *exec, struct slice bytes, bool ends_message)
{
    if (exec->channel == CHANNEL_NONE && bytes.length) {
        exec->channel = (unsigned char)*bytes.data;
        bytes = (struct slice){bytes.data + 1, bytes.length - 1};
    }
    int channel = exec->channel;
    if (ends_message)
        exec->channel = CHANNEL_NONE;
    if (channel == CHANNEL_STATUS) {
        /* An error may quote the whole URL, escaped for JSON. */
        size_t limit = STATUS_LIMIT + 2 * strlen(exec->target);
        buffer_append(&exec->status, bytes.data, MIN(bytes.length, limit - exec->status.length));
        if (ends_message)
            conclude_from_status(exec);
    } else if (bytes.length && (channel == CHANNEL_OUTPUT || channel == CHANNEL_ERROR) && exec->request.output) {
        /* This may cancel, so nothing touches the exec afterwards. */
        exec->request.output(exec->request.context, channel == CHANNEL_OUTPUT ? KUBE_EXEC_STDOUT : KUBE_EXEC_STDERR,
                             bytes);
    }
}

static int write_next(struct kube_exec *exec)
{
    unsigned char frame[LWS_PRE + 1 + CHUNK];
    unsigned char *payload = frame + LWS_PRE;
    size_t length = MIN(exec->input.length - exec->input_sent, CHUNK);
    enum lws_write_protocol kind = LWS_WRITE_BINARY;
    if (exec->ping_due) {
        exec->ping_due = false;
        kind = LWS_WRITE_PING;
        length = 0;
    } else if (length) {
        payload[0] = CHANNEL_INPUT;
        memcpy(payload + 1, exec->input.data + exec->input_sent, length);
        exec->input_sent += length++;
    } else if (exec->input_open) {
        exec->input_open = false;
        exec->input_sent = 0;
        buffer_free(&exec->input);
        payload[length++] = CHANNEL_CLOSE;
        payload[length++] = CHANNEL_INPUT;
    } else {
        return 0;
    }
    if (exec->input_open)
        lws_callback_on_writable(exec->socket);
    return lws_write(exec->socket, payload, length, kind) < 0 ? -1 : 0;
}

static void check_protocol(struct kube_exec *exec, struct lws *socket)
{
    char chosen[32] = "";
    lws_hdr_copy(socket, chosen, sizeof(chosen), WSI_TOKEN_PROTOCOL);
    if (exec->input_open && !text_equal(chosen, PROTOCOL_V5))
        conclude(exec, KUBE_EXEC_LOST, "the API server cannot end a command's input: it lacks " PROTOCOL_V5);
}

static void note_life(struct kube_exec *exec)
{
    exec->pinged = false;
    timer_start(&exec->timer, QUIET_LIMIT);
}

static int on_socket(struct lws *socket, enum lws_callback_reasons reason, UNUSED void *user, void *data, size_t length)
{
    struct kube_exec *exec = socket ? lws_get_opaque_user_data(socket) : NULL;
    if (exec && (reason == LWS_CALLBACK_CLIENT_CONNECTION_ERROR || reason == LWS_CALLBACK_CLIENT_CLOSED ||
                 reason == LWS_CALLBACK_WSI_DESTROY)) {
        lws_set_opaque_user_data(socket, NULL);
        exec->socket = NULL;
        conclude(exec, exec->requested ? KUBE_EXEC_LOST : KUBE_EXEC_NOT_STARTED,
                 exec->established ? "the connection closed before the command's exit status came"
                                   : "the WebSocket handshake failed");
    }
    if (!exec || exec->over)
        return 0;
    switch (reason) {
    case LWS_CALLBACK_CLIENT_FILTER_PRE_ESTABLISH:
        check_protocol(exec, socket);
        return 0;
    case LWS_CALLBACK_CLIENT_ESTABLISHED:
        exec->established = true;
        note_life(exec);
        lws_callback_on_writable(socket);
        return 0;
    case LWS_CALLBACK_CLIENT_RECEIVE_PONG:
        note_life(exec);
        return 0;
    case LWS_CALLBACK_CLIENT_RECEIVE:
        note_life(exec);
        receive(exec, (struct slice){data, length}, lws_is_final_fragment(socket));
        return 0;
    case LWS_CALLBACK_CLIENT_WRITEABLE:
        return write_next(exec);
    default:
        return 0;
    }
}

/*
 * libwebsockets takes a file limit above ten million for a mistake, and then refuses every descriptor above 2,560. It
 * reads the limit only here.
 */
static struct lws_context *create_under_ordinary_limit(const struct lws_context_creation_info *info)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){MIN(limit.rlim_cur, ORDINARY_FILE_LIMIT), limit.rlim_max});
    struct lws_context *context = lws_create_context(info);
    setrlimit(RLIMIT_NOFILE, &limit);
    return context;
}

static struct lws_context *websockets(struct session *session)
{
    static const struct lws_protocols protocols[] = {
        {PROTOCOL_V5, on_socket, .rx_buffer_size = CHUNK + 64},
        {PROTOCOL_V4, on_socket, .rx_buffer_size = CHUNK + 64},
        {0},
    };
    if (session->websockets)
        return session->websockets;
    void *loops[] = {loop_uv(session->loop)};
    struct lws_context_creation_info info = {
        .port = CONTEXT_PORT_NO_LISTEN,
        .protocols = protocols,
        .options = LWS_SERVER_OPTION_LIBUV | LWS_SERVER_OPTION_UV_NO_SIGSEGV_SIGFPE_SPIN,
        .foreign_loops = loops,
        .pcontext = &session->websockets,
        .http_proxy_address = "", /* or it takes one from the environment */
        .fd_limit_per_thread = KUBE_EXEC_CAPACITY,
        .timeout_secs = 2 * HANDSHAKE_LIMIT / SECOND,
        .gid = (__typeof__(info.gid))-1,
        .uid = (__typeof__(info.uid))-1,
    };
    lws_set_log_level(0, NULL);
    session->websockets = create_under_ordinary_limit(&info);
    return session->websockets;
}

static void on_connected(void *context, const char *address)
{
    /* Our own timer pings and gives up. */
    static const lws_retry_bo_t no_idle_policy = {0};
    struct kube_exec *exec = context;
    struct lws_client_connect_info info = {
        .context = websockets(exec->session),
        .address = address,
        .path = "/",
        .host = "berth",
        .protocol = PROTOCOL_V5 "," PROTOCOL_V4,
        .local_protocol_name = PROTOCOL_V5,
        .opaque_user_data = exec,
        .retry_and_idle_policy = &no_idle_policy,
    };
    if (!info.context)
        conclude(exec, KUBE_EXEC_NOT_STARTED, "cannot start libwebsockets: is libwebsockets-evlib-uv installed?");
    if (exec->over)
        return;
    exec->socket = lws_client_connect_via_info(&info);
    exec->requested = exec->socket != NULL;
}

static void on_tunnel_failed(void *context, const char *cause, bool unanswered)
{
    conclude(context, unanswered ? KUBE_EXEC_LOST : KUBE_EXEC_NOT_STARTED, cause);
}

static void release(struct kube_exec *exec)
{
    if (exec->socket) {
        lws_set_opaque_user_data(exec->socket, NULL);
        lws_set_timeout(exec->socket, PENDING_TIMEOUT_USER_OK, LWS_TO_KILL_ASYNC);
    }
    tunnel_close(exec->tunnel);
    timer_stop(&exec->timer);
    buffer_free(&exec->input);
    buffer_free(&exec->status);
    free(exec->target);
    free(exec);
}

static void on_timer(struct timer *timer)
{
    struct kube_exec *exec = container_of(timer, struct kube_exec, timer);
    if (exec->over) {
        exec->answering = true;
        exec->request.done(exec->request.context, &exec->result);
        release(exec);
    } else if (!exec->established) {
        conclude(exec, exec->requested ? KUBE_EXEC_LOST : KUBE_EXEC_NOT_STARTED,
                 "the API server did not answer the exec within 30s");
    } else if (exec->pinged) {
        conclude(exec, KUBE_EXEC_LOST, "the connection to the API server went silent");
    } else {
        /* A ping can be stuck behind input that the command is not reading. Then only TCP keepalive can tell. */
        exec->pinged = exec->ping_due = !exec->much_input;
        lws_callback_on_writable(exec->socket);
        timer_start(timer, QUIET_LIMIT);
    }
}

static char *target_of(const struct kube_exec_request *request)
{
    AUTO_BUFFER struct buffer query = {0};
    buffer_printf(&query, "stdout=true&stderr=true%s", request->input.length ? "&stdin=true" : "");
    if (request->container) {
        buffer_append_text(&query, "&container=");
        percent_encode(&query, slice_of(request->container));
    }
    for (const char *const *argument = request->command; *argument; argument++) {
        buffer_append_text(&query, "&command=");
        percent_encode(&query, slice_of(*argument));
    }
    struct buffer target = {0};
    protocol_target(&target,
                    &(struct kube_request){KUBE_GET, &pod_kind, request->namespace, request->pod, "exec", query.data});
    return buffer_take(&target);
}

struct kube_exec *kube_exec_start(struct kube_client *client, const struct kube_exec_request *request)
{
    struct kube_exec *exec = memory_new(struct kube_exec);
    *exec = (struct kube_exec){kube_client_session(client),
                               *request,
                               target_of(request),
                               .much_input = request->input.length > CHUNK,
                               .input_open = request->input.length != 0,
                               .channel = CHANNEL_NONE};
    buffer_append(&exec->input, request->input.data, request->input.length);
    timer_init(&exec->timer, kube_client_process(client), on_timer);
    timer_start(&exec->timer, HANDSHAKE_LIMIT);
    exec->tunnel = tunnel_open(
        client, &(struct tunnel_request){exec->target, request->fence, exec, on_connected, on_tunnel_failed});
    return exec;
}

void kube_exec_cancel(struct kube_exec *exec)
{
    if (exec && !exec->answering)
        release(exec);
}
