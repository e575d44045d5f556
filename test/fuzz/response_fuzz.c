/* Responses from an instance. The first byte chooses the size of the pieces, and the second what the client asked. */
#include "test/fuzz/hop.h"

static enum head_result read_response(struct slice input, size_t *scanned, struct buffer *out, size_t *size,
                                      struct body *body, const void *context)
{
    static struct head head;
    struct refusal refusal;
    AUTO_BUFFER struct buffer spare = {0};
    enum head_result result = head_parse_response(input, scanned, &spare, &head, &refusal);
    if (result != HEAD_COMPLETE)
        return result;
    struct recipient recipient = *(const struct recipient *)context;
    *size = head.size;
    *body = rewrite_response(out, &head, &recipient, "Date: Thu, 01 Jan 1970 00:00:00 GMT\r\n");
    syntax_append(out, SLICE("\r\n"));
    assert(body_done(body) || body->state == BODY_BYTES || body->chunked_out || !recipient.keep_alive);
    return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size <= 2 || size > 3000)
        return 0;
    const struct recipient recipient = {.old = data[1] & 1, .head_only = data[1] & 2, .keep_alive = data[1] & 4};
    hop_check((struct slice){(const char *)data + 2, size - 2}, (size_t)data[0] + 1, read_response, &recipient);
    return 0;
}
