#include "base/text.h"
#include "gateway/credential.h"
#include "gateway/rewrite.h"
#include "test/unit/unit.h"

#define POST "POST / HTTP/1.1\r\nHost: a\r\n"

static struct head head;

/* 200 for a head that parses, and 0 for one that is not whole. */
static int status_of_request(struct slice text)
{
    struct refusal refusal;
    size_t scanned = 0;
    enum head_result result = head_parse_request(text, &scanned, &head, &refusal);
    return result == HEAD_COMPLETE ? 200 : result == HEAD_REFUSED ? refusal_status(refusal.reason) : 0;
}

TEST(requests_are_accepted_or_refused)
{
    static const struct {
        const char *text;
        int status;
    } cases[] = {
        {POST "\r\n", 200},
        {POST "Empty:\r\nTab:\ta\t\r\nHigh: \xc3\xa9\r\n\r\n", 200},
        {POST "Transfer-Encoding: Chunked\r\n\r\n", 200},
        {"GET / HTTP/1.0\r\n\r\n", 200},
        {"PROPFIND /a|b?{c} HTTP/1.1\r\nHost: [::1]:80\r\n\r\n", 200},
        {POST, 0},
        {POST "\r", 0},
        {"\x16\x03\x01", 400},
        {"GET / HTTP/1.1\n", 400},
        {"GET /\r\n\r\n", 400},
        {"GET  / HTTP/1.1\r\nHost: a\r\n\r\n", 400},
        {"GET / HTTP/2.0\r\nHost: a\r\n\r\n", 400},
        {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400},
        {"GET / RTSP/1.0\r\n\r\n", 400},
        {"GET / HTTP/1.1\r\n\r\n", 400},
        {"GET / HTTP/1.1\r\nHost: a/b\r\n\r\n", 400},
        {"GET /a#b HTTP/1.1\r\nHost: a\r\n\r\n", 400},
        {"GET /\xc3\xa9 HTTP/1.1\r\nHost: a\r\n\r\n", 400},
        {"GET ftp://a/ HTTP/1.1\r\nHost: a\r\n\r\n", 400},
        {"GET http://user@a/ HTTP/1.1\r\nHost: a\r\n\r\n", 400},
        {"OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n", 400},
        {"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", 400},
        {POST "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n", 400},
        {POST "Transfer-Encoding: identity\r\n\r\n", 400},
        {POST "Transfer-Encoding:\r\nContent-Length: 1\r\n\r\n", 400},
        {POST "Content-Length:\r\n\r\n", 400},
        {POST "Content-Length: -1\r\n\r\n", 400},
        {POST "Content-Length: 1 1\r\n\r\n", 400},
        {POST "Content-Length: 9223372036854775808\r\n\r\n", 400},
        {POST "Content-Length: 18446744073709551617\r\n\r\n", 400},
        {POST "A: \x01\r\n\r\n", 400},
        {POST "No colon\r\n\r\n", 400},
        {POST "Word\r\n\r\n", 400},
        {"CONNECT a:1 HTTP/1.1\r\nHost: a\r\n\r\n", 501},
        {"BREW / HTTP/1.1\r\nHost: a\r\n\r\n", 501},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        int status = status_of_request(slice_of(cases[i].text));
        if (status != cases[i].status)
            fail_msg("%s: %d", cases[i].text, status);
    }
    assert_int_equal(status_of_request(SLICE(POST "A: b\0c\r\n\r\n")), 400);
}

TEST(the_number_of_fields_is_limited)
{
    for (int extra = 0; extra < 2; extra++) {
        AUTO_BUFFER struct buffer text = {0};
        buffer_append_text(&text, POST);
        for (int i = 1; i < HEAD_MAX_FIELDS + extra; i++)
            buffer_append_text(&text, "A: b\r\n");
        buffer_append_text(&text, "\r\n");
        assert_int_equal(status_of_request(buffer_slice(&text)), extra ? 431 : 200);
    }
}

TEST(a_listed_length_still_frames_the_body)
{
    assert_int_equal(status_of_request(SLICE(POST "Connection: Content-Length\r\nContent-Length: 007\r\n\r\n")), 200);
    AUTO_BUFFER struct buffer out = {0};
    rewrite_request(&out, &head, &(struct route){.path = head.path}, &(struct request_origin){.client_ip = "::1"});
    assert_non_null(strstr(out.data, "\r\nContent-Length: 7\r\n"));
}

