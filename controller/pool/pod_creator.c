/* Paces each pool's creates with a growing window, and shares the slots for them fairly. */
#include "controller/pool/pod_creator.h"

#include "base/fair_queue.h"
#include "base/random.h"
#include "base/text.h"
#include "controller/pool/agent_manifest.h"
#include "controller/pool/manifest.h"
#include "controller/runtime/sandbox_setup.h"
#include "controller/runtime/write.h"

/* After this many the pool is looked at again, so its status and any change of need are not left waiting. */
#define BATCH_LIMIT 256
/*
 * Over all pools. It leaves the API client room for the writes that requests are waiting on, and libcurl's cost per
 * answer grows with the calls in flight.
 */
#define SLOTS 8
#define RESERVED_SLOTS 2
/* A create that takes longer gives its slot to the next. */
#define STALLED_AFTER 200
/* Counts stalled creates too. It is half of what the API client allows, so that they leave room for other writes. */
#define IN_FLIGHT_LIMIT 128

struct pod_creator {
    const struct runtime *runtime;
    struct fleet *fleet;
    struct fleet_listener listener;
    struct fair_queue turns;
    struct list batches, unconfirmed;
    struct map refusals; /* by the Pool's UID, which they borrow from the fleet */
    int unanswered;
};

/* How the server has refused the pods of one template. */
struct create_backoff {
    struct cause *cause;
    unsigned count;
    instant retry_at; /* monotonic */
};

struct pool_refusals {
    struct map_node node;
    struct create_backoff by_age[AGE_COUNT];
};

/* The name of a pod whose create has had no clear answer. */
struct unconfirmed_name {
    struct list_node node;
    const struct pool *pool;
    char *name;
};

/* One pod_order. */
struct create_batch {
    struct list_node node;
    struct pod_creator *creator;
    const struct pool *pool;
    const struct revision *earlier;
    struct work *work;
    cJSON *common_pod;       /* if the pods differ only in their names */
    struct list creates;     /* until the cache shows their outcome */
    struct pod_create *next; /* the one of them that waits for its turn */
    int left;
    int window; /* grows by one with each success, which doubles it each round */
    int unanswered;
    bool noteworthy;
};

struct pod_create {
    struct list_node node;
    struct create_batch *batch;
    struct fair_queue_entry entry;
    struct timer stall;
    char *name;
    bool name_was_unconfirmed;
};

static struct pool_refusals *find_refusals(const struct pod_creator *creator, const struct pool_state *state)
{
    return state ? map_get(&creator->refusals, pool_state_uid(state), struct pool_refusals, node) : NULL;
}

static void refusals_free(struct pod_creator *creator, struct pool_refusals *refusals)
{
    if (!refusals)
        return;
    map_remove(&creator->refusals, &refusals->node);
    for (enum revision_age age = 0; age < AGE_COUNT; age++)
        free(refusals->by_age[age].cause);
    free(refusals);
}

const struct cause *pod_creator_refusal(const struct pod_creator *creator, const struct pool_state *state,
                                        enum revision_age age)
{
    const struct pool_refusals *refusals = find_refusals(creator, state);
    return refusals ? refusals->by_age[age].cause : NULL;
}

void pod_creator_clear_refusal(struct pod_creator *creator, const struct pool_state *state, enum revision_age age)
{
    struct pool_refusals *refusals = find_refusals(creator, state);
    if (refusals)
        cause_replace(&refusals->by_age[age].cause, NULL);
}

instant pod_creator_retry_at(const struct pod_creator *creator, const struct pool_state *state, enum revision_age age)
{
    const struct pool_refusals *refusals = find_refusals(creator, state);
    return refusals ? refusals->by_age[age].retry_at : 0;
}

/* A new spec may cure a refusal, and so may the quota that a deleted pod has freed. */
static void reset_backoff(void *context, struct pool_state *state)
{
    struct pool_refusals *refusals = find_refusals(context, state);
    for (enum revision_age age = 0; refusals && age < AGE_COUNT; age++) {
        refusals->by_age[age].count = 0;
        refusals->by_age[age].retry_at = 0;
    }
}

