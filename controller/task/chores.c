#include "controller/task/chores.h"

#include "base/text.h"
#include "controller/runtime/queue.h"

#define IN_FLIGHT_LIMIT 16

/* Statuses and housekeeping have a lane each, so that nobody waits behind what nobody waits for. */
struct chore_lane {
    struct map_node node;
    struct chores *chores;
    char *name;
    size_t in_flight;
    struct queue deferred;
    struct timer resume;
};

static void lane_free(struct chore_lane *lane)
{
    map_remove(&lane->chores->lanes, &lane->node);
    timer_stop(&lane->resume);
    queue_clear(&lane->deferred);
    free(lane->name);
    free(lane);
}

/* Comes back for more, because some will find that they have nothing to write any more. */
static void resume(struct timer *timer)
{
    struct chore_lane *lane = container_of(timer, struct chore_lane, resume);
    const char *key;
    for (size_t i = lane->in_flight; i < IN_FLIGHT_LIMIT && (key = queue_take(&lane->deferred)); i++) {
        reconciler_enqueue(lane->chores->reconciler, key);
        queue_done(&lane->deferred, key, false);
        timer_start(timer, 1);
    }
    if (!lane->in_flight && !queue_depth(&lane->deferred))
        lane_free(lane);
}

static struct chore_lane *lane_for(struct chores *chores, const struct task *task, bool background)
{
    const char *source = task->pool ? task->pool : task->queue;
    AUTO_FREE char *name = text_format("%s/%s/%d", task->object.namespace, source ? source : "", background);
    struct chore_lane *lane = map_get(&chores->lanes, name, struct chore_lane, node);
    if (lane)
        return lane;
    lane = memory_new(struct chore_lane);
    *lane = (struct chore_lane){.chores = chores, .name = text_copy(name)};
    queue_init(&lane->deferred, &chores->process->hash_seed);
    timer_init(&lane->resume, chores->process, resume);
    map_insert(&chores->lanes, &lane->node, lane->name);
    return lane;
}

struct chore_lane *chore_begin(struct chores *chores, const struct task *task, bool background)
{
    struct chore_lane *lane = lane_for(chores, task, background);
    if (lane->in_flight == IN_FLIGHT_LIMIT) {
        queue_add(&lane->deferred, task->object.key);
        return NULL;
    }
    lane->in_flight++;
    return lane;
}

void chore_end(struct chore_lane *lane)
{
    lane->in_flight--;
    timer_start_by(&lane->resume, 0);
}

void chores_clear(struct chores *chores)
{
    map_for_each(lane, &chores->lanes, struct chore_lane, node)
        lane_free(lane);
}
