/* Takes keys from the queue in short turns, and backs off those that fail. */
#include "controller/runtime/reconciler.h"

#include "base/log.h"
#include "base/metrics.h"
#include "base/random.h"
#include "controller/runtime/triggerer.h"
#include "informer/freshness.h"

/*
 * Reconciles in one turn of the loop. One takes some tens of microseconds, or about a hundred if it starts a write. The
 * count is low because answers that wait for a turn are handled together, and their next writes then queue together.
 */
#define RECONCILES_PER_TURN 16

static const struct metric depth = {
    "berth_workqueue_depth", "Keys waiting to be reconciled.", METRIC_GAUGE, {"controller"}};
static const struct metric active = {
    "berth_reconcile_active", "Reconciles that have begun and not ended.", METRIC_GAUGE, {"controller"}};
static const struct metric timers = {
    "berth_triggerer_timers", "Named timers that are set.", METRIC_GAUGE, {"controller"}};
static const struct metric runs = {
    "berth_reconcile_total", "Reconciles that have ended.", METRIC_COUNTER, {"controller"}};
static const struct metric errors = {
    "berth_reconcile_errors_total", "Reconciles that failed.", METRIC_COUNTER, {"controller"}};
static const struct metric times = {"berth_reconcile_time_seconds",
                                    "Time per reconcile, with its writes and handler calls.",
                                    METRIC_HISTOGRAM,
                                    {"controller"}};

struct reconciler {
    struct process *process;
    const struct runtime *runtime;
    const char *name;
    reconcile_function *reconcile;
    void *context;
    struct queue queue;
    struct triggerer triggerer;
    struct timer turn;
    struct list running;
    struct metrics_collector collector;
    struct series *runs, *errors, *times;
};

struct work {
    struct list_node node;
    struct reconciler *reconciler;
    const char *key;
    double began;
    struct freshness_wait *wait;
    work_fresh_callback *fresh;
};

static void schedule(struct reconciler *reconciler)
{
    instant next = triggerer_next(&reconciler->triggerer);
    if (queue_depth(&reconciler->queue))
        timer_start_by(&reconciler->turn, 0);
    else if (next != NEVER)
        timer_start_by(&reconciler->turn, next - clock_monotonic(reconciler->process));
    else
        timer_stop(&reconciler->turn);
}

static void take_turn(struct timer *timer)
{
    struct reconciler *reconciler = container_of(timer, struct reconciler, turn);
    /* The term is about to end. */
    if (!runtime_may_act(reconciler->runtime)) {
        timer_start(timer, SECOND);
        return;
    }
    triggerer_fire_due(&reconciler->triggerer);
    const char *key;
    for (int i = 0; i < RECONCILES_PER_TURN && (key = queue_take(&reconciler->queue)); i++) {
        struct work *work = memory_new(struct work);
        *work = (struct work){.reconciler = reconciler, .key = key, .began = clock_seconds(reconciler->process)};
        list_append(&reconciler->running, &work->node);
        reconciler->reconcile(reconciler->context, key, work);
    }
    schedule(reconciler);
}

static void collect(struct metrics_collector *collector)
{
    const struct reconciler *reconciler = container_of(collector, struct reconciler, collector);
    series_set(metric_series(reconciler->process, &depth, reconciler->name), (double)queue_depth(&reconciler->queue));
    series_set(metric_series(reconciler->process, &active, reconciler->name), (double)reconciler->running.length);
    series_set(metric_series(reconciler->process, &timers, reconciler->name),
               (double)reconciler->triggerer.timers.count);
}

struct reconciler *reconciler_new(const struct runtime *runtime, const char *name, reconcile_function *reconcile,
                                  void *context)
{
    struct reconciler *reconciler = memory_new(struct reconciler);
    *reconciler = (struct reconciler){
        .process = runtime->process,
        .runtime = runtime,
        .name = name,
        .reconcile = reconcile,
        .context = context,
        .runs = metric_series(runtime->process, &runs, name),
        .errors = metric_series(runtime->process, &errors, name),
        .times = metric_series(runtime->process, &times, name),
    };
    queue_init(&reconciler->queue, &runtime->process->hash_seed);
    triggerer_init(&reconciler->triggerer, &reconciler->queue, runtime->process);
    timer_init(&reconciler->turn, runtime->process, take_turn);
    metrics_add_collector(runtime->process, &reconciler->collector, collect);
    return reconciler;
}

void reconciler_free(struct reconciler *reconciler)
{
    if (!reconciler)
        return;
    list_for_each(work, &reconciler->running, struct work, node) {
        freshness_cancel(work->wait);
        free(work);
    }
    series_remove(metric_series(reconciler->process, &depth, reconciler->name));
    series_remove(metric_series(reconciler->process, &active, reconciler->name));
    series_remove(metric_series(reconciler->process, &timers, reconciler->name));
    metrics_remove_collector(&reconciler->collector);
    timer_stop(&reconciler->turn);
    triggerer_clear(&reconciler->triggerer);
    queue_clear(&reconciler->queue);
    free(reconciler);
}

void reconciler_enqueue(struct reconciler *reconciler, const char *key)
{
    queue_add(&reconciler->queue, key);
    schedule(reconciler);
}

void reconciler_after(struct reconciler *reconciler, const char *key, const char *name, duration delay)
{
    if (delay > NEVER / 2)
        triggerer_stop(&reconciler->triggerer, key, name);
    else
        triggerer_after(&reconciler->triggerer, key, name, delay);
    schedule(reconciler);
}

void reconciler_forget(struct reconciler *reconciler, const char *key)
{
    triggerer_stop_all(&reconciler->triggerer, key);
}

const char *work_key(const struct work *work)
{
    return work->key;
}

void work_after(const struct work *work, const char *name, duration delay)
{
    reconciler_after(work->reconciler, work->key, name, delay);
}

static void finish(struct work *work, const char *cause)
{
    struct reconciler *reconciler = work->reconciler;
    unsigned failures = queue_done(&reconciler->queue, work->key, cause != NULL);
    if (cause) {
        /* The queue keeps the key of a failed run. A failure that lasts is logged ever more rarely. */
        log_at(reconciler->process, failures & (failures - 1) ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARN, "reconcile failed",
               "controller", reconciler->name, "key", work->key, "error", cause);
        triggerer_after(&reconciler->triggerer, work->key, "retry",
                        random_backoff(reconciler->process, failures, 100, 30 * SECOND));
        series_add(reconciler->errors, 1);
    }
    series_add(reconciler->runs, 1);
    series_observe(reconciler->times, clock_seconds(reconciler->process) - work->began);
    list_remove(&work->node);
    free(work);
    schedule(reconciler);
}

void work_done(struct work *work)
{
    finish(work, NULL);
}

void work_again(struct work *work)
{
    queue_add(&work->reconciler->queue, work->key);
    finish(work, NULL);
}

void work_failed(struct work *work, const char *cause)
{
    finish(work, cause ? cause : "unknown");
}

static void on_fresh(void *context, const char *failure)
{
    struct work *work = context;
    if (failure) {
        work_failed(work, failure);
        return;
    }
    work->fresh(work->reconciler->context, work->key);
    work_again(work);
}

void work_again_when_fresh(struct work *work, struct informer *cache, work_fresh_callback *fresh)
{
    work->fresh = fresh;
    work->wait = freshness_wait_now(cache, FRESHNESS_DEADLINE, on_fresh, work);
}
