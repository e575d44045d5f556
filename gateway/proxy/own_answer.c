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

struct request_outcome own_answer_refuse(struct http_stream *stream, const struct refusal *refusal)
{
    const struct request_outcome outcome = {forms[refusal->reason].status, true, refusal->reason};
    if (http_stream_status(stream).grpc) {
        own_answer_grpc(stream, grpc_code_of_status(outcome.status), refusal_name(refusal->reason),
                        refusal->cause.message);
        return outcome;
    }
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    json_set_string(json, "reason", refusal_name(refusal->reason));
    json_set_string(json, "message", refusal->cause.message);
    AUTO_FREE char *printed = json_print(json);
    AUTO_FREE char *body = text_format("%s\n", printed);

    struct http_field fields[5];
    struct http_head head = {
        .status = forms[refusal->reason].status, .reason = slice_of(forms[refusal->reason].phrase), .fields = fields};
    http_head_add(&head, SLICE("Content-Type"), SLICE("application/json"));
    http_head_add(&head, SLICE("Cache-Control"), SLICE("no-store"));
    http_head_add(&head, SLICE("X-Content-Type-Options"), SLICE("nosniff"));
    int retry_after = MAX(refusal->retry_after, forms[refusal->reason].retry_after);
    struct number_text seconds = log_number(retry_after);
    if (retry_after)
        http_head_add(&head, SLICE("Retry-After"), slice_of(seconds.text));
    if (refusal->reason == REFUSAL_UNAUTHORIZED)
        http_head_add(&head, SLICE("WWW-Authenticate"), SLICE("Bearer"));
    http_stream_write_whole(stream, &head, slice_of(body));
    return outcome;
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
