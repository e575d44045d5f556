#include "base/random.h"
#include "base/text.h"
#include "controller/pool/internal.h"
#include "controller/pool/manifest.h"
#include "controller/write.h"

/* After this many the pool is looked at again, so its status and any change of need are not left waiting. */
#define RUN_LIMIT 256
/*
 * Over all pools. It leaves the API client room for the writes that requests are waiting on, and libcurl's cost per
 * answer grows with the calls in flight.
 */
#define CREATES_IN_FLIGHT_LIMIT 8
/* While none answers, one more pool gets a turn this often: one namespace's slow webhook must not stop the others. */
#define STALLED_AFTER 50

struct growth {
    struct list_node node;
    struct pools *pools;
    const struct pool *pool;
    struct work *work;
    int left;
    int window; /* grows by one with each success, which doubles it each round */
    int unanswered, unseen;
    bool noteworthy; /* refilling after each key or Task is not */
};

static void growth_free(struct growth *growth)
{
    list_remove(&growth->node);
    object_release(growth->pool);
    free(growth);
}

void growths_free(struct pools *pools)
{
    timer_stop(&pools->growth_stalled);
    list_for_each(growth, &pools->growths, struct growth, node)
        growth_free(growth);
}

/* NULL once the Pool that the count was for has changed or gone. */
static struct sizing *sizing_of(const struct growth *growth)
{
    const struct object *pool = &growth->pool->object;
    const struct group *group = fleet_group(growth->pools->term->fleet, pool->key);
    bool same = group && text_equal(group->uid, pool->uid) && group->pool->object.generation == pool->generation;
    return same ? group->sizing : NULL;
}

static const char *refusal_reason(const struct kube_response *response)
{
    if (strstr(response->message, "exceeded quota") || strstr(response->message, "failed quota"))
        return "QuotaExceeded";
    if (strstr(response->message, "violates PodSecurity"))
        return "PodSecurityViolation";
    return response->outcome == KUBE_INVALID ? "InvalidTemplate" : "CreateRefused";
}

static void note_refusal(const struct growth *growth, struct sizing *sizing, const struct kube_response *response)
{
    /* Its own lost write, or two creates that raced for one quota: the next pass sorts either out. */
    if (response->outcome == KUBE_ALREADY_EXISTS || response->outcome == KUBE_CONFLICT)
        return;
    AUTO_FREE char *message = text_copy(response->message);
    manifest_blur_pod_names(growth->pool, message);
    problem_set(&sizing->refusal, refusal_reason(response), message);
    if (clock_monotonic() >= sizing->create_after)
        sizing->create_after = clock_monotonic() + random_backoff(++sizing->refusals, SECOND / 2, 30 * SECOND);
}

static void take_turns(struct pools *pools, bool stalled);

static void on_answered(void *context, const struct kube_response *response)
{
    struct growth *growth = context;
    struct sizing *sizing = sizing_of(growth);
    growth->unanswered--;
    growth->pools->creates_in_flight--;
    if (sizing && response->outcome == KUBE_OK) {
        growth->window++;
        sizing->refusals = 0;
    } else {
        growth->left = 0;
        if (sizing)
            note_refusal(growth, sizing, response);
    }
    take_turns(growth->pools, false);
}

static void finish_if_over(struct growth *growth)
{
    if (growth->unseen || growth->left)
        return;
    if (growth->noteworthy && growth->window > 1)
        kube_event(growth->pools->term->events, &growth->pool->object, EVENT_NORMAL, "ScaledUp", "Created %d instances",
                   growth->window - 1);
    work_again(growth->work);
    growth_free(growth);
}

static void on_seen(void *context, UNUSED enum write_outcome outcome, UNUSED const char *message)
{
    struct growth *growth = context;
    growth->unseen--;
    finish_if_over(growth);
}

static void send_create(struct growth *growth)
{
    struct pools *pools = growth->pools;
    if (pools->term->settled_at || !sizing_of(growth)) {
        growth->left = 0;
        finish_if_over(growth);
        return;
    }
    growth->left--;
    growth->unanswered++;
    growth->unseen++;
    pools->creates_in_flight++;
    list_append(&pools->growths, &growth->node);
    struct write write = {WRITE_CREATE, pools->term->caches.pods, .body = manifest_pod(growth->pool),
                          .validated = growth->window > 1, .answered = on_answered};
    write_start(pools->term, write, on_seen, growth);
}

static struct growth *next_in_turn(const struct pools *pools, bool only_idle)
{
    list_for_each(growth, &pools->growths, struct growth, node) {
        if (growth->left && growth->unanswered < (only_idle ? 1 : growth->window))
            return growth;
    }
    return NULL;
}

static void take_turns(struct pools *pools, bool stalled)
{
    struct growth *growth = stalled ? next_in_turn(pools, true) : NULL;
    if (growth)
        send_create(growth);
    while (pools->creates_in_flight < CREATES_IN_FLIGHT_LIMIT && (growth = next_in_turn(pools, false)))
        send_create(growth);
    if (next_in_turn(pools, true))
        timer_start(&pools->growth_stalled, STALLED_AFTER);
    else
        timer_stop(&pools->growth_stalled);
}

static void on_stalled(struct timer *timer)
{
    take_turns(container_of(timer, struct pools, growth_stalled), true);
}

void growths_init(struct pools *pools)
{
    timer_init(&pools->growth_stalled, pools->term->loop, on_stalled);
}

void growth_start(struct pools *pools, const struct group *group, int count, struct work *work)
{
    struct growth *growth = memory_new(struct growth);
    *growth = (struct growth){
        .pools = pools,
        .pool = object_retain(group->pool),
        .work = work,
        .left = MIN(count, RUN_LIMIT),
        .window = 1,
        .noteworthy = !group->instance_count || group->sizing->load_instances > 1,
    };
    list_prepend(&pools->growths, &growth->node);
    problem_set(&group->sizing->refusal, NULL, NULL);
    take_turns(pools, false);
}
