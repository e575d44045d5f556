#include "unit.h"

#include "base/text.h"
#include "controller/cycle/decide.h"
#include "controller/cycle/script.h"

#define NOW ((instant)1000000)

static const struct cycle_job *job_of(const char *spec, const char *status)
{
    AUTO_FREE char *text =
        text_format("{\"metadata\":{\"name\":\"j\"},\"spec\":{\"pool\":\"p\",\"delay\":\"1s\"%s%s},\"status\":{%s}}",
                    *spec ? "," : "", spec, status);
    AUTO_JSON cJSON *json = json_parse(slice_of(text));
    assert_non_null(json);
    return (const struct cycle_job *)object_decode(&cycle_type, json);
}

static instant at(const char *time)
{
    instant wall = 0;
    assert_true(time_parse(time, &wall));
    return wall;
}

static void end_cycle(struct tally *tally, const char *time, const char *reason)
{
    tally_add(tally, (struct cycle_record){.serial = (int64_t)tally->added + 1,
                                           .started_at = at(time) - 5,
                                           .length = 5,
                                           .reason = reason,
                                           .calls = 3});
}

static void assert_day(const struct tally *tally, const char *which, const char *date, int succeeded, int failed)
{
    AUTO_JSON cJSON *status = cJSON_CreateObject();
    tally_encode(tally, status);
    assert_string_equal(json_string(json_at(status, which, "date"), ""), date);
    assert_int_equal(json_int(json_at(status, which, "succeeded"), -1), succeeded);
    assert_int_equal(json_int(json_at(status, which, "failed"), -1), failed);
    assert_int_equal(json_int(json_at(status, which, "total"), -1), succeeded + failed);
    assert_int_equal(json_int(json_at(status, which, "calls"), -1), 3 * (succeeded + failed));
}

TEST(counters_move_at_midnight_by_full_date)
{
    struct tally tally;
    tally_init(&tally, &(struct cycle_status){0});
    end_cycle(&tally, "2026-12-31T10:00:00Z", "TimedOut");
    end_cycle(&tally, "2026-12-31T23:59:59.999Z", NULL);
    assert_day(&tally, "today", "2026-12-31", 1, 1);
    assert_day(&tally, "yesterday", "2026-12-30", 0, 0);

    end_cycle(&tally, "2027-01-01T00:00:00Z", NULL);
    assert_day(&tally, "today", "2027-01-01", 1, 0);
    assert_day(&tally, "yesterday", "2026-12-31", 1, 1);

    tally_roll(&tally, at("2026-12-31T23:59:58Z"));
    assert_day(&tally, "today", "2027-01-01", 1, 0);

    end_cycle(&tally, "2027-01-03T00:00:01Z", NULL);
    assert_day(&tally, "today", "2027-01-03", 1, 0);
    assert_day(&tally, "yesterday", "2027-01-02", 0, 0);

    tally_roll(&tally, at("2027-02-03T00:00:01Z"));
    assert_day(&tally, "today", "2027-02-03", 0, 0);
    assert_day(&tally, "yesterday", "2027-02-02", 0, 0);
    tally_destroy(&tally);
}

TEST(a_new_leader_goes_on_from_the_report)
{
    struct tally first;
    struct tally second;
    tally_init(&first, &(struct cycle_status){0});
    for (int i = 0; i < 13; i++)
        end_cycle(&first, "2027-01-01T12:00:00Z", NULL);
    AUTO_JSON cJSON *reported = object_new_json(&cycle_type, "n", "j");
    tally_encode(&first, json_member(reported, "status"));
    AUTO_FREE char *text = json_print(reported);
    AUTO_JSON cJSON *stored = json_parse(slice_of(text));
    const struct cycle_job *job = (const struct cycle_job *)object_decode(&cycle_type, stored);

    tally_init(&second, &job->status);
    assert_int_equal(second.last_end, at("2027-01-01T12:00:00Z"));
    tally_add(&second, (struct cycle_record){
                           .serial = 100, .started_at = at("2027-01-02T00:00:00Z"), .reason = "X", .calls = 3});
    assert_day(&second, "yesterday", "2027-01-01", 13, 0);
    assert_day(&second, "today", "2027-01-02", 0, 1);
    AUTO_JSON cJSON *status = cJSON_CreateObject();
    AUTO_BUFFER struct buffer serials = {0};
    tally_encode(&second, status);
    json_for_each(record, json_at(status, "history"))
        buffer_printf(&serials, "%d ", json_int(json_at(record, "serial"), 0));
    assert_string_equal(serials.data, "100 13 12 11 10 9 8 7 6 5 ");
    assert_int_equal(json_time(json_at(status, "lastSuccessTime")), at("2027-01-01T12:00:00Z"));
    tally_destroy(&first);
    tally_destroy(&second);
    object_release(job);
}

#define CONDITION(holds, reason, message) \
    "\"conditions\":[{\"type\":\"Running\",\"status\":\"" holds "\",\"reason\":\"" reason "\",\"message\":\"" message \
    "\"}]"
