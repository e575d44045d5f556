#include "unit.h"

#include "api/attempt_note.h"
#include "base/text.h"
#include "controller/runtime/write_throttle.h"
#include "controller/task/backlog.h"
#include "controller/task/share.h"
#include "controller/task/status.h"
#include "test/unit/support/virtual_process.h"

static struct process *process;

#define NOW ((instant)1800000000000)

struct waiting {
    struct backlog_item queued;
    const char *submitter;
    int priority;
    size_t backlog;
};

/* Puts them in, oldest first, and returns their numbers in the order that they come out. */
static char *order_of(struct waiting *items, size_t count)
{
    struct backlog backlogs[2] = {0};
    uint64_t turns = 0;
    for (size_t i = 0; i < count; i++) {
        items[i].queued.sequence = i;
        backlog_put(&backlogs[items[i].backlog], &fixed_hash_seed, &items[i].queued, items[i].priority,
                    items[i].submitter, &turns);
    }
    struct buffer order = {0};
    for (struct backlog_item *next; (next = backlogs_take((struct backlog *[]){backlogs, backlogs + 1}, 2, &turns));)
        buffer_printf(&order, "%d", (int)next->sequence);
    return buffer_take(&order);
}

TEST(order_is_priority_then_turns_then_age)
{
    struct {
        const char *order;
        struct waiting items[6];
    } cases[] = {
        {"012", {{.priority = 0}, {.priority = 0}, {.priority = 0}}},
        {"201", {{.priority = 0}, {.priority = -1}, {.priority = 5}}},
        {"031425",
         {{.submitter = "a"},
          {.submitter = "a"},
          {.submitter = "a"},
          {.submitter = "b"},
          {.submitter = "b"},
          {.submitter = "b"}}},
        {"120", {{.submitter = "a"}, {.submitter = "b", .priority = 1}, {.submitter = "b", .priority = 1}}},
        {"102", {{.queued.created_at = 2}, {.queued.created_at = 1}, {.queued.created_at = 2}}},
        /* Two backlogs give a submitter neither a second turn nor a way past its own older Tasks. */
        {"0123", {{.backlog = 0}, {.backlog = 0}, {.backlog = 0}, {.backlog = 1}}},
        {"0213", {{.submitter = "a"}, {.submitter = "a", .backlog = 1}, {.submitter = "b"}, {.submitter = "b"}}},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_FREE char *order = order_of(cases[i].items, strlen(cases[i].order));
        assert_string_equal(order, cases[i].order);
    }
}

TEST(no_submitter_is_served_twice_while_another_waits)
{
    enum { COUNT = 300, SUBMITTERS = 5 };
    static const char *const names[SUBMITTERS] = {"a", "b", "c", "d", "e"};
    static struct waiting items[COUNT];
    int passed_over[SUBMITTERS] = {0};
    struct backlog backlog = {0};
    uint64_t turns = 0;
    unsigned seed = 1;
    for (uint64_t step = 0; step < 20000; step++) {
        size_t index = (size_t)rand_r(&seed) % COUNT;
        struct waiting *item = &items[index];
        if (rand_r(&seed) % 5 < 3 && !item->queued.flow) {
            *item = (struct waiting){.queued.sequence = step, .submitter = names[index % SUBMITTERS]};
            backlog_put(&backlog, &fixed_hash_seed, &item->queued, 0, item->submitter, &turns);
            continue;
        }
        struct waiting *taken = (struct waiting *)backlogs_take((struct backlog *[]){&backlog}, 1, &turns);
        bool waits[SUBMITTERS] = {0};
        for (size_t i = 0; taken && i < COUNT; i++) {
            bool same = items[i].submitter == taken->submitter;
            waits[i % SUBMITTERS] |= items[i].queued.flow && !same;
            assert_false(items[i].queued.flow && same && items[i].queued.sequence < taken->queued.sequence);
        }
        for (size_t i = 0; i < SUBMITTERS; i++) {
            passed_over[i] = waits[i] ? passed_over[i] + 1 : 0;
            assert_true(passed_over[i] < SUBMITTERS);
        }
    }
    for (size_t i = 0; i < COUNT; i++)
        backlog_remove(&items[i].queued);
    assert_int_equal(backlog.count + backlog.flows.count + backlog.flows_by_name.count, 0);
}

