/*
 * What the agent reads for files and ports. The first byte is the size of the pieces. The rest is taken as a name, as
 * gzip, as a query, as a row of the kernel's sockets, and as a line with a Content-Type that a form follows.
 */
#include "agent/files/gunzip.h"
#include "agent/files/name.h"
#include "agent/files/query.h"
#include "agent/ports/listeners.h"
#include "base/json.h"
#include "test/fuzz/multipart_trace.h"

#include <assert.h>

static void check_form(struct slice input, size_t piece)
{
    struct slice content_type = slice_take(&input, '\n');
    AUTO_BUFFER struct buffer whole = {0}, in_pieces = {0};
    multipart_trace(content_type, input, input.length, &whole);
    multipart_trace(content_type, input, piece, &in_pieces);
    assert(slice_equal(buffer_slice(&whole), buffer_slice(&in_pieces)));
}

static void check_name(struct slice name)
{
    AUTO_BUFFER struct buffer printed = {0}, text = {0}, back = {0};
    name_to_json(&printed, name);
    assert(utf8_valid(buffer_slice(&printed)) && !memchr(printed.data, '\n', printed.length));
    AUTO_JSON cJSON *json = json_parse(buffer_slice(&printed));
    json_bytes(json, &text);
    name_from_text(&back, buffer_slice(&text));
    assert(slice_equal(name, buffer_slice(&back)));
}

static void check_gzip(struct slice input, size_t piece)
{
    struct gunzip *gunzip = gunzip_new();
    char room[256];
    struct slice output = {room, piece};
    for (int rounds = 0; rounds < 1000 && output.length == piece; rounds++) {
        if (!gunzip_next(gunzip, &input, room, piece, &output, &(struct error){0}))
            break;
        assert(output.length == piece || !input.length);
    }
    gunzip_free(gunzip);
}

static void check_query(struct slice input)
{
    CLEANUP(files_query_free) struct files_query query = {0};
    if (files_query_read(input, &query, &(struct failure){0}) && query.path)
        assert(*query.path && strlen(query.path) < input.length);
}

static void check_row(struct slice input)
{
    AUTO_FREE char *line = text_from_slice(input);
    struct ip_text ip;
    if (listeners_read_row(line, 8080, &ip) == LISTENER_ROW_MATCH)
        assert(address_from_ip(ip.text, 8080, &(union address){0}));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    struct slice input = {(const char *)data + 1, size - 1};
    check_form(input, data[0] + (size_t)1);
    check_name(input);
    check_gzip(input, data[0] + (size_t)1);
    check_query(input);
    check_row(input);
    return 0;
}
