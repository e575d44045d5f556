/* The fleet on real informers, against a stub API server. */
#include "stub_cluster.h"

#include "controller/fleet/fleet.h"

#define KEYED "'reuse': true, 'keys': {'perInstance': 2}"
#define KEYED_GATEWAY KEYED ", 'port': 80, 'gateway': {'auth': {'mode': 'None'}, 'key': {'from': 'Path'}}"

static struct fleet *fleet;
static struct fleet_listener listener;
static struct buffer heard;

static struct pool_state *pool(void)
{
    return fleet_pool(fleet, "n/p");
}

static struct instance *instance(const char *name)
{
    return fleet_instance(fleet, name);
}

static struct binding *binding(const char *key)
{
    return fleet_binding(fleet, object_key("n", resource_name("p", key).text).text);
}

struct claim_count {
    const struct instance *instance;
    int claims;
};

static void count_claim(void *context, const char *key)
{
    struct claim_count *count = context;
    count->claims += binding_instance(fleet_binding(fleet, key)) == count->instance;
}

/* Compares what the pool has counted with what its instances and bindings say of themselves. */
static void check_counts(const struct pool_state *state)
{
    int counts[AGE_COUNT][PHASE_COUNT] = {0};
    int serving = 0;
    AUTO_FREE struct instance **all = pool_state_copy_instances(state);
    for (struct instance **each = all; *each; each++) {
        struct claim_count count = {*each};
        for (struct map_scan scan = {count_claim, &count}; fleet_scan_bindings(fleet, &scan);)
            ;
        int claims = count.claims;
        assert_ptr_equal(instance(instance_uid(*each)), *each);
        assert_true(instance_is_leaving(*each) ||
                    (instance_phase(*each) == PHASE_BUSY) == (claims + instance_wanted_slots(*each) > 0));
        counts[instance_age(*each)][instance_phase(*each)]++;
        serving += instance_is_ready(*each) && !instance_is_leaving(*each);
    }
    for (enum revision_age age = 0; age < AGE_COUNT; age++) {
        for (enum instance_phase phase = 0; phase < PHASE_COUNT; phase++)
            assert_int_equal(pool_state_count(state, age, phase), counts[age][phase]);
    }
    assert_int_equal(pool_state_set_size(state, SET_SERVING), serving);
    assert_true(!pool_state_pick(state) || instance_takes_work(pool_state_pick(state)) ||
                pool_state_count(state, AGE_OLD, PHASE_BUSY));
}

/* Every test runs with these, so each also checks that listeners see a consistent fleet. */
static void on_counts_changed(UNUSED void *context, struct pool_state *state)
{
    check_counts(state);
}

static void on_instance_changed(UNUSED void *context, struct instance *changed)
{
    buffer_printf(&heard, "changed:%s ", instance_uid(changed));
    if (instance_pool_state(changed))
        check_counts(instance_pool_state(changed));
}

static void on_instance_gone(UNUSED void *context, struct instance *gone, struct pool_state *former)
{
    buffer_printf(&heard, "gone:%s ", instance_uid(gone));
    assert_null(instance_pool_state(gone));
    if (former)
        check_counts(former);
}

static void on_binding_gone(UNUSED void *context, struct binding *gone)
{
    buffer_printf(&heard, "unbound:%s ", binding_status(gone).claim.key);
    assert_ptr_not_equal(fleet_binding(fleet, binding_resource_key(gone)), gone);
}

static void on_binding_drained(UNUSED void *context, struct binding *drained)
{
    buffer_printf(&heard, "drained:%s ", binding_status(drained).claim.key);
}

static void on_pool_gone(UNUSED void *context, struct pool_state *state)
{
    buffer_printf(&heard, "gone:%s ", pool_state_key(state));
}

static void begin_term(void)
{
    fleet = fleet_start(&runtime, 0);
    assert_true(fleet_restore(fleet));
    listener = (struct fleet_listener){.pool_counts_changed = on_counts_changed,
                                       .pool_gone = on_pool_gone,
                                       .instance_changed = on_instance_changed,
                                       .instance_gone = on_instance_gone,
                                       .binding_drained = on_binding_drained,
                                       .binding_gone = on_binding_gone};
    fleet_listen(fleet, &listener);
}

