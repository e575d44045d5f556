/* The sandbox API in the gateway: a request's head, and after it the body of a create. */
#include "gateway/sandbox/access.h"
#include "gateway/sandbox/page.h"
#include "gateway/sandbox/parameters.h"
#include "http/h1/parser.h"

#include <assert.h>

static void check_creation(struct slice text)
{
    const struct pool pool = {.object.name = "box", .sandbox = {.present = true, .max_timeout = HOUR}};
    AUTO_JSON cJSON *body = json_parse(text);
    AUTO_CREATION struct creation creation = {0};
    if (!cJSON_IsObject(body) || !creation_parse(&creation, body, &pool, &(struct refusal){0}))
        return;
    assert(creation.timeout >= 0 && creation.timeout <= HOUR && !creation.pauses_at_timeout);
    assert(utf8_valid(slice_of(creation.metadata)) && strlen(creation.metadata) <= SANDBOX_MAX_METADATA_SIZE);
    assert(utf8_valid(slice_of(creation.variables)));
}

static void check_page(struct slice query, const struct resource *resource)
{
    struct sandbox_page *page = sandbox_page_new(query, &(struct refusal){0});
    if (!page)
        return;
    sandbox_page_offer(page, resource);
    assert(!sandbox_page_item(page, 1) && !sandbox_page_next_token(page));
    sandbox_page_free(page);
}

/* The seeds have the token of this sandbox. */
static void check_data_call(const struct http_head *request, const struct sandbox_route *route,
                            const struct resource *resource)
{
    const struct sandbox_secret secret = {.key = {(char[]){"0123456789abcdef0123456789abcdef"}, 32}};
    AUTO_FREE struct http_head *head =
        data_call_admit(&(struct data_call){request, route, resource, &secret}, &(struct refusal){0});
    if (!head)
        return;
    struct access_token token = sandbox_secret_token(&secret, resource);
    assert(slice_equal(http_head_find(request, SLICE("X-Access-Token")), slice_of(token.text)));
    assert(!http_head_find(head, SLICE("X-Access-Token")).data && !slice_begins_nocase(head->path, SLICE("/berth")));
    assert(!memmem(head->path.data, head->path.length, "/.", 2));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct h1_head request;
    struct slice input = {(const char *)data, size};
    struct sandbox_route route;
    if (h1_parse_request(input, &(size_t){0}, &request, &(struct h1_error){0}) != H1_COMPLETE ||
        !sandbox_route_match(&route, &request.head, "apps.test"))
        return 0;
    assert((route.lacking || text_is_dns_label(slice_of(route.namespace))) &&
           (!*route.id || text_is_dns_label(slice_of(route.id))));
    const struct resource resource = {.pool_key = (char[]){"team/box"},
                                      .key = (char[]){"abc"},
                                      .sandbox = &(struct sandbox){.owner = "ci", .metadata = "{\"a\":\"b\"}"}};
    if (sandbox_route_is_data(&route))
        check_data_call(&request.head, &route, &resource);
    check_page(request.head.query, &resource);
    check_creation(slice_after(input, request.size));
    return 0;
}
