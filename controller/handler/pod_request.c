#include "controller/handler/pod_request.h"

#include "base/text.h"
#include "base/timer.h"
#include "http/client.h"

struct pod_request {
    struct pod_request_options options;
    struct http_head *copy; /* of the fields, unless the request went out at once */
    struct http_stream *stream;
    pod_callback *callback;
    void *context;
    struct timer first_look; /* at a stream that was not sent at once */
    struct pod_response response;
    char *location;
    bool sent;
};

void pod_request_cancel(struct pod_request *request)
{
    if (!request)
        return;
    http_stream_close(request->stream);
    timer_stop(&request->first_look);
    free(request->copy);
    free(request->location);
    free(request);
}

bool pod_request_was_sent(const struct pod_request *request)
{
    return request->sent;
}

bool pod_request_was_received(const struct pod_request *request)
{
    return http_stream_delivered(request->stream);
}

bool pod_request_reused(const struct pod_request *request)
{
    return request->sent && http_stream_status(request->stream).reused;
}

/* The stream goes first, so that the callback's next request can have its connection. */
static void finish(struct pod_request *request, enum pod_outcome outcome, const char *what, const char *cause)
{
    AUTO_FREE char *message = cause ? text_format("%s%s", what, cause) : NULL;
    http_stream_close(request->stream);
    request->stream = NULL;
    request->response.outcome = outcome;
    request->response.message = message;
    request->callback(request->context, &request->response);
    pod_request_cancel(request);
}

static void escape_path(struct buffer *out, const char *path)
{
    buffer_append_text(out, *path == '/' ? "" : "/");
    for (const char *at = path; *at; at++) {
        if (*at > ' ' && *at < 0x7f)
            buffer_append(out, at, 1);
        else
            percent_encode(out, (struct slice){at, 1});
    }
}

/* Returns false if the fence is closed. */
static bool send_request(struct pod_request *request)
{
    const struct pod_request_options *options = &request->options;
    if (options->fence && !options->fence->open(options->fence))
        return false;
    request->sent = true;
    if (options->sending)
        options->sending(request->context);

    AUTO_BUFFER struct buffer path = {0};
    escape_path(&path, options->path);
    AUTO_FREE char *authority = text_format(strchr(options->ip, ':') ? "[%s]:%d" : "%s:%d", options->ip, options->port);
    struct http_field fields[1 + POD_REQUEST_MAX_FIELDS];
    struct http_head head = {slice_of(options->method), slice_of(authority), buffer_slice(&path), .fields = fields};
    http_head_add(&head, SLICE("User-Agent"), SLICE("berth"));
    for (size_t i = 0; i < options->field_count; i++)
        http_head_add(&head, options->fields[i].name, options->fields[i].value);
    if (options->payload)
        http_stream_write_whole(request->stream, &head, *options->payload);
    else
        http_stream_write(request->stream, &(struct http_part){&head, .end = true});
    return true;
}

static void note_head(struct pod_request *request, const struct http_head *head)
{
    struct slice location = http_head_find(head, SLICE("Location"));
    struct slice retry_after = http_head_find(head, SLICE("Retry-After"));
    request->response.status = head->status;
    request->response.location = request->location = location.data ? text_from_slice(location) : NULL;
    AUTO_FREE char *delay = retry_after.data ? text_from_slice(retry_after) : NULL;
    int64_t seconds;
    if (delay && text_to_integer(delay, &seconds))
        request->response.retry_after = MAX(0, MIN(seconds, HOUR / SECOND)) * SECOND;
}

static bool wants_body(const struct pod_request_options *options)
{
    return options->body || options->receive;
}

/* Returns whether it has all of the answer that it wants. */
static bool read_answer(struct pod_request *request)
{
    const struct pod_request_options *options = &request->options;
    for (struct http_part part; http_stream_read(request->stream, &part);) {
        if (part.head && http_is_interim(part.head))
            continue;
        if (part.head)
            note_head(request, part.head);
        if (!wants_body(options) || request->response.status == 101)
            return true;
        if (options->body)
            output_append(options->body, part.data);
        else if (!options->receive(request->context, request->response.status, part.data))
            return true;
        if (part.end)
            return true;
    }
    return false;
}

static void on_stream(void *context)
{
    struct pod_request *request = context;
    if (read_answer(request)) {
        finish(request, POD_ANSWERED, NULL, NULL);
        return;
    }
    struct http_stream_status status = http_stream_status(request->stream);
    request->response.unheard = status.failure == HTTP_FAILURE_CONNECT_TIMEOUT;
    request->response.refused = status.failure == HTTP_FAILURE_REFUSED;
    /* A handler must not run twice, so a request that was written counts as started, whatever the stream says. */
    if (status.failure)
        finish(request, request->sent ? POD_BROKE_OFF : POD_NOT_SENT,
               status.failure == HTTP_FAILURE_MALFORMED ? "the answer is not HTTP: " : "", status.cause);
    else if (request->sent || status.phase != HTTP_STREAM_OPEN)
        return;
    else if (!request->options.method)
        finish(request, POD_ANSWERED, NULL, NULL);
    else if (!status.writable)
        finish(request, POD_NOT_SENT, "", "the connection was reset before anything was sent");
    else if (!send_request(request))
        finish(request, POD_NOT_SENT, "", "this controller is no longer the leader");
    else
        timer_start(&request->first_look, 0); /* the pod may have hung up already */
}

static void on_first_look(struct timer *timer)
{
    on_stream(container_of(timer, struct pod_request, first_look));
}

struct pod_request *pod_request_start(const struct runtime *runtime, const struct pod_request_options *options,
                                      pod_callback *callback, void *context)
{
    struct pod_request *request = memory_new(struct pod_request);
    *request = (struct pod_request){*options, .callback = callback, .context = context};
    timer_init(&request->first_look, runtime->process, on_first_look);
    AUTO_FREE char *peer = options->keep_for ? text_format("%s:%d", options->keep_for, options->port) : NULL;
    /* A pod whose answer is not awaited may still be writing it, and would log a reset as an error. */
    const struct http_target target = {peer, options->ip, options->port, options->connect_timeout,
                                       .reset_after_answer = wants_body(options)};
    request->stream = http_client_open(runtime->pod_client, &target, on_stream, request);
    struct http_stream_status status = http_stream_status(request->stream);
    if (status.writable && options->method && send_request(request))
        return request;
    struct http_field fields[POD_REQUEST_MAX_FIELDS];
    for (size_t i = 0; i < options->field_count; i++)
        fields[i] = options->fields[i];
    request->copy = http_head_copy(&(struct http_head){.fields = fields, .field_count = options->field_count}, 0);
    request->options.fields = request->copy->fields;
    timer_start(&request->first_look, 0);
    return request;
}
