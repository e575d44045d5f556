/* Writes down all that the multipart reader finds in a body, so that two readings can be compared. */
#pragma once

#include "agent/files/multipart.h"
#include "base/text.h"

/* <FIELD|FILENAME>DATA for each part. Then "." if the body is whole, or "!" and its flaw. */
static inline void multipart_trace(struct slice content_type, struct slice body, size_t piece, struct buffer *trace)
{
    struct multipart *multipart = multipart_new(content_type);
    struct multipart_item item = {0};
    while (multipart && body.length && !item.flaw) {
        struct slice input = {body.data, MIN(piece, body.length)};
        body = slice_after(body, input.length);
        while ((item = multipart_next(multipart, &input)).event == MULTIPART_PART || item.event == MULTIPART_DATA) {
            if (item.event == MULTIPART_PART)
                buffer_printf(trace, "<%.*s|%.*s>", (int)item.field.length, item.field.data, (int)item.filename.length,
                              item.filename.data);
            buffer_append_slice(trace, item.data);
        }
    }
    if (item.flaw)
        buffer_printf(trace, "!%s", item.flaw);
    else if (multipart && multipart_complete(multipart))
        buffer_append_text(trace, ".");
    multipart_free(multipart);
}
