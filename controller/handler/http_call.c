/* A call as a POST, and for a handler that answers 202, the polling and cancelling that follow. */
#include "controller/handler/http_call.h"
#include "api/attempt_note.h"
#include "base/text.h"
#include "controller/handler/pod_request.h"

#define CONNECT_TIMEOUT (5 * SECOND)
/* Nothing tells when an app has accepted a connection. One that has not answered yet is given this long to. */
#define ACCEPT_TIME 10
/* A full listen queue drops the SYN, which the kernel would repeat only after a second. So Berth connects anew sooner.
 */
#define FIRST_CONNECT_TIMEOUT 100
#define START_LIMIT SECOND
#define LAST_LOOK_TIMEOUT SECOND
#define DELETE_TIMEOUT (5 * SECOND)
/* A 202 may be on its way when the call is cancelled, and only its Location lets Berth stop the work. */
#define ACCEPT_GRACE 250
#define LONGEST_RETRY_AFTER (30 * SECOND)

struct http_call {
    struct call call;
    struct pod_request *request;
    struct http_head *headers; /* the last is the payload's type */
    char *path;
    struct buffer payload;
    struct slice payload_bytes;
    struct timer accept_check, stop_limit;
    char *location;
    void (*accepted)(void *context, const char *location);
    duration connect_timeout; /* of the next try of the POST */
    int port;
    bool keep_connection, looked_last, deleting;
};

static const char *ip_of(const struct pod *pod)
{
    return pod->ip ? pod->ip : "";
}

static void on_response(void *context, const struct pod_response *response);

static void on_accept_check(struct timer *timer)
{
    struct http_call *http = container_of(timer, struct http_call, accept_check);
    if (pod_request_was_received(http->request)) {
        admission_note_progress(&http->call.admission);
        admission_end_start(&http->call.admission);
    } else if (clock_monotonic(http->call.runtime->process) - http->call.tried_at < START_LIMIT) {
        timer_start(timer, ACCEPT_TIME);
    }
}

static void on_sending(void *context)
{
    struct http_call *http = context;
    timer_start(&http->accept_check, ACCEPT_TIME);
    if (!http->location)
        call_start_timeout(&http->call, 0);
}

static void drop_request(struct http_call *http)
{
    pod_request_cancel(http->request);
    http->request = NULL;
    timer_stop(&http->accept_check);
}

static void send_message(struct http_call *http)
{
    struct call *call = &http->call;
    output_clear(&call->output);
    bool first = !http->location;
    http->payload_bytes = buffer_slice(&http->payload);
    const struct pod_request_options options = {
        .ip = ip_of(call->pod),
        .port = http->port,
        .method = first            ? "POST"
                  : http->deleting ? "DELETE"
                                   : "GET",
        .path = first ? http->path : http->location,
        .fields = http->headers->fields,
        .field_count = http->headers->field_count - !first,
        .payload = first ? &http->payload_bytes : NULL,
        .body = http->deleting ? NULL : &call->output,
        .connect_timeout = first ? http->connect_timeout : CONNECT_TIMEOUT,
        .fence = call->runtime->fence,
        .keep_for = http->keep_connection ? call->pod->object.uid : NULL,
        .sending = on_sending,
    };
    http->request = pod_request_start(call->runtime, &options, on_response, http);
    /* A connection that was kept has been accepted long ago. */
    if (pod_request_reused(http->request))
        admission_end_start(&call->admission);
    else
        admission_limit_start(&call->admission, START_LIMIT);
}

static void step(struct call *call)
{
    struct http_call *http = (struct http_call *)call;
    if (call->stopping)
        timer_start(&http->stop_limit, http->deleting ? DELETE_TIMEOUT : LAST_LOOK_TIMEOUT);
    send_message(http);
}

static bool may_have_started(const struct call *call)
{
    const struct http_call *http = (const struct http_call *)call;
    return http->location || (http->request && pod_request_was_sent(http->request));
}

static void stop(struct call *call)
{
    struct http_call *http = (struct http_call *)call;
    timer_stop(&http->stop_limit);
    if (http->location) {
        /* The work may have ended in time, since the last poll. So a timeout looks once more before it deletes. */
        http->deleting = call->cancelled || http->looked_last;
        http->looked_last = true;
        drop_request(http);
        call_step(call);
    } else if (http->accepted && call->cancelled) {
        timer_start(&http->stop_limit, ACCEPT_GRACE);
    } else {
        call_finish_stopped(call, false);
    }
}

static void on_stop_limit(struct timer *timer)
{
    struct http_call *http = container_of(timer, struct http_call, stop_limit);
    if (http->looked_last && !http->deleting)
        stop(&http->call);
    else
        call_finish_stopped(&http->call, false);
}

static void finish_answered(struct http_call *http, int status)
{
    struct error cause;
    bool succeeded = status / 100 == 2;
    if (!succeeded)
        error_set(&cause, "the handler answered with status %d", status);
    call_finish(&http->call, (struct call_result){.outcome = succeeded ? CALL_SUCCEEDED : CALL_FAILED,
                                                  .message = succeeded ? NULL : cause.message,
                                                  .http_status = status});
}

