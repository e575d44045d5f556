#include "base/loop.h"

#include <stdio.h>
#include <time.h>

struct loop {
    struct platform platform;
    struct process *process;
    uv_loop_t uv;
    uv_prepare_t before_poll;
    uv_check_t after_poll;
    uv_timer_t wake_up;
    instant polled_at;
    duration longest_stall;
};

static int64_t nanoseconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static int64_t read_monotonic(UNUSED struct platform *platform)
{
    return nanoseconds_on(CLOCK_MONOTONIC);
}

static instant read_woke_at(struct platform *platform)
{
    return (instant)uv_now(&container_of(platform, struct loop, platform)->uv);
}

static instant read_wall(UNUSED struct platform *platform)
{
    return nanoseconds_on(CLOCK_REALTIME) / 1000000;
}

static uint64_t read_random(UNUSED struct platform *platform)
{
    uint64_t number;
    if (uv_random(NULL, NULL, &number, sizeof number, 0, NULL) != 0)
        abort();
    return number;
}

static void write_log(UNUSED struct platform *platform, struct slice line)
{
    fwrite(line.data, 1, line.length, stderr);
}

static void on_wake_up(UNUSED uv_timer_t *handle)
{
}

static void before_poll(uv_prepare_t *handle)
{
    struct loop *loop = container_of(handle, struct loop, before_poll);
    timers_fire_due(loop->process);
    uv_update_time(&loop->uv);
    if (loop->polled_at)
        loop->longest_stall = MAX(loop->longest_stall, clock_cached(loop->process) - loop->polled_at);
    instant due = timers_next_due(loop->process);
    if (due != NEVER)
        uv_timer_start(&loop->wake_up, on_wake_up, (uint64_t)MAX(due - clock_monotonic(loop->process), 0), 0);
    else
        uv_timer_stop(&loop->wake_up);
}

static void after_poll(uv_check_t *handle)
{
    struct loop *loop = container_of(handle, struct loop, after_poll);
    loop->polled_at = clock_cached(loop->process);
}

struct loop *loop_new(void)
{
    struct loop *loop = memory_new(struct loop);
    loop->platform = (struct platform){read_monotonic, read_woke_at, read_wall, read_random, write_log};
    loop->process = process_new(&loop->platform);
    int status = uv_loop_init(&loop->uv);
    if (status != 0) {
        log_error(loop->process, "cannot start the event loop", "error", uv_strerror(status));
        abort();
    }
    uv_prepare_init(&loop->uv, &loop->before_poll);
    uv_check_init(&loop->uv, &loop->after_poll);
    uv_timer_init(&loop->uv, &loop->wake_up);
    uv_prepare_start(&loop->before_poll, before_poll);
    uv_check_start(&loop->after_poll, after_poll);
    return loop;
}

void loop_free(struct loop *loop)
{
    uv_close((uv_handle_t *)&loop->before_poll, NULL);
    uv_close((uv_handle_t *)&loop->after_poll, NULL);
    uv_close((uv_handle_t *)&loop->wake_up, NULL);
    loop_flush(loop);
    if (uv_loop_close(&loop->uv) != 0)
        log_debug(loop->process, "the event loop ended with handles open");
    process_free(loop->process);
    free(loop);
}

struct process *loop_process(const struct loop *loop)
{
    return loop->process;
}

uv_loop_t *loop_uv(struct loop *loop)
{
    return &loop->uv;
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

duration loop_longest_stall(const struct loop *loop)
{
    return loop->longest_stall;
}
