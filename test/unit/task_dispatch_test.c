/* Tasks from their creation to their exec, against a stub API server. Each Task's command ends with its name. */
#include "stub_cluster.h"

#include "controller/resource/resources.h"
#include "controller/task/tasks.h"
#include "controller/volume/volumes.h"

#define HANDLERS "'handlers': [{'name': 'run', 'allowArgs': true, 'exec': {'command': ['run'], 'direct': true}}]"
#define ONE_AT_A_TIME "'reuse': true, 'tasks': {" HANDLERS "}"
#define TWO_AT_A_TIME "'reuse': true, 'tasks': {'perInstance': 2, " HANDLERS "}"
#define IN_QUEUE "'reuse': true, 'scaling': {'maxInstances': 2}, 'tasks': {'queues': [{'name': 'q'}], " HANDLERS "}"

static struct handler_client *handlers;
static struct fleet *fleet;
static struct volumes *volumes;
static struct resources *resources;
static struct tasks *tasks;

static int set_up(UNUSED void **state)
{
    cluster_up();
    handlers = handler_client_new(&runtime);
    fleet = fleet_start(&runtime, 0);
    assert_true(fleet_restore(fleet));
    volumes = volumes_start(&runtime, fleet, NULL);
    resources = resources_start(&runtime, fleet, handlers, volumes);
    tasks = tasks_start(&runtime, fleet, handlers, resources_key_holds(resources));
    return 0;
}

static int tear_down(UNUSED void **state)
{
    writer_free(runtime.writer);
    tasks_stop(tasks);
    resources_stop(resources);
    volumes_stop(volumes);
    fleet_stop(fleet);
    handler_client_free(handlers);
    cluster_down();
    return 0;
}

static void submit(const char *name, const char *spec)
{
    stub_api_put(
        api, &task_type,
        "{'metadata': {'namespace': 'n', 'name': '%s', 'creationTimestamp': '%s'}, 'spec': {'args': ['%s'], %s}}", name,
        time_format_seconds(clock_wall(process)).text, name, spec);
    settle();
}

static const struct task_status *status_of(const char *name)
{
    return &((const struct task *)informer_get(runtime.caches.tasks, object_key("n", name).text))->status;
}

static int demand_of(const char *pool)
{
    return pool_state_figures(fleet_pool(fleet, object_key("n", pool).text))->demand[DEMAND_TASKS];
}

/* The name of the Task that has run longest on this pod, or "". */
static const char *running_on(const char *pod)
{
    const struct stub_exec *exec = stub_api_exec(api, pod);
    return exec ? exec->command + strlen("run ") : "";
}

static void finish_on(const char *pod, int exit_code)
{
    assert_non_null(stub_api_exec(api, pod));
    stub_api_exec_exit(stub_api_exec(api, pod), "", exit_code);
    settle();
}

/* Lets all Tasks succeed on one pod, and checks their order. */
static void expect_order(const char *pod, const char *expected)
{
    AUTO_BUFFER struct buffer order = {0};
    while (*running_on(pod)) {
        buffer_printf(&order, "%s%s", order.length ? " " : "", running_on(pod));
        finish_on(pod, 0);
    }
    assert_string_equal(buffer_slice(&order).data, expected);
}

TEST(higher_priorities_go_first)
{
    put_pool("p", "v1", ONE_AT_A_TIME);
    submit("low", "'pool': 'p', 'priority': -1");
    submit("first", "'pool': 'p'");
    submit("second", "'pool': 'p'");
    submit("high", "'pool': 'p', 'priority': 5");
    assert_int_equal(demand_of("p"), 4);
    put_ready_pod("p", "a");
    expect_order("a", "high first second low");
    assert_int_equal(status_of("low")->phase, TASK_SUCCEEDED);
    assert_int_equal(demand_of("p"), 0);
}

TEST(submitters_take_turns)
{
    put_pool("p", "v1", ONE_AT_A_TIME);
    submit("x1", "'pool': 'p', 'submitter': 'x'");
    submit("x2", "'pool': 'p', 'submitter': 'x'");
    submit("x3", "'pool': 'p', 'submitter': 'x'");
    submit("y1", "'pool': 'p', 'submitter': 'y'");
    submit("y2", "'pool': 'p', 'submitter': 'y'");
    put_ready_pod("p", "a");
    expect_order("a", "x1 y1 x2 y2 x3");
}

TEST(a_task_starts_only_in_a_slot_that_the_pod_records)
{
    put_pool("p", "v1", TWO_AT_A_TIME);
    put_ready_pod("p", "a");
    stub_api_put(api, &task_type,
                 "{'metadata': {'namespace': 'n', 'name': 't1'}, 'spec': {'pool': 'p', 'args': ['t1']}}");
    settle_only("/tasks");
    assert_int_equal(status_of("t1")->phase, TASK_QUEUED);
    settle_only("/pods");
    assert_int_equal(cached_pod("a")->ledger.task_slots, 1);
    assert_string_equal(running_on("a"), "");
    settle();
    assert_string_equal(running_on("a"), "t1");
}

