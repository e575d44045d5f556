#include "controller/handler/litter.h"

#include "base/text.h"
#include "controller/handler/admission.h"
#include "controller/handler/wrapper.h"
#include "kube/exec/exec.h"

#define SWEEP_DELAY (2 * SECOND)
#define SWEEP_TIMEOUT (30 * SECOND)
/* A sweep prints nothing, so it counts as starting until it ends, or for this long. */
#define SWEEP_START_LIMIT (3 * SECOND)
/* Keeps the command line short. */
#define PILE_LIMIT 2048

struct litter {
    struct term *term;
    struct map open; /* piles that still take IDs, by pod and container */
    struct list piles;
};

struct pile {
    struct map_node open_node;
    struct list_node node;
    struct litter *litter;
    const struct pod *pod;
    char *name, *container;
    struct buffer ids;
    struct timer timer;
    struct admission admission; /* once it is sweeping */
    struct kube_exec *exec;
    bool sweeping;
};

static void pile_free(struct pile *pile)
{
    if (pile->sweeping)
        admission_destroy(&pile->admission);
    else
        map_remove(&pile->litter->open, &pile->open_node);
    list_remove(&pile->node);
    kube_exec_cancel(pile->exec);
    timer_stop(&pile->timer);
    object_release(pile->pod);
    buffer_free(&pile->ids);
    free(pile->name);
    free(pile->container);
    free(pile);
}

static void ignore_output(UNUSED void *context, UNUSED enum kube_exec_stream stream, UNUSED struct slice bytes)
{
}

static void on_swept(void *context, UNUSED const struct kube_exec_result *result)
{
    struct pile *pile = context;
    pile->exec = NULL;
    pile_free(pile);
}

static void on_admitted(struct admission *admission)
{
    struct pile *pile = container_of(admission, struct pile, admission);
    const struct object *pod = &pile->pod->object;
    struct term *term = pile->litter->term;
    AUTO_COMMAND struct command command =
        wrapper_command(WRAPPER_SWEEP, &(struct wrapper_run){.pod_uid = pod->uid, .old = pile->ids.data});
    admission_limit_start(admission, SWEEP_START_LIMIT);
    pile->exec = kube_exec_start(term->client, &(struct kube_exec_request){
                                                   .namespace = pod->namespace,
                                                   .pod = pod->name,
                                                   .container = pile->container,
                                                   .command = (const char *const *)command.words,
                                                   .fence = term->fence,
                                                   .context = pile,
                                                   .output = ignore_output,
                                                   .done = on_swept,
                                               });
    timer_start(&pile->timer, SWEEP_TIMEOUT);
}

static void sweep(struct pile *pile)
{
    map_remove(&pile->litter->open, &pile->open_node);
    timer_stop(&pile->timer);
    pile->sweeping = true;
    admission_init(&pile->admission, pile->litter->term, pile->pod, HANDLER_EXEC, "task", on_admitted);
    admission_request(&pile->admission, false);
}

static void on_timer(struct timer *timer)
{
    struct pile *pile = container_of(timer, struct pile, timer);
    const struct pod *pod = informer_get(pile->litter->term->caches.pods, pile->pod->object.key);
    if (pile->sweeping || !pod || pod->object.deleting)
        pile_free(pile);
    else
        sweep(pile);
}

static char *pile_name(const struct pod *pod, const char *container)
{
    return text_format("%s/%s", pod->object.uid, container);
}

void litter_add(struct litter *litter, const struct pod *pod, const char *container, const char *id)
{
    AUTO_FREE char *name = pile_name(pod, container);
    struct pile *pile = map_get(&litter->open, name, struct pile, open_node);
    if (!pile) {
        pile = memory_new(struct pile);
        *pile = (struct pile){
            .litter = litter, .pod = object_retain(pod), .name = text_copy(name), .container = text_copy(container)};
        map_insert(&litter->open, &pile->open_node, pile->name);
        list_append(&litter->piles, &pile->node);
        timer_init(&pile->timer, litter->term->process, on_timer);
        timer_start(&pile->timer, SWEEP_DELAY);
    }
    buffer_printf(&pile->ids, "%s ", id);
    if (pile->ids.length > PILE_LIMIT)
        sweep(pile);
}

char *litter_take(struct litter *litter, const struct pod *pod, const char *container)
{
    AUTO_FREE char *name = pile_name(pod, container);
    struct pile *pile = map_get(&litter->open, name, struct pile, open_node);
    if (!pile)
        return NULL;
    char *ids = buffer_take(&pile->ids);
    pile_free(pile);
    return ids;
}

struct litter *litter_new(struct term *term)
{
    struct litter *litter = memory_new(struct litter);
    litter->term = term;
    map_init(&litter->open, &term->process->hash_seed);
    return litter;
}

void litter_free(struct litter *litter)
{
    list_for_each(pile, &litter->piles, struct pile, node)
        pile_free(pile);
    free(litter);
}
