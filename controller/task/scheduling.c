/* Picks the queue for one Task each time that it is reconciled. */
#include "controller/task/scheduling.h"

#include "base/text.h"

/* Waking a key takes a moment. The Task's status says so only if it takes longer than this. */
#define WAKE_PATIENCE (3 * SECOND)
/* How long a retry waits for another instance, rather than go back to the one that it failed on. */
#define ELSEWHERE_PATIENCE (10 * SECOND)

struct scheduling {
    const struct scheduling_context *context;
    const char *key;
    uint64_t sequence;
    struct waiting_task *waiting; /* or NULL */
    struct key_hold *hold;        /* or NULL */
    const struct pool *held_pool;
    instant held_at;
};

struct scheduling *scheduling_new(const struct scheduling_context *context, const struct task *task, const char *key)
{
    struct scheduling *scheduling = memory_new(struct scheduling);
    *scheduling = (struct scheduling){context, key, strtoull(task->object.version, NULL, 10)};
    return scheduling;
}

void scheduling_free(struct scheduling *scheduling)
{
    scheduling_unqueue(scheduling);
    scheduling_release_key(scheduling);
    free(scheduling);
}

void scheduling_unqueue(struct scheduling *scheduling)
{
    waiting_task_free(scheduling->waiting);
    scheduling->waiting = NULL;
}

void scheduling_release_key(struct scheduling *scheduling)
{
    key_hold_release(scheduling->hold);
    object_release(scheduling->held_pool);
    scheduling->hold = NULL;
    scheduling->held_pool = NULL;
}

static void on_hold_changed(void *context)
{
    const struct scheduling *scheduling = context;
    reconciler_enqueue(scheduling->context->tasks, scheduling->key);
}

void scheduling_hold_key(struct scheduling *scheduling, const struct task *task, const struct pool *pool)
{
    if (scheduling->hold && text_equal(scheduling->held_pool->object.uid, pool->object.uid))
        return;
    scheduling_release_key(scheduling);
    scheduling->hold = key_hold_acquire(scheduling->context->holds, pool, task->order.key, on_hold_changed, scheduling);
    scheduling->held_pool = object_retain(pool);
    scheduling->held_at = clock_wall(scheduling->context->runtime->process);
}

void scheduling_set_running(const struct scheduling *scheduling, bool running)
{
    if (scheduling->hold)
        key_hold_set_running(scheduling->hold, running);
}

struct instance *scheduling_key_instance(const struct scheduling *scheduling, int64_t *epoch)
{
    struct instance *instance = scheduling->hold ? key_hold_instance(scheduling->hold, epoch) : NULL;
    return instance && instance_is_ready(instance) ? instance : NULL;
}

/* In a queue, a key stays with the pool that has it. A new one goes to the first pool. */
static const struct pool *pool_for_key(const struct scheduling *scheduling, const char *key)
{
    const struct pool *const *pools = waiting_task_pools(scheduling->waiting);
    for (const struct pool *const *pool = pools; *pool; pool++) {
        if (informer_get(scheduling->context->runtime->caches.resources, resource_cache_key(*pool, key).text))
            return *pool;
    }
    return pools[0];
}

static struct cause *queue_for_key(struct scheduling *scheduling, const struct task *task, instant now,
                                   instant *look_again_at)
{
    const struct pool *pool = pool_for_key(scheduling, task->order.key);
    if (!pool) {
        waiting_task_unqueue(scheduling->waiting);
        scheduling_release_key(scheduling);
        return cause_copy(waiting_task_obstacle(scheduling->waiting));
    }
    scheduling_hold_key(scheduling, task, pool);
    struct instance *instance = scheduling_key_instance(scheduling, &(int64_t){0});
    if (instance && instance_pool_state(instance)) {
        waiting_task_queue(scheduling->waiting, task, instance);
        return NULL;
    }
    waiting_task_unqueue(scheduling->waiting);
    if (now < scheduling->held_at + WAKE_PATIENCE) {
        *look_again_at = scheduling->held_at + WAKE_PATIENCE;
        return NULL;
    }
    struct cause why = key_hold_obstacle(scheduling->hold);
    return cause_format("KeyNotReady", "%s: %s", why.reason, why.message);
}

static bool may_run_in(const struct scheduling *scheduling, const struct pool *wanted)
{
    for (const struct pool *const *pool = waiting_task_pools(scheduling->waiting); *pool; pool++) {
        if (text_equal((*pool)->object.key, wanted->object.key))
            return true;
    }
    return false;
}

/* An instance that fails at once always has a free slot. So it would get every retry that waits for any instance. */
static struct instance *instance_for_retry(const struct scheduling *scheduling, const struct task *task, instant now)
{
    const struct scheduling_context *context = scheduling->context;
    const struct task_status *status = &task->status;
    const struct instance *failed = status->attempts && now < status->retry_at + ELSEWHERE_PATIENCE
                                        ? fleet_instance(context->fleet, status->instance_uid)
                                        : NULL;
    const struct pool *pool = failed && instance_is_suspect(failed) ? instance_pool(failed) : NULL;
    if (!pool || !pool->reuse || !may_run_in(scheduling, pool))
        return NULL;
    struct instance *other = waiting_task_instance(scheduling->waiting);
    if (other && dispatcher_can_use(context->dispatcher, other))
        return other;
    /* A full instance that works is better than a suspect one with room. */
    other = pool_state_pick_other(instance_pool_state(failed), failed);
    instance_for_each_in(instance, instance_pool_state(failed), SET_SERVING) {
        if (other && !instance_is_suspect(other))
            break;
        if (!instance_is_suspect(instance) && instance_takes_work(instance))
            other = instance;
    }
    return other && dispatcher_can_use(context->dispatcher, other) ? other : NULL;
}

struct cause *scheduling_queue(struct scheduling *scheduling, const struct task *task, instant now,
                               instant *look_again_at)
{
    if (scheduling->waiting && !waiting_task_fits(scheduling->waiting, task))
        scheduling_unqueue(scheduling);
    if (!scheduling->waiting)
        scheduling->waiting =
            waiting_task_new(scheduling->context->dispatcher, task, scheduling->key, scheduling->sequence);
    if (task->order.key)
        return queue_for_key(scheduling, task, now, look_again_at);
    struct instance *other = instance_for_retry(scheduling, task, now);
    if (other)
        *look_again_at = task->status.retry_at + ELSEWHERE_PATIENCE;
    waiting_task_queue(scheduling->waiting, task, other);
    return cause_copy(waiting_task_obstacle(scheduling->waiting));
}
