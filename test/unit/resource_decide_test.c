#include "unit.h"

#include "base/text.h"
#include "controller/fleet/decide.h"
#include "controller/resource/close_decide.h"
#include "controller/resource/decide.h"

#define NOW 10000
#define KEYS .present = true, .idle_timeout = 1000, .max_lifetime = 5000, .failover_after = NEVER
#define HTTP \
    { \
        .kind = HANDLER_HTTP \
    }

static const struct pool plain = {.keys = {KEYS}, .scaling.drain_timeout = 500, .gateway.present = true};
static const struct pool reusable = {.keys = {KEYS}, .reuse = true};
static const struct pool handled = {.keys = {KEYS, .construct = HTTP, .close = HTTP, .idle_check = HTTP},
                                    .scaling.drain_timeout = 500};

#define CLAIM .instance = "p", .instance_uid = "u", .epoch = 7
static const struct binding_view claimed = {CLAIM, .instance_ready = true};
static const struct binding_view recorded = {CLAIM, .recorded = true, .instance_ready = true};
static const struct binding_view unready = {CLAIM, .recorded = true};
static const struct binding_view restarted = {CLAIM, .recorded = true, .app = APP_RESTARTED};
static const struct binding_view stopped = {CLAIM, .recorded = true, .app = APP_STOPPED};
static const struct binding_view unsettling = {CLAIM, .recorded = true, .unsettling = true};
static const struct binding_view refused = {CLAIM, .refusal = "no"};
static const struct binding_view one_of_several = {CLAIM, .recorded = true, .has_alternative = true};
static const struct binding_view lost = {CLAIM, .recorded = true, .unready_since = NOW - MINUTE};
static const struct binding_view in_use = {CLAIM, .recorded = true, .leaving = true, .leaving_since = NOW,
                                           .in_use_until = NOW + 1};
static const struct binding_view overstayed = {CLAIM, .recorded = true, .leaving = true, .in_use_until = NOW};
static const struct binding_view unclosed = {CLAIM, .recorded = true, .ending = true, .close_failed = true};
static const struct binding_view leaving = {CLAIM, .recorded = true, .leaving = true};
static const struct binding_view served = {.epoch = NOW, .recorded = true, .open = true};
static const struct binding_view served_and_leaving = {.epoch = NOW, .recorded = true, .open = true, .leaving = true};
static const struct binding_view missing = {CLAIM, .recorded = true, .leaving = true, .missing = true};

#define SAYS(truth, why) .ready = {true, truth, (char *)(why), (char *)""}
#define READY RESOURCE_READY, .epoch = 7, .bound_at = 6000, SAYS(true, "Bound")
#define WRITES(new_phase, why) RESOURCE_WRITE_STATUS, .status.phase = (new_phase), .ready.reason = (why)

