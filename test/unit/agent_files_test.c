#include "unit.h"

#include "agent/files/gunzip.h"
#include "agent/files/name.h"
#include "agent/ports/listeners.h"
#include "test/fuzz/multipart_trace.h"

TEST(a_name_is_its_own_text_unless_it_is_not_utf8_or_holds_an_escape)
{
    static const char *const cases[][2] = {
        {"plain \"%\n", "plain \"%\n"},
        {"é日本\U0001F600", "é日本\U0001F600"},
        {"a\xff", "a\U0010FEFF"},
        {"\x80z", "\U0010FE80z"},
        {"\xe6\x97", "\U0010FEE6\U0010FE97"},
        {"\xc0\x80", "\U0010FEC0\U0010FE80"},
        {"\U0010FE7F\U0010FF00", "\U0010FE7F\U0010FF00"},
        {"\U0010FE80", "\U0010FEF4\U0010FE8F\U0010FEBA\U0010FE80"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_BUFFER struct buffer text = {0}, name = {0};
        name_to_text(&text, slice_of(cases[i][0]));
        assert_string_equal(text.data, cases[i][1]);
        name_from_text(&name, buffer_slice(&text));
        assert_string_equal(name.data, cases[i][0]);
    }
}

TEST(a_directory_sorts_just_before_what_it_holds)
{
    static const char *const sorted[] = {"a", "a/b", "a/b/c", "a/b.c", "a\x01", "a b", "a.b", "b", "\xff"};
    for (size_t i = 1; i < ARRAY_LENGTH(sorted); i++) {
        assert_true(name_compare_paths(sorted[i - 1], sorted[i]) < 0);
        assert_true(name_compare_paths(sorted[i], sorted[i - 1]) > 0);
    }
}

#define NAMED(boundary, filename) \
    "--" boundary "\r\nContent-Disposition: form-data; name=\"file\"; filename=" filename "\r\n\r\n"

TEST(a_form_reads_the_same_in_pieces_of_any_size)
{
    static const char *const cases[][3] = {
        {"b", NAMED("b", "x") "one\r\n" NAMED("b", "y") "\r\n--b--\r\n", "<file|x>one<file|y>."},
        {"\"b c\"; charset=x", "before\r\n" NAMED("b c", "x") "1\r\n--b c--after", "<file|x>1."},
        {"bb", NAMED("bb", "x") "\r\r\n\r\n-\r\n--b\r\n--c--bb\r\r\n--bb--",
         "<file|x>\r\r\n\r\n-\r\n--b\r\n--c--bb\r."},
        {"b", "--b \r\n\r\ndata\r\n--b--", "<|>data."},
        {"b", "--b--", "."},
        {"-b", NAMED("-b", "\"d/%22;%0A%0D%0a%09%41\\\\\\\"") "\r\n---b--", "<file|d/\";\n\r%0a%09%41\\\\\\>."},
        {"b", NAMED("b", "\"%22%09%41\\\\\\\"\\x\"") "\r\n--b--", "<file|\"\t%41\\\"\\x>."},
        {"b", NAMED("b", "x") "cut\r\n--", "<file|x>cut"},
        {"b", NAMED("b", "x") "1\r\n--bb\r\n\r\n", "<file|x>1!a boundary is followed by other text"},
        {"b", NAMED("b", "\"x"), "!a part's Content-Disposition has a quote out of place"},
        {"b", NAMED("b", "\"x\"y\""), "!a part's Content-Disposition has a quote out of place"},
        {"b", "--b\r\nno field\r\n\r\n", "!a line of a part's head is not NAME: VALUE"},
        {"b", "--b\r\nContent-Transfer-Encoding: base64\r\n\r\n",
         "!a part has a Content-Transfer-Encoding, which is not supported"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_FREE char *type = text_format("multipart/form-data; boundary=%s", cases[i][0]);
        for (size_t piece = 1; piece <= strlen(cases[i][1]); piece++) {
            AUTO_BUFFER struct buffer trace = {0};
            multipart_trace(slice_of(type), slice_of(cases[i][1]), piece, &trace);
            assert_string_equal(trace.data, cases[i][2]);
        }
    }
}

TEST(a_form_needs_a_boundary_and_heads_of_a_limited_size)
{
    assert_null(multipart_new(SLICE("multipart/form-data")));
    assert_null(multipart_new(SLICE("multipart/form-data; boundary=\"\"")));
    assert_null(multipart_new(SLICE("multipart/form-data; boundary=\"a%0Db\"")));
    AUTO_FREE char *body = text_format("--b\r\nLong: %*s", (int)MULTIPART_MAX_HEAD_SIZE, "");
    AUTO_BUFFER struct buffer trace = {0};
    multipart_trace(SLICE("x; boundary=b"), slice_of(body), 1000, &trace);
    assert_string_equal(trace.data, "!a part's head is larger than 16 KiB");
}

#define MEMBER "\x1f\x8b\x08\0\0\0\0\0\0\x03\x4b\x4c\x4a\x06\0\xc2\x41\x24\x35\x03\0\0\0"

TEST(gzip_is_whole_only_at_the_end_of_a_member)
{
    const struct slice whole = SLICE(MEMBER MEMBER);
    for (size_t length = 0; length <= whole.length; length++) {
        struct gunzip *gunzip = gunzip_new();
        AUTO_BUFFER struct buffer all = {0};
        struct slice input = {whole.data, length}, output;
        do {
            char room[2];
            assert_true(gunzip_next(gunzip, &input, room, sizeof room, &output, &(struct error){0}));
            buffer_append_slice(&all, output);
        } while (output.length);
        assert_int_equal(gunzip_complete(gunzip), length == whole.length || length == whole.length / 2);
        if (length == whole.length)
            assert_string_equal(all.data, "abcabc");
        gunzip_free(gunzip);
    }
}

TEST(only_a_listener_on_the_port_and_on_one_address_matches)
{
    static const struct {
        const char *line;
        enum listener_row row;
        const char *ip;
    } cases[] = {
        {"  sl  local_address rem_address   st", LISTENER_ROW_OTHER, ""},
        {"   0: 7F02027F:1F90 00000000:0000 0A 0", LISTENER_ROW_MATCH, "127.2.2.127"},
        {"   1: FD0000FD000000000000000001000001:1F90 0:0000 0A 0", LISTENER_ROW_MATCH, "fd00:fd::100:1"},
        {"   2: 7F02027F:1F91 00000000:0000 0A 0", LISTENER_ROW_OTHER, ""},
        {"   3: 00000000:1F90 00000000:0000 0A 0", LISTENER_ROW_OTHER, ""},
        {"   4: 7F02027F:1F90 7F02027F:8000 01 0", LISTENER_ROW_PAST_LISTENERS, ""},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct ip_text ip = {""};
        assert_int_equal(listeners_read_row(cases[i].line, 8080, &ip), cases[i].row);
        assert_string_equal(ip.text, cases[i].ip);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_is_its_own_text_unless_it_is_not_utf8_or_holds_an_escape),
        cmocka_unit_test(a_directory_sorts_just_before_what_it_holds),
        cmocka_unit_test(a_form_reads_the_same_in_pieces_of_any_size),
        cmocka_unit_test(a_form_needs_a_boundary_and_heads_of_a_limited_size),
        cmocka_unit_test(gzip_is_whole_only_at_the_end_of_a_member),
        cmocka_unit_test(only_a_listener_on_the_port_and_on_one_address_matches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
