#include "agent/rpc/call.h"

#include "agent/rpc/reply.h"
#include "api/agent.h"
#include "base/budget.h"
#include "base/shared_text.h"
#include "base/text.h"

struct route {
    const struct rpc_method *method;
    void *context;
};

struct rpc_server {
    struct process *process;
    struct route *routes;
    size_t route_count;
    struct list calls;
    struct budget budget;
    struct buffer frame;
};

struct rpc_call {
    struct list_node node;
    struct rpc_server *server;
    struct route route;
    struct http_stream *stream; /* NULL once the call is over */
    struct rpc_owner owner;
    struct rpc_head head;
    int64_t mark;
    char *user;
    char *variables; /* shared, because it is large and the same for every command */
    struct buffer input;
    size_t taken; /* of the input */
    size_t held, charged;
    instant began_at, sent_at; /* monotonic */
    struct timer timer;
    bool wants_message, input_ended, answering;
    bool advancing; /* it is freed only after that */
};

static enum rpc_kind kind_of(const struct rpc_call *call)
{
    return call->route.method->kind;
}

static bool charge(struct rpc_call *call)
{
    size_t bytes = call->input.length + call->held;
    bool grows = bytes > call->charged;
    budget_charge(&call->server->budget, &call->charged, bytes);
    return !grows || bytes <= RPC_SMALL_SIZE || !budget_spent(&call->server->budget);
}

static void destroy(struct rpc_call *call)
{
    budget_charge(&call->server->budget, &call->charged, 0);
    timer_stop(&call->timer);
    list_remove(&call->node);
    buffer_free(&call->input);
    text_unshare(call->variables);
    free(call->user);
    free(call);
}

/* The stream has been closed. */
static void forget(struct rpc_call *call)
{
    call->stream = NULL;
    if (!call->advancing)
        destroy(call);
}

static void hang_up(struct rpc_call *call)
{
    http_stream_close(call->stream);
    forget(call);
}

static void write_frame(struct rpc_call *call, uint8_t flags, struct slice json)
{
    struct buffer *frame = &call->server->frame;
    frame->length = 0;
    rpc_append_frame_head(frame, flags, json.length);
    buffer_append_slice(frame, json);
    struct http_field type = {SLICE("Content-Type"), SLICE("application/connect+json")};
    struct http_head head = {.status = 200, .reason = SLICE("OK"), .fields = &type, .field_count = 1};
    http_stream_write(call->stream, &(struct http_part){call->answering ? NULL : &head, buffer_slice(frame),
                                                        .end = flags == RPC_FLAG_END});
    call->answering = true;
    call->sent_at = clock_cached(call->server->process);
}

static void end_stream(struct rpc_call *call, struct slice json)
{
    write_frame(call, RPC_FLAG_END, json);
    hang_up(call);
}

void rpc_send_text(struct rpc_call *call, struct slice json)
{
    /* Keepalives are due only from the first message on. */
    bool begins_late = !call->answering && !call->advancing;
    write_frame(call, 0, json);
    if (begins_late || http_stream_status(call->stream).failure)
        timer_start(&call->timer, 0);
}

void rpc_answer(struct rpc_call *call, const cJSON *message)
{
    AUTO_JSON cJSON *empty = message ? NULL : cJSON_CreateObject();
    if (kind_of(call) == RPC_UNARY) {
        reply_json(call->stream, 200, message ? message : empty);
        forget(call);
    } else {
        AUTO_FREE char *text = json_print(message ? message : empty);
        rpc_send_text(call, slice_of(text));
        end_stream(call, SLICE("{}"));
    }
}

void rpc_answer_text(struct rpc_call *call, struct slice json, bool last)
{
    struct http_field type = {SLICE("Content-Type"), SLICE("application/json")};
    struct http_head head = {.status = 200,
                             .reason = SLICE("OK"),
                             .length = json.length,
                             .has_length = last,
                             .fields = &type,
                             .field_count = 1};
    http_stream_write(call->stream, &(struct http_part){call->answering ? NULL : &head, json, .end = last});
    call->answering = true;
    if (last) {
        hang_up(call);
    }
}

void rpc_fail(struct rpc_call *call, enum rpc_code code, const char *format, ...)
{
    AUTO_BUFFER struct buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    AUTO_JSON cJSON *end = cJSON_CreateObject();
    json_set(end, "error", rpc_error_json(code, buffer_slice(&message).data));
    if (kind_of(call) == RPC_UNARY && call->answering) {
        hang_up(call);
    } else if (kind_of(call) == RPC_UNARY) {
        reply_json(call->stream, rpc_code_status(code), json_at(end, "error"));
        forget(call);
    } else {
        AUTO_FREE char *text = json_print(end);
        end_stream(call, slice_of(text));
    }
}

