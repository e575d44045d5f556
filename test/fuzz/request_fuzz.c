/* Requests from a stranger. The first byte chooses the size of the pieces in which they arrive. */
#include "gateway/credential.h"
#include "test/fuzz/hop.h"

static void check_forwarded(struct slice text)
{
    static struct head head;
    struct refusal refusal;
    size_t scanned = 0;
    assert(head_parse_request(text, &scanned, &head, &refusal) == HEAD_COMPLETE && head.size == text.length);
    assert(!credential_find(&head).length);
    size_t own_fields = 0;
    for (size_t i = 0; i < head.field_count; i++)
        own_fields += head.fields[i].kind == FIELD_BERTH;
    assert(own_fields == 1);
}

static enum head_result read_request(struct slice input, size_t *scanned, struct buffer *out, size_t *size,
                                     struct body *body, UNUSED const void *context)
{
    static struct head head;
    struct refusal refusal;
    enum head_result result = head_parse_request(input, scanned, &head, &refusal);
    if (result != HEAD_COMPLETE)
        return result;
    const struct route route = {.key = "a key", .path = head.path, .prefix = SLICE("/prefix")};
    rewrite_request(out, &head, &route, &(struct request_origin){.client_ip = "::1", .token_auth = true});
    syntax_append(out, SLICE("\r\n"));
    check_forwarded(buffer_slice(out));
    *size = head.size;
    *body = body_begin(head.framing, head.content_length, true);
    return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Larger heads can outgrow the limits by what the gateway adds. */
    if (size > 1 && size <= 4000)
        hop_check((struct slice){(const char *)data + 1, size - 1}, (size_t)data[0] + 1, read_request, NULL);
    return 0;
}
