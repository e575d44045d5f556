/*
 * The process's event loop, and one-shot timers on it.
 *
 * A timer is embedded in its owner and needs no closing: once stopped, its memory may go. Timers fire just before the
 * loop polls. One that a timer's callback starts waits for the next poll, so a zero delay means "soon, from a clean
 * stack" and cannot starve I/O.
 */
#pragma once

#include "base/clock.h"
#include "base/heap.h"

#include <uv.h>

struct loop {
    uv_loop_t uv;
    uv_prepare_t before_poll;
    uv_check_t after_poll;
    uv_timer_t wake_up;
    struct heap timers;
    uint64_t timers_started;
    instant woke_at;
    duration longest_stall; /* the longest time between two polls */
};

void loop_init(struct loop *loop);
/* Returns after loop_stop, and may be called again. */
void loop_run(struct loop *loop);
void loop_stop(struct loop *loop);
/* Runs the callbacks of handles that are closing. */
void loop_flush(struct loop *loop);
/* Every other handle must have been closed. */
void loop_close(struct loop *loop);

/* Monotonic, as of the last poll: cheaper than clock_monotonic, and too old for a fence. */
static inline instant loop_now(const struct loop *loop)
{
    return (instant)uv_now(&loop->uv);
}

struct timer {
    struct heap_node node;
    struct loop *loop;
    void (*fire)(struct timer *timer);
    instant due; /* monotonic */
    uint64_t sequence;
};

void timer_init(struct timer *timer, struct loop *loop, void (*fire)(struct timer *timer));
/* Replaces an earlier start. */
void timer_start(struct timer *timer, duration delay);
/* Like timer_start, unless the timer would fire sooner as it is. */
void timer_start_by(struct timer *timer, duration delay);
/* Takes a zeroed timer too. */
void timer_stop(struct timer *timer);

static inline bool timer_active(const struct timer *timer)
{
    return timer->node.position != 0;
}