#define NO_ROOM "the sandbox's agent holds too much of other requests, such as input or answers that nobody reads"

void rpc_fail_for_room(struct rpc_call *call)
{
    rpc_fail(call, RPC_RESOURCE_EXHAUSTED, NO_ROOM);
}

/* Ends a call that its owner has not ended. RPC_OK stands for a client that is not there to be told. */
static void cancel(struct rpc_call *call, enum rpc_code code, const char *message)
{
    struct rpc_owner owner = call->owner;
    if (code) {
        rpc_fail(call, code, "%s", message);
    } else {
        hang_up(call);
    }
    if (owner.cancelled)
        owner.cancelled(owner.context);
}

/* Leaves `message->data` NULL if there is no whole message yet. */
static enum rpc_code take_message(struct rpc_call *call, struct slice *message, struct error *error)
{
    struct slice rest = slice_after(buffer_slice(&call->input), call->taken);
    if (kind_of(call) == RPC_UNARY) {
        *message = call->input_ended ? rest : (struct slice){0};
        call->taken = message->length;
        error_set(error, "a message may have at most %zu bytes", RPC_MAX_MESSAGE_SIZE);
        return rest.length > RPC_MAX_MESSAGE_SIZE ? RPC_INVALID_ARGUMENT : RPC_OK;
    }
    enum rpc_code code = rpc_take_frame(&rest, message, error);
    if (code)
        return code;
    bool single = kind_of(call) == RPC_SERVER_STREAM;
    if (message->data ? single && rest.length : call->input_ended && (single || rest.length)) {
        error_set(error, message->data ? "the call takes only one message" : "the request ended without a whole frame");
        return RPC_INVALID_ARGUMENT;
    }
    /* An answer that begins before the request's end would cost the connection. */
    if (single && !call->input_ended)
        *message = (struct slice){0};
    if (message->data)
        call->taken = call->input.length - rest.length;
    return RPC_OK;
}

static void deliver(struct rpc_call *call, struct slice message)
{
    struct error error;
    AUTO_JSON cJSON *request = message.data ? rpc_parse_message(message, &error) : NULL;
    if (message.data && !request) {
        cancel(call, RPC_INVALID_ARGUMENT, error.message);
        return;
    }
    if (call->taken == call->input.length) {
        buffer_free(&call->input);
        call->taken = 0;
        charge(call);
    }
    call->wants_message = false;
    call->route.method->handle(call->route.context, call, request);
}

/* Returns whether it got any further. */
static bool receive(struct rpc_call *call)
{
    struct error error;
    struct slice message;
    struct http_part part;
    enum rpc_code code = take_message(call, &message, &error);
    if (code) {
        cancel(call, code, error.message);
    } else if (message.data || call->input_ended) {
        deliver(call, message);
    } else if (http_stream_read(call->stream, &part)) {
        buffer_consume(&call->input, call->taken);
        call->taken = 0;
        buffer_append_slice(&call->input, part.data);
        call->input_ended = part.end;
        if (!charge(call))
            cancel(call, RPC_RESOURCE_EXHAUSTED, NO_ROOM);
    } else {
        return false;
    }
    return true;
}

static instant deadline_of(const struct rpc_call *call)
{
    return call->head.timeout ? call->began_at + call->head.timeout : NEVER;
}

static instant request_deadline_of(const struct rpc_call *call)
{
    return call->wants_message && kind_of(call) != RPC_CLIENT_STREAM ? call->began_at + RPC_REQUEST_TIMEOUT : NEVER;
}

static instant keepalive_due(const struct rpc_call *call)
{
    bool wanted = call->answering && call->head.keepalive && call->route.method->keepalive;
    return wanted ? call->sent_at + call->head.keepalive : NEVER;
}

/* Ends the call if its client or its time has gone. */
static void check(struct rpc_call *call)
{
    struct http_stream_status status = http_stream_status(call->stream);
    instant now = clock_monotonic(call->server->process);
    if (status.failure == HTTP_FAILURE_MALFORMED)
        cancel(call, RPC_INVALID_ARGUMENT, status.cause);
    else if (status.failure || (status.peer_closed && !call->wants_message))
        cancel(call, RPC_OK, NULL);
    else if (now >= deadline_of(call))
        cancel(call, RPC_DEADLINE_EXCEEDED, "the call's timeout has passed");
    else if (now >= request_deadline_of(call))
        cancel(call, RPC_DEADLINE_EXCEEDED, "the request took too long to arrive");
    else if (now >= keepalive_due(call) && status.writable)
        rpc_send_text(call, slice_of(call->route.method->keepalive));
    else if (now >= keepalive_due(call))
        call->sent_at = now;
}

