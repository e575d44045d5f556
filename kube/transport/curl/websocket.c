/* Speaks the channel.k8s.io protocol with libwebsockets, through a tunnel. The first byte of a message is its channel.
 */
#include "kube/transport/curl/websocket.h"

#include "base/text.h"
#include "kube/transport/curl/lws.h"
#include "kube/transport/curl/tunnel.h"
#include "kube/transport/path.h"

#include <stdio.h>

#define PROTOCOL_V5 "v5.channel.k8s.io"
#define PROTOCOL_V4 "v4.channel.k8s.io"
#define HANDSHAKE_LIMIT (30 * SECOND)
/* A quiet connection is pinged after this long, and given up after as long again. */
#define QUIET_LIMIT (15 * SECOND)
#define CHUNK 16384
#define NO_CHANNEL (-1)
#define RESIZE_CHANNEL 4
/* A message on this channel closes the one that it names. */
#define CLOSE_CHANNEL 255

struct websocket_transport {
    struct kube_exec_transport base;
    struct connector *connector;
    struct lws_context *lws; /* made for the first exec */
};

struct exec_websocket {
    struct kube_channels base;
    const struct kube_channels_callbacks *callbacks;
    void *context;
    char *target;
    struct tunnel *tunnel;
    struct lws *socket;
    struct timer timer;

    struct buffer input;
    size_t input_sent;
    uint16_t columns, rows;
    bool has_stdin, much_input, close_due, resize_due;
    bool requested, established, pinged, ping_due;
    int channel; /* of the message being received */

    bool over;
    struct kube_channels_end end; /* owns its texts */
};

/* The caller hears of it from the timer, outside the callbacks of libwebsockets and of the tunnel. */
static void end_with(struct exec_websocket *websocket, const struct kube_channels_end *end)
{
    if (websocket->over)
        return;
    struct buffer body = {0};
    buffer_append(&body, end->refusal_body.data, end->refusal_body.length);
    websocket->over = true;
    websocket->end = *end;
    websocket->end.cause = text_copy(end->cause);
    websocket->end.refusal_body.data = buffer_take(&body);
    timer_start(&websocket->timer, 0);
}

static void fail(struct exec_websocket *websocket, const char *cause)
{
    end_with(websocket, &(struct kube_channels_end){cause, .maybe_started = websocket->requested});
}

static void receive(struct exec_websocket *websocket, struct slice bytes, bool ends_message)
{
    if (websocket->channel == NO_CHANNEL && bytes.length) {
        websocket->channel = (unsigned char)*bytes.data;
        bytes = (struct slice){bytes.data + 1, bytes.length - 1};
    }
    int channel = websocket->channel;
    if (ends_message)
        websocket->channel = NO_CHANNEL;
    /* This may close the websocket, so nothing touches it afterwards. */
    if (channel >= KUBE_CHANNEL_STDOUT && channel <= KUBE_CHANNEL_STATUS)
        websocket->callbacks->data(websocket->context, (enum kube_channel)channel, bytes, ends_message);
}

static int write_next(struct exec_websocket *websocket)
{
    unsigned char frame[LWS_PRE + 1 + CHUNK];
    unsigned char *payload = frame + LWS_PRE;
    size_t length = MIN(websocket->input.length - websocket->input_sent, CHUNK);
    enum lws_write_protocol kind = LWS_WRITE_BINARY;
    if (websocket->ping_due) {
        websocket->ping_due = false;
        kind = LWS_WRITE_PING;
        length = 0;
    } else if (websocket->resize_due) {
        websocket->resize_due = false;
        payload[0] = RESIZE_CHANNEL;
        length = 1 + (size_t)snprintf((char *)payload + 1, CHUNK, "{\"Width\":%u,\"Height\":%u}", websocket->columns,
                                      websocket->rows);
    } else if (length) {
        payload[0] = KUBE_CHANNEL_STDIN;
        memcpy(payload + 1, websocket->input.data + websocket->input_sent, length);
        websocket->input_sent += length++;
    } else if (websocket->close_due) {
        websocket->close_due = false;
        websocket->input_sent = 0;
        buffer_free(&websocket->input);
        payload[length++] = CLOSE_CHANNEL;
        payload[length++] = KUBE_CHANNEL_STDIN;
    } else {
        return 0;
    }
    if (websocket->input_sent < websocket->input.length || websocket->close_due || websocket->resize_due)
        lws_callback_on_writable(websocket->socket);
    return lws_write(websocket->socket, payload, length, kind) < 0 ? -1 : 0;
}

