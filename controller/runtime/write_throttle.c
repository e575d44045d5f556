/* Counts the writes in flight in each lane, and queues the keys that are over the limit. */
#include "controller/runtime/write_throttle.h"

#include "base/text.h"
#include "controller/runtime/queue.h"

#define IN_FLIGHT_LIMIT 16

struct write_throttle {
    struct process *process;
    struct reconciler *reconciler;
    struct map lanes;
};

struct throttle_lane {
    struct map_node node;
    struct write_throttle *throttle;
    char *name;
    size_t in_flight;
    struct queue deferred;
    struct timer resume;
};

static void lane_free(struct throttle_lane *lane)
{
    map_remove(&lane->throttle->lanes, &lane->node);
    timer_stop(&lane->resume);
    queue_clear(&lane->deferred);
    free(lane->name);
    free(lane);
}

/* It runs again soon, because some of these keys will have nothing left to write, and so will never end a write. */
static void resume(struct timer *timer)
{
    struct throttle_lane *lane = container_of(timer, struct throttle_lane, resume);
    const char *key;
    for (size_t i = lane->in_flight; i < IN_FLIGHT_LIMIT && (key = queue_take(&lane->deferred)); i++) {
        reconciler_enqueue(lane->throttle->reconciler, key);
        queue_done(&lane->deferred, key, false);
        timer_start(timer, 1);
    }
    if (!lane->in_flight && !queue_depth(&lane->deferred))
        lane_free(lane);
}

static struct throttle_lane *lane_for(struct write_throttle *throttle, const char *name)
{
    struct throttle_lane *lane = map_get(&throttle->lanes, name, struct throttle_lane, node);
    if (lane)
        return lane;
    lane = memory_new(struct throttle_lane);
    *lane = (struct throttle_lane){.throttle = throttle, .name = text_copy(name)};
    queue_init(&lane->deferred, &throttle->process->hash_seed);
    timer_init(&lane->resume, throttle->process, resume);
    map_insert(&throttle->lanes, &lane->node, lane->name);
    return lane;
}

struct throttle_lane *write_throttle_begin(struct write_throttle *throttle, const char *name, const char *key)
{
    struct throttle_lane *lane = lane_for(throttle, name);
    if (lane->in_flight == IN_FLIGHT_LIMIT) {
        queue_add(&lane->deferred, key);
        return NULL;
    }
    lane->in_flight++;
    return lane;
}

void write_throttle_end(struct throttle_lane *lane)
{
    lane->in_flight--;
    timer_start_by(&lane->resume, 0);
}

void write_throttle_free(struct write_throttle *throttle)
{
    map_for_each(lane, &throttle->lanes, struct throttle_lane, node)
        lane_free(lane);
    free(throttle);
}

struct write_throttle *write_throttle_new(struct process *process, struct reconciler *reconciler)
{
    struct write_throttle *throttle = memory_new(struct write_throttle);
    *throttle = (struct write_throttle){process, reconciler};
    map_init(&throttle->lanes, &process->hash_seed);
    return throttle;
}
