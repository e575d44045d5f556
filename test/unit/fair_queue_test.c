#include "unit.h"

#include "base/buffer.h"
#include "base/fair_queue.h"
#include "base/text.h"
#include "controller/runtime/queue.h"

#define FOREGROUND false
#define BACKGROUND true

struct job {
    struct fair_queue_entry entry;
    char label;
};

static const struct fair_queue_limits client_limits = {900, 256, 32, 16};
static struct fair_queue fair = {.namespaces.seed = &fixed_hash_seed};
static struct job jobs[4000];
static size_t job_count;

/* Returns how many found room. */
static int add(int count, const char *namespace, const char *pool, bool background)
{
    struct fair_queue_share share = {namespace, pool, background};
    int added = 0;
    for (; added < count && fair_queue_has_room(&fair, share); added++) {
        jobs[job_count] = (struct job){.label = *pool};
        fair_queue_add(&fair, &jobs[job_count++].entry, share);
    }
    return added;
}

/* Starts all that may start, and returns how many. */
static int start(bool hang)
{
    int count = 0;
    for (struct fair_queue_entry *entry; (entry = fair_queue_take(&fair)); count++) {
        if (hang)
            fair_queue_stall(&fair, entry);
    }
    return count;
}

/* Each job ends before the next starts. */
static void expect_order(const char *wanted)
{
    AUTO_BUFFER struct buffer order = {0};
    for (struct fair_queue_entry *entry; (entry = fair_queue_take(&fair)); fair_queue_remove(&fair, entry))
        buffer_append(&order, &container_of(entry, struct job, entry)->label, 1);
    assert_string_equal(order.data, wanted);
}

static int remove_all(UNUSED void **state)
{
    while (job_count)
        fair_queue_remove(&fair, &jobs[--job_count].entry);
    bool empty = !fair.waiting && !fair.running && !fair.slots && !fair.namespaces.count;
    fair_queue_init(&fair, &fixed_hash_seed, (struct fair_queue_limits){0});
    return empty ? 0 : -1;
}

TEST(namespaces_take_turns_and_then_their_pools)
{
    add(4, "one", "a", FOREGROUND);
    add(2, "one", "b", FOREGROUND);
    add(4, "two", "x", FOREGROUND);
    expect_order("axbxaxbxaa");
}

TEST(the_background_goes_last_but_gets_every_eighth_turn)
{
    add(4, "one", "b", BACKGROUND);
    add(16, "one", "f", FOREGROUND);
    expect_order("fffffffbfffffffbffbb");
}

TEST(a_pool_without_a_slot_passes_a_flood)
{
    fair.limits = client_limits;
    add(100, "one", "a", FOREGROUND);
    add(100, "one", "b", FOREGROUND);
    assert_int_equal(start(false), 32);
    add(5, "one", "c", FOREGROUND);
    assert_int_equal(start(false), 1);
    assert_true(jobs[200].entry.holds_slot);
    for (char name[] = "A"; *name <= 'Z'; name[0]++)
        add(1, name, name, FOREGROUND);
    assert_int_equal(start(false), 15);
}

TEST(a_pool_that_hangs_takes_no_more_and_leaves_the_slots)
{
    fair.limits = client_limits;
    add(100, "one", "a", FOREGROUND);
    assert_int_equal(start(true), 32);
    add(100, "two", "b", FOREGROUND);
    assert_int_equal(start(false), 28);
}

TEST(housekeeping_that_hangs_leaves_its_own_pool_room)
{
    fair.limits = client_limits;
    add(100, "one", "a", BACKGROUND);
    assert_int_equal(start(true), 19);
    add(100, "one", "a", FOREGROUND);
    assert_int_equal(start(false), 28);
}

TEST(a_namespace_of_hanging_pools_takes_half)
{
    fair.limits = client_limits;
    for (int i = 0; i < 300; i++) {
        AUTO_FREE char *name = text_format("%d", i);
        add(1, "one", name, FOREGROUND);
    }
    assert_int_equal(start(true), 128);
    add(1, "two", "b", FOREGROUND);
    assert_int_equal(start(true), 1);
}

TEST(a_flood_leaves_room_in_the_queue)
{
    fair.limits = client_limits;
    assert_int_equal(add(1000, "one", "a", FOREGROUND), 300);
    assert_int_equal(add(1000, "one", "b", FOREGROUND), 100);
    assert_int_equal(add(1000, "two", "c", FOREGROUND), 167);
    fair_queue_remove(&fair, &jobs[job_count - 1].entry);
    assert_int_equal(add(1000, "two", "c", FOREGROUND), 1);
}

TEST(a_work_queue_takes_turns_by_the_parts_of_its_keys)
{
    static const char *const added[] = {"n/a.1", "n/a.2", "n/a.3", "n/b.1", "m/x", "m/y", "uid"};
    static const char *const taken[] = {"n/a.1", "m/x", "uid", "n/b.1", "m/y", "n/a.2", "n/a.3"};
    struct queue queue;
    queue_init(&queue, &fixed_hash_seed);
    for (size_t i = 0; i < ARRAY_LENGTH(added); i++)
        queue_add(&queue, added[i]);
    for (size_t i = 0; i < ARRAY_LENGTH(taken); i++)
        assert_string_equal(queue_take(&queue), taken[i]);
    queue_clear(&queue);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(namespaces_take_turns_and_then_their_pools, remove_all),
        cmocka_unit_test_teardown(the_background_goes_last_but_gets_every_eighth_turn, remove_all),
        cmocka_unit_test_teardown(a_pool_without_a_slot_passes_a_flood, remove_all),
        cmocka_unit_test_teardown(a_pool_that_hangs_takes_no_more_and_leaves_the_slots, remove_all),
        cmocka_unit_test_teardown(housekeeping_that_hangs_leaves_its_own_pool_room, remove_all),
        cmocka_unit_test_teardown(a_namespace_of_hanging_pools_takes_half, remove_all),
        cmocka_unit_test_teardown(a_flood_leaves_room_in_the_queue, remove_all),
        cmocka_unit_test(a_work_queue_takes_turns_by_the_parts_of_its_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