static const struct resource_case {
    const char *title;
    instant last_active;
    struct resource_status status;
    struct resource_view view;
    struct resource_step step; /* timers that are 0 here are not compared */
} cases[] = {
    {"a new key queues", NOW, {0}, {.pool = &plain}, {RESOURCE_QUEUE, .idle_at = 11000}},
    {"an absent pool is confirmed first", NOW, {0}, {0}, {RESOURCE_CONFIRM_POOL}},
    {"a queued key says why",
     NOW,
     {0},
     {.pool = &plain, .queued = true, .obstacle = &(const struct cause){"PoolFull", ""}},
     {WRITES(RESOURCE_PENDING, "PoolFull")}},
    {"an old claim blocks it",
     NOW,
     {0},
     {.pool = &plain, .blocking_pod = "q"},
     {WRITES(RESOURCE_PENDING, "WaitingForClose")}},
    {"a key that nobody waits for is let go", 9000, {0}, {.pool = &plain}, {WRITES(RESOURCE_RELEASED, "Released")}},
    {"nothing runs before the Pod shows the claim", NOW, {0}, {.pool = &plain, .binding = &claimed}, {RESOURCE_WAIT}},
    {"without a handler it is Ready at once",
     NOW,
     {0},
     {.pool = &plain, .binding = &recorded},
     {WRITES(RESOURCE_READY, "Bound")}},
    {"a late claim gets a new epoch", NOW, {.epoch = 8}, {.pool = &plain, .binding = &recorded}, {RESOURCE_RECLAIM}},
    {"Constructing is written first",
     NOW,
     {0},
     {.pool = &handled, .binding = &recorded},
     {WRITES(RESOURCE_CONSTRUCTING, "Constructing")}},
    {"then construct is called",
     NOW,
     {RESOURCE_CONSTRUCTING, .epoch = 7},
     {.pool = &handled, .binding = &recorded},
     {RESOURCE_CONSTRUCT}},
    {"and its success is Ready",
     NOW,
     {RESOURCE_CONSTRUCTING, .epoch = 7},
     {.pool = &handled, .binding = &recorded, .constructed = ANSWER_YES},
     {WRITES(RESOURCE_READY, "Bound")}},
    {"and its failure is closed",
     NOW,
     {RESOURCE_CONSTRUCTING, .epoch = 7},
     {.pool = &handled, .binding = &recorded, .constructed = ANSWER_SILENCE},
     {WRITES(RESOURCE_CLOSING, REASON_CONSTRUCT_FAILED)}},
    {"also when that has cost the instance",
     NOW,
     {RESOURCE_CONSTRUCTING, .epoch = 7},
     {.pool = &handled, .binding = &leaving, .constructed = ANSWER_SILENCE},
     {WRITES(RESOURCE_CLOSING, REASON_CONSTRUCT_FAILED)}},
    {"and tried again later",
     NOW,
     {.retry_at = NOW + 1, SAYS(false, REASON_CONSTRUCT_FAILED)},
     {.pool = &handled},
     {RESOURCE_WAIT, .retry_at = NOW + 1}},
    {"not idle a moment early",
     9001,
     {READY},
     {.pool = &plain, .binding = &recorded},
     {RESOURCE_WAIT, .idle_at = NOW + 1, .lifetime_at = 11000}},
    {"idle on time", 9000, {READY}, {.pool = &plain, .binding = &recorded}, {WRITES(RESOURCE_CLOSING, "Idle")}},
    {"but only after a look for batches that began then",
     9000,
     {READY},
     {.pool = &plain, .binding = &recorded, .known_until = NOW - 1},
     {RESOURCE_CONFIRM_IDLE}},
    {"a batch keeps its expiry under a lower idleTimeout",
     1,
     {READY},
     {.pool = &plain, .binding = &recorded, .batched = {5000, 10500}},
     {RESOURCE_WAIT, .idle_at = 10500}},
    {"under a higher one its activity moves to the key",
     1,
     {READY},
     {.pool = &plain, .binding = &recorded, .batched = {9500, 9600}},
     {RESOURCE_RENEW}},
    {"a status that nobody waits for comes a moment later",
     NOW,
     {0},
     {.pool = &plain, .binding = &served},
     {RESOURCE_WAIT, .retry_at = NOW + 200}},
    {"a Task waits for it",
     NOW,
     {0},
     {.pool = &plain, .binding = &served, .held = true},
     {WRITES(RESOURCE_READY, "Bound")}},
    {"it comes before the key leaves",
     NOW,
     {0},
     {.pool = &plain, .binding = &served_and_leaving},
     {WRITES(RESOURCE_READY, "Bound")}},
    {"a hold is activity, and is recorded",
     1,
     {READY},
     {.pool = &plain, .binding = &recorded, .held = true},
     {RESOURCE_RENEW}},
    {"the clock starts when a hold ends",
     9600,
     {READY},
     {.pool = &plain, .binding = &recorded, .held_until = 9900},
     {RESOURCE_WAIT, .idle_at = 10900}},
    {"idleCheck is asked", 9000, {READY}, {.pool = &handled, .binding = &recorded}, {RESOURCE_ASK_IDLE}},
    {"a refusal keeps it",
     9000,
     {READY, .unanswered_checks = 3},
     {.pool = &handled, .binding = &recorded, .idle_check = ANSWER_NO},
     {WRITES(RESOURCE_READY, "Bound")}},
    {"a fourth silence does not",
     8000,
     {READY, .unanswered_checks = 3, .idle_checked_at = 9000},
     {.pool = &handled, .binding = &recorded, .idle_check = ANSWER_SILENCE},
     {WRITES(RESOURCE_CLOSING, "Idle")}},
    {"unless there was activity in between",
     9000,
     {READY, .unanswered_checks = 3, .idle_checked_at = 8000},
     {.pool = &handled, .binding = &recorded, .idle_check = ANSWER_SILENCE},
     {WRITES(RESOURCE_READY, "Bound")}},
    {"an unready pod keeps its key", NOW, {READY}, {.pool = &plain, .binding = &unready}, {RESOURCE_WAIT}},
    {"and so does a missing one", NOW, {READY}, {.pool = &plain, .binding = &missing}, {RESOURCE_WAIT}},
    {"a restart needs a new epoch", NOW, {READY}, {.pool = &plain, .binding = &restarted}, {RESOURCE_RECLAIM}},
    {"a leaving pod's key is closed",
     NOW,
     {READY},
     {.pool = &plain, .binding = &leaving},
     {WRITES(RESOURCE_CLOSING, "InstanceLeaving")}},
    {"but not while it has requests open",
     NOW,
     {READY},
     {.pool = &plain, .binding = &in_use},
     {RESOURCE_WAIT, .retry_at = NOW + 1}},
    {"until their time is up",
     NOW,
     {READY},
     {.pool = &plain, .binding = &overstayed},
     {WRITES(RESOURCE_CLOSING, "InstanceLeaving")}},
    {"a stopped app serves nothing",
     NOW,
     {READY},
     {.pool = &plain, .binding = &stopped},
     {WRITES(RESOURCE_CONSTRUCTING, "Constructing")}},
    {"a pod that stays unready is named as the cause",
     NOW,
     {READY},
     {.pool = &plain, .binding = &lost},
     {WRITES(RESOURCE_READY, "InstanceNotReady")}},
    {"so is a close that fails",
     NOW,
     {RESOURCE_CLOSING},
     {.pool = &handled, .binding = &unclosed},
     {WRITES(RESOURCE_CLOSING, "CloseFailed")}},
    {"and a claim that is refused",
     NOW,
     {READY},
     {.pool = &plain, .binding = &refused},
     {WRITES(RESOURCE_CONSTRUCTING, REASON_POD_UPDATE_REFUSED)}},
    {"which ends with the key's idle time",
     9000,
     {READY},
     {.pool = &plain, .binding = &refused},
     {WRITES(RESOURCE_CLOSING, "Idle")}},
    {"an unanswered construct is on the Pod before it is reported",
     NOW,
     {RESOURCE_CONSTRUCTING, .epoch = 7},
     {.pool = &handled, .binding = &unsettling, .constructed = ANSWER_SILENCE},
     {RESOURCE_WAIT}},
    {"a first refusal is tried elsewhere",
     NOW,
     {RESOURCE_CONSTRUCTING, .epoch = 7},
     {.pool = &handled, .binding = &one_of_several, .constructed = ANSWER_NO},
     {WRITES(RESOURCE_CLOSING, "TryingElsewhere")}},
    {"a second is not",
     NOW,
     {RESOURCE_CONSTRUCTING, .epoch = 7, .failures = 1},
     {.pool = &handled, .binding = &one_of_several, .constructed = ANSWER_NO},
     {WRITES(RESOURCE_CLOSING, REASON_CONSTRUCT_FAILED)}},
    {"a parked claim is taken up again",
     NOW,
     {0},
     {.pool = &handled, .blocking_pod = "p", .revivable = true},
     {RESOURCE_REVIVE}},
    {"a lowered idleTimeout has a grace",
     1,
     {READY},
     {.pool = &plain, .binding = &recorded, .idle_grace_until = NOW + 5},
     {RESOURCE_WAIT, .idle_at = NOW + 5}},
    {"a deleted Pool is confirmed", NOW, {RESOURCE_RELEASED}, {.pool_deleted = true}, {RESOURCE_CONFIRM_POOL}},
    {"and takes its declared keys along",
     NOW,
     {RESOURCE_RELEASED},
     {.pool_deleted = true, .pool_fresh = true},
     {RESOURCE_DELETE}},
    {"a gone pod's key is pending", NOW, {READY}, {.pool = &plain}, {WRITES(RESOURCE_PENDING, "InstanceGone")}},
    {"Closing ends the binding",
     NOW,
     {RESOURCE_CLOSING},
     {.pool = &plain, .binding = &recorded},
     {RESOURCE_END_BINDING}},
    {"then it is released",
     9000,
     {RESOURCE_CLOSING, .closed_activity = 9000},
     {.pool = &plain},
     {WRITES(RESOURCE_RELEASED, "Released")}},
    {"unless a request raced the close",
     9001,
     {RESOURCE_CLOSING, .closed_activity = 9000},
     {.pool = &plain},
     {WRITES(RESOURCE_PENDING, REASON_WAITING)}},
};

