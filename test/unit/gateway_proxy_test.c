#include "base/text.h"
#include "gateway/auth/credential.h"
#include "gateway/proxy/forward.h"
#include "http/h1/writer.h"
#include "test/unit/unit.h"

static struct h1_head parsed;
static const struct http_head *head = &parsed.head;

static void parse(const char *text)
{
    assert_int_equal(h1_parse_request(slice_of(text), &(size_t){0}, &parsed, &(struct h1_error){0}), H1_COMPLETE);
}

TEST(an_answer_carries_only_the_gateways_own_stamp)
{
    struct http_field sent[] = {{SLICE("berth-epoch"), SLICE("1"), HTTP_FIELD_BERTH},
                                {SLICE("Berth-Own"), SLICE("x"), HTTP_FIELD_BERTH}};
    struct http_field fields[ARRAY_LENGTH(sent) + FORWARD_STAMP_FIELDS];
    struct stamped_head stamped;
    forward_response(&stamped, fields,
                     &(struct http_head){.status = 200, .fields = sent, .field_count = ARRAY_LENGTH(sent)},
                     (struct stamp){&(struct pod){.object.name = "web-1"}, 17});
    assert_int_equal(stamped.head.field_count, 3);
    assert_true(slice_equal(http_head_find(&stamped.head, SLICE("Berth-Epoch")), SLICE("17")));
    assert_true(slice_equal(http_head_find(&stamped.head, SLICE("Berth-Instance")), SLICE("web-1")));
}

