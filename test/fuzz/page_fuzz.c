/* Pages: a request, and after its head the head of an instance's answer. The first byte chooses the route. */
#include "base/text.h"
#include "gateway/auth/credential.h"
#include "gateway/auth/origin.h"
#include "gateway/proxy/page.h"
#include "gateway/proxy/response_edit.h"
#include "http/h1/parser.h"

#include <assert.h>

static void check_redirect(const struct http_head *request, const struct route_match *match)
{
    AUTO_FREE struct http_head *answer = page_redirect_with_cookie(request, match, SLICE("token"), HOUR);
    struct slice address = http_head_find(answer, SLICE("Location"));
    struct slice cookie = http_head_find(answer, SLICE("Set-Cookie"));
    assert(address.length && address.data[0] == '/' && (address.length == 1 || !strchr("/\\", address.data[1])));
    assert(http_is_text(address) && http_is_text(cookie));
    int attributes = 0;
    for (; cookie.length; attributes++)
        slice_take(&cookie, ';');
    assert(attributes == 5 + origin_is_secure(request));
}

/* A second edit finds every prefix in place. */
static void check_edit(const struct response_edit *edit, const struct http_head *response)
{
    AUTO_FREE struct http_head *once = response_edit_apply(edit, response);
    AUTO_FREE struct http_head *twice = response_edit_apply(edit, once);
    assert(once->field_count == twice->field_count);
    for (size_t i = 0; i < once->field_count; i++)
        assert(http_is_text(once->fields[i].value) && slice_equal(once->fields[i].value, twice->fields[i].value));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct h1_head request, response;
    struct slice input = {(const char *)data + 1, size ? size - 1 : 0};
    struct route_match match;
    struct refusal refusal;
    if (!size || h1_parse_request(input, &(size_t){0}, &request, &(struct h1_error){0}) != H1_COMPLETE ||
        !route_match_pool(&match, &request.head, "apps.test", &refusal))
        return 0;
    const struct pool pool = {.gateway = {
                                  .present = true,
                                  .key_from = match.by_host ? KEY_FROM_SUBDOMAIN : KEY_FROM_PATH,
                                  .route_by_host = match.by_host,
                                  .strip_prefix = true,
                                  .keep_key = data[0] & 1,
                                  .passive_prefixes = (char *[]){NULL},
                                  .web = {.browser = true, .ports = &(struct port_range){3000, 9999}, .port_count = 1},
                              }};
    if (!route_match_key(&match, &request.head, &pool, &refusal))
        return 0;
    assert(!match.port || (match.port >= 3000 && match.port <= 9999));
    check_redirect(&request.head, &match);
    struct slice origin = http_head_find(&request.head, SLICE("Origin"));
    if (origin_may_use_cookie(&request.head, &pool.gateway.web) && origin.data)
        assert(slice_equal(origin, SLICE("null")) || origin_has_host(&request.head, origin));
    AUTO_FREE struct response_edit *edit = response_edit_new(&pool.gateway.web, &request.head, &match);
    AUTO_BUFFER struct buffer spare = {0};
    if (h1_parse_response(slice_after(input, request.size), &(size_t){0}, &spare, &response, &(struct h1_error){0}) ==
        H1_COMPLETE)
        check_edit(edit, &response.head);
    return 0;
}
