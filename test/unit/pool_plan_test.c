#include "unit.h"

#include "controller/pool/plan.h"
#include "controller/pool/surplus.h"
#include "controller/pool/tracker.h"

/* The figures are the formula's, for durations that are 0.1 s and 0.3 s in equal shares: L = 0.2 and s = 0.1. */
TEST(the_tracker_follows_the_formula)
{
    static const struct {
        int finished;
        double seconds, mean, variance, load;
    } ticks[] = {
        {30, 1, 1.93479, 54.30030, 6.48560}, {10, 2, 2.31741, 48.54859, 6.32573}, {0, 1, 2.16795, 45.74156, 6.10787}};
    struct tracker tracker = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(ticks); i++) {
        int count = ticks[i].finished;
        tracker_tick(&tracker, &(struct request_totals){count, count, count * 0.2, count * 0.05}, ticks[i].seconds);
        assert_float_equal(tracker.finished.mean, ticks[i].mean, 1e-4);
        assert_float_equal(tracker.finished.variance, ticks[i].variance, 1e-4);
        assert_float_equal(tracker_load(&tracker, 0), ticks[i].load, 1e-4);
    }
    assert_float_equal(tracker_load(&tracker, 50), 50, 0);
}

TEST(steady_traffic_settles_at_rate_times_duration_and_sockets_stay_out_of_it)
{
    struct tracker tracker = {0};
    tracker_tick(&tracker, &(struct request_totals){.finished = 5}, 1);
    assert_float_equal(tracker_load(&tracker, 0), 0, 0);
    for (int i = 0; i < 600; i++)
        tracker_tick(&tracker, &(struct request_totals){100, 100, 50, 25}, 1);
    assert_float_equal(tracker_load(&tracker, 0), 50, 0.01);
}

TEST(spares_cover_the_claims_of_one_pod_start)
{
    assert_int_equal(tracker_spares(&(struct rate){2, 0}, 2500, 1, 10), 5);
    assert_int_equal(tracker_spares(&(struct rate){2, 1}, 2500, 1, 20), 10);
    assert_int_equal(tracker_spares(&(struct rate){2, 0}, 2500, 1, 3), 3);
    assert_int_equal(tracker_spares(&(struct rate){0.001, 0}, 2500, 0, 3), 0);
}

TEST(only_unbroken_surplus_falls_due)
{
    struct surplus surplus = {0};
    surplus_set(&surplus, 3, 100);
    surplus_set(&surplus, 1, 110);
    surplus_set(&surplus, 4, 120);
    assert_int_equal(surplus_take(&surplus, 99, 10), 0);
    assert_int_equal(surplus_take(&surplus, 119, 10), 1);
    assert_int_equal(surplus_oldest(&surplus), 120);
    assert_int_equal(surplus_take(&surplus, 120, 2), 2);
    surplus_set(&surplus, 0, 130);
    assert_int_equal(surplus_oldest(&surplus), NEVER);
}

#define SCALING \
    { \
        .max_instances = 10, .max_instance_load = 10, .scale_to_zero_after = 100 \
    }
#define ROLLOUT \
    { \
        .delay = 50, .busy_deadline = 1000 \
    }

static const struct pool keyed = {.scaling = SCALING, .rollout = ROLLOUT, .keys = {true, .per_instance = 1}};
static const struct pool packed = {.scaling = SCALING, .rollout = ROLLOUT, .keys = {true, .per_instance = 4}};
static const struct pool web = {.scaling = SCALING, .rollout = ROLLOUT, .gateway.present = true};