TEST(each_waiting_task_counts_toward_one_pool)
{
    struct {
        int64_t waiting;
        struct pool_offer offers[2];
        int64_t shares[2];
    } cases[] = {
        {1, {{{0, 0, 0, 9}}, {{0, 0, 0, 9}}}, {1, 0}},
        {1, {{{0, 0, 0, 9}}, {{0, 1, 0, 9}}}, {0, 1}},
        {1, {{{0, 5, 0, 9}}, {{1, 0, 0, 0}}}, {0, 1}},
        {2, {{{0, 0, 0, 9}}, {{0, 0, 1, 9}}}, {1, 1}},
        {12, {{{0, 0, 0, 9}}, {{0, 0, 0, 9}}}, {9, 3}},
        {30, {{{0, 0, 0, 9}}, {{0, 0, 0, 9}}}, {21, 9}},
        {5, {{{0, 0, 0, 9}, .committed = 7}, {{0, 0, 0, 9}}}, {2, 3}},
        {30, {{{0, 1, 3, 9}, .troubled = true}, {{0, 0, 0, 9}}}, {1, 29}},
        {4, {{{0, 0, 1, 9}, .troubled = true}, {{0, 0, 0, 9}, .troubled = true}}, {4, 0}},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        share_divide(cases[i].waiting, cases[i].offers, 2);
        assert_int_equal(cases[i].offers[0].share, cases[i].shares[0]);
        assert_int_equal(cases[i].offers[1].share, cases[i].shares[1]);
    }
}

static const struct task *task_of(const char *spec, const char *status)
{
    AUTO_FREE char *text = text_format("{\"metadata\":{\"name\":\"t\"},\"spec\":{\"pool\":\"p\"%s%s},\"status\":{%s}}",
                                       *spec ? "," : "", spec, status);
    AUTO_JSON cJSON *json = json_parse(slice_of(text));
    assert_non_null(json);
    return (const struct task *)object_decode(&task_type, json);
}

#define RUNNING "\"phase\":\"Running\",\"attempts\":1"
#define CANCEL "\"cancel\":true"
#define A_SECOND_AGO "\"2027-01-15T07:59:59Z\""
#define IN_A_SECOND "\"2027-01-15T08:00:01Z\""

TEST(steps_follow_from_the_task_and_the_attempt)
{
    const struct task_view none = {0};
    const struct task_view with_slot = {.stage = STAGE_HAS_SLOT, .slot_is_usable = true};
    const struct task_view taken = {.stage = STAGE_HAS_SLOT, .status_is_ours = true};
    const struct task_view calling = {.stage = STAGE_CALLING, .status_is_ours = true};
    const struct {
        const char *spec, *status;
        struct task_view view;
        struct task_step step;
    } cases[] = {
        {"", "", none, {TASK_QUEUE}},
        {"\"queueTimeout\":\"3s\"", "", none, {TASK_QUEUE, NOW + 1000}},
        {"\"queueTimeout\":\"2s\"", "", none, {TASK_REJECT, 0, "QueueTimeout"}},
        {"\"queueTimeout\":\"2s\"", "\"retryAt\":" A_SECOND_AGO, none, {TASK_QUEUE, NOW + 1000}},
        {"", "\"retryAt\":" IN_A_SECOND, none, {TASK_BACK_OFF, NOW + 1000}},
        {CANCEL, "\"retryAt\":" IN_A_SECOND, none, {TASK_REJECT, 0, "Cancelled"}},
        {"\"args\":[\"a\\u0000\"]", "", none, {TASK_REJECT, 0, "Invalid"}},
        {"", "", with_slot, {TASK_START}},
        {"", "", {.stage = STAGE_HAS_SLOT, .slot_is_usable = true, .lacks_input = true}, {TASK_FETCH}},
        {CANCEL, "", {.stage = STAGE_HAS_SLOT, .slot_is_usable = true, .lacks_input = true}, {TASK_DROP}},
        {CANCEL, "", with_slot, {TASK_DROP}},
        {"", "", {.stage = STAGE_HAS_SLOT}, {TASK_DROP}},
        {"", "", {.stage = STAGE_ENDED}, {TASK_DROP}},
        {"", RUNNING, taken, {TASK_CALL}},
        {CANCEL, RUNNING, taken, {TASK_STOP}},
        /* An attempt that this leader did not start is never called, whatever slot it has. */
        {"", RUNNING, none, {TASK_ATTACH}},
        {"", RUNNING, with_slot, {TASK_DROP}},
        {"", RUNNING, calling, {TASK_WAIT}},
        {CANCEL, RUNNING, calling, {TASK_STOP}},
        {"", RUNNING, {.stage = STAGE_CALLING, .status_is_ours = true, .key_closed = true}, {TASK_STOP}},
        {"", RUNNING, {.stage = STAGE_CALLING, .status_is_ours = true, .has_location = true}, {TASK_NOTE_LOCATION}},
        {"",
         RUNNING ",\"location\":\"/1\"",
         {.stage = STAGE_CALLING, .status_is_ours = true, .has_location = true},
         {TASK_WAIT}},
        {CANCEL, RUNNING, {.stage = STAGE_ENDED, .status_is_ours = true}, {TASK_RECORD}},
        {"", "\"phase\":\"Failed\",\"finishedAt\":" A_SECOND_AGO, none, {TASK_ANNOTATE, NOW - SECOND + HOUR}},
        {"\"ttlAfterFinished\":\"1s\"", "\"phase\":\"Succeeded\",\"finishedAt\":" A_SECOND_AGO, none, {TASK_DELETE}},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct task_view view = cases[i].view;
        view.task = task_of(cases[i].spec, cases[i].status);
        view.arrived_at = NOW - 2 * SECOND;
        struct task_step step = task_decide(&view, NOW);
        object_release(view.task);
        if (step.action != cases[i].step.action || step.until != cases[i].step.until ||
            !text_equal(step.reason, cases[i].step.reason))
            fail_msg("case %zu: action %d", i, step.action);
    }
}

