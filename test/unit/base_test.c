#include "unit.h"

#include "api/cause.h"
#include "base/address.h"
#include "base/flags.h"
#include "base/metrics.h"
#include "base/object.h"
#include "base/text.h"
#include "test/unit/support/virtual_process.h"

static struct process *process;

TEST(durations_parse_as_in_go)
{
    static const struct {
        const char *text;
        duration length; /* -1 if it is refused */
    } cases[] = {{"250ms", 250}, {"1m30s", 90000}, {"1.5h", 5400000}, {".1s", 100},    {"0", 0},    {"+2s", 2000},
                 {"1us", 1},     {"1.1s", 1100},   {"", -1},          {"5", -1},       {"-1s", -1}, {"1d", -1},
                 {"1s ", -1},    {".s", -1},       {"1e3s", -1},      {"2562048h", -1}};
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        duration length = -1;
        assert_int_equal(duration_parse(cases[i].text, &length), cases[i].length >= 0);
        assert_int_equal(length, cases[i].length);
    }
}

TEST(times_parse_with_any_offset_and_print_in_utc)
{
    static const char *const same[] = {"2026-01-02T03:04:05.12Z", "2026-01-02t04:34:05.120999+01:30",
                                       "2026-01-01T23:04:05.120-04:00"};
    static const char *const refused[] = {"", "2026-01-02", "2026-13-02T03:04:05Z", "2026-01-02T03:04:05",
                                          "2026-01-02T03:04:05Zx"};
    instant wall = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(same); i++) {
        assert_true(time_parse(same[i], &wall));
        assert_int_equal(wall, 1767323045120);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(refused); i++)
        assert_false(time_parse(refused[i], &wall));
    assert_string_equal(time_format(wall).text, "2026-01-02T03:04:05.120Z");
    assert_string_equal(time_format_micro(wall).text, "2026-01-02T03:04:05.120000Z");
}

TEST(json_survives_a_round_trip)
{
    static const char text[] =
        "{\"a\":[1,\"-7\\\"8\",{\"b\":5000000000000001}],\"c\":\"x\\u0000y\\\\u0000\",\"A\":-9223372036854775807}";
    AUTO_JSON cJSON *json = json_parse(slice_of(text));
    AUTO_FREE char *printed = json_print(json);
    assert_string_equal(printed, text);
    assert_true(json_integer(json_at(json, "A"), 0) == -INT64_MAX);
    AUTO_BUFFER struct buffer bytes = {0};
    json_bytes(json_at(json, "c"), &bytes);
    assert_true(slice_equal(buffer_slice(&bytes), (struct slice){"x\0y\\u0000", 9}));
    assert_null(json_parse(slice_of("{} x")));
}

TEST(json_escapes_are_decoded_and_bad_texts_are_refused)
{
    AUTO_JSON cJSON *text = json_parse(slice_of("\"\\u00e9\\u20ac\\ud83d\\ude00\\n\\/\""));
    assert_string_equal(json_string(text, ""), "\u00e9\u20ac\U0001f600\n/");
    const char *bad[] = {"", "[1,]", "{\"a\"}", "\"a\\", "\"\\x\"", "\"\\u12g4\"", "\"\\ud83d\"", "-", "tru"};
    for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
        assert_null(json_parse(slice_of(bad[i])));
    char deep[2 * (CJSON_NESTING_LIMIT + 1)];
    memset(memset(deep, ']', sizeof deep), '[', sizeof deep / 2);
    AUTO_JSON cJSON *deepest = json_parse((struct slice){deep + 1, sizeof deep - 2});
    assert_non_null(deepest);
    assert_null(json_parse((struct slice){deep, sizeof deep}));
}

TEST(one_member_is_parsed_without_what_follows_it)
{
    struct slice text = slice_of("{\"x\": {\"b\": 1}, \"a\": {\"c\": [], \"b\": 2, cut");
    AUTO_JSON cJSON *found = json_parse_at(text, "a", "b");
    assert_int_equal(json_int(found, 0), 2);
    assert_null(json_parse_at(text, "a", "d"));
}

TEST(invalid_utf8_is_found_and_repaired)
{
    static const char *const invalid[] = {"\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82", "\x80"};
    for (size_t i = 0; i < ARRAY_LENGTH(invalid); i++)
        assert_false(utf8_valid(slice_of(invalid[i])));
    assert_true(utf8_valid(slice_of("a\u00e9\u20ac\U0001F600")));
    AUTO_BUFFER struct buffer repaired = {0};
    utf8_repair(&repaired, (struct slice){"a\xff\0\xc3\xa9", 5});
    assert_string_equal(repaired.data, "a\ufffd\ufffd\u00e9");
}

