/*
 * One-shot timers.
 *
 * A timer is embedded in its owner and needs no closing: once stopped, its memory may go. Timers fire just before the
 * loop polls. One that a timer's callback starts waits for the next poll, so a zero delay means "soon, from a clean
 * stack" and cannot starve I/O.
 */
#pragma once

#include "base/clock.h"
#include "base/heap.h"

struct timer {
    struct heap_node node;
    struct process *process;
    void (*fire)(struct timer *timer);
    instant due; /* monotonic */
    uint64_t sequence;
};

void timer_init(struct timer *timer, struct process *process, void (*fire)(struct timer *timer));
/* Replaces an earlier start. */
void timer_start(struct timer *timer, duration delay);
/* Like timer_start, unless the timer would fire sooner as it is. */
void timer_start_by(struct timer *timer, duration delay);
/* The same for a monotonic deadline, or NEVER. It is for a deadline that moves often: its owner must take early calls.
 */
void timer_watch(struct timer *timer, instant deadline);
/* Takes a zeroed timer too. */
void timer_stop(struct timer *timer);

static inline bool timer_active(const struct timer *timer)
{
    return timer->node.position != 0;
}

/* The rest is for whoever runs a process. */
struct timers *timers_new(void);
void timers_free(struct timers *timers);
size_t timers_count(const struct process *process);
/* Monotonic, or NEVER. */
instant timers_next_due(const struct process *process);
/* Fires those that are due and were started before this call, for a few milliseconds at most. */
void timers_fire_due(struct process *process);