static bool timer_differs(instant wanted, instant got)
{
    return wanted && wanted != got;
}

TEST(resources_step_as_the_table_says)
{
    for (const struct resource_case *row = cases; row < cases + ARRAY_LENGTH(cases); row++) {
        struct resource resource = {.last_active = row->last_active, .status = row->status};
        struct resource_view view = row->view;
        view.resource = &resource;
        view.known_until = view.known_until ? view.known_until : NOW;
        struct resource_step step = resource_decide(&view, NOW);
        const struct resource_step *wanted = &row->step;
        bool writes = step.action == RESOURCE_WRITE_STATUS;
        if (step.action != wanted->action || timer_differs(wanted->idle_at, step.idle_at) ||
            timer_differs(wanted->lifetime_at, step.lifetime_at) || timer_differs(wanted->retry_at, step.retry_at) ||
            (writes &&
             (step.status.phase != wanted->status.phase || !text_equal(step.ready.reason, wanted->ready.reason))))
            fail_msg("%s: action %d, phase %d", row->title, step.action, step.status.phase);
    }
}

TEST(moving_or_constructing_again_changes_neither_idleness_nor_lifetime)
{
    struct resource resource = {.last_active = 1, .status = {READY, .idle_checked_at = 9500}};
    struct resource_view view = {&resource, &plain};
    assert_int_equal(resource_decide(&view, NOW).status.idle_checked_at, 9500);
    view.binding = &leaving;
    assert_int_equal(resource_decide(&view, NOW).status.idle_checked_at, 9500);
    view.binding = &recorded;
    resource.status.epoch = 6;
    struct resource_step again = resource_decide(&view, NOW);
    assert_int_equal(again.status.epoch, 7);
    assert_int_equal(again.status.bound_at, 6000);
}

