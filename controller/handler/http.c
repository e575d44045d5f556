#include "controller/handler/http.h"

#include "base/text.h"
#include "controller/handler/connection.h"

#include <llhttp.h>
#include <strings.h>

#define HEAD_LIMIT ((size_t)64 * 1024)

struct http_exchange {
    struct connection_user user;
    struct connection *connection;
    struct http_request request;
    http_callback *callback;
    void *context;
    struct timer timer; /* limits connecting, and delivers a failure that was known at the start */
    const char *failure;
    llhttp_t parser;
    struct buffer field, value;
    size_t head_size;
    char *location;
    duration retry_after;
    bool sent, complete, whole, reusable;
};

void http_begin_message(struct buffer *out, const char *method, const char *path, const char *ip, int port)
{
    buffer_printf(out, "%s %s", method, *path == '/' ? "" : "/");
    for (const char *at = path; *at; at++) {
        if (*at > ' ' && *at < 0x7f)
            buffer_append(out, at, 1);
        else
            percent_encode(out, (struct slice){at, 1});
    }
    bool v6 = strchr(ip, ':');
    buffer_printf(out, " HTTP/1.1\r\nHost: %s%s%s:%d\r\nUser-Agent: berth\r\n", v6 ? "[" : "", ip, v6 ? "]" : "", port);
}

void http_cancel(struct http_exchange *exchange)
{
    if (!exchange)
        return;
    connection_close(exchange->connection);
    timer_stop(&exchange->timer);
    buffer_free(&exchange->field);
    buffer_free(&exchange->value);
    free(exchange->location);
    free(exchange);
}

bool http_was_sent(const struct http_exchange *exchange)
{
    return exchange->sent;
}

bool http_was_received(const struct http_exchange *exchange)
{
    return exchange->sent && connection_is_acknowledged(exchange->connection);
}

static void finish(struct http_exchange *exchange, struct http_response response)
{
    const struct http_request *request = &exchange->request;
    if (exchange->reusable && request->reuse)
        connection_keep(exchange->connection, request->reuse, request->peer, request->port);
    else if (exchange->whole)
        connection_finish(exchange->connection);
    else
        connection_close(exchange->connection);
    exchange->connection = NULL;
    exchange->callback(exchange->context, &response);
    http_cancel(exchange);
}

static void fail(struct http_exchange *exchange, const char *message)
{
    finish(exchange,
           (struct http_response){.outcome = exchange->sent ? HTTP_BROKEN : HTTP_NOT_SENT, .message = message});
}

static void answer(struct http_exchange *exchange)
{
    finish(exchange, (struct http_response){.outcome = HTTP_ANSWERED,
                                            .status = exchange->parser.status_code,
                                            .location = exchange->location,
                                            .retry_after = exchange->retry_after});
}

static int add_to_head(llhttp_t *parser, struct buffer *part, const char *at, size_t length)
{
    struct http_exchange *exchange = parser->data;
    exchange->head_size += length;
    if (exchange->head_size > HEAD_LIMIT) {
        llhttp_set_error_reason(parser, "its headers are longer than 64 KiB");
        return HPE_USER;
    }
    buffer_append(part, at, length);
    return HPE_OK;
}

static int on_field(llhttp_t *parser, const char *at, size_t length)
{
    return add_to_head(parser, &((struct http_exchange *)parser->data)->field, at, length);
}

static int on_value(llhttp_t *parser, const char *at, size_t length)
{
    return add_to_head(parser, &((struct http_exchange *)parser->data)->value, at, length);
}

static int on_header(llhttp_t *parser)
{
    struct http_exchange *exchange = parser->data;
    const char *field = buffer_slice(&exchange->field).data;
    const char *value = buffer_slice(&exchange->value).data;
    int64_t seconds;
    if (strcasecmp(field, "Location") == 0)
        text_replace(&exchange->location, value);
    else if (strcasecmp(field, "Retry-After") == 0 && text_to_integer(value, &seconds))
        exchange->retry_after = MAX(0, MIN(seconds, HOUR / SECOND)) * SECOND;
    buffer_consume(&exchange->field, exchange->field.length);
    buffer_consume(&exchange->value, exchange->value.length);
    return HPE_OK;
}

static bool is_interim(const llhttp_t *parser)
{
    return parser->status_code / 100 == 1 && parser->status_code != 101;
}