static void on_pool_gone(void *context, struct pool_state *state)
{
    refusals_free(context, find_refusals(context, state));
}

static void unconfirmed_free(struct unconfirmed_name *unconfirmed)
{
    list_remove(&unconfirmed->node);
    object_release(unconfirmed->pool);
    free(unconfirmed->name);
    free(unconfirmed);
}

static void on_instance_gone(void *context, struct instance *instance, struct pool_state *former)
{
    const struct pod_creator *creator = context;
    const struct object *pod = &instance_pod(instance)->object;
    reset_backoff(context, former);
    /* That create did commit. Its name may now be that of a key's volume, so no spare may have it again. */
    list_for_each(unconfirmed, &creator->unconfirmed, struct unconfirmed_name, node) {
        if (text_equal(unconfirmed->name, pod->name) && text_equal(unconfirmed->pool->object.namespace, pod->namespace))
            unconfirmed_free(unconfirmed);
    }
}

static void release_turn(struct pod_create *create)
{
    fair_queue_remove(&create->batch->creator->turns, &create->entry);
    timer_stop(&create->stall);
}

static void create_free(struct pod_create *create)
{
    release_turn(create);
    list_remove(&create->node);
    free(create->name);
    free(create);
}

static void batch_free(struct create_batch *batch)
{
    list_for_each(create, &batch->creates, struct pod_create, node)
        create_free(create);
    list_remove(&batch->node);
    object_release(batch->pool);
    object_release(batch->earlier);
    cJSON_Delete(batch->common_pod);
    free(batch);
}

/* Call it right after counting the pods of `counted`. A pod that the cache shows later is not in that count. */
static void forget_confirmed_names(const struct pod_creator *creator, const struct pool *counted)
{
    const struct caches *caches = &creator->runtime->caches;
    list_for_each(unconfirmed, &creator->unconfirmed, struct unconfirmed_name, node) {
        const struct object *owner = &unconfirmed->pool->object;
        const struct object *current = informer_get(caches->pools, owner->key);
        if (!current || !text_equal(current->uid, owner->uid) ||
            (text_equal(owner->uid, counted->object.uid) &&
             informer_get(caches->pods, object_key(owner->namespace, unconfirmed->name).text)))
            unconfirmed_free(unconfirmed);
    }
}

static void choose_name(struct pod_create *create)
{
    const struct create_batch *batch = create->batch;
    create->name = manifest_pod_name(batch->pool, random_number(batch->creator->runtime->process));
    list_for_each(unconfirmed, &batch->creator->unconfirmed, struct unconfirmed_name, node) {
        if (text_equal(unconfirmed->pool->object.uid, batch->pool->object.uid)) {
            text_replace(&create->name, unconfirmed->name);
            create->name_was_unconfirmed = true;
            unconfirmed_free(unconfirmed);
            break;
        }
    }
}

/* A refusal answers only the last try. An earlier try under the same name may still commit. */
static void keep_name_if_unconfirmed(const struct pod_create *create, const struct kube_response *response)
{
    bool exists = response->outcome == KUBE_OK || response->outcome == KUBE_ALREADY_EXISTS;
    if (exists || !(response->repeated || create->name_was_unconfirmed))
        return;
    struct unconfirmed_name *unconfirmed = memory_new(struct unconfirmed_name);
    *unconfirmed =
        (struct unconfirmed_name){.pool = object_retain(create->batch->pool), .name = text_copy(create->name)};
    list_append(&create->batch->creator->unconfirmed, &unconfirmed->node);
}

static enum revision_age age_of(const struct create_batch *batch)
{
    return batch->earlier ? AGE_OLD : AGE_CURRENT;
}

/* NULL once the Pool that the batch was ordered for has gone. */
static struct pool_state *state_of(const struct create_batch *batch)
{
    struct pool_state *state = fleet_pool(batch->creator->fleet, batch->pool->object.key);
    return state && text_equal(pool_state_uid(state), batch->pool->object.uid) ? state : NULL;
}

