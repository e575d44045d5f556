#include "unit.h"

#include "api/names.h"
#include "api/pod.h"
#include "base/text.h"
#include "controller/fleet/reliability.h"

#define INSTANCES 3

/* A pool whose instances take Tasks in turn, skipping those that rest. Returns the first that is condemned, or -1. */
static int run_pool(const int failures_in_100[INSTANCES], int tasks, unsigned seed)
{
    struct reliability records[INSTANCES] = {0};
    struct outcome_counts pool = {0};
    for (int task = 0; task < tasks; task++) {
        instant now = 1 + (instant)task * 100;
        struct reliability *reliability = &records[task % INSTANCES];
        if (now < reliability->rests_until)
            continue;
        if (rand_r(&seed) % 100 < failures_in_100[task % INSTANCES])
            reliability_note_failure(reliability, &pool, true, true, now);
        else
            reliability_note_success(reliability, &pool);
        if (reliability_condemns(reliability, &pool))
            return task % INSTANCES;
    }
    return -1;
}

TEST(only_an_instance_that_fails_where_others_succeed_is_condemned)
{
    for (unsigned seed = 1; seed <= 20; seed++) {
        assert_int_equal(run_pool((int[]){0, 100, 0}, 40, seed), 1);
        assert_int_equal(run_pool((int[]){20, 20, 100}, 2000, seed), 2);
        assert_int_equal(run_pool((int[]){100, 100, 100}, 1000, seed), -1);
        assert_int_equal(run_pool((int[]){5, 5, 5}, 1000, seed), -1);
    }
    /* Chance must sometimes look like a fault. A workload that fails half of the time costs under one pod in 10,000. */
    int condemned = 0;
    for (unsigned seed = 1; seed <= 100; seed++)
        condemned += run_pool((int[]){50, 50, 50}, 1000, seed) >= 0;
    assert_in_range(condemned, 0, 9);
}

TEST(an_outage_that_ends_condemns_nobody_and_retries_never_do)
{
    struct reliability first = {0};
    struct reliability second = {0};
    struct outcome_counts pool = {0};
    for (int i = 0; i < 50; i++)
        reliability_note_failure(&first, &pool, true, true, 1 + i * SECOND);
    for (int i = 0; i < 50; i++) {
        reliability_note_success(&second, &pool);
        reliability_note_success_elsewhere(&first);
    }
    assert_false(reliability_condemns(&first, &pool));

    reliability_note_success(&first, &pool);
    for (int i = 0; i < 50; i++) {
        reliability_note_failure(&first, &pool, false, true, MINUTE + i * SECOND);
        reliability_note_success(&second, &pool);
    }
    assert_false(reliability_condemns(&first, &pool));
    assert_int_equal(first.rests_until, 0);
}

/* `app` and `log` are the template's, `mesh` was injected, and `proxy` is a native sidecar. */
static const struct pod *pod_with(const char *policy, const char *app, const char *others)
{
    AUTO_FREE char *text = text_format(
        "{\"metadata\": {\"name\": \"p\", \"annotations\": {\"" ANNOTATION_CONTAINERS "\": \"app,log\"}},"
        " \"spec\": {\"restartPolicy\": \"%s\","
        "  \"containers\": [{\"name\": \"app\"}, {\"name\": \"log\"}, {\"name\": \"mesh\"}],"
        "  \"initContainers\": [{\"name\": \"setup\"}, {\"name\": \"proxy\", \"restartPolicy\": \"Always\"}]},"
        " \"status\": {\"containerStatuses\": [{\"name\": \"app\", %s}, {\"name\": \"mesh\", %s},"
        "  {\"name\": \"log\", \"containerID\": \"cri://0123456789abcdef\", \"state\": {\"running\": {}}}],"
        "  \"initContainerStatuses\": [{\"name\": \"proxy\", %s}]}}",
        policy, app, others, others);
    AUTO_JSON cJSON *json = json_parse(slice_of(text));
    return (const struct pod *)object_decode(&pod_type, json);
}

#define RUNS(id, count) "\"containerID\": \"cri://" id "\", \"restartCount\": " #count ", \"state\": {\"running\": {}}"
#define EXITED(code) "\"containerID\": \"cri://a\", \"state\": {\"terminated\": {\"exitCode\": " #code "}}"

TEST(the_app_is_the_templates_own_containers_and_their_ids_decide)
{
    static const struct pool pool = {.reuse = true};
    static const struct {
        const char *policy, *app, *others;
        enum app_change change;
        int ended;
    } rows[] = {
        {"Always", RUNS("a", 1), RUNS("z", 7), APP_UNCHANGED},  {"Never", RUNS("a", 1), EXITED(1), APP_UNCHANGED},
        {"Always", RUNS("b", 2), RUNS("x", 0), APP_RESTARTED},  {"Always", RUNS("b", 1), RUNS("x", 0), APP_RESTARTED},
        {"Always", EXITED(0), RUNS("x", 0), APP_STOPPED},       {"OnFailure", EXITED(1), RUNS("x", 0), APP_STOPPED},
        {"OnFailure", EXITED(0), RUNS("x", 0), APP_STOPPED, 1}, {"Never", EXITED(1), RUNS("x", 0), APP_STOPPED, 1},
    };
    const struct pod *first = pod_with("Always", RUNS("a", 1), RUNS("x", 0));
    AUTO_FREE char *record = app_record(first, &pool);
    assert_string_equal(record, "app=a,log=0123456789ab");
    for (size_t i = 0; i < ARRAY_LENGTH(rows); i++) {
        const struct pod *pod = pod_with(rows[i].policy, rows[i].app, rows[i].others);
        assert_int_equal(app_change_since(pod, record, first->restarts), rows[i].change);
        assert_int_equal(app_differs(first, pod, &pool), rows[i].change != APP_UNCHANGED);
        assert_int_equal(app_census(pod, &pool).ended, rows[i].ended);
        assert_int_equal(app_change_since(pod, NULL, first->restarts) == APP_UNCHANGED, pod->restarts == 1);
        assert_false(app_replaced_since(pod, record));
        object_release(pod);
    }
    char *names[] = {(char *)"proxy", NULL};
    AUTO_FREE char *chosen = app_record(first, &(struct pool){.app_containers = names});
    assert_string_equal(chosen, "proxy=x");
    assert_true(app_replaced_since(first, "proxy=w"));
    names[0] = (char *)"renamed";
    AUTO_FREE char *unknown = app_record(first, &(struct pool){.app_containers = names});
    assert_string_equal(unknown, record);
    object_release(first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_an_instance_that_fails_where_others_succeed_is_condemned),
        cmocka_unit_test(an_outage_that_ends_condemns_nobody_and_retries_never_do),
        cmocka_unit_test(the_app_is_the_templates_own_containers_and_their_ids_decide),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
