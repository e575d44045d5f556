/* Keeps the first of all that is offered. A token names the last place, so pages stay right while sandboxes change. */
#include "gateway/sandbox/page.h"

#include "base/form.h"
#include "base/log.h"
#include "base/text.h"

struct place {
    instant started_at;
    const char *id;
};

struct sandbox_page {
    cJSON *metadata; /* that must all be there */
    char *template, *states, *token;
    instant started_after;
    struct place after; /* borrows from `token`; its ID is NULL on the first page */
    bool ascending;
    size_t limit, count;
    const struct resource *items[SANDBOX_PAGE_LIMIT + 1]; /* one too many shows that more follow */
};

/* NULL for a value that is missing or empty. */
static bool read_text(struct slice query, const char *name, char **text, struct refusal *refusal)
{
    AUTO_BUFFER struct buffer decoded = {0};
    struct slice value = form_find(query, name);
    if (value.length && (!form_decode(&decoded, value) || memchr(decoded.data, '\0', decoded.length)))
        return refusal_set(refusal, REFUSAL_BAD_REQUEST, "the parameter %s holds a bad percent escape", name);
    *text = decoded.length ? buffer_take(&decoded) : NULL;
    return true;
}

/* Clients escape each name and value once more than the form needs. */
static char *decode_twice(struct slice text)
{
    AUTO_BUFFER struct buffer once = {0};
    AUTO_BUFFER struct buffer twice = {0};
    if (!form_decode(&once, text))
        return text_from_slice(text);
    return buffer_take(percent_decode(&twice, buffer_slice(&once)) ? &twice : &once);
}

static bool read_metadata(struct sandbox_page *page, struct slice query, struct refusal *refusal)
{
    AUTO_FREE char *text = NULL;
    if (!read_text(query, "metadata", &text, refusal))
        return false;
    for (struct slice pairs = slice_of(text); pairs.length;) {
        struct slice pair = slice_take(&pairs, '&');
        if (!memchr(pair.data, '=', pair.length))
            return refusal_set(refusal, REFUSAL_BAD_REQUEST, "metadata must be pairs of NAME=VALUE, joined by &");
        AUTO_FREE char *name = decode_twice(slice_take(&pair, '='));
        AUTO_FREE char *value = decode_twice(pair);
        cJSON_AddStringToObject(page->metadata, name, value);
    }
    return true;
}

static bool read_states(struct sandbox_page *page, struct slice query, struct refusal *refusal)
{
    if (!read_text(query, "state", &page->states, refusal))
        return false;
    for (struct slice states = slice_of(page->states); states.length;) {
        struct slice state = slice_take(&states, ',');
        if (!slice_equal(state, SLICE("running")) && !slice_equal(state, SLICE("paused")))
            return refusal_set(refusal, REFUSAL_BAD_REQUEST, "state must be running, paused or both");
    }
    return true;
}

static bool read_token(struct sandbox_page *page, struct slice query, struct refusal *refusal)
{
    if (!read_text(query, "nextToken", &page->token, refusal))
        return false;
    char *id = page->token;
    const char *time = strsep(&id, ".");
    page->after.id = id;
    return !time || (id && text_to_integer(time, &page->after.started_at)) ||
           refusal_set(refusal, REFUSAL_BAD_REQUEST, "nextToken is not one that a list has given");
}

static bool read_window(struct sandbox_page *page, struct slice query, struct refusal *refusal)
{
    AUTO_FREE char *order = NULL;
    AUTO_FREE char *limit = NULL;
    AUTO_FREE char *time = NULL;
    int64_t count = SANDBOX_PAGE_LIMIT;
    if (!read_text(query, "order", &order, refusal) || !read_text(query, "limit", &limit, refusal) ||
        !read_text(query, "startedAfter", &time, refusal))
        return false;
    if (order && !text_list_has("asc,desc", order))
        return refusal_set(refusal, REFUSAL_BAD_REQUEST, "order must be asc or desc");
    if (limit && (!text_to_integer(limit, &count) || count < 1 || count > SANDBOX_PAGE_LIMIT))
        return refusal_set(refusal, REFUSAL_BAD_REQUEST, "limit must be from 1 to %d", SANDBOX_PAGE_LIMIT);
    page->ascending = text_equal(order, "asc");
    page->limit = (size_t)count;
    return !time || time_parse(time, &page->started_after) ||
           refusal_set(refusal, REFUSAL_BAD_REQUEST, "startedAfter must be a time as in RFC 3339");
}

struct sandbox_page *sandbox_page_new(struct slice query, struct refusal *refusal)
{
    struct sandbox_page *page = memory_new(struct sandbox_page);
    page->metadata = cJSON_CreateObject();
    if (read_metadata(page, query, refusal) && read_states(page, query, refusal) && read_token(page, query, refusal) &&
        read_window(page, query, refusal) && read_text(query, "template", &page->template, refusal))
        return page;
    sandbox_page_free(page);
    return NULL;
}

void sandbox_page_free(struct sandbox_page *page)
{
    cJSON_Delete(page->metadata);
    free(page->template);
    free(page->states);
    free(page->token);
    free(page);
}

static struct place place_of(const struct resource *resource)
{
    return (struct place){resource->sandbox->started_at, resource->key};
}

static bool comes_before(const struct sandbox_page *page, struct place a, struct place b)
{
    int64_t order = a.started_at == b.started_at ? strcmp(a.id, b.id) : a.started_at < b.started_at ? -1 : 1;
    return page->ascending ? order < 0 : order > 0;
}

static bool has_metadata(const struct sandbox *sandbox, const cJSON *wanted)
{
    AUTO_JSON cJSON *metadata = json_first(wanted) ? json_parse(slice_of(sandbox->metadata)) : NULL;
    json_for_each(entry, wanted) {
        if (!json_is(json_at(metadata, entry->string), entry->valuestring))
            return false;
    }
    return true;
}

static bool is_selected(const struct sandbox_page *page, const struct resource *resource)
{
    const struct sandbox *sandbox = resource->sandbox;
    return (!page->states || text_list_has(page->states, sandbox_is_stopped(sandbox) ? "paused" : "running")) &&
           (!page->template || text_equal(page->template, object_key_name(resource->pool_key))) &&
           sandbox->started_at >= page->started_after &&
           (!page->after.id || comes_before(page, page->after, place_of(resource))) &&
           has_metadata(sandbox, page->metadata);
}

void sandbox_page_offer(struct sandbox_page *page, const struct resource *resource)
{
    size_t at = page->count;
    while (at && comes_before(page, place_of(resource), place_of(page->items[at - 1])))
        at--;
    if (at > page->limit || !is_selected(page, resource))
        return;
    page->count = MIN(page->count + 1, page->limit + 1);
    for (size_t i = page->count - 1; i > at; i--)
        page->items[i] = page->items[i - 1];
    page->items[at] = resource;
}

const struct resource *sandbox_page_item(const struct sandbox_page *page, size_t index)
{
    return index < MIN(page->count, page->limit) ? page->items[index] : NULL;
}

char *sandbox_page_next_token(const struct sandbox_page *page)
{
    if (page->count <= page->limit)
        return NULL;
    struct place last = place_of(page->items[page->limit - 1]);
    return text_format("%s.%s", log_number(last.started_at).text, last.id);
}