/* NULL also once its spec has changed. */
static const struct pool_state *unchanged_pool(const struct create_batch *batch)
{
    const struct pool_state *state = state_of(batch);
    return state && pool_state_pool(state)->object.generation == batch->pool->object.generation ? state : NULL;
}

const char *create_refusal_reason(const struct kube_response *response, const char *if_invalid)
{
    if (strstr(response->message, "exceeded quota") || strstr(response->message, "failed quota"))
        return "QuotaExceeded";
    if (strstr(response->message, "violates PodSecurity"))
        return "PodSecurityViolation";
    return response->outcome == KUBE_INVALID ? if_invalid : "CreateRefused";
}

static void note_refusal(const struct create_batch *batch, const struct pool_state *state,
                         const struct kube_response *response)
{
    /* These come from its own lost write, or from two creates that raced for one quota. The next reconcile copes. */
    if (response->outcome == KUBE_ALREADY_EXISTS || response->outcome == KUBE_CONFLICT)
        return;
    struct pod_creator *creator = batch->creator;
    struct pool_refusals *refusals = find_refusals(creator, state);
    if (!refusals) {
        refusals = memory_new(struct pool_refusals);
        map_insert(&creator->refusals, &refusals->node, pool_state_uid(state));
    }
    struct create_backoff *backoff = &refusals->by_age[age_of(batch)];
    AUTO_FREE char *message = text_copy(response->message);
    manifest_blur_pod_names(batch->pool, message);
    cause_replace(&backoff->cause, &(struct cause){create_refusal_reason(response, "InvalidTemplate"), message});
    instant now = clock_monotonic(creator->runtime->process);
    if (now >= backoff->retry_at)
        backoff->retry_at = now + random_backoff(creator->runtime->process, ++backoff->count, SECOND / 2, 30 * SECOND);
}

static void take_turns(struct pod_creator *creator);

static void on_stalled(struct timer *timer)
{
    struct pod_create *create = container_of(timer, struct pod_create, stall);
    struct pod_creator *creator = create->batch->creator;
    fair_queue_stall(&creator->turns, &create->entry);
    take_turns(creator);
}

static void ask_for_turn(struct create_batch *batch)
{
    if (batch->next || !batch->left || batch->unanswered >= batch->window)
        return;
    struct pod_create *create = batch->next = memory_new(struct pod_create);
    create->batch = batch;
    timer_init(&create->stall, batch->creator->runtime->process, on_stalled);
    list_append(&batch->creates, &create->node);
    const struct object *pool = &batch->pool->object;
    fair_queue_add(&batch->creator->turns, &create->entry, (struct fair_queue_share){pool->namespace, pool->name});
}

static void cut_short(struct create_batch *batch)
{
    if (batch->next)
        create_free(batch->next);
    batch->next = NULL;
    batch->left = 0;
}

static void on_answered(void *context, const struct kube_response *response)
{
    struct pod_create *create = context;
    struct create_batch *batch = create->batch;
    const struct pool_state *state = unchanged_pool(batch);
    batch->unanswered--;
    batch->creator->unanswered--;
    release_turn(create);
    keep_name_if_unconfirmed(create, response);
    if (state && response->outcome == KUBE_OK) {
        struct pool_refusals *refusals = find_refusals(batch->creator, state);
        if (refusals)
            refusals->by_age[age_of(batch)].count = 0;
        batch->window++;
        ask_for_turn(batch);
    } else {
        cut_short(batch);
        if (state)
            note_refusal(batch, state, response);
    }
    take_turns(batch->creator);
}

/* A waking key's pod is made beside these, and must leave room for them. */
static void report_creating(const struct create_batch *batch)
{
    struct pool_state *state = state_of(batch);
    if (state)
        pool_state_set_creating(state, batch->left + (int)batch->creates.length - (batch->next != NULL));
}

static void finish_if_over(struct create_batch *batch)
{
    report_creating(batch);
    if (batch->creates.length)
        return;
    if (batch->noteworthy && batch->window > 1)
        kube_event(batch->creator->runtime->events, &batch->pool->object, EVENT_NORMAL, "ScaledUp",
                   "Created %d instances", batch->window - 1);
    work_again(batch->work);
    batch_free(batch);
}