static void end_term(void)
{
    writer_free(runtime.writer);
    fleet_unlisten(&listener);
    fleet_stop(fleet);
}

static int set_up(UNUSED void **state)
{
    cluster_up();
    begin_term();
    return 0;
}

static int tear_down(UNUSED void **state)
{
    end_term();
    cluster_down();
    buffer_free(&heard);
    return 0;
}

static bool has_heard(const char *text)
{
    return strstr(buffer_slice(&heard).data, text) != NULL;
}

static const struct resource *put_resource(const char *key)
{
    stub_api_put(api, &resource_type,
                 "{'metadata': {'namespace': 'n', 'name': 'p.%s'}, 'spec': {'pool': 'p', 'key': '%s'}}", key, key);
    virtual_process_advance(process, 0);
    return informer_get(runtime.caches.resources, object_key("n", resource_name("p", key).text).text);
}

/* Returns the name of the pod that was picked. */
static const char *claim(const char *key)
{
    const struct resource *resource = put_resource(key);
    struct instance *picked = pool_state_pick(pool());
    assert_non_null(picked);
    fleet_claim(fleet, picked, resource);
    return instance_uid(picked);
}

TEST(keys_fill_the_fullest_instance_and_then_the_oldest)
{
    put_pool("p", "v1", KEYED);
    put_pod("p", "unready");
    put_ready_pod("p", "a");
    put_ready_pod("p", "b");
    assert_string_equal(claim("k1"), "a");
    assert_int_equal(pool_state_figures(pool())->room, 1);
    assert_string_equal(claim("k2"), "a");
    assert_string_equal(claim("k3"), "b");
    assert_string_equal(claim("k4"), "b");
    assert_null(pool_state_pick(pool()));
    assert_int_equal(pool_state_total(pool(), PHASE_STARTING), 1);
    assert_int_equal(pool_state_total(pool(), PHASE_BUSY), 2);
    assert_int_equal(pool_state_figures(pool())->taken, 2);

    settle();
    binding_release(binding("k3"));
    settle();
    assert_ptr_equal(pool_state_pick(pool()), instance("b"));
}

TEST(a_claim_counts_only_once_the_pod_shows_it)
{
    put_pool("p", "v1", KEYED);
    put_ready_pod("p", "a");
    claim("k1");
    virtual_process_advance(process, 0);
    assert_false(binding_status(binding("k1")).recorded);
    settle();
    assert_true(binding_status(binding("k1")).recorded);
    assert_int_equal(cached_pod("a")->ledger.state, INSTANCE_BUSY);
    assert_int_equal(cached_pod("a")->ledger.claims[0].epoch, binding_status(binding("k1")).claim.epoch);

    binding_release(binding("k1"));
    virtual_process_advance(process, 0);
    assert_non_null(binding("k1"));
    settle();
    assert_null(binding("k1"));
    assert_true(has_heard("unbound:k1"));
    assert_int_equal(instance_phase(instance("a")), PHASE_FREE);
}

TEST(a_refused_claim_is_given_up_and_its_instance_rests)
{
    put_pool("p", "v1", "'keys': {}");
    put_ready_pod("p", "a");
    claim("k1");
    virtual_process_advance(process, 0);
    stub_api_answer(stub_api_request(api, "PATCH", "/pods/a"), 403, "{'message': 'denied'}");
    virtual_process_advance(process, 500);
    assert_null(binding("k1"));
    assert_null(pool_state_pick(pool()));
    assert_ptr_equal(pool_state_first_in(pool(), SET_TROUBLED), instance("a"));
    /* The claim never reached the Pod, so the instance is not spent. */
    pass_time(2 * SECOND);
    assert_ptr_equal(pool_state_pick(pool()), instance("a"));
}

TEST(without_reuse_an_instance_goes_with_its_key)
{
    put_pool("p", "v1", "'keys': {}");
    put_ready_pod("p", "a");
    claim("k1");
    settle();
    binding_release(binding("k1"));
    settle();
    assert_null(cached_pod("a"));
    assert_null(instance("a"));
    assert_int_equal(pool_state_instance_count(pool()), 0);
}

