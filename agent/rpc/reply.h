/* Whole answers to plain HTTP requests. Each closes the stream. */
#pragma once

#include "base/json.h"
#include "http/stream.h"

/* NULL gives no body. */
void reply_json(struct http_stream *stream, int status, const cJSON *body);
/* {"code": STATUS, "message": ...} */
PRINTF_LIKE(3) void reply_error(struct http_stream *stream, int status, const char *format, ...);