static int on_head(llhttp_t *parser)
{
    struct http_exchange *exchange = parser->data;
    exchange->complete = !is_interim(parser) && (!exchange->request.body || parser->status_code == 101);
    return exchange->complete ? HPE_PAUSED : HPE_OK;
}

static int on_body(llhttp_t *parser, const char *at, size_t length)
{
    struct output *body = ((struct http_exchange *)parser->data)->request.body;
    if (body)
        output_append(body, (struct slice){at, length});
    return HPE_OK;
}

static int on_message(llhttp_t *parser)
{
    struct http_exchange *exchange = parser->data;
    if (is_interim(parser))
        return HPE_OK;
    exchange->complete = exchange->whole = true;
    exchange->reusable = llhttp_should_keep_alive(parser);
    return HPE_PAUSED;
}

static const llhttp_settings_t parser_settings = {
    .on_header_field = on_field,
    .on_header_value = on_value,
    .on_header_value_complete = on_header,
    .on_headers_complete = on_head,
    .on_body = on_body,
    .on_message_complete = on_message,
};

static void on_received(struct connection_user *user, struct slice bytes)
{
    struct http_exchange *exchange = container_of(user, struct http_exchange, user);
    llhttp_errno_t status = llhttp_execute(&exchange->parser, bytes.data, bytes.length);
    if (exchange->complete) {
        exchange->reusable &= llhttp_get_error_pos(&exchange->parser) == bytes.data + bytes.length;
        answer(exchange);
    } else if (status != HPE_OK) {
        AUTO_FREE char *message = text_format("the answer is not HTTP: %s", llhttp_get_error_reason(&exchange->parser));
        fail(exchange, message);
    }
}

static void on_ended(struct connection_user *user, int status)
{
    struct http_exchange *exchange = container_of(user, struct http_exchange, user);
    if (status == UV_EOF)
        llhttp_finish(&exchange->parser);
    exchange->reusable = false;
    if (exchange->complete)
        answer(exchange);
    else
        fail(exchange, status == UV_EOF ? "the connection closed before a whole answer" : uv_strerror(status));
}

static void fail_soon(struct http_exchange *exchange, const char *literal)
{
    exchange->failure = literal;
    timer_start(&exchange->timer, 0);
}

static void send_message(struct http_exchange *exchange)
{
    const struct kube_fence *fence = exchange->request.fence;
    if (fence && !fence->open(fence)) {
        fail_soon(exchange, "this controller is no longer the leader");
        return;
    }
    exchange->sent = true;
    if (exchange->request.sending)
        exchange->request.sending(exchange->context);
    connection_send(exchange->connection, exchange->request.message);
}

static void on_connected(struct connection_user *user, int status)
{
    struct http_exchange *exchange = container_of(user, struct http_exchange, user);
    timer_stop(&exchange->timer);
    if (status != 0)
        fail(exchange, uv_strerror(status));
    else if (!exchange->request.message.length)
        answer(exchange);
    else
        send_message(exchange);
}

static void on_timer(struct timer *timer)
{
    struct http_exchange *exchange = container_of(timer, struct http_exchange, timer);
    if (exchange->failure)
        fail(exchange, exchange->failure);
    else
        finish(exchange,
               (struct http_response){.outcome = HTTP_NOT_SENT, .message = "connecting timed out", .unheard = true});
}

static void open_connection(struct http_exchange *exchange, struct loop *loop)
{
    union address address;
    int status = UV_EADDRNOTAVAIL;
    if (address_from_ip(exchange->request.ip, exchange->request.port, &address))
        exchange->connection = connection_open(loop, &address, &exchange->user, &status);
    if (exchange->connection)
        timer_start(&exchange->timer, exchange->request.connect_timeout);
    else
        fail_soon(exchange, uv_strerror(status));
}

struct http_exchange *http_start(struct loop *loop, const struct http_request *request, http_callback *callback,
                                 void *context)
{
    struct http_exchange *exchange = memory_new(struct http_exchange);
    exchange->user = (struct connection_user){on_connected, on_received, on_ended};
    exchange->request = *request;
    exchange->callback = callback;
    exchange->context = context;
    timer_init(&exchange->timer, loop_process(loop), on_timer);
    llhttp_init(&exchange->parser, HTTP_RESPONSE, &parser_settings);
    exchange->parser.data = exchange;
    if (request->reuse)
        exchange->connection = connection_take(request->reuse, request->peer, request->port, &exchange->user);
    if (exchange->connection)
        send_message(exchange);
    else
        open_connection(exchange, loop);
    return exchange;
}
