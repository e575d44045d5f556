/* Answers gets and lists from storage. */
#include "test/sim/api/read.h"

#include "base/text.h"
#include "test/sim/api/selector.h"
#include "test/sim/api/status.h"

#include <inttypes.h>

/* In a continue token, this version stands for the latest. */
#define ANY_VERSION 0

struct list_page {
    const struct api_call *call;
    const struct api_selector *selector;
    const char *last_key;
    int64_t count;
    int64_t remaining; /* the objects after a full page, whether they match or not */
};

int api_get(const struct api_call *call)
{
    const struct api_object *object = api_storage_get(call->storage, call->kind, call->namespace, call->name);
    if (!object)
        return api_status_not_found(call->out, (struct api_subject){call->kind->group, call->kind->plural, call->name});
    api_object_print(call->out, object, api_call_form(call, API_FORM_WHOLE), object->version);
    return 200;
}

static void print_token(struct buffer *out, int64_t version, const char *key)
{
    AUTO_FREE char *plain = text_format("%" PRId64 " %s", version, key);
    base64_encode(out, slice_of(plain));
}

static bool parse_token(const struct api_call *call, struct api_range *range)
{
    AUTO_BUFFER struct buffer plain = {0};
    if (!base64_decode(&plain, slice_of(call->token)) || !plain.length)
        return false;
    char *key = draft_text(call->arena, plain.data);
    int64_t version;
    if (!text_to_integer(strsep(&key, " "), &version) || !key)
        return false;
    range->after = key;
    if (version != ANY_VERSION)
        range->version = version;
    return true;
}

static bool add_to_page(void *context, const struct api_object *object)
{
    struct list_page *page = context;
    const struct api_call *call = page->call;
    if (call->limit > 0 && page->count == call->limit) {
        page->remaining++;
        return api_selector_is_empty(page->selector);
    }
    if (api_selector_matches(page->selector, object)) {
        if (page->count++)
            buffer_append_text(call->out, ",");
        api_object_print(call->out, object, api_call_form(call, API_FORM_ITEM), object->version);
        page->last_key = object->key;
    }
    return true;
}

static void print_page(const struct api_call *call, const struct api_selector *selector, struct api_range range)
{
    struct buffer *out = call->out;
    struct list_page page = {call, selector};
    buffer_printf(out, "{\"kind\":\"%sList\",\"apiVersion\":\"%s\",\"items\":[",
                  call->metadata_only ? "PartialObjectMetadata" : call->kind->name,
                  call->metadata_only ? "meta.k8s.io/v1" : call->kind->api_version);
    /* A name that makes up a whole key is looked up directly, so its page is always the last. */
    const char *name = api_selector_name(selector);
    if (name && !call->token && (call->namespace || call->kind->cluster_scoped)) {
        const struct api_object *object = api_storage_get(call->storage, call->kind, call->namespace, name);
        if (object)
            add_to_page(&page, object);
    } else {
        api_storage_walk(call->storage, range, add_to_page, &page);
    }
    if (call->metadata_only && !page.count) {
        out->length--;
        buffer_append_text(out, "null");
    } else {
        buffer_append_text(out, "]");
    }

    buffer_printf(out, ",\"metadata\":{\"resourceVersion\":\"%" PRId64 "\"", range.version);
    if (page.remaining || (call->kind->schema && !call->metadata_only)) {
        buffer_append_text(out, ",\"continue\":\"");
        if (page.remaining)
            print_token(out, range.version, page.last_key);
        buffer_append_text(out, "\"");
    }
    if (page.remaining && api_selector_is_empty(selector))
        buffer_printf(out, ",\"remainingItemCount\":%" PRId64, page.remaining);
    buffer_append_text(out, "}}");
}

int api_list(const struct api_call *call)
{
    struct api_range range = {call->kind, call->namespace, .version = api_storage_version(call->storage)};
    if (call->token && !parse_token(call, &range))
        return api_status_failure(call->out, 400, "BadRequest", "invalid continue token");
    if (range.version < api_storage_oldest(call->storage)) {
        AUTO_BUFFER struct buffer token = {0};
        print_token(&token, ANY_VERSION, range.after);
        return api_status_token_expired(call->out, token.data);
    }
    struct api_selector *selector = api_selector_new(call->kind, call->labels, call->fields);
    if (!selector)
        return api_status_not_modelled(call->out, "the selector");
    print_page(call, selector, range);
    api_selector_free(selector);
    return 200;
}