TEST(a_new_term_finds_the_claims_and_issues_higher_epochs)
{
    put_pool("p", "v1", KEYED);
    put_ready_pod("p", "a");
    claim("k1");
    settle();
    int64_t epoch = binding_status(binding("k1")).claim.epoch;
    end_term();
    runtime.writer = writer_new();
    begin_term();
    assert_true(binding_status(binding("k1")).recorded);
    assert_true(binding_status(binding("k1")).touched);
    claim("k2");
    assert_true(binding_status(binding("k2")).claim.epoch > epoch);
}

static void put_bound_resource(int number)
{
    stub_api_put(api, &resource_type,
                 "{'metadata': {'namespace': 'n', 'name': 'p.m%d'}, 'spec': {'pool': 'p', 'key': 'm%d'}, "
                 "'status': {'phase': 'Ready', 'instance': 'b', 'instanceUID': 'b', 'epoch': 7}}",
                 number, number);
}

/* Leaves a new fleet that has taken one step of several. */
static void begin_large_term(int keys)
{
    put_pool("p", "v1", KEYED);
    put_ready_pod("p", "a");
    claim("k1");
    put_ready_pod("p", "b");
    end_term();
    runtime.writer = writer_new();
    for (int i = 0; i < keys; i++)
        put_bound_resource(i);
    virtual_process_advance(process, 0);
    fleet = fleet_start(&runtime, 0);
    assert_false(fleet_restore(fleet));
}

TEST(a_fleet_that_is_restored_in_steps_misses_nothing_that_changes_meanwhile)
{
    begin_large_term(4000);
    /* These make the cache's table grow under the scan. */
    for (int i = 4000; i < 4200; i++)
        put_resource(log_number(i).text);
    put_pool("q", "v1", KEYED);
    put_pod("q", "c");
    stub_api_remove(api, &pod_type, "n/a");
    do {
        virtual_process_advance(process, 100);
        assert_int_equal(stub_api_request_count(api, NULL, "/pods"), 0);
    } while (!fleet_restore(fleet));
    for (int i = 0; i < 4000; i++) {
        AUTO_FREE char *key = text_format("m%d", i);
        assert_ptr_equal(binding_instance(binding(key)), instance("b"));
        assert_null(binding_twin(binding(key)));
    }
    assert_true(instance_is_missing(instance("a")));
    assert_ptr_equal(binding_instance(binding("k1")), instance("a"));
    assert_ptr_equal(instance_pool_state(instance("c")), fleet_pool(fleet, "n/q"));
}

TEST(a_term_can_end_before_its_fleet_is_whole)
{
    begin_large_term(2100);
    put_pod("p", "c");
    end_term();
    runtime.writer = writer_new();
    for (fleet = fleet_start(&runtime, 0); !fleet_restore(fleet);)
        ;
    assert_non_null(instance("c"));
}

static void put_report(const char *bindings)
{
    stub_api_put(api, &report_type,
                 "{'metadata': {'namespace': 'berth', 'name': 'g'}, 'spec': {'podVersion': '%s', 'bindings': [%s]}}",
                 informer_version(runtime.caches.pods), bindings);
    settle();
}

TEST(a_drain_waits_for_gateways_keys_and_pins)
{
    put_pool("p", "v1", KEYED_GATEWAY);
    put_ready_pod("p", "a");
    claim("k1");
    put_report("");
    instance_pin(instance("a"));
    instance_drain(instance("a"));
    assert_null(pool_state_pick(pool()));
    pass_time(SECOND);
    assert_int_equal(cached_pod("a")->ledger.state, INSTANCE_DRAINING);
    /* The gateway has not seen the label yet. Then it has, and still has a request open. */
    assert_true(fleet_binding_in_use(fleet, binding("k1")));
    AUTO_FREE char *open =
        text_format("{'uid': 'a', 'epoch': %s}", log_number(binding_status(binding("k1")).claim.epoch).text);
    put_report(open);
    assert_true(fleet_binding_in_use(fleet, binding("k1")));
    assert_false(has_heard("drained:k1"));
    put_report("");
    assert_false(fleet_binding_in_use(fleet, binding("k1")));
    assert_true(has_heard("drained:k1"));

    binding_close(binding("k1"));
    settle();
    assert_non_null(cached_pod("a"));
    instance_unpin(instance("a"));
    settle();
    assert_null(instance("a"));
}