TEST(chunks_are_written_afresh)
{
    static const struct {
        const char *input, *output, *left; /* no output for a refusal */
    } cases[] = {
        {"A\r\n0123456789\r\n0\r\n\r\nnext", "a\r\n0123456789\r\n0\r\n\r\n", "next"},
        {"0001 ; a=\"b\"\r\nx\r\n00;z\r\nA:b \r\nHost: x\r\n\r\n", "1\r\nx\r\n0\r\nA: b\r\n\r\n", ""},
        {"5\r\nab", "2\r\nab\r\n", ""},
        {"1\r\na\r\n2\r", "1\r\na\r\n", "2\r"},
        {"\r\n"},
        {" 1\r\n"},
        {"1 \r\n"},
        {"-1\r\n"},
        {"1;a\rb\r\n"},
        {"1;a\nb\r\n"},
        {"1\r\na\n"},
        {"1\r\nab\n"},
        {"1000000000000000\r\n"},
        {"0\r\n A: b\r\n\r\n"},
        {"0\r\nA\r\n\r\n"},
        {"0\r\n\n"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_BUFFER struct buffer scratch = {0};
        struct body body = body_begin(FRAMING_CHUNKED, 0, true);
        struct slice input = slice_of(cases[i].input);
        struct slice output;
        bool refused = body_relay(&body, &input, &scratch, &output);
        if (refused != !cases[i].output || !slice_equal(output, slice_of(cases[i].output)) ||
            (!refused && !slice_equal(input, slice_of(cases[i].left))))
            fail_msg("%s", cases[i].input);
    }
}

TEST(chunk_lines_and_trailers_are_limited)
{
    AUTO_BUFFER struct buffer line = {0};
    AUTO_BUFFER struct buffer trailers = {0};
    buffer_printf(&line, "1;%0*d", BODY_MAX_LINE, 0);
    buffer_append_text(&trailers, "0\r\n");
    for (int i = 0; i < 70; i++)
        buffer_printf(&trailers, "A: %01000d\r\n", 0);
    struct slice inputs[] = {buffer_slice(&line), buffer_slice(&trailers)};
    for (size_t i = 0; i < ARRAY_LENGTH(inputs); i++) {
        AUTO_BUFFER struct buffer scratch = {0};
        struct body body = body_begin(FRAMING_CHUNKED, 0, true);
        assert_non_null(body_relay(&body, &inputs[i], &scratch, &(struct slice){0}));
    }
}

TEST(responses_take_the_form_that_the_client_understands)
{
#define OK "HTTP/1.1 200 OK\r\n"
    static const struct {
        const char *input;
        struct recipient recipient;
        enum body_state state;
        const char *output; /* none for a refusal */
    } cases[] = {
        {OK "Content-Length: 2\r\nKeep-Alive: 5\r\nberth-epoch: 1\r\n\r\n",
         {.keep_alive = true},
         BODY_BYTES,
         OK "Content-Length: 2\r\n"},
        {OK "Content-Length: 2\r\n\r\n",
         {.head_only = true},
         BODY_DONE,
         OK "Content-Length: 2\r\nConnection: close\r\n"},
        {"HTTP/1.0 200 OK\nA: b\n\n",
         {.keep_alive = true},
         BODY_UNTIL_CLOSE,
         OK "A: b\r\nTransfer-Encoding: chunked\r\n"},
        {OK "Transfer-Encoding: chunked\r\n\r\n",
         {.old = true, .keep_alive = true},
         BODY_SIZE,
         OK "Connection: close\r\n"},
        {"HTTP/1.1 204\r\nContent-Length: 5\r\n\r\n", {.keep_alive = true}, BODY_DONE, "HTTP/1.1 204 \r\n"},
        {OK "Content-Length: 1\r\nContent-Length: 2\r\n\r\n"},
        {OK "A: b\r\n c\r\n\r\n"},
        {"HTTP/1.1 099 Low\r\n\r\n"},
        {"HTTP/1.1 200 O\x01K\r\n\r\n"},
        {"\r\n"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_BUFFER struct buffer spare = {0};
        AUTO_BUFFER struct buffer out = {0};
        struct refusal refusal;
        struct recipient recipient = cases[i].recipient;
        size_t scanned = 0;
        enum head_result result = head_parse_response(slice_of(cases[i].input), &scanned, &spare, &head, &refusal);
        assert_int_equal(result, cases[i].output ? HEAD_COMPLETE : HEAD_REFUSED);
        if (!cases[i].output)
            continue;
        assert_int_equal(head.size, strlen(cases[i].input));
        assert_int_equal(rewrite_response(&out, &head, &recipient, "").state, cases[i].state);
        assert_string_equal(out.data, cases[i].output);
    }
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
        {"/", "Authorization: Basic h\r\n", "", "Authorization: Basic h\r\n"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_FREE char *text = text_format("GET %s HTTP/1.1\r\nHost: a\r\n%s\r\n", cases[i].target, cases[i].fields);
        AUTO_BUFFER struct buffer out = {0};
        assert_int_equal(status_of_request(slice_of(text)), 200);
        assert_true(slice_equal(credential_find(&head), slice_of(cases[i].token)));
        rewrite_request(&out, &head, &(struct route){.path = head.path},
                        &(struct request_origin){.client_ip = "::1", .token_auth = true});
        assert_non_null(strstr(out.data, cases[i].kept));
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
    struct route route;
    struct refusal refusal = {REFUSAL_NO_SUCH_POOL};
    assert_int_equal(status_of_request(slice_of(text)), 200);
    if (!route_find_pool(&route, &head, "apps.test", &refusal) || !route_reaches(&route, &pool) ||
        !route_find_key(&route, &head, &pool, &refusal))
        return text_copy(refusal_name(refusal.reason));
    return text_format("%s [%s] %.*s|%.*s%s", route.pool_key, route.key, (int)route.prefix.length, route.prefix.data,
                       (int)route.path.length, route.path.data, route.passive ? " passive" : "");
}

TEST(routes)
{
    char room[] = "room";
    char twice[] = "key-twice";
    const struct pool_gateway by_path = {.key_from = KEY_FROM_PATH, .strip_prefix = true};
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
        cmocka_unit_test(requests_are_accepted_or_refused),
        cmocka_unit_test(the_number_of_fields_is_limited),
        cmocka_unit_test(a_listed_length_still_frames_the_body),
        cmocka_unit_test(chunks_are_written_afresh),
        cmocka_unit_test(chunk_lines_and_trailers_are_limited),
        cmocka_unit_test(responses_take_the_form_that_the_client_understands),
        cmocka_unit_test(a_token_is_found_and_removed),
        cmocka_unit_test(routes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