#define FAILED "\"phase\":\"Failed\",\"finishedAt\":" A_SECOND_AGO
#define OUTCOME_OF(name) "{\"name\":\"" name "\"," FAILED "}"

TEST(an_outcome_counts_only_for_its_own_task_and_only_without_a_status)
{
    const struct {
        const char *annotation, *status;
        enum task_action action;
    } cases[] = {
        {OUTCOME_OF("t"), "{}", TASK_RESTORE},
        {OUTCOME_OF("t"), "{\"phase\":\"Queued\",\"attempts\":0,\"reason\":\"UnknownPool\"}", TASK_RESTORE},
        {OUTCOME_OF("t"), "{" RUNNING "}", TASK_ATTACH},
        {OUTCOME_OF("t"), "{" FAILED "}", TASK_WAIT},
        {OUTCOME_OF("t"), "{\"phase\":\"Succeeded\",\"finishedAt\":" IN_A_SECOND "}", TASK_ANNOTATE},
        {OUTCOME_OF("other"), "{}", TASK_QUEUE},
        {OUTCOME_OF("other"), "{" FAILED "}", TASK_ANNOTATE},
        {"{\"name\":\"t\",\"phase\":\"Running\",\"finishedAt\":" A_SECOND_AGO "}", "{}", TASK_REJECT},
        {"{\"name\":\"t\",\"phase\":\"Failed\"}", "{}", TASK_REJECT},
        {"done", "{}", TASK_REJECT},
        {"done", "{" FAILED "}", TASK_ANNOTATE},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_JSON cJSON *json = object_new_json(&task_type, "team", "t");
        json_set_string(json_member(json, "spec"), "pool", "p");
        json_set_string(json_member(json_member(json, "metadata"), "annotations"), "berth.dev/outcome",
                        cases[i].annotation);
        json_set(json, "status", json_parse(slice_of(cases[i].status)));
        struct task_view view = {.task = (struct task *)object_decode(&task_type, json)};
        enum task_action action = task_decide(&view, NOW).action;
        object_release(view.task);
        if (action != cases[i].action)
            fail_msg("case %zu: action %d", i, action);
    }
}

TEST(only_small_inputs_are_cached)
{
    const struct {
        const char *before, *after;
        int length;
        bool omitted;
    } cases[] = {
        {"\"payload\":\"", "\"", 4096, false},
        {"\"payload\":\"", "\"", 4097, true},
        {"\"args\":[\"", "\"]", 4000, false},
        {"\"args\":[\"", "\"]", 4097, true},
        {"\"args\":[\"\",\"\",\"\"],\"payload\":\"", "\"", 4000, true},
        {"\"args\":[\"", "\"]", 70000, true}, /* and invalid */
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_FREE char *spec = text_format("%s%*s%s", cases[i].before, cases[i].length, "", cases[i].after);
        const struct task *task = task_of(spec, "");
        assert_int_equal(task->input_omitted, cases[i].omitted);
        assert_int_equal(!task->order.args && !task->order.payload.data, cases[i].omitted);
        assert_int_equal(task->has_args, strstr(spec, "args") != NULL);
        object_release(task);
    }
}