#define PERMITTED "\"reservedSerial\":60,\"callTimeout\":\"5s\"," CONDITION("True", "Running", "")
#define SUSPEND "\"suspend\":true"

TEST(plans_follow_from_the_job_and_its_status)
{
    const struct cause no_worker = {"NoWorker", "none"};
    const struct {
        const char *spec, *status;
        struct cycle_view view;
        const char *does, *reason;
        struct permit permit;
        instant next_cycle_at;
    } cases[] = {
        /* Nothing starts before the status reserves its serial and names its timeout. */
        {"", "", {0}, "report", "Running", {60, 5000}, NEVER},
        {"", PERMITTED, {0}, "start", "Running", {60, 5000}, NEVER},
        {"", PERMITTED, {.serial = 60}, "report", "Running", {120, 5000}, NEVER},
        {"", PERMITTED, {.call_timeout = 9000}, "report", "Running", {60, 9000}, NEVER},
        {"", PERMITTED, {.writing = &(struct permit){0, 0}}, "", "Running", {60, 5000}, NEVER},
        {"", PERMITTED, {.writing = &(struct permit){70, 5000}}, "start", "Running", {60, 5000}, NEVER},
        {"", "", {.write_allowed_at = NOW + 1}, "", "Running", {60, 5000}, NEVER},
        /* No overlap and no catching up. */
        {"", PERMITTED, {.ended_at = NOW - 999}, "", "Running", {60, 5000}, NOW + 1},
        {"", PERMITTED, {.ended_at = NOW - 900000}, "start", "Running", {60, 5000}, NEVER},
        {"", PERMITTED, {.ended_at = NOW - 900000, .running = true}, "", "Running", {60, 5000}, NEVER},
        {"",
         PERMITTED,
         {.running = true, .call_timeout = 10, .report_at = NOW},
         "report",
         "Running",
         {60, 5000},
         NEVER},
        {SUSPEND, PERMITTED, {.running = true}, "stop", "Running", {60, 5000}, NEVER},
        {SUSPEND, PERMITTED, {.serial = 7}, "report", "Suspended", {7, 0}, NEVER},
        {SUSPEND, CONDITION("False", "Suspended", "spec.suspend is set"), {0}, "", "Suspended", {0, 0}, NEVER},
        {SUSPEND,
         CONDITION("False", "Suspended", "spec.suspend is set"),
         {.unreported = true},
         "report",
         "Suspended",
         {0, 0},
         NEVER},
        {"", PERMITTED, {.obstacle = &no_worker}, "report", "NoWorker", {0, 0}, NEVER},
        {"", CONDITION("False", "NoWorker", "none"), {.obstacle = &no_worker}, "", "NoWorker", {0, 0}, NEVER},
        {"", PERMITTED, {.ending = true, .running = true}, "", "Running", {60, 5000}, NEVER},
        {"", PERMITTED, {.ending = true, .serial = 7}, "report", "ControllerStopped", {7, 0}, NEVER},
        /* A leader that waits passes the duty to wait on. */
        {"", PERMITTED, {.serial = 60, .waits_until = NOW + 9}, "report", "LeaseLost", {60, 5000}, NOW + 9},
        {"",
         PERMITTED,
         {.serial = 60, .waits_until = NOW + 9, .ending = true},
         "report",
         "ControllerStopped",
         {60, 5000},
         NOW + 9},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct cycle_view view = cases[i].view;
        view.job = job_of(cases[i].spec, cases[i].status);
        view.call_timeout = view.call_timeout ? view.call_timeout : 5000;
        view.report_at = view.report_at ? view.report_at : NEVER;
        struct cycle_plan plan = cycle_decide(&view, NOW);
        AUTO_FREE char *does =
            text_format("%s%s%s", plan.start ? "start" : "", plan.stop ? "stop" : "", plan.report ? "report" : "");
        object_release(view.job);
        if (!text_equal(does, cases[i].does) || !text_equal(plan.running.reason, cases[i].reason) ||
            plan.permit.serial != cases[i].permit.serial || plan.permit.call_timeout != cases[i].permit.call_timeout ||
            plan.next_cycle_at != cases[i].next_cycle_at)
            fail_msg("case %zu: '%s', %s", i, does, plan.running.reason);
    }
}

