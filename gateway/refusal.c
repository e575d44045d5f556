#include "gateway/refusal.h"

#include "base/json.h"

#include <stdio.h>

static const struct {
    const char *name;
    int status;
    int retry_after;
    const char *phrase;
} reasons[REFUSAL_REASON_COUNT] = {
    [REFUSAL_BAD_REQUEST] = {"BadRequest", 400, 0, "Bad Request"},
    [REFUSAL_BAD_KEY] = {"BadKey", 400, 0, "Bad Request"},
    [REFUSAL_UNAUTHORIZED] = {"Unauthorized", 401, 0, "Unauthorized"},
    [REFUSAL_FORBIDDEN] = {"Forbidden", 403, 0, "Forbidden"},
    [REFUSAL_NO_SUCH_POOL] = {"NoSuchPool", 404, 0, "Not Found"},
    [REFUSAL_NO_SUCH_KEY] = {"NoSuchKey", 404, 0, "Not Found"},
    [REFUSAL_REQUEST_TIMEOUT] = {"RequestTimeout", 408, 0, "Request Timeout"},
    [REFUSAL_TOO_MANY_HELD] = {"TooManyHeld", 429, 1, "Too Many Requests"},
    [REFUSAL_TOO_MANY_PENDING] = {"TooManyPending", 429, 1, "Too Many Requests"},
    [REFUSAL_TOO_MANY_REQUESTS] = {"TooManyRequests", 429, 1, "Too Many Requests"},
    [REFUSAL_HEADERS_TOO_LARGE] = {"HeadersTooLarge", 431, 0, "Request Header Fields Too Large"},
    [REFUSAL_NOT_IMPLEMENTED] = {"NotImplemented", 501, 0, "Not Implemented"},
    [REFUSAL_INSTANCE_BROKE_OFF] = {"InstanceBrokeOff", 502, 0, "Bad Gateway"},
    [REFUSAL_ASLEEP] = {"Asleep", 503, 0, "Service Unavailable"},
    [REFUSAL_CONSTRUCT_FAILED] = {"ConstructFailed", 503, 1, "Service Unavailable"},
    [REFUSAL_INVALID] = {"Invalid", 503, 0, "Service Unavailable"},
    [REFUSAL_API_UNAVAILABLE] = {"APIUnavailable", 503, 1, "Service Unavailable"},
    [REFUSAL_OVERLOADED] = {"Overloaded", 503, 1, "Service Unavailable"},
    [REFUSAL_SHUTTING_DOWN] = {"ShuttingDown", 503, 1, "Service Unavailable"},
    [REFUSAL_HOLD_TIMEOUT] = {"HoldTimeout", 504, 0, "Gateway Timeout"},
    [REFUSAL_ANSWER_TIMEOUT] = {"AnswerTimeout", 504, 0, "Gateway Timeout"},
};

bool refusal_set(struct refusal *refusal, enum refusal_reason reason, const char *format, ...)
{
    refusal->reason = reason;
    refusal->retry_after = 0;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(refusal->cause.message, sizeof refusal->cause.message, format, arguments);
    va_end(arguments);
    return false;
}

int refusal_status(enum refusal_reason reason)
{
    return reasons[reason].status;
}

const char *refusal_name(enum refusal_reason reason)
{
    return reasons[reason].name;
}

void refusal_write(struct buffer *out, const struct refusal *refusal, const char *fields, bool with_body)
{
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    json_set_string(json, "reason", refusal_name(refusal->reason));
    json_set_string(json, "message", refusal->cause.message);
    AUTO_FREE char *body = json_print(json);

    buffer_printf(out, "HTTP/1.1 %d %s\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n",
                  refusal_status(refusal->reason), reasons[refusal->reason].phrase, strlen(body) + 1);
    buffer_append_text(out, "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n");
    int retry_after = MAX(refusal->retry_after, reasons[refusal->reason].retry_after);
    if (retry_after)
        buffer_printf(out, "Retry-After: %d\r\n", retry_after);
    if (refusal->reason == REFUSAL_UNAUTHORIZED)
        buffer_append_text(out, "WWW-Authenticate: Bearer\r\n");
    buffer_printf(out, "%s\r\n", fields);
    if (with_body)
        buffer_printf(out, "%s\n", body);
}