static void check_protocol(struct exec_websocket *websocket, struct lws *socket)
{
    char chosen[32] = "";
    lws_hdr_copy(socket, chosen, sizeof(chosen), WSI_TOKEN_PROTOCOL);
    if (websocket->has_stdin && !text_equal(chosen, PROTOCOL_V5))
        fail(websocket, "the API server cannot end a command's input: it lacks " PROTOCOL_V5);
}

static void note_life(struct exec_websocket *websocket)
{
    websocket->pinged = false;
    timer_start(&websocket->timer, QUIET_LIMIT);
}

static int on_socket(struct lws *socket, enum lws_callback_reasons reason, UNUSED void *user, void *data, size_t length)
{
    struct exec_websocket *websocket = socket ? lws_get_opaque_user_data(socket) : NULL;
    if (websocket && (reason == LWS_CALLBACK_CLIENT_CONNECTION_ERROR || reason == LWS_CALLBACK_CLIENT_CLOSED ||
                      reason == LWS_CALLBACK_WSI_DESTROY)) {
        lws_set_opaque_user_data(socket, NULL);
        websocket->socket = NULL;
        fail(websocket, websocket->established ? "the connection closed before the command's exit status came"
                                               : "the WebSocket handshake failed");
    }
    if (!websocket || websocket->over)
        return 0;
    switch (reason) {
    case LWS_CALLBACK_CLIENT_FILTER_PRE_ESTABLISH:
        check_protocol(websocket, socket);
        return 0;
    case LWS_CALLBACK_CLIENT_ESTABLISHED:
        websocket->established = true;
        note_life(websocket);
        lws_callback_on_writable(socket);
        return 0;
    case LWS_CALLBACK_CLIENT_RECEIVE_PONG:
        note_life(websocket);
        return 0;
    case LWS_CALLBACK_CLIENT_RECEIVE:
        note_life(websocket);
        receive(websocket, (struct slice){data, length}, lws_is_final_fragment(socket));
        return 0;
    case LWS_CALLBACK_CLIENT_WRITEABLE:
        return write_next(websocket);
    default:
        return 0;
    }
}

static struct lws_context *lws_of(struct websocket_transport *transport)
{
    static const struct lws_protocols protocols[] = {
        {PROTOCOL_V5, on_socket, .rx_buffer_size = CHUNK + 64},
        {PROTOCOL_V4, on_socket, .rx_buffer_size = CHUNK + 64},
        {0},
    };
    if (!transport->lws)
        loop_create_lws(connector_loop(transport->connector),
                        (struct lws_context_creation_info){.port = CONTEXT_PORT_NO_LISTEN,
                                                           .protocols = protocols,
                                                           .fd_limit_per_thread = KUBE_CHANNELS_LIMIT,
                                                           .timeout_secs = 2 * HANDSHAKE_LIMIT / SECOND},
                        &transport->lws);
    return transport->lws;
}

static void on_connected(void *context, const char *address)
{
    /* Our own timer pings and gives up. */
    static const lws_retry_bo_t no_idle_policy = {0};
    struct exec_websocket *websocket = context;
    struct lws_client_connect_info info = {
        .context = lws_of(container_of(websocket->base.transport, struct websocket_transport, base)),
        .address = address,
        .path = "/",
        .host = "berth",
        .protocol = PROTOCOL_V5 "," PROTOCOL_V4,
        .local_protocol_name = PROTOCOL_V5,
        .opaque_user_data = websocket,
        .retry_and_idle_policy = &no_idle_policy,
    };
    if (!info.context)
        fail(websocket, "cannot start libwebsockets: is libwebsockets-evlib-uv installed?");
    if (websocket->over)
        return;
    websocket->socket = lws_client_connect_via_info(&info);
    websocket->requested = websocket->socket != NULL;
}

static bool may_send(void *context)
{
    const struct exec_websocket *websocket = context;
    return websocket->callbacks->may_send(websocket->context);
}

static void on_tunnel_failed(void *context, const struct kube_channels_end *end)
{
    end_with(context, end);
}

static void on_timer(struct timer *timer)
{
    struct exec_websocket *websocket = container_of(timer, struct exec_websocket, timer);
    if (websocket->over) {
        websocket->callbacks->end(websocket->context, &websocket->end);
    } else if (!websocket->established) {
        fail(websocket, "the API server did not answer the exec within 30s");
    } else if (websocket->pinged) {
        fail(websocket, "the connection to the API server went silent");
    } else {
        /* A ping can be stuck behind input that the command is not reading. Then only TCP keepalive can tell. */
        websocket->pinged = websocket->ping_due = !websocket->much_input;
        lws_callback_on_writable(websocket->socket);
        timer_start(timer, QUIET_LIMIT);
    }
}

