/* Keeps the tail of a stream, and cuts it at whole characters. */
#include "controller/handler/output.h"

#include "base/text.h"

static struct slice last_bytes(struct slice bytes, size_t count)
{
    return bytes.length > count ? (struct slice){bytes.data + bytes.length - count, count} : bytes;
}

/* A cut may fall inside a character. */
static struct slice from_next_character(struct slice bytes)
{
    for (int i = 0; i < 3 && bytes.length && (*bytes.data & 0xc0) == 0x80; i++)
        bytes = last_bytes(bytes, bytes.length - 1);
    return bytes;
}

void output_append(struct output *output, struct slice bytes)
{
    output->total += bytes.length;
    bytes = last_bytes(bytes, output->limit);
    /* Dropping in large steps keeps the cost per byte constant. */
    if (output->kept.length + bytes.length > 2 * output->limit)
        buffer_consume(&output->kept, output->kept.length + bytes.length - output->limit);
    buffer_append(&output->kept, bytes.data, bytes.length);
}

struct slice output_bytes(const struct output *output)
{
    return last_bytes(buffer_slice(&output->kept), output->limit);
}

void output_clear(struct output *output)
{
    buffer_free(&output->kept);
    output->total = 0;
}

char *output_text(const struct output *output, size_t limit, bool *truncated)
{
    struct slice bytes = last_bytes(output_bytes(output), limit);
    *truncated = bytes.length < output->total;
    AUTO_BUFFER struct buffer repaired = {0};
    utf8_repair(&repaired, *truncated ? from_next_character(bytes) : bytes);
    /* The repair can exceed the limit, because it replaces each invalid byte by three bytes. */
    *truncated |= repaired.length > limit;
    return text_from_slice(from_next_character(last_bytes(buffer_slice(&repaired), limit)));
}
