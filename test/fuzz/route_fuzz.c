/* Routes and keys. The first byte chooses how the pool is configured, and the rest is a request. */
#include "base/text.h"
#include "gateway/proxy/route_match.h"
#include "http/h1/parser.h"

#include <assert.h>

static bool lies_within(struct slice part, struct slice whole)
{
    return !part.length || (part.data >= whole.data && part.data + part.length <= whole.data + whole.length);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct h1_head parsed;
    const struct http_head *head = &parsed.head;
    struct route_match route;
    struct refusal refusal;
    size_t scanned = 0;
    if (!size ||
        h1_parse_request((struct slice){(const char *)data + 1, size - 1}, &scanned, &parsed, &(struct h1_error){0}) !=
            H1_COMPLETE ||
        !route_match_pool(&route, head, "apps.test", &refusal))
        return 0;
    struct slice name = slice_of(route.pool_key);
    assert(text_is_dns_label(slice_take(&name, '/')) && text_is_dns_label(name));

    char header[] = "X-Room";
    char prefix[] = "/healthz";
    const struct pool pool = {.gateway = {
                                  .present = true,
                                  .key_from = (enum key_source)(data[0] & 3),
                                  .route_by_host = data[0] & 8,
                                  .strip_prefix = data[0] & 16,
                                  .key_header = header,
                                  .passive_prefixes = (char *[]){prefix, NULL},
                              }};
    if (!route_match_reaches(&route, &pool) || !route_match_key(&route, head, &pool, &refusal))
        return 0;
    assert(pool.gateway.key_from == KEY_FROM_NONE ? !route.key[0] : key_valid(slice_of(route.key), &refusal.cause));
    assert(pool.gateway.key_from != KEY_FROM_PATH || (!text_equal(route.key, ".") && !text_equal(route.key, "..")));
    assert(!route.path.length || route.path.data[0] == '/');
    assert(lies_within(route.path, head->path) && lies_within(route.prefix, head->path));
    assert(!route.passive || memmem(head->path.data, head->path.length, prefix, strlen(prefix)));
    return 0;
}
