#include "unit.h"

#include "agent/commands/request.h"
#include "agent/commands/shell.h"
#include "agent/hook/hook.h"
#include "agent/rpc/wire.h"
#include "agent/system/accounts.h"
#include "base/text.h"

TEST(accounts_skip_malformed_lines)
{
    struct slice passwd = SLICE("#app:x:1:1::/a:\napp:x::1::/b:\napp:x:4294967295:1::/c:\n\napp:x:1000:100::/home/app");
    struct account account;
    assert_false(accounts_find_uid(passwd, 0, &account));
    assert_false(accounts_find_name(passwd, SLICE("ap"), &account));
    assert_true(accounts_find_name(passwd, SLICE("app"), &account));
    assert_int_equal(account.uid, 1000);
    assert_true(slice_equal(account.home, SLICE("/home/app")));

    struct slice group = SLICE("users:x:100:app\nbad:x::app\nnear:x:5:apps\nwheel:x:10:root,app\nlast:x:11:app");
    gid_t groups[8];
    assert_int_equal(accounts_list_groups(group, &account, groups, 8), 3);
    assert_memory_equal(groups, ((gid_t[]){100, 10, 11}), 3 * sizeof(gid_t));
    assert_int_equal(accounts_list_groups(group, &account, groups, 2), 2);
}

TEST(paths_start_at_the_directory_or_the_home)
{
    const struct user user = {.home = (char[]){"/home/app/"}, .directory = (char[]){"/work"}};
    const char *const cases[][2] = {
        {"", "/work"},          {"./a//b/", "/work/a/b"}, {"../a", "/work/../a"}, {"~", "/home/app"},
        {"~/a", "/home/app/a"}, {"~a", "/work/~a"},       {"a/~", "/work/a/~"},   {"/", "/"},
        {"//./a", "/a"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_FREE char *path = user_resolve_path(&user, cases[i][0]);
        assert_string_equal(path, cases[i][1]);
    }
}

TEST(a_variable_replaces_only_its_own_name)
{
    AUTO_ENVIRONMENT struct environment environment = {0};
    environment_put(&environment, "AB=1");
    environment_put(&environment, "A=x=y");
    assert_string_equal(environment_get(&environment, "A"), "x=y");
    environment_set(&environment, "A", "");
    assert_int_equal(environment.count, 2);
    assert_string_equal(environment.entries[0], "AB=1");
    assert_string_equal(environment.entries[1], "A=");
    assert_null(environment.entries[2]);
}

TEST(a_frame_is_taken_only_when_it_is_whole)
{
    struct slice whole = SLICE("\0\0\0\0\2{}\0"), message;
    struct error error;
    for (size_t length = 0; length <= whole.length; length++) {
        struct slice input = {whole.data, length};
        assert_int_equal(rpc_take_frame(&input, &message, &error), RPC_OK);
        assert_int_equal(message.data != NULL, length >= 7);
        assert_int_equal(input.length, length >= 7 ? length - 7 : length);
    }
    assert_int_equal(rpc_take_frame(&SLICE("\2\0\0\0\0"), &message, &error), RPC_INVALID_ARGUMENT);
}

TEST(fields_take_every_spelling_that_protobuf_allows)
{
    AUTO_JSON cJSON *good = json_parse(SLICE("[\"+/8=\", \"-_8\"]"));
    json_for_each(item, good) {
        AUTO_BUFFER struct buffer bytes = {0};
        assert_true(rpc_read_bytes(item, &bytes));
        assert_string_equal(bytes.data, "\xfb\xff");
    }
    uint32_t number;
    AUTO_JSON cJSON *largest = json_parse(SLICE("[4294967295, \"4294967295\", 4.294967295e9]"));
    json_for_each(item, largest)
        assert_true(rpc_read_uint32(item, &number) && number == UINT32_MAX);
    AUTO_JSON cJSON *bad = json_parse(SLICE("[-1, 1.5, 4294967296, 1e300, \"x\", \"a b\", true]"));
    json_for_each(item, bad) {
        AUTO_BUFFER struct buffer bytes = {0};
        assert_false(rpc_read_uint32(item, &number) || rpc_read_bytes(item, &bytes));
    }
}

TEST(a_brief_description_is_short_and_valid)
{
    AUTO_FREE char *script = text_format("%199s\u00e9%9000s", "", "");
    AUTO_JSON cJSON *variables = json_parse(SLICE("{\"A\":\"b\"}"));
    struct start_request start = {(const char *[]){"sh", script, NULL}, 2, "", .variables = variables};
    AUTO_FREE char *brief = start_request_describe(&start, true);
    AUTO_FREE char *wanted = text_format("{\"cmd\":\"sh\",\"args\":[\"%199s\ufffd...\"]}", "");
    assert_string_equal(brief, wanted);
}

TEST(only_the_clients_own_shell_is_adapted)
{
    AUTO_ENVIRONMENT struct environment environment = {0};
    const char *other[] = {"/bin/zsh", "-l", "-c", "true", NULL};
    assert_null(shell_adapt(other, "sh", &environment));
    assert_string_equal(other[0], "/bin/zsh");
    const char *bare[] = {"/bin/bash", NULL};
    assert_null(shell_adapt(bare, "sh", &environment));
    assert_string_equal(bare[0], "sh");
    assert_int_equal(environment.count, 0);
}

TEST(a_hook_that_cannot_run_is_refused_with_its_cause)
{
    const char *const cases[][2] = {
        {"{", "exactly one"},
        {"{\"exec\":{},\"sleep\":{}}", "exactly one"},
        {"{\"exec\":{\"command\":[]}}", "exec.command"},
        {"{\"exec\":{\"command\":[\"a\\u0000\"]}}", "NUL"},
        {"{\"sleep\":{\"seconds\":-1}}", "sleep.seconds"},
        {"{\"httpGet\":{\"port\":\"web\"}}", "port"},
        {"{\"httpGet\":{\"port\":1,\"scheme\":\"HTTPS\"}}", "scheme"},
        {"{\"httpGet\":{\"port\":1,\"host\":\"a b\"}}", "host"},
        {"{\"httpGet\":{\"port\":1,\"httpHeaders\":[{\"name\":\"A\",\"value\":\"\\r\\nB: c\"}]}}", "httpHeaders"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_HOOK struct hook hook = {0};
        struct error error;
        assert_false(hook_parse(slice_of(cases[i][0]), &hook, &error));
        assert_non_null(strstr(error.message, cases[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(accounts_skip_malformed_lines),
        cmocka_unit_test(paths_start_at_the_directory_or_the_home),
        cmocka_unit_test(a_variable_replaces_only_its_own_name),
        cmocka_unit_test(a_frame_is_taken_only_when_it_is_whole),
        cmocka_unit_test(fields_take_every_spelling_that_protobuf_allows),
        cmocka_unit_test(a_brief_description_is_short_and_valid),
        cmocka_unit_test(only_the_clients_own_shell_is_adapted),
        cmocka_unit_test(a_hook_that_cannot_run_is_refused_with_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
