#include "gateway/routing/key_decide.h"
#include "test/unit/unit.h"

/* The key's activity was recorded at this time. It closes a minute later, and the margin is five seconds. */
#define T (1000 * SECOND)

static char alice[] = "alice", uid[] = "uid", ip[] = "10.0.0.1";
static struct pool pool;
static struct pod pod;
static struct resource resource;
static struct refusal refusal;

static int reset(UNUSED void **state)
{
    pool = (struct pool){.keys = {.present = true, .create_on_request = true, .idle_timeout = MINUTE}};
    pod = (struct pod){.object.uid = uid, .ip = ip};
    resource =
        (struct resource){.key = alice, .last_active = T, .status = {.phase = RESOURCE_READY, .instance_uid = uid}};
    return 0;
}

static struct key_view request_at(instant now)
{
    return (struct key_view){alice, &pool, &resource, &pod, now, .active_at = now, .waiting = true};
}

static struct key_view quiet_at(instant now, instant active_at)
{
    return (struct key_view){alice, &pool, &resource, &pod, now, .active_at = active_at};
}

#define expect(view, ...) \
    do { \
        const struct key_view seen = view; \
        const struct key_step step = key_decide(&seen, &refusal); \
        const struct key_step wanted = {__VA_ARGS__}; \
        assert_int_equal(step.verdict, wanted.verdict); \
        assert_int_equal(step.action, wanted.action); \
        assert_int_equal(step.renew_to, wanted.renew_to); \
        assert_int_equal(step.decide_again_at, wanted.decide_again_at ? wanted.decide_again_at : NEVER); \
    } while (0)

TEST(a_request_renews_from_half_time_and_waits_within_the_margin)
{
    expect(request_at(T), KEY_FORWARD, .decide_again_at = T + 30000);
    expect(request_at(T + 29999), KEY_FORWARD, .decide_again_at = T + 30000);
    expect(request_at(T + 30000), KEY_FORWARD, KEY_RENEW, T + 30000);
    expect(request_at(T + 54999), KEY_FORWARD, KEY_RENEW, T + 54999);
    expect(request_at(T + 55000), KEY_HOLD, KEY_RENEW, T + 55000);
    expect(request_at(T + HOUR), KEY_HOLD, KEY_RENEW, T + HOUR);
    resource.idle_timeout = 2 * SECOND;
    expect(request_at(T + 1499), KEY_FORWARD, KEY_RENEW, T + 1499);
    expect(request_at(T + 1500), KEY_HOLD, KEY_RENEW, T + 1500);
}

static struct key_view batching_at(instant now, struct activity batched)
{
    struct key_view view = request_at(now);
    static struct claim claim = {"alice"};
    pod.ledger = (struct ledger){&claim, 1};
    view.batching = true;
    view.batched = batched;
    return view;
}

TEST(a_batch_counts_until_the_margin_and_the_keys_own_object_takes_over_before_that)
{
    const struct activity none = {0};
    const struct activity batched = {T + 30000, T + 90000};
    expect(batching_at(T, none), KEY_FORWARD, .decide_again_at = T + 28125);
    expect(batching_at(T + 28125, none), KEY_FORWARD, KEY_BATCH, T + 28125, T + 45000);
    expect(batching_at(T + 45000, none), KEY_FORWARD, KEY_RENEW, T + 45000);
    expect(batching_at(T + 55000, batched), KEY_FORWARD, .decide_again_at = T + 58125);
    expect(batching_at(T + 85000, batched), KEY_HOLD, KEY_RENEW, T + 85000);
    const struct key_view due = batching_at(T + 60000, batched);
    assert_int_equal(key_decide(&due, &refusal).counts_until, T + 85000);
    assert_int_equal(key_decide(&due, &refusal).patience, 1875);
}

TEST(a_binding_that_its_pod_does_not_confirm_is_renewed_and_never_batched)
{
    resource.status.epoch = 1;
    expect(batching_at(T + 28125, (struct activity){0}), KEY_FORWARD, KEY_RENEW, T + 28125);
}

TEST(activity_that_was_batched_under_a_shorter_timeout_is_batched_again)
{
    struct key_view view = batching_at(T + HOUR + SECOND, (struct activity){T + HOUR, T + HOUR + MINUTE});
    view.active_at = T + HOUR;
    view.waiting = false;
    expect(view, KEY_FORWARD);
    resource.idle_timeout = HOUR;
    expect(view, KEY_FORWARD, KEY_BATCH, T + HOUR, T + HOUR + 45000);
}