TEST(old_instances_take_work_until_the_new_revision_is_proven)
{
    put_pool("p", "v1", KEYED);
    put_ready_pod("p", "old");
    claim("k1");
    put_pool("p", "v2", KEYED);
    put_pod("p", "new");
    settle();
    assert_int_equal(pool_state_count(pool(), AGE_OLD, PHASE_BUSY), 1);
    assert_ptr_equal(pool_state_pick(pool()), instance("old"));

    set_pod_ready("new", true);
    assert_true(pool_state_is_proven(pool()));
    assert_int_equal(pool_state_figures(pool())->closed_room, 1);
    assert_string_equal(claim("k2"), "new");
    assert_string_equal(claim("k3"), "new");
    assert_null(pool_state_pick(pool()));
    pool_state_set_overflowing(pool(), true);
    assert_ptr_equal(pool_state_pick(pool()), instance("old"));
}

TEST(an_unsettled_key_is_parked_and_can_have_its_place_again)
{
    put_pool("p", "v1", KEYED);
    put_ready_pod("p", "a");
    claim("k1");
    claim("k2");
    settle();
    binding_unsettle(binding("k1"));
    binding_close(binding("k1"));
    settle();
    struct binding_status parked = binding_status(binding("k1"));
    assert_true(parked.parked && cached_pod("a")->ledger.claims[0].unsettled);

    binding_revive(binding("k1"), put_resource("k1"));
    settle();
    struct binding_status revived = binding_status(binding("k1"));
    assert_true(revived.recorded && !revived.parked && revived.claim.epoch > parked.claim.epoch);
    assert_int_equal(cached_pod("a")->ledger.claim_count, 2);
}

static void run_app(const char *pod, const char *container, int restarts)
{
    stub_api_patch(api, &pod_type, object_key("n", pod).text,
                   "{'status': {'containerStatuses': [{'name': 'app', 'containerID': 'c://%s', 'restartCount': %d, "
                   "'state': {'running': {}}}]}}",
                   container, restarts);
    settle();
}

TEST(a_construct_that_went_unanswered_across_a_restart_may_run_in_the_new_process)
{
    put_pool("p", "v1", KEYED);
    put_ready_pod("p", "a");
    run_app("a", "first", 0);
    claim("k1");
    claim("k2");
    settle();
    run_app("a", "second", 1);
    binding_unsettle(binding("k1"));
    binding_close(binding("k1"));
    settle();
    assert_non_null(binding("k1"));
    assert_true(binding_status(binding("k1")).parked);
}

TEST(a_key_whose_exec_construct_the_last_leader_began_stays_with_its_app)
{
    put_pool("p", "v1", "'reuse': true, 'keys': {'perInstance': 2, 'construct': {'exec': {'command': ['build']}}}");
    put_ready_pod("p", "a");
    claim("k1");
    claim("k2");
    settle();
    stub_api_patch(api, &resource_type, "n/p.k1",
                   "{'status': {'phase': 'Constructing', 'instance': 'a', 'instanceUID': 'a'}}");
    settle();
    end_term();
    runtime.writer = writer_new();
    begin_term();
    binding_close(binding("k1"));
    binding_close(binding("k2"));
    assert_true(binding_status(binding("k1")).parked);
    assert_true(binding_status(binding("k2")).released);
}

static void fail_pod(const char *name)
{
    put_pod("p", name);
    stub_api_patch(api, &pod_type, object_key("n", name).text, "{'status': {'phase': 'Failed', 'reason': 'Evicted'}}");
    settle();
}

TEST(failed_starts_back_off_and_are_forgotten)
{
    put_pool("p", "v1", KEYED);
    const struct start_failures *starts = pool_state_start_failures(pool(), AGE_CURRENT);
    fail_pod("a");
    assert_int_equal(starts->retry_at, clock_monotonic(process));
    fail_pod("b");
    assert_int_equal(starts->count, 2);
    assert_int_equal(starts->retry_at, clock_monotonic(process) + SECOND);
    assert_string_equal(starts->cause->reason, "Evicted");
    pass_time(30 * SECOND);
    assert_int_equal(starts->count, 2);
    pass_time(2 * SECOND);
    assert_int_equal(starts->count, 0);

    fail_pod("c");
    assert_int_equal(starts->count, 1);
    put_pool("p", "v2", KEYED);
    assert_int_equal(starts->count, 0);
}

