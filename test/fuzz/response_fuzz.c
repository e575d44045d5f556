/* Responses from an instance. The first byte chooses the size of the pieces, and the second what the client asked. */
#include "test/fuzz/hop.h"

static enum h1_parse_result read_response(struct slice input, size_t *scanned, struct buffer *out, size_t *size,
                                          struct hop_body *body, const void *context)
{
    static struct h1_head parsed;
    AUTO_BUFFER struct buffer spare = {0};
    enum h1_parse_result result = h1_parse_response(input, scanned, &spare, &parsed, &(struct h1_error){0});
    if (result != H1_COMPLETE)
        return result;
    struct h1_recipient recipient = *(const struct h1_recipient *)context;
    *size = parsed.size;
    body->in = h1_body_of_response(&parsed, recipient.head_only);
    body->out = h1_write_response(out, &parsed.head, &recipient, SLICE("Thu, 01 Jan 1970 00:00:00 GMT"));
    assert(body->out != H1_FRAMING_UNTIL_CLOSE || !recipient.keep_alive);
    return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size <= 2 || size > 3000)
        return 0;
    const struct h1_recipient recipient = {data[1] & 1 ? HTTP_VERSION_1_0 : HTTP_VERSION_1_1, data[1] & 2, data[1] & 4};
    hop_check((struct slice){(const char *)data + 2, size - 2}, (size_t)data[0] + 1, read_response, &recipient);
    return 0;
}
