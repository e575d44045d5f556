/* List and watch streams give the same items however they are cut. The first byte chooses the kind and the cuts. */
#include "kube/splitter.h"

#include <assert.h>

static struct buffer *items;

static bool note_item(UNUSED struct splitter *splitter, const cJSON *item)
{
    AUTO_FREE char *text = json_print(item);
    buffer_append_text(items, text);
    return true;
}

static void split(bool list, struct slice bytes, size_t piece, struct buffer *out)
{
    struct splitter splitter = {list, note_item};
    struct error error;
    enum split_result result = SPLIT_MORE;
    items = out;
    for (size_t at = 0; at < bytes.length && result == SPLIT_MORE; at += piece)
        result = splitter_feed(&splitter, (struct slice){bytes.data + at, MIN(piece, bytes.length - at)}, &error);
    if (result == SPLIT_MORE)
        buffer_append(out, splitter.envelope.data, splitter.envelope.length);
    splitter_reset(&splitter);
    items = NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    struct slice bytes = {(const char *)data + 1, size - 1};
    AUTO_BUFFER struct buffer whole = {0};
    AUTO_BUFFER struct buffer cut = {0};
    split(data[0] & 1, bytes, size, &whole);
    split(data[0] & 1, bytes, 1 + (data[0] >> 1 & 7), &cut);
    assert(slice_equal(buffer_slice(&whole), buffer_slice(&cut)));
    return 0;
}
