#include "base/timer.h"

#include "base/process.h"

/* When many timers are due together, I/O gets a turn this often. */
#define TIMER_SLICE 4

struct timers {
    struct heap heap;
    uint64_t started;
};

static bool fires_before(const struct heap_node *a, const struct heap_node *b)
{
    const struct timer *first = container_of(a, struct timer, node);
    const struct timer *second = container_of(b, struct timer, node);
    return first->due != second->due ? first->due < second->due : first->sequence < second->sequence;
}

struct timers *timers_new(void)
{
    struct timers *timers = memory_new(struct timers);
    timers->heap.before = fires_before;
    return timers;
}

void timers_free(struct timers *timers)
{
    free(timers);
}

size_t timers_count(const struct process *process)
{
    return process->timers->heap.count;
}

instant timers_next_due(const struct process *process)
{
    const struct timer *next = heap_first(&process->timers->heap, struct timer, node);
    return next ? next->due : NEVER;
}

void timers_fire_due(struct process *process)
{
    instant began = clock_monotonic(process);
    uint64_t started_before = process->timers->started;
    struct timer *timer;
    while ((timer = heap_first(&process->timers->heap, struct timer, node)) && timer->due <= began &&
           timer->sequence < started_before && clock_monotonic(process) - began < TIMER_SLICE) {
        timer_stop(timer);
        timer->fire(timer);
    }
}

void timer_init(struct timer *timer, struct process *process, void (*fire)(struct timer *timer))
{
    *timer = (struct timer){.process = process, .fire = fire};
}

void timer_start(struct timer *timer, duration delay)
{
    timer->due = clock_monotonic(timer->process) + MAX(delay, 0);
    timer->sequence = timer->process->timers->started++;
    heap_put(&timer->process->timers->heap, &timer->node);
}

void timer_start_by(struct timer *timer, duration delay)
{
    if (!timer_active(timer) || timer->due > clock_monotonic(timer->process) + MAX(delay, 0))
        timer_start(timer, delay);
}

void timer_watch(struct timer *timer, instant deadline)
{
    /* Most calls need not read the clock. It may have ticked while the timer was started, hence the 1. */
    if (deadline != NEVER && (!timer_active(timer) || timer->due > deadline + 1))
        timer_start_by(timer, deadline - clock_monotonic(timer->process));
}

void timer_stop(struct timer *timer)
{
    if (timer_active(timer))
        heap_remove(&timer->process->timers->heap, &timer->node);
}