TEST(a_token_is_found_and_removed)
{
    static const struct {
        const char *target, *fields, *token, *kept;
    } cases[] = {
        {"/?berth_token=q", "Authorization: bearer  h\r\nCookie: berth_token=c\r\n", "h",
         "GET / HTTP/1.1\r\nHost: a\r\nX-"},
        {"/?a&berth_token=q&b=1&berth_token=r", "Cookie: berth_token=c\r\n", "q", "GET /?a&b=1 HTTP"},
        {"/?xberth_token=q&&", "Cookie: a=b;berth_token=c; d=e\r\n", "c",
         "?xberth_token=q&& HTTP/1.1\r\nHost: a\r\nCookie: a=b; d=e\r\n"},
        {"/", "Cookie: berth_token=c\r\nCookie: __Host-berth_token=h; a=b\r\n", "h", "Host: a\r\nCookie: a=b\r\nX-"},
        {"/", "Referer: http://a/p?berth_token=r&n=1\r\n", "", "Referer: http://a/p?n=1\r\n"},
        {"/", "Authorization: Basic h\r\n", "", "Authorization: Basic h\r\n"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_FREE char *text = text_format("GET %s HTTP/1.1\r\nHost: a\r\n%s\r\n", cases[i].target, cases[i].fields);
        AUTO_BUFFER struct buffer out = {0};
        parse(text);
        struct credential found[CREDENTIAL_LIMIT];
        assert_true(slice_equal(credentials_find(head, found) ? found[0].token : SLICE(""), slice_of(cases[i].token)));
        AUTO_BUFFER struct buffer scratch = {0};
        AUTO_FREE struct http_head *forwarded =
            forward_request(head, &(struct route_match){.path = head->path},
                            &(struct request_origin){.client_ip = "::1", .token_auth = true}, &scratch);
        h1_write_request(&out, forwarded, true);
        assert_non_null(strstr(out.data, cases[i].kept));
    }
}

TEST(via_names_the_version_that_the_request_came_in)
{
    const char *versions[] = {"1.0", "1.1"};
    for (size_t i = 0; i < ARRAY_LENGTH(versions); i++) {
        AUTO_FREE char *text = text_format("GET / HTTP/%s\r\nHost: a\r\n\r\n", versions[i]);
        AUTO_FREE char *via = text_format("%s berth", versions[i]);
        AUTO_BUFFER struct buffer scratch = {0};
        parse(text);
        AUTO_FREE struct http_head *forwarded = forward_request(head, &(struct route_match){.path = head->path},
                                                                &(struct request_origin){.client_ip = "::1"}, &scratch);
        assert_true(slice_equal(http_head_find(forwarded, SLICE("Via")), slice_of(via)));
    }
}

static char *describe_route(const char *host, const char *path, struct pool_gateway gateway)
{
    AUTO_FREE char *text =
        text_format("GET %s HTTP/1.1\r\nHost: %s\r\nRoom: r\r\nKey-Twice: 1\r\nKey_Twice: 2\r\n\r\n", path, host);
    char healthz[] = "/healthz";
    gateway.present = true;
    gateway.passive_prefixes = (char *[]){healthz, NULL};
    const struct pool pool = {.gateway = gateway};
    struct route_match route;
    struct refusal refusal = {REFUSAL_NO_SUCH_POOL};
    parse(text);
    if (!route_match_pool(&route, head, "apps.test", &refusal) || !route_match_reaches(&route, &pool) ||
        !route_match_key(&route, head, &pool, &refusal))
        return text_copy(refusal_name(refusal.reason));
    return text_format("%s [%s] %.*s|%.*s%s", route.pool_key, route.key, (int)route.prefix.length, route.prefix.data,
                       (int)route.path.length, route.path.data, route.passive ? " passive" : "");
}

TEST(routes)
{
    char room[] = "room";
    char twice[] = "key-twice";
    const struct pool_gateway by_path = {.key_from = KEY_FROM_PATH, .strip_prefix = true};
    const struct pool_gateway keeping_key = {.key_from = KEY_FROM_PATH, .strip_prefix = true, .keep_key = true};
    const struct pool_gateway unstripped = {.key_from = KEY_FROM_PATH};
    const struct pool_gateway by_subdomain = {.key_from = KEY_FROM_SUBDOMAIN, .route_by_host = true};
    const struct {
        const char *host, *path;
        struct pool_gateway gateway;
        const char *expected;
    } cases[] = {
        {"a", "/n/p/k/x/y", by_path, "n/p [k] /n/p/k|/x/y"},
        {"a", "/n/p/k", by_path, "n/p [k] /n/p/k|"},
        {"a", "/n/p/%252e/..", by_path, "n/p [%2e] /n/p/%252e|/.."},
        {"a", "/n/p/k/healthz/x", by_path, "n/p [k] /n/p/k|/healthz/x passive"},
        {"a", "/n/p/k/healthzx", by_path, "n/p [k] /n/p/k|/healthzx"},
        {"a", "/n/p/k/healthz", unstripped, "n/p [k] |/n/p/k/healthz passive"},
        {"a", "/n/p/k/healthz", keeping_key, "n/p [k] /n/p|/k/healthz passive"},
        {"a", "/n/p/k", keeping_key, "n/p [k] /n/p|/k"},
        {"a", "/n/p/k/../other", keeping_key, "BadRequest"},
        {"a", "/n/p/..%2Fother/", keeping_key, "BadRequest"},
        {"a", "/n/p/k/.%2E/other", unstripped, "BadRequest"},
        {"a", "/n/p/k/..%2Fother", unstripped, "BadRequest"},
        {"a", "/n/p/k/..;/other", unstripped, "BadRequest"},
        {"a", "/n/p/k/x%5c..%5cother", unstripped, "BadRequest"},
        {"a", "/n/p/k/.../a..b/.x", unstripped, "n/p [k] |/n/p/k/.../a..b/.x"},
        {"a", "/n/p/k/healthz/../work", by_path, "n/p [k] /n/p/k|/healthz/../work"},
        {"k.p.n.apps.test", "/healthz/%2e.%2fwork", by_subdomain, "n/p [k] |/healthz/%2e.%2fwork"},
        {"a", "/n/p//x", by_path, "BadKey"},
        {"a", "/n/p/..", by_path, "BadKey"},
        {"a", "/n", by_path, "NoSuchPool"},
        {"a", "/N/p/k", by_path, "NoSuchPool"},
        {"a", "//n/p/k", by_path, "NoSuchPool"},
        {"a", "/n/p/x", {.key_from = KEY_FROM_HEADER, .key_header = room, .strip_prefix = true}, "n/p [r] /n/p|/x"},
        {"a", "/n/p/x", {.key_from = KEY_FROM_HEADER, .key_header = twice}, "BadKey"},
        {"apps.test", "/n/p/k", by_path, "n/p [k] /n/p/k|"},
        {"p.n.xapps.test", "/n/p/k", by_path, "n/p [k] /n/p/k|"},
        {"p.n.apps.test", "/n/p/k", by_path, "NoSuchPool"},
        {"K.P.N.Apps.Test.:80", "/x", by_subdomain, "n/p [k] |/x"},
        {"p.n.apps.test", "/x", by_subdomain, "BadKey"},
        {".p.n.apps.test", "/x", by_subdomain, "NoSuchPool"},
        {"p.n..apps.test", "/x", {.route_by_host = true}, "NoSuchPool"},
        {"k.p.n..apps.test", "/x", by_subdomain, "NoSuchPool"},
        {"a", "http://p.n.apps.test/healthz", {.route_by_host = true}, "n/p [] |/healthz passive"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_FREE char *described = describe_route(cases[i].host, cases[i].path, cases[i].gateway);
        assert_string_equal(described, cases[i].expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_token_is_found_and_removed),
        cmocka_unit_test(via_names_the_version_that_the_request_came_in),
        cmocka_unit_test(routes),
        cmocka_unit_test(an_answer_carries_only_the_gateways_own_stamp),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
