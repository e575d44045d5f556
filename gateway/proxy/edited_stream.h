/* A client's stream that edits the head of its answer, whether that is the instance's or the gateway's own. */
#pragma once

#include "gateway/proxy/response_edit.h"
#include "http/stream.h"

/* Takes over both. With a NULL edit it returns the stream itself. */
struct http_stream *edited_stream_new(struct http_stream *stream, struct response_edit *edit);
