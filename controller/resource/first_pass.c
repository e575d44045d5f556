/* Sorts the keys that are under way, and then scans the cache and the bindings. */
#include "controller/resource/first_pass.h"

/* A few times what the reconciler takes in a turn of the loop, so that it never runs dry. */
#define KEYS_PER_STEP 64

struct first_pass {
    const struct informer *cache;
    const struct fleet *fleet;
    struct reconciler *reconciler;
    struct map_scan resources, bindings;
    struct timer step;
    int visited; /* in this step */
};

struct object_list {
    const struct object **objects;
    size_t count;
};

static const char *under_way(const void *object)
{
    const struct resource *resource = object;
    enum resource_phase phase = resource->status.phase;
    return phase == RESOURCE_READY || (phase == RESOURCE_RELEASED && !resource_is_woken(resource)) ? NULL : "";
}

static void collect(void *context, const void *object)
{
    struct object_list *list = context;
    list->objects[list->count++] = object;
}

static int older_first(const void *a, const void *b)
{
    const struct object *first = *(const struct object *const *)a;
    const struct object *second = *(const struct object *const *)b;
    return (first->created_at > second->created_at) - (first->created_at < second->created_at);
}

/* Oldest first, so that keys that were waiting keep their order across terms. */
static void enqueue_those_under_way(struct informer *cache, struct reconciler *reconciler)
{
    const struct informer_index *index = informer_index(cache, under_way);
    struct object_list list = {memory_new_array(const struct object *, informer_index_count(index, ""))};
    informer_index_each(index, "", collect, &list);
    qsort(list.objects, list.count, sizeof(const struct object *), older_first);
    for (size_t i = 0; i < list.count; i++)
        reconciler_enqueue(reconciler, list.objects[i]->key);
    free(list.objects);
}

static void visit_resource(void *context, const char *key)
{
    struct first_pass *pass = context;
    pass->visited++;
    if (!under_way(informer_get(pass->cache, key)))
        reconciler_enqueue(pass->reconciler, key);
}

static void visit_binding(void *context, const char *key)
{
    struct first_pass *pass = context;
    pass->visited++;
    if (!informer_get(pass->cache, key))
        reconciler_enqueue(pass->reconciler, key);
}

static void take_step(struct timer *timer)
{
    struct first_pass *pass = container_of(timer, struct first_pass, step);
    for (pass->visited = 0; pass->visited < KEYS_PER_STEP;) {
        if (!informer_scan(pass->cache, &pass->resources) && !fleet_scan_bindings(pass->fleet, &pass->bindings))
            return;
    }
    timer_start(timer, 0);
}

void first_pass_prepare(struct informer *resources)
{
    informer_index(resources, under_way);
}

struct first_pass *first_pass_start(const struct runtime *runtime, const struct fleet *fleet,
                                    struct reconciler *reconciler)
{
    struct first_pass *pass = memory_new(struct first_pass);
    *pass = (struct first_pass){
        runtime->caches.resources, fleet, reconciler, {visit_resource, pass}, {visit_binding, pass}};
    timer_init(&pass->step, runtime->process, take_step);
    enqueue_those_under_way(runtime->caches.resources, reconciler);
    take_step(&pass->step);
    return pass;
}

void first_pass_free(struct first_pass *pass)
{
    timer_stop(&pass->step);
    free(pass);
}
