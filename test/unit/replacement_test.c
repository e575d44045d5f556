/* Gateways route by a Pod's label. So an instance that serves must stay until its replacement has that label. */
#include "stub_cluster.h"

#include "api/node.h"
#include "controller/pool/pools.h"

#define SERVING \
    "'port': 80, 'gateway': {'auth': {'mode': 'None'}}, 'networkPolicy': 'None', 'disruption': {}, " \
    "'scaling': {'minInstances': 1}"

static struct fleet *fleet;
static struct pools *pools;

static int set_up(UNUSED void **state)
{
    cluster_up();
    fleet = fleet_start(&runtime, 0);
    assert_true(fleet_restore(fleet));
    put_pool("p", "v1", SERVING);
    put_ready_pod("p", "old");
    pools = pools_start(&runtime, fleet);
    pass_time(SECOND);
    return 0;
}

static int tear_down(UNUSED void **state)
{
    writer_free(runtime.writer);
    pools_stop(pools);
    fleet_stop(fleet);
    cluster_down();
    return 0;
}

/* Makes the other pod ready, and leaves the write of its label unanswered. */
static void start_replacement(void)
{
    AUTO_FREE char *name = NULL;
    pass_time(SECOND);
    assert_int_equal(informer_count(runtime.caches.pods), 2);
    informer_for_each(pod, runtime.caches.pods, struct object) {
        if (!text_equal(pod->name, "old"))
            text_replace(&name, pod->name);
    }
    set_pod_ready(name, true);
    assert_non_null(stub_api_request(api, "PATCH", name));
}

static void expect_old_to_stay_until_the_label_is_written(void)
{
    settle_only("/pods/old");
    assert_non_null(cached_pod("old"));
    assert_true(pod_takes_requests(cached_pod("old")));
    settle();
}

static bool old_serves(void)
{
    return cached_pod("old") && pod_takes_requests(cached_pod("old"));
}

TEST(in_a_rollout)
{
    put_pool("p", "v2", SERVING);
    start_replacement();
    expect_old_to_stay_until_the_label_is_written();
    assert_false(old_serves());
}

TEST(on_a_cordoned_node)
{
    stub_api_patch(api, &pod_type, "n/old", "{'spec': {'nodeName': 'x'}}");
    stub_api_put(api, &node_type, "{'metadata': {'name': 'x'}, 'spec': {'unschedulable': true}}");
    start_replacement();
    expect_old_to_stay_until_the_label_is_written();
    assert_false(old_serves());
}

static void report_old_as_failing(void)
{
    stub_api_put(api, &report_type, "{'metadata': {'namespace': 'berth', 'name': 'g'}, 'spec': {'failing': ['old']}}");
}

TEST(when_a_gateway_reports_it_as_failing)
{
    put_pod("p", "new");
    start_replacement();
    report_old_as_failing();
    expect_old_to_stay_until_the_label_is_written();
    report_old_as_failing();
    settle();
    assert_false(old_serves());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(in_a_rollout, set_up, tear_down),
        cmocka_unit_test_setup_teardown(on_a_cordoned_node, set_up, tear_down),
        cmocka_unit_test_setup_teardown(when_a_gateway_reports_it_as_failing, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
