/*
 * Creates pods. Pools take turns, and one whose creates hang holds back no other.
 *
 * A create whose outcome is unknown may commit at any later time. Its name is kept, and the pool's next create uses it
 * again, so that only one of the two can make a pod (G3).
 */
#include "base/random.h"
#include "base/text.h"
#include "controller/pool/internal.h"
#include "controller/pool/manifest.h"
#include "controller/runtime/write.h"
#include "base/fair_queue.h"

/* After this many the pool is looked at again, so its status and any change of need are not left waiting. */
#define RUN_LIMIT 256
/*
 * Over all pools. It leaves the API client room for the writes that requests are waiting on, and libcurl's cost per
 * answer grows with the calls in flight.
 */
#define SLOTS 8
#define RESERVED_SLOTS 2
/* A create that takes longer gives its slot to the next. */
#define STALLED_AFTER 200
/* With stalled creates. Half of what the API client allows, so that they leave room for other writes. */
#define IN_FLIGHT_LIMIT 128

struct growths {
    struct fair_queue scheduler;
    struct list running, unsettled;
};

/* The name of a pod whose create has had no verdict. */
struct unsettled {
    struct list_node node;
    const struct pool *pool;
    char *name;
};

struct growth {
    struct list_node node;
    struct pools *pools;
    const struct pool *pool;
    const struct revision *earlier; /* NULL for the current template */
    struct work *work;
    struct list creates; /* until the cache shows their outcome */
    struct create *next; /* the one of them that waits for its turn */
    int left;
    int window; /* grows by one with each success, which doubles it each round */
    int unanswered;
    bool noteworthy; /* refilling after each key or Task is not */
};

struct create {
    struct list_node node;
    struct growth *growth;
    struct fair_queue_entry entry;
    struct timer stall;
    char *name;
    bool name_was_unsettled;
};

static void unsettled_free(struct unsettled *unsettled)
{
    list_remove(&unsettled->node);
    object_release(unsettled->pool);
    free(unsettled->name);
    free(unsettled);
}

static void release_turn(struct create *create)
{
    fair_queue_remove(&create->growth->pools->growths->scheduler, &create->entry);
    timer_stop(&create->stall);
}

static void create_free(struct create *create)
{
    release_turn(create);
    list_remove(&create->node);
    free(create->name);
    free(create);
}

static void growth_free(struct growth *growth)
{
    list_for_each(create, &growth->creates, struct create, node)
        create_free(create);
    list_remove(&growth->node);
    object_release(growth->pool);
    object_release(growth->earlier);
    free(growth);
}

void growths_free(struct pools *pools)
{
    list_for_each(growth, &pools->growths->running, struct growth, node)
        growth_free(growth);
    list_for_each(unsettled, &pools->growths->unsettled, struct unsettled, node)
        unsettled_free(unsettled);
    free(pools->growths);
}

/* Only right after a pool's pods were counted: a pod that the cache shows later has not been. */
static void forget_settled_names(const struct pools *pools, const struct pool *counted)
{
    const struct caches *caches = &pools->runtime->caches;
    list_for_each(unsettled, &pools->growths->unsettled, struct unsettled, node) {
        const struct object *owner = &unsettled->pool->object;
        const struct object *current = informer_get(caches->pools, owner->key);
        if (!current || !text_equal(current->uid, owner->uid) ||
            (text_equal(owner->uid, counted->object.uid) &&
             informer_get(caches->pods, object_key(owner->namespace, unsettled->name).text)))
            unsettled_free(unsettled);
    }
}

static void choose_name(struct create *create, cJSON *pod)
{
    const struct growth *growth = create->growth;
    cJSON *metadata = json_member(pod, "metadata");
    list_for_each(unsettled, &growth->pools->growths->unsettled, struct unsettled, node) {
        if (text_equal(unsettled->pool->object.uid, growth->pool->object.uid)) {
            json_set_string(metadata, "name", unsettled->name);
            create->name_was_unsettled = true;
            unsettled_free(unsettled);
            break;
        }
    }
    create->name = text_copy(json_string(json_at(metadata, "name"), NULL));
}

/* A refusal speaks only for the try that got it. */
static void keep_name_if_unsettled(const struct create *create, const struct kube_response *response)
{
    bool exists = response->outcome == KUBE_OK || response->outcome == KUBE_ALREADY_EXISTS;
    if (exists || !(response->repeated || create->name_was_unsettled))
        return;
    struct unsettled *unsettled = memory_new(struct unsettled);
    *unsettled = (struct unsettled){.pool = object_retain(create->growth->pool), .name = text_copy(create->name)};
    list_append(&create->growth->pools->growths->unsettled, &unsettled->node);
}

/* NULL once the Pool that the count was for has changed or gone. */
static struct create_history *history_of(const struct growth *growth)
{
    const struct object *pool = &growth->pool->object;
    const struct group *group = fleet_group(growth->pools->fleet, pool->key);
    bool same = group && text_equal(group->uid, pool->uid) && group->pool->object.generation == pool->generation;
    return same && group->sizing ? &group->sizing->creates[growth->earlier ? AGE_OLD : AGE_CURRENT] : NULL;
}