static void on_seen(void *context, UNUSED enum write_outcome outcome, UNUSED const char *message)
{
    struct pod_create *create = context;
    struct create_batch *batch = create->batch;
    create_free(create);
    finish_if_over(batch);
}

static cJSON *pod_for(struct create_batch *batch, const char *name)
{
    const struct runtime *runtime = batch->creator->runtime;
    if (pool_has_volumes(batch->pool) || batch->pool->sandbox.present) {
        cJSON *pod = manifest_pod(batch->pool, batch->earlier, name);
        manifest_add_agent(pod, batch->pool, runtime);
        return pod;
    }
    if (!batch->common_pod)
        batch->common_pod = manifest_common_pod(batch->pool, batch->earlier);
    json_set_string(json_member(batch->common_pod, "metadata"), "name", name);
    /* The write prints it at once, and frees only the reference. */
    return cJSON_CreateObjectReference(batch->common_pod->child);
}

static void send_create(struct pod_create *create)
{
    struct create_batch *batch = create->batch;
    const struct runtime *runtime = batch->creator->runtime;
    if (runtime->settled || !unchanged_pool(batch) || sandbox_setup_obstacle(runtime, batch->pool)) {
        cut_short(batch);
        finish_if_over(batch);
        return;
    }
    batch->next = NULL;
    batch->left--;
    batch->unanswered++;
    batch->creator->unanswered++;
    timer_start(&create->stall, STALLED_AFTER);
    choose_name(create);
    cJSON *pod = pod_for(batch, create->name);
    struct write write = {WRITE_CREATE, runtime->caches.pods, .body = pod, .validated = batch->window > 1,
                          .answered = on_answered};
    write_start(runtime, write, on_seen, create);
    ask_for_turn(batch);
}

static void take_turns(struct pod_creator *creator)
{
    for (struct fair_queue_entry *entry; (entry = fair_queue_take(&creator->turns));)
        send_create(container_of(entry, struct pod_create, entry));
}

void pod_creator_start(struct pod_creator *creator, const struct pool_state *state, struct pod_order order,
                       struct work *work)
{
    struct create_batch *batch = memory_new(struct create_batch);
    *batch = (struct create_batch){
        .creator = creator,
        .pool = object_retain(pool_state_pool(state)),
        .earlier = object_retain(order.earlier),
        .work = work,
        .left = MIN(order.count, BATCH_LIMIT),
        .window = 1,
        .noteworthy = order.noteworthy,
    };
    list_append(&creator->batches, &batch->node);
    pod_creator_clear_refusal(creator, state, age_of(batch));
    forget_confirmed_names(creator, batch->pool);
    report_creating(batch);
    ask_for_turn(batch);
    take_turns(creator);
}

bool pod_creator_is_busy(const struct pod_creator *creator)
{
    return creator->unanswered > 0;
}

struct pod_creator *pod_creator_new(const struct runtime *runtime, struct fleet *fleet)
{
    struct pod_creator *creator = memory_new(struct pod_creator);
    *creator = (struct pod_creator){
        runtime,
        fleet,
        {.context = creator,
         .pool_changed = reset_backoff,
         .pool_gone = on_pool_gone,
         .instance_gone = on_instance_gone},
    };
    fair_queue_init(&creator->turns, &runtime->process->hash_seed,
                    (struct fair_queue_limits){.running = IN_FLIGHT_LIMIT, .slots = SLOTS, .reserve = RESERVED_SLOTS});
    map_init(&creator->refusals, &runtime->process->hash_seed);
    fleet_listen(fleet, &creator->listener);
    return creator;
}

void pod_creator_free(struct pod_creator *creator)
{
    fleet_unlisten(&creator->listener);
    list_for_each(batch, &creator->batches, struct create_batch, node)
        batch_free(batch);
    list_for_each(unconfirmed, &creator->unconfirmed, struct unconfirmed_name, node)
        unconfirmed_free(unconfirmed);
    map_for_each(refusals, &creator->refusals, struct pool_refusals, node)
        refusals_free(creator, refusals);
    free(creator);
}
