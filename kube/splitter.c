#include "kube/splitter.h"

#include "base/json_parser.h"
#include "base/text.h"

/* etcd holds 1.5 MiB per object by default; escapes can make its JSON six times that. */
#define ITEM_LIMIT ((size_t)16 << 20)
#define KEPT_TEXT_LIMIT ((size_t)16 << 10)
#define DEPTH_LIMIT 200

static const char managed_fields[] = "\"managedFields\":";

/* Where the bytes at the current position go; NULL for nowhere. */
static struct buffer *destination(struct splitter *splitter)
{
    int outside_items = splitter->list ? 2 : 0;
    if (splitter->skipping_from)
        return NULL;
    if (splitter->list && !splitter->in_items)
        return &splitter->envelope;
    return splitter->depth > outside_items ? &splitter->text : NULL;
}

/* Copies what has been scanned since the last copy. */
static void flush(struct splitter *splitter, const char **from, const char *to)
{
    struct buffer *out = destination(splitter);
    if (out)
        buffer_append(out, *from, (size_t)(to - *from));
    *from = to;
}

static bool ends_with(const struct buffer *text, struct slice tail)
{
    return text->length >= tail.length && memcmp(text->data + text->length - tail.length, tail.data, tail.length) == 0;
}

/* Returns the position after the string's closing quote, or `end`. */
static const char *pass_string(struct splitter *splitter, const char *at, const char *end)
{
    while (at < end) {
        if (splitter->escaped) {
            splitter->escaped = false;
            at++;
        } else if ((at = json_string_stop(at, end)) < end) {
            splitter->quoted = splitter->escaped = *at++ == '\\';
            if (!splitter->quoted)
                break;
        }
    }
    return at;
}

static void open_container(struct splitter *splitter, const char **from, const char *at)
{
    int item_depth = splitter->list ? 2 : 0;
    int in_metadata = splitter->list ? 4 : 3;
    int depth = splitter->depth;
    if (splitter->list && depth == 1 && *at == '[') {
        flush(splitter, from, at + 1);
        splitter->in_items = true;
    } else if (depth == item_depth) {
        flush(splitter, from, at);
    } else if (!splitter->skipping_from && (depth == DEPTH_LIMIT || (depth == in_metadata && *at == '['))) {
        flush(splitter, from, at);
        splitter->pruned |= depth == DEPTH_LIMIT;
        if (destination(splitter) && (depth == DEPTH_LIMIT || ends_with(&splitter->text, slice_of(managed_fields)))) {
            buffer_append_text(destination(splitter), "null");
            splitter->skipping_from = depth;
        }
    }
    splitter->depth++;
}

/* Tells whether an item is complete. */
static bool close_container(struct splitter *splitter, const char **from, const char *at)
{
    int depth = splitter->depth - 1;
    bool ends_skip = splitter->skipping_from && depth == splitter->skipping_from;
    bool ends_item = splitter->list ? splitter->in_items && depth == 2 : depth == 0;
    if (ends_skip || ends_item) {
        flush(splitter, from, at + 1);
        splitter->skipping_from = 0;
    } else if (splitter->in_items && depth == 1) {
        flush(splitter, from, at);
        splitter->in_items = false;
    }
    splitter->depth = depth;
    return ends_item;
}

static enum split_result malformed(struct error *error, const char *cause)
{
    error_set(error, "the API server's answer %s", cause);
    return SPLIT_MALFORMED;
}

static enum split_result emit(struct splitter *splitter, struct error *error)
{
    AUTO_JSON cJSON *item = json_parse(buffer_slice(&splitter->text));
    if (splitter->text.capacity > KEPT_TEXT_LIMIT)
        buffer_free(&splitter->text);
    buffer_consume(&splitter->text, splitter->text.length);
    if (!item)
        return malformed(error, "is not JSON");
    if (!splitter->item(splitter, item))
        return SPLIT_STOPPED;
    splitter->pruned = false;
    return SPLIT_MORE;
}

enum split_result splitter_feed(struct splitter *splitter, struct slice bytes, struct error *error)
{
    const char *from = bytes.data;
    const char *end = bytes.data + bytes.length;
    for (const char *at = from; at < end;) {
        if (splitter->quoted) {
            at = pass_string(splitter, at, end);
            continue;
        }
        char byte = *at;
        if (!splitter->depth && byte != '{' && byte != '\n' && byte != '\r' && byte != ' ')
            return malformed(error, "is not JSON");
        if (byte == '"') {
            splitter->quoted = true;
        } else if (byte == '{' || byte == '[') {
            open_container(splitter, &from, at);
        } else if ((byte == '}' || byte == ']') && close_container(splitter, &from, at)) {
            enum split_result result = emit(splitter, error);
            if (result != SPLIT_MORE)
                return result;
        }
        at++;
    }
    flush(splitter, &from, end);
    if (splitter->text.length + splitter->envelope.length > ITEM_LIMIT || (size_t)splitter->depth > ITEM_LIMIT)
        return malformed(error, "holds an object larger than 16 MiB");
    return SPLIT_MORE;
}

void splitter_reset(struct splitter *splitter)
{
    buffer_free(&splitter->envelope);
    buffer_free(&splitter->text);
    *splitter = (struct splitter){.list = splitter->list, .item = splitter->item};
}
