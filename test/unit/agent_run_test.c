/* The wire forms of an agent's runs, and the spools that hold their bytes. */
#include "unit.h"

#include "agent/runs/spool.h"
#include "base/text.h"
#include "controller/handler/agent_answer.h"

TEST(an_order_arrives_as_it_was_given)
{
    char *command[] = {(char[]){"a=b"}, (char[]){""}, (char[]){"\n\xff argument=x"}, NULL};
    char *variables[] = {(char[]){"KEY=a=b"}, (char[]){"EMPTY="}, NULL};
    AUTO_BUFFER struct buffer wire = {0};
    agent_order_encode(&wire, &(struct agent_order){command, variables, 7, 0, {5, 6}, true});
    size_t length = wire.length;
    buffer_append(&wire, "\0\0payload", 9);
    for (size_t arrived = 0; arrived <= wire.length; arrived++)
        assert_int_equal(agent_order_length((struct slice){wire.data, arrived}), arrived < length ? 0 : length);

    struct agent_order order;
    assert_true(agent_order_decode(&order, (struct slice){wire.data, length}, &(struct error){0}));
    for (size_t i = 0; i < ARRAY_LENGTH(command); i++)
        assert_true(text_equal(order.command[i], command[i]));
    for (size_t i = 0; i < ARRAY_LENGTH(variables); i++)
        assert_true(text_equal(order.variables[i], variables[i]));
    assert_true(order.timeout == 7 && !order.stop_grace && order.limits[0] == 5 && order.limits[1] == 6 && order.keep);
    agent_order_destroy(&order);
}

TEST(a_bad_order_is_refused_with_its_cause)
{
    const struct {
        struct slice order;
        const char *cause;
    } cases[] = {
        {SLICE(""), "does not end"},
        {SLICE("timeout=1\0argument=x\0"), "does not end"},
        {SLICE("timeout=1\0\0"), "lacks a command"},
        {SLICE("argument=x\0\0"), "or a timeout"},
        {SLICE("argument\0\0"), "without a value"},
        {SLICE("user=root\0\0"), "does not know"},
        {SLICE("variable=A\0\0"), "NAME=VALUE"},
        {SLICE("variable==a\0\0"), "NAME=VALUE"},
        {SLICE("timeout=-1\0\0"), "timeout is not a number"},
        {SLICE("grace=99999999999999999999999\0\0"), "grace is not a number"},
        {SLICE("stdout=16777217\0\0"), "up to 16777216"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error error = {0};
        if (agent_order_decode(&(struct agent_order){0}, cases[i].order, &error) ||
            !strstr(error.message, cases[i].cause))
            fail_msg("case %zu: %s", i, error.message);
    }
}

TEST(an_answer_is_whole_only_as_its_report_announces)
{
    const struct {
        const char *body, *output, *errors; /* NULL unless it is whole */
        bool reads_on;
    } cases[] = {
        {"exit 3 2 1\nabc", "ab", "c", true},
        {"stopped 0 0 0\n", "", "", true},
        {"exit 0 5 0\n12345", "2345", "", true},
        {"", .reads_on = true},
        {"exit 0 2 1\nab", .reads_on = true},
        {"exit 0 2 1\nabcd"},
        {"exit 0 6 0\n123456"},
        {"exit 256 0 0\n"},
        {"exit -1 0 0\n"},
        {"exit 0 0\n"},
        {"exit 0 0 0 0\n"},
        {"done 0 0 0\n"},
        {"\n"},
        {"exit 0 0 0000000000000000000000000000000000000000000000000000000000000000"},
    };
    for (size_t i = 0; i < 2 * ARRAY_LENGTH(cases); i++) {
        struct output streams[] = {{.limit = 4}, {.limit = 4}};
        struct agent_answer answer = {{&streams[0], &streams[1]}};
        struct slice rest = slice_of(cases[i / 2].body);
        bool reads_on = true;
        for (size_t size = i % 2 ? 1 : rest.length; reads_on && rest.length; rest = slice_after(rest, size))
            reads_on = agent_answer_read(&answer, 200, (struct slice){rest.data, size});
        if (reads_on != cases[i / 2].reads_on || agent_answer_is_whole(&answer) != (cases[i / 2].output != NULL))
            fail_msg("%s", cases[i / 2].body);
        if (cases[i / 2].output) {
            assert_string_equal(output_bytes(&streams[0]).data, cases[i / 2].output);
            assert_string_equal(output_bytes(&streams[1]).data, cases[i / 2].errors);
        }
        output_clear(&streams[0]);
        output_clear(&streams[1]);
    }
}

TEST(a_spool_keeps_the_end_of_its_stream)
{
    const struct slice text = SLICE("0123456789abcdefghijklmnopqrstuvwxyz");
    for (size_t size = 1; size < 12; size++) {
        struct spool spool = {.limit = 7};
        assert_int_equal(spool_descriptor(&spool), -1);
        for (size_t end = size; end <= text.length; end += size) {
            spool_append(&spool, (struct slice){text.data + end - size, size});
            AUTO_BUFFER struct buffer kept = {0};
            while (spool_read(&spool, kept.length, 3, &kept))
                continue;
            assert_int_equal(spool_length(&spool), MIN(end, 7));
            assert_true(slice_equal(buffer_slice(&kept), (struct slice){text.data + end - MIN(end, 7), MIN(end, 7)}));
        }
        spool_clear(&spool);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_order_arrives_as_it_was_given),
        cmocka_unit_test(a_bad_order_is_refused_with_its_cause),
        cmocka_unit_test(an_answer_is_whole_only_as_its_report_announces),
        cmocka_unit_test(a_spool_keeps_the_end_of_its_stream),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
