#include "informer/relist.h"

#include "base/random.h"

/* A whole page can arrive in one read, and this many pods decode in well under 10 ms. */
#define PAGE_SIZE 250
/* Readers wait for a relist, so a silent one is given up early. The limit doubles, for a server that is only slow. */
#define FIRST_ANSWER_WITHIN (5 * SECOND)
#define STEP_SECONDS 0.002

struct listed {
    struct map_node by_key;
    struct list_node node;
    struct object *object;
};

static void on_item(struct listing *listing, const cJSON *item)
{
    struct relist *relist = container_of(listing, struct relist, listing);
    struct object_key key;
    struct object *object = store_holds(relist->store, item, &key)
                                ? (struct object *)object_retain(store_get(relist->store, key.text))
                                : splitter_decode(&listing->splitter, listing->source->type, item);
    if (!object || map_find(&relist->listed, object->key)) {
        object_release(object);
        return;
    }
    struct listed *listed = memory_new(struct listed);
    listed->object = object;
    map_insert(&relist->listed, &listed->by_key, object->key);
    list_append(&relist->changes, &listed->node);
}

static struct object *take_first(struct relist *relist)
{
    struct listed *listed = list_first(&relist->changes, struct listed, node);
    struct object *object = listed->object;
    map_remove(&relist->listed, &listed->by_key);
    list_remove(&listed->node);
    free(listed);
    return object;
}

/* Removals come first: they leave the order of the store's map alone. */
static bool apply_one(struct relist *relist)
{
    struct store *store = relist->store;
    const struct map_node *node = relist->unswept;
    if (node) {
        relist->unswept = map_next(&store->objects, node);
        if (!map_find(&relist->listed, node->key))
            store_remove(store, node->key);
        return true;
    }
    if (!relist->changes.length)
        return false;
    struct object *object = take_first(relist);
    if (store_get(store, object->key) == object)
        object_release(object);
    else
        store_put(store, object);
    return true;
}

static void on_step(struct timer *timer)
{
    struct relist *relist = container_of(timer, struct relist, step);
    double began = clock_seconds(relist->step.process);
    while (apply_one(relist)) {
        if (clock_seconds(relist->step.process) - began > STEP_SECONDS) {
            timer_start(timer, 0);
            return;
        }
    }
    relist->done(relist, &(struct kube_response){KUBE_OK});
}

static void on_listed(struct listing *listing, const struct kube_response *response)
{
    struct relist *relist = container_of(listing, struct relist, listing);
    relist->failures = response->outcome == KUBE_OK ? 0 : relist->failures + 1;
    if (response->outcome != KUBE_OK) {
        relist->done(relist, response);
        return;
    }
    relist->unswept = map_next(&relist->store->objects, NULL);
    timer_start(&relist->step, 0);
}

void relist_init(struct relist *relist, const struct source *source, struct store *store,
                 void (*done)(struct relist *relist, const struct kube_response *response))
{
    *relist = (struct relist){
        .store = store, .done = done, .listing = {source, PAGE_SIZE, .item = on_item, .done = on_listed}};
    map_init(&relist->listed, store->objects.seed);
    timer_init(&relist->step, kube_client_process(source->client), on_step);
}

void relist_start(struct relist *relist)
{
    relist_stop(relist);
    relist->listing.answer_within =
        random_backoff(relist->step.process, relist->failures + 1, FIRST_ANSWER_WITHIN, MINUTE);
    listing_start(&relist->listing);
}

void relist_stop(struct relist *relist)
{
    listing_stop(&relist->listing);
    timer_stop(&relist->step);
    while (relist->changes.length)
        object_release(take_first(relist));
}