static const struct plan_case {
    const char *title;
    struct pool_view view;
    struct plan plan; /* but for `removable` and the timers */
} cases[] = {
    {"nothing to do", {&keyed}, {0}},
    {"spares", {&keyed, .spares = 2}, {2, .create = 2}},
    {"starting pods count", {&keyed, {2, 0, 1}, .waiting = 2, .spares = 1}, {4, .create = 1}},
    {"room is used first", {&packed, {0, 0, 1}, .room = 2, .waiting = 7}, {3, .create = 2}},
    {"full", {&keyed, {0, 0, 10}, .waiting = 1}, {10, .full = true}},
    {"draining pods count toward the limit", {&keyed, {0, 0, 7}, .draining = 2, .waiting = 3}, {10, .create = 1}},
    {"load", {&web, {0, 1, 0}, .load = 20.5}, {3, .create = 2}},
    {"a pool with keys ignores load", {&keyed, {0, 0, 1}, .load = 99}, {1}},
    {"a cycle keeps one", {&web, .cycles = true}, {1, .create = 1}},
    {"busy pods are never surplus", {&keyed, {1, 4, 3}}, {3, .surplus_current = 5}},
    {"the last one stays", {&keyed, {0, 2, 0}, .since_work = 99}, {1, .surplus_current = 2}},
    {"until it is time", {&keyed, {0, 2, 0}, .since_work = 100}, {0, .surplus_current = 2}},
    {"new before old, at the limit too", {&web, .old = {0, 10, 0}, .load = 100, .since_step = 50}, {10, .create = 1}},
    {"an unready replacement replaces nothing", {&web, {1, 0, 0}, {0, 2, 0}, .load = 20, .since_step = 50}, {2}},
    {"a ready one does",
     {&web, {0, 1, 0}, {0, 2, 0}, .load = 20, .proven = true, .since_step = 50},
     {2, .replace_old = 1}},
    {"but only after the delay", {&web, {0, 1, 0}, {0, 2, 0}, .load = 20, .proven = true, .since_step = 49}, {2}},
    {"a replacement that a key took counts",
     {&keyed, {0, 0, 1}, {0, 2, 0}, .spares = 2, .proven = true, .replacement_ready = true, .since_step = 50},
     {3, .create = 1, .replace_old = 1}},
    {"all busy: one tries the new revision", {&packed, .old = {0, 0, 2}}, {2, .create = 1}},
    {"at the limit too", {&keyed, .old = {0, 0, 10}}, {10, .create = 1}},
    {"a pool stays full while a used pod is replaced", {&keyed, {1, 0, 9}, .waiting = 5}, {10, .full = true}},
    {"old spares give way to waiting keys",
     {&keyed, {0, 0, 1}, {0, 9, 0}, .waiting = 4, .proven = true},
     {5, .create = 1, .surplus_old = 4, .replace_old = 3}},
    {"the busy deadline",
     {&keyed, .old = {0, 0, 2}, .proven = true, .since_rollout = 1000},
     {2, .close_old_busy = true}},
    {"waits for a revision that works", {&keyed, {1, 0, 0}, {0, 0, 2}, .since_rollout = 1000}, {2}},
    {"room on old instances is made up for beyond the limit",
     {&packed, .old = {0, 0, 10}, .closed_room = 30, .waiting = 1, .proven = true},
     {10, .create = 1}},
    {"a further revision is tried even then", {&packed, .old = {0, 0, 11}}, {10, .create = 1}},
    {"but only once the last one's pod has gone",
     {&packed, .old = {0, 1, 11}},
     {10, .surplus_old = 1, .replace_old = 1}},
    {"which cannot go while it starts", {&packed, .old = {1, 1, 11}}, {10, .surplus_old = 1}},
    {"so edits do not pile pods up", {&packed, .old = {0, 0, 12}}, {10}},
    {"and its pod goes again",
     {&packed, {0, 1, 0}, {0, 0, 11}, .proven = true},
     {10, .surplus_current = 1, .drop_free = 1}},
    {"by one instance only",
     {&packed, {0, 0, 1}, {0, 0, 10}, .closed_room = 30, .waiting = 1, .proven = true},
     {10, .full = true}},
    {"and not where they are full", {&keyed, .old = {0, 0, 10}, .waiting = 1, .proven = true}, {10, .full = true}},
    {"the last good template serves, and one pod tries the new one",
     {&keyed, .old = {0, 0, 2}, .waiting = 3, .falling_back = true},
     {5, .create = 1, .create_old = 3}},
    {"up to the limit",
     {&keyed, {1, 0, 0}, {0, 0, 8}, .waiting = 3, .falling_back = true},
     {10, .full = true, .create_old = 2}},
    {"a waking key's pod needs no spare of the last good template beside it",
     {&keyed, {1, 0, 2}, .spares = 1, .falling_back = true},
     {3, .create_old = 1, .surplus_current = 1}},
    {"a spare makes room for a waking key",
     {&keyed, {0, 9, 2}, .waking = 1, .spares = 9},
     {10, .surplus_current = 1, .make_room = 1}},
    {"unless one is on its way out", {&keyed, {0, 8, 2}, .draining = 1, .waking = 1, .spares = 9}, {10}},
    {"further failing pods give way",
     {&keyed, {4, 0, 0}, .waiting = 4, .falling_back = true},
     {4, .create_old = 4, .surplus_current = 3, .drop_starting = 3}},
    {"work that keeps failing gets another instance to try",
     {&keyed, {0, 1, 2}, .doubted = true, .doubted_is_free = true},
     {4, .create = 1}},
    {"a cordoned instance is replaced new before old",
     {&web, {0, 9, 0}, .evacuating = 1, .load = 100},
     {10, .create = 1}},
    {"and goes once it has been", {&web, {0, 1, 0}, .evacuating = 2, .load = 20}, {2, .create = 1, .evacuate = 1}},
};

TEST(pools_are_planned_as_the_table_says)
{
    for (const struct plan_case *row = cases; row < cases + ARRAY_LENGTH(cases); row++) {
        struct plan plan = plan_pool(&row->view);
        const struct plan *wanted = &row->plan;
        if (plan.desired != wanted->desired || plan.full != wanted->full || plan.create != wanted->create ||
            plan.surplus_old != wanted->surplus_old || plan.surplus_current != wanted->surplus_current ||
            plan.replace_old != wanted->replace_old || plan.close_old_busy != wanted->close_old_busy ||
            plan.create_old != wanted->create_old || plan.drop_starting != wanted->drop_starting ||
            plan.evacuate != wanted->evacuate || plan.drop_free != wanted->drop_free ||
            plan.make_room != wanted->make_room)
            fail_msg("%s: desired %d, full %d, create %d, surplus %d old and %d current, replace %d, close %d",
                     row->title, plan.desired, plan.full, plan.create, plan.surplus_old, plan.surplus_current,
                     plan.replace_old, plan.close_old_busy);
    }
}

TEST(timers_cover_what_is_put_off)
{
    struct plan last = plan_pool(&(struct pool_view){&keyed, {0, 2, 0}, .since_work = 30});
    assert_int_equal(last.removable, 1);
    assert_int_equal(last.zero_in, 70);
    struct plan rolling = plan_pool(&(struct pool_view){&keyed, .old = {0, 1, 1}, .spares = 1, .proven = true,
                                                        .since_rollout = 400, .since_step = 20});
    assert_int_equal(rolling.step_in, 30);
    assert_int_equal(rolling.deadline_in, 600);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tracker_follows_the_formula),
        cmocka_unit_test(steady_traffic_settles_at_rate_times_duration_and_sockets_stay_out_of_it),
        cmocka_unit_test(spares_cover_the_claims_of_one_pod_start),
        cmocka_unit_test(only_unbroken_surplus_falls_due),
        cmocka_unit_test(pools_are_planned_as_the_table_says),
        cmocka_unit_test(timers_cover_what_is_put_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