TEST(renewals_are_spread_over_an_eighth_of_the_timeout)
{
    struct key_view view = request_at(T);
    view.spread = UINT8_MAX;
    expect(view, KEY_FORWARD, .decide_again_at = T + 22500);
}

TEST(only_an_open_claim_for_this_resource_with_a_new_epoch_is_served_before_the_status)
{
    static const struct {
        struct claim claim;
        enum resource_phase phase;
        enum key_verdict verdict;
    } rows[] = {
        {{"alice", "own", .epoch = 8, .open = true}, RESOURCE_PENDING, KEY_FORWARD},
        {{"alice", "own", .epoch = 8}, RESOURCE_PENDING, KEY_HOLD},
        {{"alice", "earlier", .epoch = 8, .open = true}, RESOURCE_PENDING, KEY_HOLD},
        {{"alice", "own", .epoch = 7, .open = true}, RESOURCE_PENDING, KEY_HOLD},
        {{"alice", "own", .epoch = 8, .restarts = 1, .open = true}, RESOURCE_PENDING, KEY_HOLD},
        {{"bob", "own", .epoch = 8, .open = true}, RESOURCE_PENDING, KEY_HOLD},
        {{"alice", "own", .epoch = 8, .open = true}, RESOURCE_CONSTRUCTING, KEY_HOLD},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(rows); i++) {
        pod.ledger = (struct ledger){(struct claim *)&rows[i].claim, 1};
        resource.object.uid = "own";
        resource.status = (struct resource_status){rows[i].phase, .epoch = 7};
        const struct key_view view = request_at(T);
        assert_int_equal(key_decide(&view, &refusal).verdict, rows[i].verdict);
    }
}

TEST(past_activity_is_buffered_and_never_written_backwards)
{
    expect(quiet_at(T + 2000, T + 1000), KEY_FORWARD, .decide_again_at = T + 30000);
    expect(quiet_at(T + 30000, T + 1000), KEY_FORWARD, KEY_RENEW, T + 1000);
    expect(quiet_at(T + 40000, T), KEY_FORWARD);
    expect(quiet_at(T + 40000, T - 1), KEY_FORWARD);
    expect(request_at(T - HOUR), KEY_FORWARD, .decide_again_at = T + 30000);

    struct key_view leaving = quiet_at(T + 2000, T + 1000);
    leaving.flushing = true;
    expect(leaving, KEY_FORWARD, KEY_RENEW, T + 1000);
    leaving.active_at = T;
    expect(leaving, KEY_FORWARD);
}

TEST(only_a_waiting_request_creates_or_wakes)
{
    struct key_view absent = request_at(T);
    absent.resource = NULL;
    expect(absent, KEY_HOLD, KEY_CREATE);
    pool.keys.create_on_request = false;
    expect(absent, KEY_HOLD, KEY_CONFIRM_ABSENCE);
    absent.waiting = false;
    expect(absent, KEY_HOLD);

    for (resource.status.phase = RESOURCE_CLOSING; resource.status.phase <= RESOURCE_RELEASED;
         resource.status.phase++) {
        resource.status.closed_activity = T;
        expect(request_at(T + 5), KEY_HOLD, KEY_RENEW, T + 5);
        expect(request_at(T - 5), KEY_HOLD, KEY_RENEW, T + 1);
        expect(quiet_at(T + HOUR, T + 5), KEY_HOLD);
        resource.status.closed_activity = T - 1;
        expect(request_at(T + 5), KEY_HOLD, .decide_again_at = T + 30000);
    }
}

TEST(nothing_goes_to_a_key_that_is_not_awake)
{
    const struct pod pods[] = {
        {.object.uid = "other", .ip = ip},
        {.object.uid = uid},
        {.object.uid = uid, .ip = ip, .stopped = true},
        {.object.uid = uid, .ip = ip, .restarts = 1},
        {.object = {.uid = uid, .deleting = true}, .ip = ip},
        {.object.uid = uid, .ip = ip, .ledger.state = INSTANCE_DRAINING},
    };
    struct key_view view = request_at(T);
    for (size_t i = 0; i <= ARRAY_LENGTH(pods); i++) {
        view.pod = i < ARRAY_LENGTH(pods) ? &pods[i] : NULL;
        expect(view, KEY_HOLD, .decide_again_at = T + 30000);
    }
    for (resource.status.phase = RESOURCE_PENDING; resource.status.phase < RESOURCE_READY; resource.status.phase++)
        expect(request_at(T + 30000), KEY_HOLD, KEY_RENEW, T + 30000);
}

