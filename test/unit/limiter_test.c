#include "unit.h"

#include "base/text.h"
#include "controller/handler/limiter.h"
#include "test/unit/support/virtual_process.h"

#define MOST 16

static struct process *process;
static struct limiter_slot slots[MOST];
static struct buffer order;

static void on_granted(struct limiter_slot *slot)
{
    buffer_printf(&order, "%c", (char)('a' + (slot - slots)));
}

static void settle(void)
{
    virtual_process_advance(process, 0);
}

/* A request is four characters: its namespace, pool, instance and rank. Slots are named a, b, c and so on. */
static size_t request_all(struct limiter *limiter, const char *const *requests)
{
    size_t count = 0;
    buffer_free(&order);
    for (const char *request; (request = requests[count]); count++) {
        limiter_slot_init(&slots[count], limiter, (char[]){request[0], 0}, (char[]){request[1], 0},
                          (char[]){request[2], 0}, on_granted);
        if (limiter_slot_acquire(&slots[count], (enum limiter_rank)(request[3] - '0')))
            on_granted(&slots[count]);
    }
    return count;
}

TEST(slots_are_granted_within_the_limits_and_in_turns)
{
    const struct {
        struct limiter_sizes sizes;
        const char *requests[MOST];
        const char *order; /* before the bar at once; then as one after the other is given back */
    } cases[] = {
        {{9, 9, 9, 2}, {"npi1", "npi1", "npi1", "npj1"}, "abd|c"},
        {{9, 9, 2, 9}, {"npi1", "npj1", "npk1", "nqi1"}, "abd|c"},
        {{9, 2, 9, 9}, {"npi1", "nqi1", "nri1", "mpi1"}, "abd|c"},
        {{1, 9, 9, 9}, {"npi1", "npi2", "npi1", "npi0", "npi1"}, "a|dceb"},
        {{1, 9, 9, 9}, {"npi1", "npi1", "npi1", "npi1", "npj1"}, "a|becd"},
        {{1, 9, 9, 9}, {"npi1", "npi1", "npj1", "npk1", "nqi1"}, "a|becd"},
        {{1, 9, 9, 9}, {"npi1", "npi0", "nqi0", "nri0", "mpi2", "mpi2"}, "a|becfd"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct limiter *limiter = limiter_new(process, cases[i].sizes);
        request_all(limiter, cases[i].requests);
        settle();
        buffer_append_text(&order, "|");
        for (size_t next = 0; next < order.length; next++) {
            if (order.data[next] != '|')
                limiter_slot_destroy(&slots[order.data[next] - 'a']);
            settle();
        }
        assert_string_equal(order.data, cases[i].order);
        limiter_free(limiter);
    }
}

TEST(a_slot_that_stops_waiting_is_passed_over_and_a_newcomer_does_not_jump_the_queue)
{
    struct limiter *limiter = limiter_new(process, (struct limiter_sizes){1, 1, 1, 1});
    size_t count = request_all(limiter, (const char *[]){"npi1", "mpi1", "opi1", NULL});
    limiter_slot_destroy(&slots[1]);
    limiter_slot_release(&slots[0]);
    assert_false(limiter_slot_acquire(&slots[0], RANK_URGENT));
    settle();
    assert_string_equal(order.data, "ac");
    for (size_t i = 0; i < count; i++)
        limiter_slot_destroy(&slots[i]);
    limiter_free(limiter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slots_are_granted_within_the_limits_and_in_turns),
        cmocka_unit_test(a_slot_that_stops_waiting_is_passed_over_and_a_newcomer_does_not_jump_the_queue),
    };
    process = virtual_process_new(1);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    virtual_process_free(process);
    buffer_free(&order);
    return failures;
}
