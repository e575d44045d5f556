#include "informer/relist.h"

#include "base/text.h"
#include "kube/listing.h"

/* A whole page can arrive in one read, and this many pods decode in well under 10 ms. */
#define PAGE_SIZE 250
/*
 * A step is bounded by its work, so that it is the same on every machine. It looks at up to 4,096 objects, or changes
 * up to 128. A change costs more because it runs the subscribers.
 */
#define STEP_BUDGET 4096
#define LOOK_COST 1
#define CHANGE_COST 32

struct relist {
    const struct object_type *type;
    struct store *store;
    relist_callback *done;
    void *context;

    struct kube_listing *listing;
    char *version;
    struct map listed;
    struct list unapplied;
    const struct object *unswept; /* the next of the store's objects to look for in the list */
    struct timer step;
};

struct listed_object {
    struct map_node by_key;
    struct list_node node;
    struct object *object;
};

static void on_item(void *context, struct kube_item item)
{
    struct relist *relist = context;
    const struct object *known = store_match(relist->store, item.json);
    struct object *object = known ? (struct object *)object_retain(known) : kube_item_decode(item, relist->type);
    if (!object || map_find(&relist->listed, object->key)) {
        object_release(object);
        return;
    }
    struct listed_object *listed = memory_new(struct listed_object);
    listed->object = object;
    map_insert(&relist->listed, &listed->by_key, object->key);
    list_append(&relist->unapplied, &listed->node);
}

static struct object *take_first(struct relist *relist)
{
    struct listed_object *listed = list_first(&relist->unapplied, struct listed_object, node);
    struct object *object = listed->object;
    map_remove(&relist->listed, &listed->by_key);
    list_remove(&listed->node);
    free(listed);
    return object;
}

void relist_stop(struct relist *relist)
{
    if (!relist)
        return;
    kube_listing_stop(relist->listing);
    timer_stop(&relist->step);
    while (relist->unapplied.length)
        object_release(take_first(relist));
    free(relist->version);
    free(relist);
}

static void finish(struct relist *relist, const struct kube_response *response)
{
    relist->done(relist->context, response, relist->version);
    relist_stop(relist);
}

/* These two tell whether they changed the store. */
static bool sweep_one(struct relist *relist)
{
    const struct object *object = relist->unswept;
    relist->unswept = store_next(relist->store, object);
    if (map_find(&relist->listed, object->key))
        return false;
    store_remove(relist->store, object->key);
    return true;
}

static bool put_one(struct relist *relist)
{
    struct object *object = take_first(relist);
    if (store_get(relist->store, object->key) == object) {
        object_release(object);
        return false;
    }
    store_put(relist->store, object);
    return true;
}

static void on_step(struct timer *timer)
{
    struct relist *relist = container_of(timer, struct relist, step);
    for (int spent = 0; relist->unswept || relist->unapplied.length;) {
        if (spent >= STEP_BUDGET) {
            timer_start(timer, 0);
            return;
        }
        /* The sweep comes first, because a put may reorder the store. */
        bool changed = relist->unswept ? sweep_one(relist) : put_one(relist);
        spent += changed ? CHANGE_COST : LOOK_COST;
    }
    finish(relist, &(struct kube_response){KUBE_OK});
}

static void on_listed(void *context, const struct kube_response *response, const struct kube_listing_result *result)
{
    struct relist *relist = context;
    relist->listing = NULL;
    if (!result) {
        finish(relist, response);
        return;
    }
    relist->version = text_copy(result->version);
    relist->unswept = store_next(relist->store, NULL);
    timer_start(&relist->step, 0);
}

struct relist *relist_start(const struct kube_collection *collection, struct store *store, duration answer_within,
                            relist_callback *done, void *context)
{
    struct process *process = kube_client_process(collection->client);
    struct relist *relist = memory_new(struct relist);
    *relist = (struct relist){collection->type, store, done, context};
    map_init(&relist->listed, &process->hash_seed);
    timer_init(&relist->step, process, on_step);
    relist->listing = kube_listing_start(
        collection, &(struct kube_listing_options){PAGE_SIZE, .answer_within = answer_within, .item = on_item,
                                                   .done = on_listed, .context = relist});
    return relist;
}