static const char *refusal_reason(const struct kube_response *response)
{
    if (strstr(response->message, "exceeded quota") || strstr(response->message, "failed quota"))
        return "QuotaExceeded";
    if (strstr(response->message, "violates PodSecurity"))
        return "PodSecurityViolation";
    return response->outcome == KUBE_INVALID ? "InvalidTemplate" : "CreateRefused";
}

static void note_refusal(const struct growth *growth, struct create_history *history,
                         const struct kube_response *response)
{
    /* Its own lost write, or two creates that raced for one quota: the next pass sorts either out. */
    if (response->outcome == KUBE_ALREADY_EXISTS || response->outcome == KUBE_CONFLICT)
        return;
    AUTO_FREE char *message = text_copy(response->message);
    manifest_blur_pod_names(growth->pool, message);
    cause_replace(&history->refusal, &(struct cause){refusal_reason(response), message});
    if (clock_monotonic(growth->pools->runtime->process) >= history->create_after)
        history->create_after =
            clock_monotonic(growth->pools->runtime->process) +
            random_backoff(growth->pools->runtime->process, ++history->refusals, SECOND / 2, 30 * SECOND);
}

static void take_turns(struct pools *pools);

static void on_stalled(struct timer *timer)
{
    struct create *create = container_of(timer, struct create, stall);
    struct pools *pools = create->growth->pools;
    fair_queue_stall(&pools->growths->scheduler, &create->entry);
    take_turns(pools);
}

static void ask_for_turn(struct growth *growth)
{
    if (growth->next || !growth->left || growth->unanswered >= growth->window)
        return;
    struct create *create = growth->next = memory_new(struct create);
    create->growth = growth;
    timer_init(&create->stall, growth->pools->runtime->process, on_stalled);
    list_append(&growth->creates, &create->node);
    const struct object *pool = &growth->pool->object;
    fair_queue_add(&growth->pools->growths->scheduler, &create->entry,
                  (struct fair_queue_share){pool->namespace, pool->name});
}

static void stop_growing(struct growth *growth)
{
    if (growth->next)
        create_free(growth->next);
    growth->next = NULL;
    growth->left = 0;
}

static void on_answered(void *context, const struct kube_response *response)
{
    struct create *create = context;
    struct growth *growth = create->growth;
    struct create_history *history = history_of(growth);
    growth->unanswered--;
    growth->pools->creates_in_flight--;
    release_turn(create);
    keep_name_if_unsettled(create, response);
    if (history && response->outcome == KUBE_OK) {
        growth->window++;
        history->refusals = 0;
        ask_for_turn(growth);
    } else {
        stop_growing(growth);
        if (history)
            note_refusal(growth, history, response);
    }
    take_turns(growth->pools);
}

static void finish_if_over(struct growth *growth)
{
    if (growth->creates.length)
        return;
    if (growth->noteworthy && growth->window > 1)
        kube_event(growth->pools->runtime->events, &growth->pool->object, EVENT_NORMAL, "ScaledUp",
                   "Created %d instances", growth->window - 1);
    work_again(growth->work);
    growth_free(growth);
}

static void on_seen(void *context, UNUSED enum write_outcome outcome, UNUSED const char *message)
{
    struct create *create = context;
    struct growth *growth = create->growth;
    create_free(create);
    finish_if_over(growth);
}

static void send_create(struct create *create)
{
    struct growth *growth = create->growth;
    struct pools *pools = growth->pools;
    if (pools->runtime->settled || !history_of(growth)) {
        stop_growing(growth);
        finish_if_over(growth);
        return;
    }
    growth->next = NULL;
    growth->left--;
    growth->unanswered++;
    pools->creates_in_flight++;
    timer_start(&create->stall, STALLED_AFTER);
    struct write write = {
        WRITE_CREATE, pools->runtime->caches.pods,
        .body = manifest_pod(growth->pool, growth->earlier, random_number(growth->pools->runtime->process)),
        .validated = growth->window > 1, .answered = on_answered};
    choose_name(create, write.body);
    write_start(pools->runtime, write, on_seen, create);
    ask_for_turn(growth);
}

static void take_turns(struct pools *pools)
{
    for (struct fair_queue_entry *entry; (entry = fair_queue_take(&pools->growths->scheduler));)
        send_create(container_of(entry, struct create, entry));
}

void growths_init(struct pools *pools)
{
    pools->growths = memory_new(struct growths);
    fair_queue_init(&pools->growths->scheduler, &pools->runtime->process->hash_seed,
                   (struct fair_queue_limits){.running = IN_FLIGHT_LIMIT, .slots = SLOTS, .reserve = RESERVED_SLOTS});
}

void growth_start(struct pools *pools, const struct group *group, const struct revision *earlier, int count,
                  struct work *work)
{
    struct growth *growth = memory_new(struct growth);
    *growth = (struct growth){
        .pools = pools,
        .pool = object_retain(group->pool),
        .earlier = object_retain(earlier),
        .work = work,
        .left = MIN(count, RUN_LIMIT),
        .window = 1,
        .noteworthy = !group->instance_count || group->sizing->load_instances > 1,
    };
    list_append(&pools->growths->running, &growth->node);
    cause_replace(&group->sizing->creates[earlier ? AGE_OLD : AGE_CURRENT].refusal, NULL);
    forget_settled_names(pools, group->pool);
    ask_for_turn(growth);
    take_turns(pools);
}