static char *target_of(const struct kube_channels_request *request)
{
    struct buffer target = {0};
    buffer_append_text(&target, "/api/v1/namespaces");
    kube_path_append(&target, request->namespace);
    buffer_append_text(&target, "/pods");
    kube_path_append(&target, request->pod);
    buffer_printf(&target, "/exec?stdout=true&%s=true%s", request->has_terminal ? "tty" : "stderr",
                  request->has_stdin ? "&stdin=true" : "");
    if (request->container) {
        buffer_append_text(&target, "&container=");
        percent_encode(&target, slice_of(request->container));
    }
    for (const char *const *argument = request->command; *argument; argument++) {
        buffer_append_text(&target, "&command=");
        percent_encode(&target, slice_of(*argument));
    }
    return buffer_take(&target);
}

static struct kube_channels *open_channels(struct kube_exec_transport *base,
                                           const struct kube_channels_request *request)
{
    struct connector *connector = container_of(base, struct websocket_transport, base)->connector;
    struct exec_websocket *websocket = memory_new(struct exec_websocket);
    *websocket = (struct exec_websocket){.base = {base},
                                         .callbacks = request->callbacks,
                                         .context = request->context,
                                         .target = target_of(request),
                                         .has_stdin = request->has_stdin,
                                         .channel = NO_CHANNEL};
    timer_init(&websocket->timer, loop_process(connector_loop(connector)), on_timer);
    timer_start(&websocket->timer, HANDSHAKE_LIMIT);
    websocket->tunnel = tunnel_open(
        connector, &(struct tunnel_request){websocket->target, websocket, may_send, on_connected, on_tunnel_failed});
    return &websocket->base;
}

static void ask_to_write(struct exec_websocket *websocket)
{
    if (websocket->established && !websocket->over)
        lws_callback_on_writable(websocket->socket);
}

static void write_stdin(struct kube_channels *base, struct slice bytes)
{
    struct exec_websocket *websocket = container_of(base, struct exec_websocket, base);
    if (websocket->input_sent)
        buffer_consume(&websocket->input, websocket->input_sent);
    websocket->input_sent = 0;
    buffer_append(&websocket->input, bytes.data, bytes.length);
    websocket->much_input = websocket->input.length > CHUNK;
    ask_to_write(websocket);
}

static void close_stdin(struct kube_channels *base)
{
    struct exec_websocket *websocket = container_of(base, struct exec_websocket, base);
    websocket->close_due = true;
    ask_to_write(websocket);
}

static size_t unsent_stdin(const struct kube_channels *base)
{
    const struct exec_websocket *websocket = container_of(base, struct exec_websocket, base);
    return websocket->input.length - websocket->input_sent;
}

static void resize(struct kube_channels *base, uint16_t columns, uint16_t rows)
{
    struct exec_websocket *websocket = container_of(base, struct exec_websocket, base);
    websocket->columns = columns;
    websocket->rows = rows;
    websocket->resize_due = true;
    ask_to_write(websocket);
}

static void close_channels(struct kube_channels *base)
{
    struct exec_websocket *websocket = container_of(base, struct exec_websocket, base);
    if (websocket->socket) {
        lws_set_opaque_user_data(websocket->socket, NULL);
        lws_set_timeout(websocket->socket, PENDING_TIMEOUT_USER_OK, LWS_TO_KILL_ASYNC);
    }
    tunnel_close(websocket->tunnel);
    timer_stop(&websocket->timer);
    buffer_free(&websocket->input);
    free((char *)websocket->end.cause);
    free((char *)websocket->end.refusal_body.data);
    free(websocket->target);
    free(websocket);
}

struct kube_exec_transport *websocket_transport_new(struct connector *connector)
{
    struct websocket_transport *transport = memory_new(struct websocket_transport);
    *transport = (struct websocket_transport){
        {open_channels, write_stdin, close_stdin, close_channels, unsent_stdin, resize}, connector};
    return &transport->base;
}

void websocket_transport_free(struct kube_exec_transport *transport)
{
    struct websocket_transport *websockets = container_of(transport, struct websocket_transport, base);
    loop_destroy_lws(connector_loop(websockets->connector), &websockets->lws);
    free(websockets);
}