TEST(a_cause_keeps_its_text_around_invalid_bytes_and_is_cut_at_a_character)
{
    AUTO_FREE struct cause *repaired = cause_format("Reason", "caf%s au lait", "\xe9");
    assert_string_equal(repaired->message, "caf\ufffd au lait");
    AUTO_FREE struct cause *cut = cause_format("Reason", "%509s%s", "", "\u20ac and more");
    assert_int_equal(strlen(cut->message), 509);
    AUTO_FREE struct cause *whole = cause_format("Reason", "%508s%s", "", "\u20ac and more");
    assert_string_equal(whole->message + 508, "\u20ac");
}

TEST(encodings_return_every_byte)
{
    char all[256];
    for (size_t i = 0; i < sizeof all; i++)
        all[i] = (char)i;
    for (size_t length = 253; length <= sizeof all; length++) {
        struct slice bytes = {all, length};
        AUTO_BUFFER struct buffer encoded = {0};
        AUTO_BUFFER struct buffer decoded = {0};
        percent_encode(&encoded, bytes);
        assert_true(percent_decode(&decoded, buffer_slice(&encoded)) && slice_equal(buffer_slice(&decoded), bytes));
        encoded.length = decoded.length = 0;
        base64_encode(&encoded, bytes);
        assert_true(base64_decode(&decoded, buffer_slice(&encoded)) && slice_equal(buffer_slice(&decoded), bytes));
    }
    AUTO_BUFFER struct buffer scrap = {0};
    assert_false(percent_decode(&scrap, slice_of("%4")) || percent_decode(&scrap, slice_of("%zz")));
    assert_false(base64_decode(&scrap, slice_of("YQ")) || base64url_decode(&scrap, slice_of("YQ==")));
}

TEST(versions_are_ordered_as_numbers_of_any_length)
{
    assert_true(version_compare("9", "10") < 0);
    assert_true(version_compare("100000000000000000000002", "100000000000000000000001") > 0);
    assert_int_equal(version_compare("7", "7"), 0);
}

TEST(label_values_cannot_break_out_of_a_metric)
{
    static const struct metric metric = {"berth_test", "A test.", METRIC_GAUGE, {"pool"}};
    series_set(metric_series(process, &metric, "a\"\n\\b"), 2);
    AUTO_BUFFER struct buffer text = {0};
    metrics_render(process, &text);
    assert_non_null(strstr(text.data, "\nberth_test{pool=\"a\\\"\\n\\\\b\"} 2\n"));
    metric_reset(process, &metric);
}

TEST(bad_flags_are_named)
{
    static const struct {
        const char *arguments[3];
        const char *message;
    } cases[] = {{{"--on", "--wait=2s"}, NULL},
                 {{"--wait"}, "--wait needs a value"},
                 {{"--wait", "2"}, "--wait takes DURATION such as 1m30s, not \"2\""},
                 {{"--on=yes"}, "--on takes true|false, not \"yes\""},
                 {{"--wai=2s"}, "unknown flag --wai"},
                 {{"on"}, "unexpected argument \"on\""}};
    bool on = false;
    duration wait = 0;
    const struct flag flags[] = {{"on", "", .on = &on}, {"wait", "", .length = &wait}};
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error error;
        if (flags_parse(flags, ARRAY_LENGTH(flags), (char *const *)cases[i].arguments, &error))
            assert_true(!cases[i].message && on && wait == 2000);
        else
            assert_string_equal(error.message, cases[i].message);
    }
}

TEST(listen_addresses_parse)
{
    union address address;
    struct error error;
    assert_true(address_parse_listen("[::1]:80", &address, &error));
    assert_string_equal(address_ip(&address).text, "::1");
    assert_true(address_parse_listen(":9090", &address, &error));
    assert_int_equal(address_port(&address), 9090);
    assert_false(address_parse_listen("8080", &address, &error) || address_parse_listen(":65536", &address, &error) ||
                 address_parse_listen("host:80", &address, &error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_parse_as_in_go),
        cmocka_unit_test(times_parse_with_any_offset_and_print_in_utc),
        cmocka_unit_test(json_survives_a_round_trip),
        cmocka_unit_test(json_escapes_are_decoded_and_bad_texts_are_refused),
        cmocka_unit_test(one_member_is_parsed_without_what_follows_it),
        cmocka_unit_test(invalid_utf8_is_found_and_repaired),
        cmocka_unit_test(a_cause_keeps_its_text_around_invalid_bytes_and_is_cut_at_a_character),
        cmocka_unit_test(encodings_return_every_byte),
        cmocka_unit_test(versions_are_ordered_as_numbers_of_any_length),
        cmocka_unit_test(label_values_cannot_break_out_of_a_metric),
        cmocka_unit_test(bad_flags_are_named),
        cmocka_unit_test(listen_addresses_parse),
    };
    process = virtual_process_new(1);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    virtual_process_free(process);
    return failed;
}
