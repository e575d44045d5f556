/* Stored formats that test/e2e/stored cannot hold, because they depend on a UID or last only a moment. */
#include "unit.h"

#include "api/activity.h"
#include "api/ledger.h"

/* The entries were worked out with Python's hashlib and base64. */
TEST(an_activity_record_of_0_2_0_is_read)
{
    AUTO_JSON cJSON *json = json_parse(
        slice_of("{\"metadata\": {\"namespace\": \"n\", \"name\": \"a\", \"uid\": \"u\", \"resourceVersion\": \"1\"},"
                 "\"spec\": {\"entries\": \"SCAQsvogSdcBosTqBegBosTsxQjBtBz/FEGFIwGixOoCAAGixOzBIA==\"}}"));
    const struct activity_record *record = (const struct activity_record *)object_decode(&activity_record_type, json);
    struct activity known = {0};
    struct activity unknown = {0};
    activity_record_look_up(record, activity_key("uid-a"), &known);
    activity_record_look_up(record, activity_key("uid-c"), &unknown);
    assert_int_equal(known.active_at, 1798600000000);
    assert_int_equal(known.expires_at, 1798600180000);
    assert_int_equal(unknown.expires_at, 0);
    object_release(record);
}

TEST(an_open_claim_of_0_2_0_is_read)
{
    AUTO_JSON cJSON *metadata = cJSON_CreateObject();
    json_set_string(
        json_member(metadata, "annotations"), "berth.dev/claims",
        "[{\"key\":\"ann\",\"uid\":\"u\",\"epoch\":7,\"open\":true},{\"key\":\"bob\",\"uid\":\"v\",\"epoch\":8}]");
    struct ledger ledger = {0};
    struct error error;
    assert_true(ledger_decode(&ledger, metadata, &error));
    assert_int_equal(ledger.claim_count, 2);
    assert_true(ledger.claims[0].open && !ledger.claims[1].open);
    ledger_destroy(&ledger);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_activity_record_of_0_2_0_is_read),
        cmocka_unit_test(an_open_claim_of_0_2_0_is_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
