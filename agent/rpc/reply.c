#include "agent/rpc/reply.h"

void reply_json(struct http_stream *stream, int status, const cJSON *body)
{
    AUTO_FREE char *text = body ? json_print(body) : NULL;
    struct http_field field;
    struct http_head head = {.status = status, .reason = status == 200 ? SLICE("OK") : SLICE(""), .fields = &field};
    if (body)
        http_head_add(&head, SLICE("Content-Type"), SLICE("application/json"));
    if (status == 204)
        http_stream_write(stream, &(struct http_part){&head, SLICE(""), .end = true});
    else
        http_stream_write_whole(stream, &head, slice_of(text));
    http_stream_close(stream);
}

void reply_error(struct http_stream *stream, int status, const char *format, ...)
{
    AUTO_BUFFER struct buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    AUTO_JSON cJSON *body = cJSON_CreateObject();
    json_set_integer(body, "code", status);
    json_set_string(body, "message", buffer_slice(&message).data);
    reply_json(stream, status, body);
}
