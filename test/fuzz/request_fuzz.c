/* Requests from a stranger. The first byte chooses the size of the pieces in which they arrive. */
#include "gateway/auth/credential.h"
#include "gateway/proxy/forward.h"
#include "test/fuzz/hop.h"

static void check_forwarded(struct slice text)
{
    static struct h1_head parsed;
    assert(h1_parse_request(text, &(size_t){0}, &parsed, &(struct h1_error){0}) == H1_COMPLETE &&
           parsed.size == text.length);
    assert(!credentials_find(&parsed.head, (struct credential[CREDENTIAL_LIMIT]){0}));
    size_t own_fields = 0;
    http_for_each_field(field, &parsed.head)
        own_fields += field->kind == HTTP_FIELD_BERTH;
    assert(own_fields == 1);
}

static enum h1_parse_result read_request(struct slice input, size_t *scanned, struct buffer *out, size_t *size,
                                         struct hop_body *body, UNUSED const void *context)
{
    static struct h1_head parsed;
    enum h1_parse_result result = h1_parse_request(input, scanned, &parsed, &(struct h1_error){0});
    if (result != H1_COMPLETE)
        return result;
    const struct route_match match = {.key = "a key", .path = parsed.head.path, .prefix = SLICE("/prefix")};
    AUTO_BUFFER struct buffer scratch = {0};
    AUTO_FREE struct http_head *forwarded = forward_request(
        &parsed.head, &match, &(struct request_origin){.client_ip = "::1", .token_auth = true}, &scratch);
    *body =
        (struct hop_body){h1_body_begin(parsed.framing, parsed.head.length), h1_write_request(out, forwarded, true)};
    *size = parsed.size;
    check_forwarded(buffer_slice(out));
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