TEST(a_pending_key_that_nobody_waits_for_gives_way_unless_it_was_declared_or_is_held)
{
    struct resource resource = {.last_active = NOW, .abandoned = true, .delete_when_idle = true};
    assert_int_equal(resource_decide(&(struct resource_view){&resource, &plain}, NOW).action, RESOURCE_DELETE);
    assert_int_equal(resource_decide(&(struct resource_view){&resource, &plain, .held = true}, NOW).action,
                     RESOURCE_QUEUE);
    resource.delete_when_idle = false;
    assert_int_equal(resource_decide(&(struct resource_view){&resource, &plain}, NOW).action, RESOURCE_QUEUE);
}

TEST(requests_get_half_of_the_time_that_close_needs_too)
{
    static const struct {
        const struct pool *pool;
        struct pod pod;
        instant end, seen_at;
    } rows[] = {
        {&handled, {.ready = true}, NEVER},
        {&handled, {.object.deleting = true, .deleted_at = NOW, .grace_seconds = 2}, NOW + 1950, NOW + 950},
        {&handled, {.object.deleting = true, .deleted_at = NOW, .grace_seconds = 2}, NOW + 1000, NOW + 1200},
        {&handled, {.ledger.draining_since = NOW}, NOW + 250},
        {&plain, {.ledger.draining_since = NOW}, NOW + 500},
        {&handled, {.object.deleting = true, .deleted_at = NOW, .grace_seconds = 40, .sleep_seconds = 10}, NOW + 5000},
        {&handled, {.object.deleting = true, .deleted_at = NOW, .grace_seconds = 4, .sleep_seconds = 10}, NOW + 2000},
        {&handled, {.object.deleting = true, .deleted_at = NOW, .grace_seconds = 30}, NOW + 15000},
        {&plain, {.object.deleting = true, .deleted_at = NOW, .grace_seconds = 30, .sleep_seconds = 10}, NOW + 31000},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(rows); i++)
        assert_int_equal(instance_requests_end_at(&rows[i].pod, rows[i].pool, rows[i].seen_at), rows[i].end);
}

TEST(a_claim_goes_only_when_the_key_is_safe_to_move)
{
    static const struct {
        struct close_view view;
        enum close_action action;
    } rows[] = {
        {{&handled, .failover_at = NEVER}, CLOSE_RELEASE},
        {{&handled, true, .since = 1, .failover_at = NEVER}, CLOSE_CALL},
        {{&handled, true, .tried = true, .since = 9501, .failover_at = NEVER}, CLOSE_CALL},
        {{&handled, true, .tried = true, .since = 9500, .failover_at = NEVER}, CLOSE_ABANDON},
        {{&handled, true, .missing = true, .failover_at = NEVER}, CLOSE_WAIT},
        {{&handled, true, .abandoned = true, .failover_at = NOW}, CLOSE_FAIL_OVER},
        {{&handled, true, .tried = true, .since = NOW, .failover_at = NEVER, .instance_failing = true}, CLOSE_ABANDON},
        {{&handled, true, .failover_at = NEVER, .copy = true}, CLOSE_WAIT},
        {{&handled, true, .failover_at = NEVER, .app_ended = true}, CLOSE_RELEASE},
        {{&handled, true, .failover_at = NEVER, .closed = true}, CLOSE_DONE},
        {{&reusable, true, .failover_at = NEVER}, CLOSE_DONE},
        {{&reusable, true, .terminating = true, .failover_at = NEVER}, CLOSE_ABANDON},
        {{&plain, true, .failover_at = NEVER}, CLOSE_ABANDON},
        {{NULL, true, .failover_at = NEVER}, CLOSE_WAIT},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(rows); i++) {
        if (close_decide(&rows[i].view, NOW) != rows[i].action)
            fail_msg("row %zu", i);
    }
}

