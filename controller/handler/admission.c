/* The sizes of the limits on calls, and the two slots that each call needs. */
#include "controller/handler/admission.h"

#include "base/metrics.h"
#include "base/text.h"
#include "kube/exec/exec.h"

#define UNLIMITED SIZE_MAX
#define TASK_EXECS 4096
#define SHORT_EXECS 1024

/* Some are left for stops. */
_Static_assert(TASK_EXECS + 3 * SHORT_EXECS < KUBE_EXEC_CAPACITY, "running execs must fit libwebsockets' table");

enum lane {
    START_HTTP,
    START_EXEC,
    START_URGENT_EXEC,
    RUN_HTTP_CLOSE,
    RUN_HTTP_KEY,
    RUN_HTTP_WORK,
    RUN_EXEC_CLOSE,
    RUN_EXEC_KEY,
    RUN_EXEC_TASK,
    RUN_EXEC_CYCLE,
    LANE_COUNT
};

/* Overall, per namespace, per pool and per instance. Each is below the one before, so nobody can take all. */
static const struct limiter_sizes sizes[LANE_COUNT] = {
    /* The smallest listen backlog in common use is Python's 5. */
    [START_HTTP] = {1024, 512, 256, 4},
    /* A container runtime stalls when it starts dozens of execs at once. */
    [START_EXEC] = {64, 32, 16, 4},
    [START_URGENT_EXEC] = {64, 32, 16, 4},
    [RUN_HTTP_CLOSE] = {4096, 2048, 1024, 128},
    [RUN_HTTP_KEY] = {4096, 2048, 1024, 64},
    /* The pool's tasks.perInstance, and a cycle's own limits, bound these. */
    [RUN_HTTP_WORK] = {UNLIMITED, UNLIMITED, UNLIMITED, UNLIMITED},
    [RUN_EXEC_CLOSE] = {SHORT_EXECS, 768, 512, 32},
    [RUN_EXEC_KEY] = {SHORT_EXECS, 768, 512, 16},
    [RUN_EXEC_TASK] = {TASK_EXECS, 3584, 3072, UNLIMITED},
    [RUN_EXEC_CYCLE] = {SHORT_EXECS, 768, 512, UNLIMITED},
};

static const struct {
    enum lane http, exec;
    enum limiter_rank rank;
} classes[CLASS_COUNT] = {
    [CLASS_CLOSE] = {RUN_HTTP_CLOSE, RUN_EXEC_CLOSE, RANK_URGENT},
    [CLASS_KEY] = {RUN_HTTP_KEY, RUN_EXEC_KEY, RANK_KEY},
    [CLASS_TASK] = {RUN_HTTP_WORK, RUN_EXEC_TASK, RANK_WORK},
    [CLASS_CYCLE] = {RUN_HTTP_WORK, RUN_EXEC_CYCLE, RANK_WORK},
};

static const struct metric calls_waiting = {
    "berth_handler_calls_waiting", "Handler calls that wait for their turn.", METRIC_GAUGE, {"call"}};

struct call_limits {
    struct process *process;
    struct limiter *lanes[LANE_COUNT];
};

struct call_limits *call_limits_new(struct process *process)
{
    struct call_limits *limits = memory_new(struct call_limits);
    limits->process = process;
    for (size_t i = 0; i < LANE_COUNT; i++)
        limits->lanes[i] = limiter_new(process, sizes[i]);
    return limits;
}

void call_limits_free(struct call_limits *limits)
{
    for (size_t i = 0; i < LANE_COUNT; i++)
        limiter_free(limits->lanes[i]);
    free(limits);
}

static void set_waiting(struct admission *admission, bool waiting)
{
    if (admission->waiting)
        series_add(admission->waiting, -1);
    admission->waiting = waiting ? metric_series(admission->limits->process, &calls_waiting, admission->kind) : NULL;
    if (waiting)
        series_add(admission->waiting, 1);
}

static void on_start_granted(struct limiter_slot *slot)
{
    struct admission *admission = container_of(slot, struct admission, starting);
    set_waiting(admission, false);
    admission->admitted(admission);
}

static void on_run_granted(struct limiter_slot *slot)
{
    admission_request(container_of(slot, struct admission, running), false);
}

/* The new slot is made before the old one goes. The limiter forgets an instance with its last slot. */
static void assign(const struct admission *admission, struct limiter_slot *slot, enum lane lane,
                   void (*granted)(struct limiter_slot *))
{
    const struct pod *pod = admission->pod;
    struct limiter_slot old = *slot;
    limiter_slot_init(slot, admission->limits->lanes[lane], pod->object.namespace, pod->pool_key, pod->object.uid,
                      granted);
    limiter_slot_destroy(&old);
}

void admission_request(struct admission *admission, bool stop)
{
    enum limiter_rank rank = stop ? RANK_URGENT : classes[admission->class].rank;
    enum lane exec_lane = rank == RANK_URGENT ? START_URGENT_EXEC : START_EXEC;
    admission_end_start(admission);
    assign(admission, &admission->starting, admission->protocol == HANDLER_HTTP ? START_HTTP : exec_lane,
           on_start_granted);
    if ((stop || limiter_slot_acquire(&admission->running, rank)) && limiter_slot_acquire(&admission->starting, rank))
        admission->admitted(admission);
    else
        set_waiting(admission, true);
}

void admission_end_start(struct admission *admission)
{
    set_waiting(admission, false);
    timer_stop(&admission->start_limit);
    limiter_slot_release(&admission->starting);
    if (!admission->running.held)
        limiter_slot_release(&admission->running);
}

static void on_start_limit(struct timer *timer)
{
    admission_end_start(container_of(timer, struct admission, start_limit));
}

void admission_limit_start(struct admission *admission, duration limit)
{
    timer_start(&admission->start_limit, limit);
}

static enum call_class class_of(const char *kind)
{
    if (text_equal(kind, "task"))
        return CLASS_TASK;
    if (text_equal(kind, "cycle"))
        return CLASS_CYCLE;
    return text_equal(kind, "close") ? CLASS_CLOSE : CLASS_KEY;
}

void admission_init(struct admission *admission, struct call_limits *limits, const struct pod *pod,
                    enum handler_kind protocol, const char *kind, void (*admitted)(struct admission *admission))
{
    enum call_class class = class_of(kind);
    *admission = (struct admission){limits, pod, protocol, class, .kind = kind, .admitted = admitted};
    timer_init(&admission->start_limit, limits->process, on_start_limit);
    assign(admission, &admission->running, protocol == HANDLER_HTTP ? classes[class].http : classes[class].exec,
           on_run_granted);
}

void admission_destroy(struct admission *admission)
{
    admission_end_start(admission);
    limiter_slot_destroy(&admission->starting);
    limiter_slot_destroy(&admission->running);
}

void admission_note_progress(const struct admission *admission)
{
    limiter_slot_note_progress(&admission->starting);
}

instant admission_last_progress(const struct admission *admission)
{
    return limiter_slot_last_progress(&admission->starting);
}
