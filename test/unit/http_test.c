#include "base/text.h"
#include "http/h1/body.h"
#include "http/h1/writer.h"
#include "test/unit/unit.h"

#define POST "POST / HTTP/1.1\r\nHost: a\r\n"

static struct h1_head parsed;
static struct h1_body_scratch scratch;

/* 200 for a head that parses, and 0 for one that is not whole. */
static int status_of_request(struct slice text)
{
    struct h1_error error;
    size_t scanned = 0;
    enum h1_parse_result result = h1_parse_request(text, &scanned, &parsed, &error);
    if (result != H1_REFUSED)
        return result == H1_COMPLETE ? 200 : 0;
    return error.failure == HTTP_FAILURE_HEAD_TOO_LARGE ? 431 : error.failure == HTTP_FAILURE_UNSUPPORTED ? 501 : 400;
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
        for (int i = 1; i < HTTP_MAX_FIELDS + extra; i++)
            buffer_append_text(&text, "A: b\r\n");
        buffer_append_text(&text, "\r\n");
        assert_int_equal(status_of_request(buffer_slice(&text)), extra ? 431 : 200);
    }
}

TEST(a_listed_length_still_frames_the_body)
{
    assert_int_equal(status_of_request(SLICE(POST "Connection: Content-Length\r\nContent-Length: 007\r\n\r\n")), 200);
    AUTO_BUFFER struct buffer out = {0};
    h1_write_request(&out, &parsed.head, true);
    assert_non_null(strstr(out.data, "\r\nContent-Length: 7\r\n"));
}

TEST(chunks_are_written_afresh)
{
    static const struct {
        const char *input, *output, *left; /* no output for a refusal */
    } cases[] = {
        {"A\r\n0123456789\r\n0\r\n\r\nnext", "a\r\n0123456789\r\n0\r\n\r\n", "next"},
        {"0001 ; a=\"b\"\r\nx\r\n00;z\r\nA:b \r\nHost: x\r\n\r\n", "1\r\nx\r\n0\r\nA: b\r\n\r\n", ""},
        {"1\r\na\r\n2\r\nbc\r\n0\r\nA: b\r\n", "3\r\nabc\r\n", "A: b\r\n"},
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
        AUTO_BUFFER struct buffer output = {0};
        AUTO_BUFFER struct buffer after = {0};
        struct h1_body body = h1_body_begin(H1_FRAMING_CHUNKED, 0);
        struct slice input = slice_of(cases[i].input);
        struct http_part part;
        bool refused = h1_body_read(&body, &input, false, &scratch, &part);
        if (!refused) {
            buffer_append_slice(&output, h1_frame_part(H1_FRAMING_CHUNKED, &part, &output, &after));
            buffer_append_slice(&output, buffer_slice(&after));
        }
        if (refused != !cases[i].output || !slice_equal(buffer_slice(&output), slice_of(cases[i].output)) ||
            (!refused && !slice_equal(input, slice_of(cases[i].left))))
            fail_msg("%s", cases[i].input);
    }
}

TEST(chunk_lines_and_trailers_are_limited)
{
    AUTO_BUFFER struct buffer line = {0};
    AUTO_BUFFER struct buffer trailers = {0};
    buffer_printf(&line, "1;%0*d", H1_MAX_CHUNK_LINE, 0);
    buffer_append_text(&trailers, "0\r\n");
    for (int i = 0; i < 70; i++)
        buffer_printf(&trailers, "A: %01000d\r\n", 0);
    struct slice inputs[] = {buffer_slice(&line), buffer_slice(&trailers)};
    for (size_t i = 0; i < ARRAY_LENGTH(inputs); i++) {
        struct h1_body body = h1_body_begin(H1_FRAMING_CHUNKED, 0);
        assert_non_null(h1_body_read(&body, &inputs[i], false, &scratch, &(struct http_part){0}));
    }
}

TEST(responses_take_the_form_that_the_client_understands)
{
#define DATE "Date: today\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
    static const struct {
        const char *input;
        struct h1_recipient recipient;
        enum h1_framing framing;
        const char *output; /* none for a refusal */
    } cases[] = {
        {OK "Content-Length: 2\r\nKeep-Alive: 5\r\n\r\n",
         {.keep_alive = true},
         H1_FRAMING_LENGTH,
         OK DATE "Content-Length: 2\r\n"},
        {OK "Content-Length: 2\r\n\r\n",
         {.head_only = true},
         H1_FRAMING_NONE,
         OK DATE "Content-Length: 2\r\nConnection: close\r\n"},
        {"HTTP/1.0 200 OK\nA: b\n\n",
         {.keep_alive = true},
         H1_FRAMING_CHUNKED,
         OK "A: b\r\n" DATE "Transfer-Encoding: chunked\r\n"},
        {OK "Transfer-Encoding: chunked\r\n\r\n",
         {.version = HTTP_VERSION_1_0, .keep_alive = true},
         H1_FRAMING_UNTIL_CLOSE,
         OK DATE "Connection: close\r\n"},
        {"HTTP/1.1 204\r\nContent-Length: 5\r\n\r\n", {.keep_alive = true}, H1_FRAMING_NONE, "HTTP/1.1 204 \r\n" DATE},
        {OK "Content-Length: 1\r\nContent-Length: 2\r\n\r\n"},
        {OK "A: b\r\n c\r\n\r\n"},
        {"HTTP/1.1 099 Low\r\n\r\n"},
        {"HTTP/1.1 200 O\x01K\r\n\r\n"},
        {"\r\n"},
        {"SSH-2.0"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_BUFFER struct buffer spare = {0};
        AUTO_BUFFER struct buffer out = {0};
        struct h1_error error;
        struct h1_recipient recipient = cases[i].recipient;
        size_t scanned = 0;
        enum h1_parse_result result = h1_parse_response(slice_of(cases[i].input), &scanned, &spare, &parsed, &error);
        assert_int_equal(result, cases[i].output ? H1_COMPLETE : H1_REFUSED);
        if (!cases[i].output)
            continue;
        assert_int_equal(parsed.size, strlen(cases[i].input));
        assert_int_equal(h1_write_response(&out, &parsed.head, &recipient, SLICE("today")), cases[i].framing);
        AUTO_FREE char *whole = text_format("%s\r\n", cases[i].output);
        assert_string_equal(out.data, whole);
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
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    buffer_free(&scratch.data);
    return failed;
}