TEST(an_instance_is_deleted_only_when_nothing_holds_it)
{
    static const struct pod starting = {0};
    static const struct pod idle = {.ledger.state = INSTANCE_IDLE, .stamped = true};
    static const struct pod unstamped = {.ledger.state = INSTANCE_IDLE};
    static const struct pod failed = {.stopped = true};
    static const struct pod draining = {.ledger = {.state = INSTANCE_DRAINING, .draining_since = 9501},
                                        .stamped = true};
    static const struct pod overdue = {.ledger = {.state = INSTANCE_DRAINING, .draining_since = 9500}, .stamped = true};
    static const struct {
        struct instance_view view;
        enum instance_action action;
    } rows[] = {
        {{&starting, &plain}, INSTANCE_WAIT},
        {{&starting, &plain, .ready = true}, INSTANCE_WRITE_LEDGER},
        {{&starting, &plain, .draining = true}, INSTANCE_DELETE},
        {{&idle, &plain, .draining = true}, INSTANCE_WRITE_LEDGER},
        {{&idle, &plain, .missing = true}, INSTANCE_CONFIRM_GONE},
        {{&failed, &plain}, INSTANCE_DELETE},
        {{&failed, NULL}, INSTANCE_WAIT},
        {{&unstamped, &plain}, INSTANCE_WRITE_LEDGER},
        {{&idle, NULL}, INSTANCE_WAIT},
        {{&idle, NULL, .copy = true}, INSTANCE_DELETE},
        {{&idle, NULL, .tenants = 1, .ledger_outdated = true}, INSTANCE_WRITE_LEDGER},
        {{&idle, NULL, .tenants = 1, .stuck_tenants = 1}, INSTANCE_DELETE},
        {{&idle, &plain, .unready_for = 3 * SECOND}, INSTANCE_WAIT},
        {{&idle, &plain, .unready_for = 3 * SECOND, .work_waits = true}, INSTANCE_REPLACE},
        {{&idle, &plain, .unready_for = 15 * SECOND}, INSTANCE_REPLACE},
        {{&idle, &plain, .draining = true, .refused = true}, INSTANCE_DELETE},
        {{&draining, &plain, .draining = true, .tenants = 1, .open_tenants = 1}, INSTANCE_LIST_GATEWAYS},
        {{&draining, &plain, .draining = true, .tenants = 1, .open_tenants = 1, .gateways_listed = true},
         INSTANCE_WAIT},
        {{&draining, &plain, .draining = true, .gateways_let_go = true}, INSTANCE_LIST_GATEWAYS},
        {{&draining, &plain, .draining = true, .gateways_listed = true}, INSTANCE_WAIT},
        {{&draining, &plain, .draining = true, .gateways_listed = true, .gateways_let_go = true}, INSTANCE_DELETE},
        {{&overdue, &plain, .draining = true, .tenants = 1, .open_tenants = 1}, INSTANCE_DELETE},
        {{&overdue, &plain, .draining = true, .pins = 1}, INSTANCE_WAIT},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(rows); i++) {
        if (instance_decide(&rows[i].view, NOW).action != rows[i].action)
            fail_msg("row %zu", i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resources_step_as_the_table_says),
        cmocka_unit_test(moving_or_constructing_again_changes_neither_idleness_nor_lifetime),
        cmocka_unit_test(a_pending_key_that_nobody_waits_for_gives_way_unless_it_was_declared_or_is_held),
        cmocka_unit_test(requests_get_half_of_the_time_that_close_needs_too),
        cmocka_unit_test(a_claim_goes_only_when_the_key_is_safe_to_move),
        cmocka_unit_test(an_instance_is_deleted_only_when_nothing_holds_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
