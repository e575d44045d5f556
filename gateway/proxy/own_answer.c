#include "gateway/proxy/own_answer.h"

#include "base/text.h"

static const struct {
    int status;
    int retry_after;
    const char *phrase;
} forms[REFUSAL_REASON_COUNT] = {
    [REFUSAL_BAD_REQUEST] = {400, 0, "Bad Request"},
    [REFUSAL_BAD_KEY] = {400, 0, "Bad Request"},
    [REFUSAL_UNAUTHORIZED] = {401, 0, "Unauthorized"},
    [REFUSAL_FORBIDDEN] = {403, 0, "Forbidden"},
    [REFUSAL_NO_SUCH_POOL] = {404, 0, "Not Found"},
    [REFUSAL_NO_SUCH_KEY] = {404, 0, "Not Found"},
    [REFUSAL_REQUEST_TIMEOUT] = {408, 0, "Request Timeout"},
    [REFUSAL_CONFLICT] = {409, 0, "Conflict"},
    [REFUSAL_TOO_MANY_HELD] = {429, 1, "Too Many Requests"},
    [REFUSAL_TOO_MANY_PENDING] = {429, 1, "Too Many Requests"},
    [REFUSAL_TOO_MANY_REQUESTS] = {429, 1, "Too Many Requests"},
    [REFUSAL_HEADERS_TOO_LARGE] = {431, 0, "Request Header Fields Too Large"},
    [REFUSAL_NOT_IMPLEMENTED] = {501, 0, "Not Implemented"},
    [REFUSAL_INSTANCE_BROKE_OFF] = {502, 0, "Bad Gateway"},
    [REFUSAL_ASLEEP] = {503, 0, "Service Unavailable"},
    [REFUSAL_CONSTRUCT_FAILED] = {503, 1, "Service Unavailable"},
    [REFUSAL_INVALID] = {503, 0, "Service Unavailable"},
    [REFUSAL_VOLUME_UNUSABLE] = {503, 1, "Service Unavailable"},
    [REFUSAL_POOL_REPLACED] = {503, 1, "Service Unavailable"},
    [REFUSAL_API_UNAVAILABLE] = {503, 1, "Service Unavailable"},
    [REFUSAL_ISSUER_UNAVAILABLE] = {503, 5, "Service Unavailable"},
    [REFUSAL_OVERLOADED] = {503, 1, "Service Unavailable"},
    [REFUSAL_SHUTTING_DOWN] = {503, 1, "Service Unavailable"},
    [REFUSAL_HOLD_TIMEOUT] = {504, 0, "Gateway Timeout"},
    [REFUSAL_ANSWER_TIMEOUT] = {504, 0, "Gateway Timeout"},
};

int refusal_status(enum refusal_reason reason)
{
    return forms[reason].status;
}

void refusal_of_failure(struct refusal *refusal, const struct http_stream_status *status)
{
    enum refusal_reason reason = status->failure == HTTP_FAILURE_HEAD_TOO_LARGE ? REFUSAL_HEADERS_TOO_LARGE
                                 : status->failure == HTTP_FAILURE_UNSUPPORTED  ? REFUSAL_NOT_IMPLEMENTED
                                 : status->failure == HTTP_FAILURE_TOO_SLOW     ? REFUSAL_REQUEST_TIMEOUT
                                 : status->failure == HTTP_FAILURE_OVERLOADED   ? REFUSAL_OVERLOADED
                                                                                : REFUSAL_BAD_REQUEST;
    refusal_set(refusal, reason, "%s", status->cause);
}

void own_answer_grpc(struct http_stream *stream, enum grpc_code code, const char *reason, const char *message)
{
    AUTO_BUFFER struct buffer text = {0};
    struct http_field fields[4];
    struct http_head head = {.status = 200, .reason = SLICE("OK"), .fields = fields};
    http_head_add(&head, SLICE("Content-Type"), SLICE("application/grpc"));
    grpc_add_status(&head, code, message, &text);
    if (reason)
        http_head_add(&head, SLICE("Berth-Reason"), slice_of(reason));
    http_stream_write(stream, &(struct http_part){&head, SLICE(""), .end = true});
}

static const char *phrase_of(int status)
{
    for (size_t i = 0; i < ARRAY_LENGTH(forms); i++) {
        if (forms[i].status == status)
            return forms[i].phrase;
    }
    return status == 201 ? "Created" : status == 204 ? "No Content" : "OK";
}

void own_answer_json(struct http_stream *stream, int status, const cJSON *json, const struct http_field *more,
                     size_t more_count)
{
    struct http_field fields[3 + OWN_ANSWER_MORE_FIELDS];
    struct http_head head = {.status = status, .reason = slice_of(phrase_of(status)), .fields = fields};
    if (!json) {
        http_stream_write(stream, &(struct http_part){&head, SLICE(""), .end = true});
        return;
    }
    AUTO_FREE char *printed = json_print(json);
    AUTO_FREE char *body = text_format("%s\n", printed);
    http_head_add(&head, SLICE("Content-Type"), SLICE("application/json"));
    http_head_add(&head, SLICE("Cache-Control"), SLICE("no-store"));
    http_head_add(&head, SLICE("X-Content-Type-Options"), SLICE("nosniff"));
    for (size_t i = 0; i < more_count; i++)
        http_head_add(&head, more[i].name, more[i].value);
    http_stream_write_whole(stream, &head, slice_of(body));
}

struct request_outcome own_answer_refuse_with(struct http_stream *stream, const struct refusal *refusal, int status,
                                              cJSON *code)
{
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    if (code)
        json_set(json, "code", code);
    json_set_string(json, "reason", refusal_name(refusal->reason));
    json_set_string(json, "message", refusal->cause.message);
    struct http_field fields[OWN_ANSWER_MORE_FIELDS];
    struct http_head more = {.fields = fields};
    int retry_after = MAX(refusal->retry_after, forms[refusal->reason].retry_after);
    struct number_text seconds = log_number(retry_after);
    if (retry_after)
        http_head_add(&more, SLICE("Retry-After"), slice_of(seconds.text));
    if (refusal->reason == REFUSAL_UNAUTHORIZED && !code)
        http_head_add(&more, SLICE("WWW-Authenticate"), SLICE("Bearer"));
    own_answer_json(stream, status, json, fields, more.field_count);
    return (struct request_outcome){status, true, refusal->reason};
}

struct request_outcome own_answer_refuse(struct http_stream *stream, const struct refusal *refusal)
{
    int status = forms[refusal->reason].status;
    if (!http_stream_status(stream).grpc)
        return own_answer_refuse_with(stream, refusal, status, NULL);
    own_answer_grpc(stream, grpc_code_of_status(status), refusal_name(refusal->reason), refusal->cause.message);
    return (struct request_outcome){status, true, refusal->reason};
}

void own_answer_readiness(struct http_stream *stream, bool ready)
{
    struct http_field fields[2];
    struct http_head head = {
        .status = ready ? 200 : 503, .reason = slice_of(ready ? "OK" : "Service Unavailable"), .fields = fields};
    http_head_add(&head, SLICE("Content-Type"), SLICE("text/plain"));
    http_head_add(&head, SLICE("Cache-Control"), SLICE("no-store"));
    http_stream_write_whole(stream, &head, slice_of(ready ? "ok\n" : "not ready\n"));
}