static void poll_later(struct http_call *http, const struct pod_response *response)
{
    call_pause(&http->call, MIN(response->retry_after, LONGEST_RETRY_AFTER));
}

static void on_accepted(struct http_call *http, const struct pod_response *response)
{
    struct call *call = &http->call;
    if (!attempt_location_valid(response->location)) {
        call_finish(call, (struct call_result){.outcome = CALL_LOST,
                                               .message = "the handler answered 202 with a Location that is not a path",
                                               .http_status = response->status});
        return;
    }
    http->location = text_copy(response->location);
    buffer_free(&http->payload);
    call->pauses = 0;
    http->accepted(call->context, http->location);
    if (!call->stopping)
        poll_later(http, response);
    else if (!timer_active(&call->deadline))
        stop(call);
}

/*
 * An app that takes up other calls is busy, not gone. So its silence counts from when it last did. That has an end,
 * because those calls may go to another port.
 */
static duration patience_with_silence(const struct call *call)
{
    duration busy_for = MAX(admission_last_progress(&call->admission) - call->first_tried_at, 0);
    return MIN(busy_for, MAX(call->timeout, MINUTE)) + MAX(call->patience, MIN(CONNECT_TIMEOUT, call->timeout));
}

static void on_first_response(struct http_call *http, const struct pod_response *response)
{
    struct error cause;
    if (response->outcome == POD_NOT_SENT) {
        error_set(&cause, "cannot reach the handler on port %d: %s", http->port, response->message);
        if (response->unheard)
            http->connect_timeout = MIN(2 * http->connect_timeout, START_LIMIT);
        call_not_started(&http->call, response->unheard ? patience_with_silence(&http->call) : http->call.patience,
                         cause.message);
    } else if (response->outcome == POD_BROKE_OFF) {
        error_set(&cause, "the handler broke off: %s", response->message);
        call_finish(&http->call, (struct call_result){.outcome = CALL_LOST, .message = cause.message});
    } else if (response->status == 202 && response->location && http->accepted) {
        on_accepted(http, response);
    } else {
        finish_answered(http, response->status);
    }
}

static void on_response(void *context, const struct pod_response *response)
{
    struct http_call *http = context;
    http->request = NULL;
    timer_stop(&http->accept_check);
    if (response->outcome == POD_ANSWERED)
        admission_note_progress(&http->call.admission);
    admission_end_start(&http->call.admission);
    if (http->deleting)
        call_finish_stopped(&http->call, false);
    else if (!http->location)
        on_first_response(http, response);
    else if (response->outcome == POD_ANSWERED && response->status != 202)
        finish_answered(http, response->status);
    else if (http->looked_last)
        stop(&http->call);
    else if (!http->call.stopping)
        poll_later(http, response);
}

static void destroy(struct call *call)
{
    struct http_call *http = (struct http_call *)call;
    drop_request(http);
    timer_stop(&http->stop_limit);
    free(http->headers);
    free(http->path);
    buffer_free(&http->payload);
    free(http->location);
}

static struct http_head *list_headers(const struct call_request *request)
{
    _Static_assert(FACT_COUNT < POD_REQUEST_MAX_FIELDS, "raise POD_REQUEST_MAX_FIELDS");
    struct fact facts[FACT_COUNT];
    struct buffer values[FACT_COUNT] = {0};
    struct http_field fields[FACT_COUNT + 1];
    struct http_head head = {.fields = fields};
    call_list_facts(request, facts);
    for (size_t i = 0; i < FACT_COUNT; i++) {
        if (!facts[i].value)
            continue;
        percent_encode(&values[i], slice_of(facts[i].value));
        http_head_add(&head, slice_of(facts[i].header), buffer_slice(&values[i]));
    }
    http_head_add(&head, SLICE("Content-Type"),
                  request->payload_is_json ? SLICE("application/json") : SLICE("application/octet-stream"));
    struct http_head *headers = http_head_copy(&head, 0);
    for (size_t i = 0; i < FACT_COUNT; i++)
        buffer_free(&values[i]);
    return headers;
}

struct call *http_call_new(struct process *process, const struct call_request *request, bool attach)
{
    static const struct call_protocol protocol = {step, stop, may_have_started, destroy, HANDLER_HTTP};
    struct http_call *http = memory_new(struct http_call);
    http->call.protocol = &protocol;
    timer_init(&http->accept_check, process, on_accept_check);
    timer_init(&http->stop_limit, process, on_stop_limit);
    http->keep_connection = request->keep_connection;
    http->accepted = request->trace.accepted;
    http->connect_timeout = FIRST_CONNECT_TIMEOUT;
    http->port = request->handler->port;
    http->headers = list_headers(request);
    if (attach) {
        http->location = text_copy(request->trace.location);
        return &http->call;
    }
    http->path = text_copy(request->handler->path);
    buffer_append_slice(&http->payload, request->payload);
    return &http->call;
}