TEST(slots_are_limited_and_given_back_when_they_go_unused)
{
    put_pool("p", "v1", TWO_AT_A_TIME);
    put_ready_pod("p", "a");
    submit("t1", "'pool': 'p'");
    submit("t2", "'pool': 'p'");
    submit("t3", "'pool': 'p'");
    assert_int_equal(cached_pod("a")->ledger.task_slots, 2);
    assert_int_equal(status_of("t2")->phase, TASK_RUNNING);
    assert_int_equal(status_of("t3")->phase, TASK_QUEUED);
    assert_int_equal(demand_of("p"), 1);
    expect_order("a", "t1 t2 t3");
    assert_int_equal(cached_pod("a")->ledger.task_slots, 2);
    pass_time(3 * SECOND);
    assert_int_equal(cached_pod("a")->ledger.task_slots, 0);
    assert_int_equal(cached_pod("a")->ledger.state, INSTANCE_IDLE);
}

TEST(without_reuse_an_instance_runs_one_task)
{
    put_pool("p", "v1", "'tasks': {" HANDLERS "}");
    put_ready_pod("p", "a");
    submit("t1", "'pool': 'p'");
    submit("t2", "'pool': 'p'");
    expect_order("a", "t1");
    assert_null(cached_pod("a"));
    put_ready_pod("p", "b");
    expect_order("b", "t2");
}

TEST(a_queues_tasks_count_toward_one_pool_each)
{
    submit("t1", "'queue': 'q'");
    assert_string_equal(status_of("t1")->reason, "UnknownQueue");
    put_pool("second", "v1", IN_QUEUE);
    put_pool("first", "v1", IN_QUEUE);
    submit("t2", "'queue': 'q'");
    submit("t3", "'queue': 'q'");
    assert_null(status_of("t1")->reason);
    assert_int_equal(demand_of("first"), 2);
    assert_int_equal(demand_of("second"), 1);

    stub_api_remove(api, &pool_type, "n/first");
    settle();
    assert_int_equal(demand_of("second"), 3);
    put_ready_pod("second", "a");
    expect_order("a", "t1 t2 t3");
}

TEST(a_task_with_a_key_wakes_it_and_waits_for_its_instance)
{
    put_pool("p", "v1", "'keys': {}, 'tasks': {" HANDLERS "}");
    put_ready_pod("p", "a");
    put_ready_pod("p", "b");
    put_ready_pod("p", "spare");
    submit("k1-first", "'pool': 'p', 'key': 'k1'");
    submit("k1-second", "'pool': 'p', 'key': 'k1'");
    submit("k2-first", "'pool': 'p', 'key': 'k2'");
    assert_string_equal(running_on("spare"), "");
    assert_int_equal(status_of("k1-first")->epoch, cached_pod("a")->ledger.claims[0].epoch);
    assert_int_equal(status_of("k1-second")->phase, TASK_QUEUED);
    expect_order("a", "k1-first k1-second");
    expect_order("b", "k2-first");
}

TEST(a_retry_waits_for_another_instance)
{
    put_pool("p", "v1", ONE_AT_A_TIME);
    put_ready_pod("p", "a");
    put_ready_pod("p", "b");
    submit("flaky", "'pool': 'p', 'retries': 1");
    submit("long", "'pool': 'p'");
    assert_string_equal(running_on("a"), "flaky");
    finish_on("a", 1);
    pass_time(3 * SECOND);
    assert_string_equal(running_on("a"), "");
    expect_order("b", "long flaky");
    assert_int_equal(status_of("flaky")->attempts, 2);
}

TEST(a_retry_goes_back_when_no_other_instance_comes_free)
{
    put_pool("p", "v1", ONE_AT_A_TIME);
    put_ready_pod("p", "a");
    put_ready_pod("p", "b");
    submit("flaky", "'pool': 'p', 'retries': 1");
    submit("long", "'pool': 'p'");
    finish_on("a", 1);
    pass_time(12 * SECOND);
    assert_string_equal(running_on("a"), "flaky");
}

TEST(an_attempt_is_lost_with_its_pod_and_the_next_task_goes_elsewhere)
{
    put_pool("p", "v1", ONE_AT_A_TIME);
    put_ready_pod("p", "a");
    submit("t1", "'pool': 'p'");
    submit("t2", "'pool': 'p'");
    stub_api_remove(api, &pod_type, "n/a");
    settle();
    assert_string_equal(status_of("t1")->reason, "OutcomeLost");
    put_ready_pod("p", "b");
    expect_order("b", "t2");
}

#define DISPATCH_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        DISPATCH_TEST(higher_priorities_go_first),
        DISPATCH_TEST(submitters_take_turns),
        DISPATCH_TEST(a_task_starts_only_in_a_slot_that_the_pod_records),
        DISPATCH_TEST(slots_are_limited_and_given_back_when_they_go_unused),
        DISPATCH_TEST(without_reuse_an_instance_runs_one_task),
        DISPATCH_TEST(a_queues_tasks_count_toward_one_pool_each),
        DISPATCH_TEST(a_task_with_a_key_wakes_it_and_waits_for_its_instance),
        DISPATCH_TEST(a_retry_waits_for_another_instance),
        DISPATCH_TEST(a_retry_goes_back_when_no_other_instance_comes_free),
        DISPATCH_TEST(an_attempt_is_lost_with_its_pod_and_the_next_task_goes_elsewhere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