TEST(only_the_containers_that_a_key_was_constructed_in_count)
{
    char app[] = "app", sidecar[] = "sidecar", record[] = "app=a1";
    struct container containers[] = {{app, "a1", .own = true, .running = true}, {sidecar, "s2"}};
    pod.containers = (struct containers){containers, ARRAY_LENGTH(containers)};
    pod.restarts = 1;
    const struct key_view view = request_at(T);
    resource.status.containers = record;
    assert_true(key_is_awake(&view));
    containers[0].running = false;
    assert_false(key_is_awake(&view));
    containers[0] = (struct container){app, "a2", .own = true, .running = true};
    assert_false(key_is_awake(&view));

    resource.status.containers = NULL;
    assert_false(key_is_awake(&view));
    resource.status.restarts = 1;
    assert_true(key_is_awake(&view));
    containers[0].running = false;
    assert_false(key_is_awake(&view));
}

static instant urgent_at(struct key_view view)
{
    return key_decide(&view, &refusal).urgent_at;
}

TEST(a_renewal_is_routine_until_its_key_nears_expiry)
{
    assert_int_equal(urgent_at(request_at(T + 30000)), T + 40000);
    resource.idle_timeout = 10 * SECOND;
    assert_int_equal(urgent_at(request_at(T + 5000)), T + 5000);
    resource.status = (struct resource_status){.phase = RESOURCE_RELEASED, .closed_activity = T};
    assert_int_equal(urgent_at(request_at(T + 1)), 0);
}

TEST(a_new_key_that_nobody_waits_for_is_given_up_and_a_waiter_takes_it_back)
{
    resource.status = (struct resource_status){0};
    struct key_view view = quiet_at(T + 5, T + 1);
    expect(view, KEY_HOLD, .decide_again_at = T + 30000);
    view.provisional = true;
    expect(view, KEY_HOLD, KEY_ABANDON);
    view.wanted_until = T + 6;
    expect(view, KEY_HOLD, .decide_again_at = T + 6);
    view.wanted_until = 0;
    resource.status.epoch = 1;
    expect(view, KEY_HOLD, .decide_again_at = T + 30000);

    resource.abandoned = true;
    expect(quiet_at(T + HOUR, T + 1), KEY_HOLD);
    expect(request_at(T - 5), KEY_HOLD, KEY_RENEW, T + 1);
}

TEST(waiting_that_cannot_help_is_refused)
{
    char failed[] = REASON_CONSTRUCT_FAILED, message[] = "exit 3", bob[] = "bob";
    resource.status = (struct resource_status){.retry_at = T + 2001, .ready = {true, false, failed, message}};
    expect(request_at(T), KEY_REFUSE);
    assert_int_equal(refusal.retry_after, 3);
    assert_string_equal(refusal.cause.message, message);
    resource.status.phase = RESOURCE_RELEASED;
    resource.status.closed_activity = T;
    expect(request_at(T + 5), KEY_HOLD, KEY_RENEW, T + 5);

    reset(NULL);
    resource.key = bob;
    expect(request_at(T), KEY_REFUSE);
    assert_null(strstr(refusal.cause.message, bob));
    resource.key = alice;
    resource.object.error = message;
    expect(request_at(T), KEY_REFUSE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_request_renews_from_half_time_and_waits_within_the_margin, reset),
        cmocka_unit_test_setup(past_activity_is_buffered_and_never_written_backwards, reset),
        cmocka_unit_test_setup(a_batch_counts_until_the_margin_and_the_keys_own_object_takes_over_before_that, reset),
        cmocka_unit_test_setup(a_binding_that_its_pod_does_not_confirm_is_renewed_and_never_batched, reset),
        cmocka_unit_test_setup(activity_that_was_batched_under_a_shorter_timeout_is_batched_again, reset),
        cmocka_unit_test_setup(renewals_are_spread_over_an_eighth_of_the_timeout, reset),
        cmocka_unit_test_setup(only_an_open_claim_for_this_resource_with_a_new_epoch_is_served_before_the_status,
                               reset),
        cmocka_unit_test_setup(only_a_waiting_request_creates_or_wakes, reset),
        cmocka_unit_test_setup(nothing_goes_to_a_key_that_is_not_awake, reset),
        cmocka_unit_test_setup(only_the_containers_that_a_key_was_constructed_in_count, reset),
        cmocka_unit_test_setup(a_renewal_is_routine_until_its_key_nears_expiry, reset),
        cmocka_unit_test_setup(a_new_key_that_nobody_waits_for_is_given_up_and_a_waiter_takes_it_back, reset),
        cmocka_unit_test_setup(waiting_that_cannot_help_is_refused, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