/* Plays a cycle. Each call of the step `failing` fails, map gives `mapped`, and the others give `said`. */
static char *play(const char *spec, const char *failing, const char *mapped, const char *said)
{
    const struct cycle_job *job = job_of(spec, "");
    struct script script;
    struct buffer story = {0};
    for (script_begin(&script, job, 2); script.step < STEP_COUNT; script_advance(&script)) {
        for (size_t i = script.call_count; i--;) {
            struct call_request request = {0};
            script_prepare(&script, i, &request);
            AUTO_JSON cJSON *told = request.payload_is_json ? json_parse(request.payload) : NULL;
            buffer_printf(&story, "%s(%s", request.facts.step, request.payload_is_json ? "" : request.payload.data);
            json_for_each(outcome, told)
                buffer_printf(
                    &story, "%s%s", json_is_true(json_at(outcome, "success")) ? "+" : "-",
                    json_string(json_at(outcome, "shard") ? json_at(outcome, "result") : json_at(outcome, "step"), ""));
            buffer_append_text(&story, ") ");
            struct output output = {.limit = request.output_limit ? request.output_limit : CALL_DEFAULT_OUTPUT_LIMIT};
            output_append(&output, script.step == STEP_MAP ? slice_of(mapped)
                                   : said                  ? slice_of(said)
                                                           : request.payload);
            struct call_result result = {.outcome =
                                             text_equal(failing, request.facts.step) ? CALL_FAILED : CALL_SUCCEEDED,
                                         .message = "no",
                                         .output = &output,
                                         .errors = &(struct output){0}};
            script_note(&script, i, "pod", &result, NULL);
            output_clear(&output);
        }
    }
    assert_int_equal(script_calls_to_do(&script), 0);
    buffer_append_text(&story, script.record.reason ? script.record.reason : "ok");
    script_destroy(&script);
    object_release(job);
    return buffer_take(&story);
}

#define HOOKS "\"pre\":{},\"post\":{},\"payload\":\"p\""
#define MAP_REDUCE "\"mode\":\"MapReduce\"," HOOKS

TEST(steps_run_in_order_and_post_hears_of_all)
{
    const char *const cases[][4] = {
        {"", NULL, NULL, "run() ok"},
        {HOOKS, NULL, NULL, "pre(p) run(p) post(+pre+run) ok"},
        {HOOKS, "pre", NULL, "pre(p) post(-pre) HandlerFailed"},
        {HOOKS, "run", NULL, "pre(p) run(p) post(+pre-run) HandlerFailed"},
        {HOOKS, "post", NULL, "pre(p) run(p) post(+pre+run) HandlerFailed"},
        {"\"mode\":\"Broadcast\"", NULL, NULL, "run() run() ok"},
        {"\"mode\":\"Sharding\",\"payload\":\"p\",\"shards\":[{\"payload\":\"a\"},{},{\"payload\":\"\"}]", NULL, NULL,
         "run() run(p) run(a) ok"},
        {MAP_REDUCE, NULL, "[\"a\",\"b\"]", "pre(p) map(p) run(b) run(a) reduce(+a+b) post(+pre+map+a+b+reduce) ok"},
        {MAP_REDUCE, "run", "[\"a\"]", "pre(p) map(p) run(a) reduce(-a) post(+pre+map-a+reduce) HandlerFailed"},
        {MAP_REDUCE, NULL, " [] ", "pre(p) map(p) reduce() post(+pre+map+reduce) ok"},
        {MAP_REDUCE, "map", "[\"a\"]", "pre(p) map(p) post(+pre-map) HandlerFailed"},
        {MAP_REDUCE, NULL, "[1]", "pre(p) map(p) post(+pre-map) BadMapAnswer"},
        {MAP_REDUCE, NULL, "{}", "pre(p) map(p) post(+pre-map) BadMapAnswer"},
        {MAP_REDUCE, NULL, "[\"a\"] x", "pre(p) map(p) post(+pre-map) BadMapAnswer"},
        {MAP_REDUCE, NULL, "[\"\xff\"]", "pre(p) map(p) post(+pre-map) BadMapAnswer"},
        {MAP_REDUCE, NULL, "", "pre(p) map(p) post(+pre-map) BadMapAnswer"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_FREE char *story = play(cases[i][0], cases[i][1], cases[i][2], NULL);
        assert_string_equal(story, cases[i][3]);
    }
}

TEST(items_and_outcomes_have_limits)
{
    char long_result[16001] = {0};
    memset(long_result, 'x', sizeof long_result - 1);
    const struct {
        int items;
        const char *said, *end;
    } cases[] = {{10000, "", ") ok"}, {10001, "", "map() BadMapAnswer"}, {600, long_result, "run() OutcomesTooLarge"}};
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        AUTO_BUFFER struct buffer mapped = {0};
        for (int item = 0; item < cases[i].items; item++)
            buffer_append_text(&mapped, item ? ",\"\"" : "[\"\"");
        buffer_append_text(&mapped, "]");
        AUTO_FREE char *story = play("\"mode\":\"MapReduce\"", NULL, mapped.data, cases[i].said);
        assert_string_equal(story + strlen(story) - strlen(cases[i].end), cases[i].end);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counters_move_at_midnight_by_full_date),
        cmocka_unit_test(a_new_leader_goes_on_from_the_report),
        cmocka_unit_test(plans_follow_from_the_job_and_its_status),
        cmocka_unit_test(steps_run_in_order_and_post_hears_of_all),
        cmocka_unit_test(items_and_outcomes_have_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