TEST(a_note_that_berth_cannot_have_written_is_refused)
{
    const struct {
        const char *uid, *location;
        bool valid;
    } cases[] = {
        {"0a-1b", NULL, true}, {"0a-1b", "/jobs/1?a=b c", true},  {"../0a", NULL, false},   {"0a 1b", NULL, false},
        {NULL, NULL, false},   {"0a-1b", "/1\r\nHost: b", false}, {"0a-1b", "jobs", false},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct attempt_note note = {"t", cases[i].uid, "sh", "ключ", cases[i].location, 2, 7, NOW};
        AUTO_JSON cJSON *json = attempt_note_encode(&note);
        assert_int_equal(attempt_note_decode(&note, json), cases[i].valid);
        assert_true(text_equal(note.key, "ключ") && note.attempt == 2 && note.epoch == 7 && note.started_at == NOW);
    }
}

TEST(only_retries_make_another_attempt)
{
    const struct {
        const char *spec;
        enum call_outcome outcome;
        bool instance_left;
        enum task_sequel sequel;
    } cases[] = {
        {CANCEL, CALL_SUCCEEDED, false, SEQUEL_SUCCEED},
        {"", CALL_FAILED, false, SEQUEL_FAIL},
        {"", CALL_LOST, true, SEQUEL_FAIL},
        {"", CALL_NOT_STARTED, false, SEQUEL_FAIL},
        {"", CALL_NOT_STARTED, true, SEQUEL_REQUEUE},
        {"\"retries\":1", CALL_LOST, true, SEQUEL_RETRY},
        {"\"retries\":1", CALL_TIMED_OUT, false, SEQUEL_RETRY},
        {"\"retries\":1," CANCEL, CALL_CANCELLED, false, SEQUEL_FAIL},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        const struct task *task = task_of(cases[i].spec, RUNNING);
        assert_int_equal(task_sequel(task, cases[i].outcome, cases[i].instance_left), cases[i].sequel);
        object_release(task);
    }
}

TEST(the_backoff_doubles_up_to_five_minutes)
{
    const duration expected[][2] = {{1, SECOND}, {2, 2 * SECOND}, {5, 16 * SECOND}, {1000, 5 * MINUTE}};
    for (size_t i = 0; i < ARRAY_LENGTH(expected); i++) {
        struct task task = {.status.attempts = (int)expected[i][0]};
        AUTO_JSON cJSON *status =
            task_status_ended(process, &task, &(struct attempt_outcome){.ended_at = NOW}, SEQUEL_RETRY);
        assert_in_range(json_time(json_at(status, "retryAt")) - NOW, expected[i][1], expected[i][1] * 11 / 10);
    }
}

TEST(writes_beyond_the_limit_are_deferred)
{
    struct write_throttle *throttle = write_throttle_new(process, NULL);
    int begun = 0;
    for (int i = 0; i < 20; i++)
        begun += write_throttle_begin(throttle, "one", "default/task") != NULL;
    assert_int_equal(begun, 16);
    assert_non_null(write_throttle_begin(throttle, "another", "default/task"));
    write_throttle_free(throttle);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(order_is_priority_then_turns_then_age),
        cmocka_unit_test(no_submitter_is_served_twice_while_another_waits),
        cmocka_unit_test(each_waiting_task_counts_toward_one_pool),
        cmocka_unit_test(steps_follow_from_the_task_and_the_attempt),
        cmocka_unit_test(an_outcome_counts_only_for_its_own_task_and_only_without_a_status),
        cmocka_unit_test(only_small_inputs_are_cached),
        cmocka_unit_test(a_note_that_berth_cannot_have_written_is_refused),
        cmocka_unit_test(only_retries_make_another_attempt),
        cmocka_unit_test(the_backoff_doubles_up_to_five_minutes),
        cmocka_unit_test(writes_beyond_the_limit_are_deferred),
    };
    process = virtual_process_new(1);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    virtual_process_free(process);
    return failed;
}