static void advance(void *context)
{
    struct rpc_call *call = context;
    call->advancing = true;
    while (call->stream && call->wants_message && receive(call))
        continue;
    if (call->stream)
        check(call);
    if (call->stream && call->owner.writable && rpc_writable(call))
        call->owner.writable(call->owner.context);
    call->advancing = false;
    if (!call->stream) {
        destroy(call);
        return;
    }
    http_stream_pause(call->stream, !call->wants_message);
    instant due = MIN(MIN(deadline_of(call), request_deadline_of(call)), keepalive_due(call));
    if (due != NEVER)
        timer_start_by(&call->timer, due - clock_monotonic(call->server->process));
}

static void on_timer(struct timer *timer)
{
    advance(container_of(timer, struct rpc_call, timer));
}

static void begin(struct rpc_server *server, struct route route, struct http_stream *stream,
                  const struct http_head *request)
{
    struct rpc_call *call = memory_new(struct rpc_call);
    *call = (struct rpc_call){.server = server,
                              .route = route,
                              .stream = stream,
                              .began_at = clock_monotonic(server->process),
                              .wants_message = true,
                              .input_ended = !request->has_body};
    timer_init(&call->timer, server->process, on_timer);
    list_append(&server->calls, &call->node);
    struct error error;
    enum rpc_code code = rpc_read_head(request, &call->head, &error);
    if (!code && !rpc_read_user(request, &call->user, &error))
        code = RPC_UNAUTHENTICATED;
    if (code) {
        rpc_fail(call, code, "%s", error.message);
        return;
    }
    struct slice variables = http_head_find(request, SLICE(AGENT_FIELD_VARIABLES));
    if (variables.length) {
        AUTO_FREE char *text = text_from_slice(variables);
        call->variables = text_share(text);
    }
    if (request->expects_continue)
        http_stream_write_continue(stream);
    http_stream_set_owner(stream, advance, call);
    advance(call);
}

bool rpc_server_handle(struct rpc_server *server, struct http_stream *stream, const struct http_head *request)
{
    for (size_t i = 0; i < server->route_count; i++) {
        const struct rpc_method *method = server->routes[i].method;
        if (!slice_equal(request->path, slice_of(method->path)))
            continue;
        bool framed = method->kind != RPC_UNARY;
        if (!slice_equal(request->method, SLICE("POST")))
            reply_error(stream, 405, "%s takes only POST", method->path);
        else if (!rpc_is_json(request, framed))
            reply_error(stream, 415, "%s takes only application/%sjson: the sandbox's agent speaks no protobuf or gRPC",
                        method->path, framed ? "connect+" : "");
        else
            begin(server, server->routes[i], stream, request);
        return true;
    }
    return false;
}

void rpc_set_owner(struct rpc_call *call, struct rpc_owner owner)
{
    call->owner = owner;
}

void rpc_set_mark(struct rpc_call *call, int64_t mark)
{
    call->mark = mark;
}

int64_t rpc_mark(const struct rpc_call *call)
{
    return call->mark;
}

const char *rpc_user(const struct rpc_call *call)
{
    return call->user;
}

const char *rpc_variables(const struct rpc_call *call)
{
    return call->variables;
}

duration rpc_time_left(const struct rpc_call *call)
{
    return call->head.timeout ? MAX(deadline_of(call) - clock_monotonic(call->server->process), 0) : NEVER;
}

bool rpc_hold(struct rpc_call *call, size_t bytes)
{
    call->held = bytes;
    return charge(call);
}

void rpc_next(struct rpc_call *call)
{
    call->wants_message = true;
    if (!call->advancing)
        timer_start(&call->timer, 0);
}

bool rpc_writable(const struct rpc_call *call)
{
    return http_stream_status(call->stream).writable;
}

struct rpc_server *rpc_server_new(struct process *process)
{
    struct rpc_server *server = memory_new(struct rpc_server);
    *server = (struct rpc_server){process, .budget = {RPC_BUDGET}};
    return server;
}

void rpc_server_add(struct rpc_server *server, const struct rpc_method *methods, size_t count, void *context)
{
    server->routes = memory_resize(server->routes, (server->route_count + count) * sizeof *server->routes);
    for (size_t i = 0; i < count; i++)
        server->routes[server->route_count++] = (struct route){&methods[i], context};
}

void rpc_server_free(struct rpc_server *server)
{
    while (server->calls.first)
        cancel(list_first(&server->calls, struct rpc_call, node), RPC_OK, NULL);
    buffer_free(&server->frame);
    free(server->routes);
    free(server);
}
