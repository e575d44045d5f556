/* The pure parts of kubectl-berth. */
#include "base/text.h"
#include "cli/commands/usage.h"
#include "cli/decide/key_steps.h"
#include "cli/decide/pool_verdict.h"
#include "cli/text/columns.h"
#include "cli/text/display.h"
#include "cli/text/input_guard.h"
#include "cli/token/signing.h"
#include "test/unit/unit.h"

#include <locale.h>

#define NOW (1000 * HOUR)

TEST(words_are_safe_for_a_terminal_and_a_shell)
{
    static const char *const cases[][2] = {
        {"bob@example.com", "bob@example.com"},
        {"Zo\xc3\xab", "Zo\xc3\xab"},
        {"Zoe\xcc\x88", "Zoe\xcc\x88"},
        {"ann lee ", "'ann lee '"},
        {"$(id)\\", "'$(id)\\'"},
        {"o'neil\\", "$'o\\'neil\\\\'"},
        {"\x1b[2J", "$'\\x1b[2J'"},
        {"\xc2\x9b", "$'\\xc2\\x9b'"},
        {"x\xe2\x80\x8by", "$'x\\xe2\\x80\\x8by'"},
        {"\xc2\xa0", "$'\\xc2\\xa0'"},
        {"\xff\xe2\x80", "$'\\xff\\xe2\\x80'"},
        {"", "''"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_FREE char *word = display_word(cases[i][0]);
        assert_string_equal(word, cases[i][1]);
    }
}

TEST(columns_line_up_by_width_on_the_screen)
{
    static const struct column columns[] = {
        {"KEY", "key", COLUMN_WORD}, {"AGE", "at", COLUMN_AGE}, {"WHY", "why"}, {0}};
    AUTO_JSON cJSON *rows = json_parse(
        SLICE("[{\"key\":\"日本語\",\"at\":\"1970-01-01T01:00:00Z\",\"why\":\"a\\nb\"},{\"key\":\"x\",\"why\":7}]"));
    AUTO_BUFFER struct buffer out = {0};
    columns_format(&out, columns, rows, HOUR + 150 * SECOND);
    assert_string_equal(out.data, "KEY      AGE   WHY\n"
                                  "日本語   2m    a\\x0ab\n"
                                  "x        -     7\n");
}

TEST(the_guards_mark_is_taken_out_wherever_it_is_split)
{
    static const char text[] = "a\001berth\001\001berth-00000000000000ffb\001c";
    for (size_t split = 0; split < sizeof text; split++) {
        struct input_guard guard;
        input_guard_init(&guard, 0xff);
        AUTO_BUFFER struct buffer out = {0};
        bool early = input_guard_filter(&guard, (struct slice){text, split}, &out);
        bool late = input_guard_filter(&guard, slice_of(text + split), &out);
        assert_int_equal(early, split >= strlen(text) - 3);
        assert_int_equal(late, !early);
        assert_string_equal(out.data, "a\001berth\001b\001c");
    }
}

/* Splits `text` at its spaces, in place. */
static bool parse(struct command_line *line, char **arguments, char *text, struct error *error)
{
    for (size_t i = 0; (arguments[i] = strsep(&text, " "));)
        i++;
    const struct usage *usage = command_line_parse(line, arguments, error) ? usage_find(line->words, error) : NULL;
    return usage && usage_apply(usage, line, error);
}

TEST(flags_are_spelt_as_for_kubectl)
{
    static const char *const lines[] = {
        "-n prod exec rooms bob -it -c app -- sh -c x",
        "exec -nprod -itc app pool/rooms bob -- sh -c x",
        "exec rooms --namespace=prod --stdin --tty=true -c=app --key bob -- sh -c x",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(lines); i++) {
        AUTO_FREE char *text = text_copy(lines[i]);
        char *arguments[16];
        struct command_line line;
        assert_true(parse(&line, arguments, text, &(struct error){0}));
        AUTO_FREE char *found = text_format("%s %s %s %s %s %d%d", line.namespace, line.pool, line.key, line.container,
                                            line.rest[1], line.input, line.terminal);
        assert_string_equal(found, "prod rooms bob app -c 11");
        assert_int_equal(line.timeout, 5 * MINUTE);
    }
}

TEST(a_wrong_command_line_is_explained)
{
    static const char *const cases[][2] = {
        {"keys", "POOL is missing"},
        {"keys a b", "unexpected argument \"b\""},
        {"keys a -- b", "unexpected argument \"b\""},
        {"keys a -f", "keys does not take --follow"},
        {"keys a -o yaml", "--output takes table|json"},
        {"keys a -n", "--namespace needs a value"},
        {"keys a -n ../b", "cannot be a namespace"},
        {"keys a/b", "cannot be a pool"},
        {"wake a", "KEY is missing"},
        {"wake a b\tc", "control characters"},
        {"wake a b --timeout 5", "such as 1m30s"},
        {"wake a b --timout=5s", "unknown flag --timout"},
        {"exec a b ls", "the form is exec POOL KEY -- COMMAND"},
        {"exec a b --", "-- COMMAND is missing"},
        {"wake a b --duration 0", "--duration must be above zero"},
        {"wake a -- -b c", "unexpected argument \"c\""},
        {"logs a b --tail few", "--tail takes a number"},
        {"token a b", "--private-key is missing"},
        {"token a b --private-key f --subject=", "--subject must be"},
        {"rollout a", "rollout takes status, history"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_FREE char *text = text_copy(cases[i][0]);
        char *arguments[16];
        struct error error;
        assert_false(parse(&(struct command_line){0}, arguments, text, &error));
        if (!strstr(error.message, cases[i][1]))
            fail_msg("%s: %s", cases[i][0], error.message);
    }
}

TEST(a_key_wakes_as_for_a_request)
{
    struct pool pool = {.keys = {.create_on_request = true, .idle_timeout = 8 * SECOND}};
    struct resource key = {.last_active = NOW, .status = {RESOURCE_READY, .ready = condition_of(true, "Bound", "")}};
    struct wake_view view = {&pool, .now = NOW};
    struct error words;
    assert_int_equal(wake_decide(&view, &words), WAKE_CREATE);
    pool.keys.create_on_request = false;
    assert_int_equal(wake_decide(&view, &words), WAKE_REFUSE);
    view.resource = &key;
    assert_int_equal(wake_decide(&view, &words), WAKE_RENEW);
    view.recorded = true;
    assert_int_equal(wake_decide(&view, &words), WAKE_READY);

    key.status = (struct resource_status){RESOURCE_PENDING, .ready = condition_of(false, "PoolFull", "full")};
    assert_int_equal(wake_decide(&view, &words), WAKE_WAIT);
    assert_string_equal(words.message, "PoolFull: full");
    key.status.ready.reason = REASON_CONSTRUCT_FAILED;
    assert_int_equal(wake_decide(&view, &words), WAKE_REFUSE);
    view.now += 2 * SECOND;
    assert_int_equal(wake_decide(&view, &words), WAKE_RENEW);

    /* The clock here is behind the one that recorded the last activity. */
    view.now = NOW - MINUTE;
    key.status = (struct resource_status){RESOURCE_RELEASED, .closed_activity = NOW};
    assert_int_equal(wake_decide(&view, &words), WAKE_RENEW);
    assert_int_equal(wake_activity(&key, view.now), NOW + 1);
}

TEST(a_sandbox_resumes_only_when_it_may)
{
    struct pool pool = {.keys.create_on_request = true, .sandbox = {.present = true, .max_timeout = HOUR}};
    struct sandbox sandbox = {SANDBOX_PAUSED, .ends_at = NOW + MINUTE};
    struct resource key = {.sandbox = &sandbox, .status = {RESOURCE_READY, .ready = condition_of(true, "Bound", "")}};
    struct wake_view view = {&pool, &key, .now = NOW};
    struct error words;
    assert_int_equal(wake_decide(&view, &words), WAKE_REFUSE);
    view.explicit = true;
    assert_int_equal(wake_decide(&view, &words), WAKE_WAIT);
    key.status.phase = RESOURCE_RELEASED;
    assert_int_equal(wake_decide(&view, &words), WAKE_RESUME);
    sandbox.state = SANDBOX_ENDED;
    assert_int_equal(wake_decide(&view, &words), WAKE_REFUSE);

    sandbox.state = SANDBOX_RUNNING;
    key.status.phase = RESOURCE_READY;
    const duration lifetimes[] = {0, SECOND, HOUR, 2 * HOUR};
    const enum wake_action actions[] = {WAKE_READY, WAKE_READY, WAKE_RESUME, WAKE_REFUSE};
    for (size_t i = 0; i < ARRAY_LENGTH(lifetimes); i++) {
        view.lifetime = lifetimes[i];
        assert_int_equal(wake_decide(&view, &words), actions[i]);
    }
}

TEST(closing_loses_nothing_unless_it_is_forced)
{
    char text[] = "x";
    struct sandbox running = {SANDBOX_RUNNING};
    struct sandbox paused = {SANDBOX_PAUSED};
    const struct {
        struct resource resource;
        enum shut_action plain, forced;
    } cases[] = {
        {{.delete_when_idle = true, .owner_uid = text}, SHUT_DELETE, SHUT_DELETE},
        {{.object.name = text}, SHUT_REFUSE, SHUT_DELETE},
        {{.status.phase = RESOURCE_RELEASED}, SHUT_ALREADY, SHUT_DELETE},
        {{.sandbox = &running, .delete_when_idle = true, .owner_uid = text}, SHUT_REFUSE, SHUT_END},
        {{.sandbox = &running, .status.volume = text}, SHUT_PAUSE, SHUT_PAUSE},
        {{.sandbox = &paused, .status.volume = text}, SHUT_ALREADY, SHUT_ALREADY},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        assert_int_equal(shut_decide(&cases[i].resource, false, &(struct error){0}), cases[i].plain);
        assert_int_equal(shut_decide(&cases[i].resource, true, &(struct error){0}), cases[i].forced);
    }
}

TEST(a_rollout_is_judged_by_the_status_of_its_own_generation)
{
    static const struct {
        int64_t observed;
        const char *rolled_out, *ready;
        enum rollout_verdict verdict;
    } cases[] = {
        {2, "Complete", "Ready", ROLLOUT_COMPLETE},
        {1, "Complete", "Ready", ROLLOUT_UNDER_WAY},
        {1, "ProgressDeadlineExceeded", "InvalidTemplate", ROLLOUT_UNDER_WAY},
        {2, "ProgressDeadlineExceeded", "Starting", ROLLOUT_FAILED},
        {2, "RollingOut", "InvalidTemplate", ROLLOUT_FAILED},
        {2, "RollingOut", "Unschedulable", ROLLOUT_UNDER_WAY},
        {2, "RollingOut", "CrashLoopBackOff", ROLLOUT_UNDER_WAY},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct pool pool = {.object.generation = 2, .revision = "new", .status = {cases[i].observed}};
        pool.status.rolled_out = condition_of(text_equal(cases[i].rolled_out, "Complete"), cases[i].rolled_out, "");
        pool.status.ready = condition_of(text_equal(cases[i].ready, "Ready"), cases[i].ready, "");
        assert_int_equal(rollout_verdict(&pool, &(struct error){0}), cases[i].verdict);
    }
}

TEST(a_file_that_is_no_private_key_is_named_for_what_it_is)
{
    static const char *const cases[][2] = {
        {"", "is empty"},
        {"hello", "is not a private key"},
        {"-----BEGIN PUBLIC KEY-----\n", "is a public key"},
        {"-----BEGIN OPENSSH PRIVATE KEY-----\n", "is in OpenSSH's form"},
        {"-----BEGIN PRIVATE KEY----- MC4C -----END PRIVATE KEY-----", "is damaged PEM"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error error;
        assert_null(signing_key_parse(slice_of(cases[i][0]), &error));
        assert_true(text_has_prefix(error.message, cases[i][1]));
    }
}

int main(void)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_are_safe_for_a_terminal_and_a_shell),
        cmocka_unit_test(columns_line_up_by_width_on_the_screen),
        cmocka_unit_test(the_guards_mark_is_taken_out_wherever_it_is_split),
        cmocka_unit_test(flags_are_spelt_as_for_kubectl),
        cmocka_unit_test(a_wrong_command_line_is_explained),
        cmocka_unit_test(a_key_wakes_as_for_a_request),
        cmocka_unit_test(a_sandbox_resumes_only_when_it_may),
        cmocka_unit_test(closing_loses_nothing_unless_it_is_forced),
        cmocka_unit_test(a_rollout_is_judged_by_the_status_of_its_own_generation),
        cmocka_unit_test(a_file_that_is_no_private_key_is_named_for_what_it_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