TEST(listeners_never_run_inside_a_call_into_the_fleet)
{
    put_pool("p", "v1", "'reuse': true, 'tasks': {'perInstance': 2, 'handlers': [{'exec': {'command': ['x']}}]}");
    put_ready_pod("p", "a");
    buffer_free(&heard);
    instance_set_slots(instance("a"), 1);
    instance_set_slots(instance("a"), 2);
    instance_discard(instance("a"));
    assert_int_equal(heard.length, 0);
    virtual_process_advance(process, 0);
    assert_string_equal(heard.data, "changed:a ");
}

TEST(bindings_go_before_their_instance_and_instances_before_their_pool)
{
    put_pool("p", "v1", KEYED);
    put_ready_pod("p", "a");
    claim("k1");
    settle();
    stub_api_remove(api, &pool_type, "n/p");
    stub_api_remove(api, &pod_type, "n/a");
    virtual_process_advance(process, 0);
    /* The Pod may only have lost its label, so the key stays bound until a GET has failed. */
    assert_null(pool());
    assert_true(instance_is_missing(binding_instance(binding("k1"))));
    buffer_free(&heard);
    settle();
    assert_string_equal(heard.data, "unbound:k1 gone:a gone:n/p ");
}

TEST(a_pod_that_loses_its_owner_leaves_its_pool_and_keeps_its_keys)
{
    put_pool("p", "v1", KEYED);
    put_ready_pod("p", "a");
    claim("k1");
    settle();
    stub_api_patch(api, &pod_type, "n/a", "{'metadata': {'ownerReferences': null}}");
    settle();
    assert_true(has_heard("gone:a"));
    assert_int_equal(pool_state_instance_count(pool()), 0);
    assert_int_equal(pool_state_figures(pool())->room, 0);
    assert_ptr_equal(binding_instance(binding("k1")), instance("a"));
}

TEST(a_pod_that_loses_its_label_gets_it_back_and_keeps_its_keys)
{
    put_pool("p", "v1", KEYED);
    put_ready_pod("p", "a");
    claim("k1");
    settle();
    stub_api_patch(api, &pod_type, "n/a", "{'metadata': {'labels': {'" LABEL_POOL "': null}}}");
    virtual_process_advance(process, 0);
    assert_true(instance_is_missing(instance("a")));
    assert_null(pool_state_pick(pool()));
    settle();
    assert_non_null(cached_pod("a"));
    assert_false(has_heard("unbound:k1"));
    assert_true(binding_status(binding("k1")).recorded);
    assert_ptr_equal(pool_state_pick(pool()), instance("a"));
}

#define FLEET_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        FLEET_TEST(keys_fill_the_fullest_instance_and_then_the_oldest),
        FLEET_TEST(a_claim_counts_only_once_the_pod_shows_it),
        FLEET_TEST(a_refused_claim_is_given_up_and_its_instance_rests),
        FLEET_TEST(without_reuse_an_instance_goes_with_its_key),
        FLEET_TEST(a_new_term_finds_the_claims_and_issues_higher_epochs),
        FLEET_TEST(a_fleet_that_is_restored_in_steps_misses_nothing_that_changes_meanwhile),
        FLEET_TEST(a_term_can_end_before_its_fleet_is_whole),
        FLEET_TEST(a_drain_waits_for_gateways_keys_and_pins),
        FLEET_TEST(old_instances_take_work_until_the_new_revision_is_proven),
        FLEET_TEST(an_unsettled_key_is_parked_and_can_have_its_place_again),
        FLEET_TEST(a_construct_that_went_unanswered_across_a_restart_may_run_in_the_new_process),
        FLEET_TEST(a_key_whose_exec_construct_the_last_leader_began_stays_with_its_app),
        FLEET_TEST(failed_starts_back_off_and_are_forgotten),
        FLEET_TEST(listeners_never_run_inside_a_call_into_the_fleet),
        FLEET_TEST(bindings_go_before_their_instance_and_instances_before_their_pool),
        FLEET_TEST(a_pod_that_loses_its_owner_leaves_its_pool_and_keeps_its_keys),
        FLEET_TEST(a_pod_that_loses_its_label_gets_it_back_and_keeps_its_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
