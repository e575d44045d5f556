#include "unit.h"

#include "base/text.h"
#include "controller/runtime/triggerer.h"
#include "test/unit/support/virtual_process.h"

static struct process *process;

enum operation { END, SET, STOP, STOP_ALL, ADVANCE, TIMERS, QUEUED };

struct step {
    enum operation operation;
    const char *key, *name; /* for QUEUED, `key` is every queued key in order */
    duration length;        /* for TIMERS, how many there are */
};

static const struct scenario {
    const char *title;
    struct step steps[12];
} scenarios[] = {
    {"firing leaves siblings alone",
     {{SET, "a", "idle", 10},
      {SET, "a", "lifetime", 20},
      {ADVANCE, .length = 9},
      {QUEUED, ""},
      {ADVANCE, .length = 1},
      {QUEUED, "a"},
      {TIMERS, .length = 1},
      {ADVANCE, .length = 10},
      {QUEUED, "a"}}},
    {"stopping leaves siblings alone",
     {{SET, "a", "idle", 10},
      {SET, "a", "lifetime", 20},
      {STOP, "a", "idle"},
      {STOP, "a", "unknown"},
      {ADVANCE, .length = 10},
      {QUEUED, ""},
      {ADVANCE, .length = 10},
      {QUEUED, "a"}}},
    {"replacing moves that timer alone",
     {{SET, "a", "idle", 10},
      {SET, "a", "lifetime", 20},
      {SET, "a", "idle", 30},
      {ADVANCE, .length = 10},
      {QUEUED, ""},
      {ADVANCE, .length = 10},
      {QUEUED, "a"},
      {TIMERS, .length = 1},
      {ADVANCE, .length = 10},
      {QUEUED, "a"}}},
    {"a zero delay fires at once and leaves no entry",
     {{SET, "a", "idle", 10},
      {SET, "a", "idle", 0},
      {QUEUED, "a"},
      {TIMERS, .length = 0},
      {SET, "b", "idle", -5},
      {QUEUED, "b"},
      {ADVANCE, .length = 10},
      {QUEUED, ""}}},
    {"stopping all leaves other keys alone",
     {{SET, "a", "idle", 10},
      {SET, "a", "rollout", 10},
      {SET, "b", "idle", 10},
      {STOP_ALL, "a"},
      {STOP_ALL, "z"},
      {ADVANCE, .length = 10},
      {QUEUED, "b"}}},
    {"keys are queued once, in the order of their timers",
     {{SET, "c", "idle", 3},
      {SET, "a", "idle", 2},
      {SET, "b", "idle", 1},
      {SET, "b", "timeout", 4},
      {ADVANCE, .length = 4},
      {QUEUED, "bac"}}},
};

static void expect_queued(struct queue *queue, const char *title, const char *wanted)
{
    AUTO_BUFFER struct buffer keys = {0};
    for (const char *key; (key = queue_take(queue)); queue_done(queue, key, false))
        buffer_append_text(&keys, key);
    if (!slice_equal(buffer_slice(&keys), slice_of(wanted)))
        fail_msg("%s: queued \"%s\", not \"%s\"", title, buffer_slice(&keys).data, wanted);
}

TEST(timers_follow_their_scenarios)
{
    for (const struct scenario *scenario = scenarios; scenario < scenarios + ARRAY_LENGTH(scenarios); scenario++) {
        struct queue queue;
        queue_init(&queue, &process->hash_seed);
        struct triggerer triggerer;
        triggerer_init(&triggerer, &queue, process);
        for (const struct step *step = scenario->steps; step->operation != END; step++) {
            if (step->operation == SET) {
                triggerer_after(&triggerer, step->key, step->name, step->length);
            } else if (step->operation == STOP) {
                triggerer_stop(&triggerer, step->key, step->name);
            } else if (step->operation == STOP_ALL) {
                triggerer_stop_all(&triggerer, step->key);
            } else if (step->operation == ADVANCE) {
                virtual_process_advance(process, step->length);
                triggerer_fire_due(&triggerer);
            } else if (step->operation == QUEUED) {
                expect_queued(&queue, scenario->title, step->key);
            } else if (triggerer.timers.count != (size_t)step->length) {
                fail_msg("%s: %zu timers are left", scenario->title, triggerer.timers.count);
            }
        }
        assert_int_equal(triggerer.keys.count + triggerer.timers.count + queue.items.count, 0);
        assert_int_equal(triggerer_next(&triggerer), NEVER);
    }
}

TEST(a_key_never_runs_twice_at_once)
{
    struct queue queue;
    queue_init(&queue, &process->hash_seed);
    queue_add(&queue, "a");
    queue_add(&queue, "a");
    queue_add(&queue, "b");
    assert_string_equal(queue_take(&queue), "a");
    queue_add(&queue, "a");
    queue_add(&queue, "a");
    assert_string_equal(queue_take(&queue), "b");
    assert_null(queue_take(&queue));
    queue_done(&queue, "a", false);
    expect_queued(&queue, "added while running", "a");
    queue_clear(&queue);
}

TEST(failures_are_counted_per_key_until_a_success)
{
    static const struct {
        const char *key;
        bool fails;
        unsigned failures;
    } runs[] = {{"a", true, 1}, {"a", true, 2}, {"b", true, 1}, {"a", false, 0}, {"a", true, 1}};
    struct queue queue;
    queue_init(&queue, &process->hash_seed);
    for (size_t i = 0; i < ARRAY_LENGTH(runs); i++) {
        queue_add(&queue, runs[i].key);
        assert_int_equal(queue_done(&queue, queue_take(&queue), runs[i].fails), runs[i].failures);
    }
    queue_clear(&queue);
}

TEST(many_timers_fire_in_order_whatever_is_replaced_or_stopped)
{
    enum { KEYS = 500 };
    instant due[KEYS] = {0};
    unsigned seed = 1;
    struct queue queue;
    queue_init(&queue, &process->hash_seed);
    struct triggerer triggerer;
    triggerer_init(&triggerer, &queue, process);
    for (int turn = 0; turn < 20000; turn++) {
        int index = rand_r(&seed) % KEYS;
        AUTO_FREE char *key = text_format("%d", index);
        due[index] = rand_r(&seed) % 4 ? clock_monotonic(process) + 1 + rand_r(&seed) % 1000 : 0;
        if (due[index])
            triggerer_after(&triggerer, key, "idle", due[index] - clock_monotonic(process));
        else
            triggerer_stop(&triggerer, key, "idle");
        virtual_process_advance(process, 1);
        triggerer_fire_due(&triggerer);
        for (const char *fired; (fired = queue_take(&queue)); queue_done(&queue, fired, false)) {
            instant *wanted = &due[strtol(fired, NULL, 10)];
            assert_int_equal(*wanted, clock_monotonic(process));
            *wanted = 0;
        }
    }
    for (int i = 0; i < KEYS; i++)
        assert_true(!due[i] || due[i] > clock_monotonic(process));
    triggerer_clear(&triggerer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timers_follow_their_scenarios),
        cmocka_unit_test(a_key_never_runs_twice_at_once),
        cmocka_unit_test(failures_are_counted_per_key_until_a_success),
        cmocka_unit_test(many_timers_fire_in_order_whatever_is_replaced_or_stopped),
    };
    process = virtual_process_new(1);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    virtual_process_free(process);
    return failed;
}
