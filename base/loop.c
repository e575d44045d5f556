#include "base/loop.h"

#include "base/log.h"

/* When many timers are due together, I/O gets a turn this often. */
#define TIMER_SLICE 4

static bool fires_before(const struct heap_node *a, const struct heap_node *b)
{
    const struct timer *first = container_of(a, struct timer, node);
    const struct timer *second = container_of(b, struct timer, node);
    return first->due != second->due ? first->due < second->due : first->sequence < second->sequence;
}

static void on_wake_up(UNUSED uv_timer_t *handle)
{
}

static void fire_due_timers(struct loop *loop)
{
    instant began = clock_monotonic();
    uint64_t started_before = loop->timers_started;
    struct timer *timer;
    while ((timer = heap_first(&loop->timers, struct timer, node)) && timer->due <= began &&
           timer->sequence < started_before && clock_monotonic() - began < TIMER_SLICE) {
        timer_stop(timer);
        timer->fire(timer);
    }
}

static void before_poll(uv_prepare_t *handle)
{
    struct loop *loop = container_of(handle, struct loop, before_poll);
    fire_due_timers(loop);
    uv_update_time(&loop->uv);
    instant now = loop_now(loop);
    if (loop->woke_at)
        loop->longest_stall = MAX(loop->longest_stall, now - loop->woke_at);
    const struct timer *next = heap_first(&loop->timers, struct timer, node);
    if (next)
        uv_timer_start(&loop->wake_up, on_wake_up, (uint64_t)MAX(next->due - clock_monotonic(), 0), 0);
    else
        uv_timer_stop(&loop->wake_up);
}

static void after_poll(uv_check_t *handle)
{
    struct loop *loop = container_of(handle, struct loop, after_poll);
    loop->woke_at = loop_now(loop);
}

void loop_init(struct loop *loop)
{
    *loop = (struct loop){.timers.before = fires_before};
    int status = uv_loop_init(&loop->uv);
    if (status != 0) {
        log_error("cannot start the event loop", "error", uv_strerror(status));
        abort();
    }
    uv_prepare_init(&loop->uv, &loop->before_poll);
    uv_check_init(&loop->uv, &loop->after_poll);
    uv_timer_init(&loop->uv, &loop->wake_up);
    uv_prepare_start(&loop->before_poll, before_poll);
    uv_check_start(&loop->after_poll, after_poll);
}

void loop_run(struct loop *loop)
{
    uv_run(&loop->uv, UV_RUN_DEFAULT);
}

void loop_stop(struct loop *loop)
{
    uv_stop(&loop->uv);
}

void loop_flush(struct loop *loop)
{
    /* A close callback may close further handles; libwebsockets goes three deep. */
    for (int i = 0; i < 8; i++)
        uv_run(&loop->uv, UV_RUN_NOWAIT);
}

void loop_close(struct loop *loop)
{
    uv_close((uv_handle_t *)&loop->before_poll, NULL);
    uv_close((uv_handle_t *)&loop->after_poll, NULL);
    uv_close((uv_handle_t *)&loop->wake_up, NULL);
    loop_flush(loop);
    if (uv_loop_close(&loop->uv) != 0)
        log_debug("the event loop ended with handles open");
}

void timer_init(struct timer *timer, struct loop *loop, void (*fire)(struct timer *timer))
{
    *timer = (struct timer){.loop = loop, .fire = fire};
}

void timer_start(struct timer *timer, duration delay)
{
    timer->due = clock_monotonic() + MAX(delay, 0);
    timer->sequence = timer->loop->timers_started++;
    heap_put(&timer->loop->timers, &timer->node);
}

void timer_start_by(struct timer *timer, duration delay)
{
    if (!timer_active(timer) || timer->due > clock_monotonic() + MAX(delay, 0))
        timer_start(timer, delay);
}

void timer_stop(struct timer *timer)
{
    if (timer_active(timer))
        heap_remove(&timer->loop->timers, &timer->node);
}
