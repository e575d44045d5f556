/* Starts a write, and turns its refusal into an Event. */
#include "controller/pool/dependent.h"

struct dependent_writer {
    const struct runtime *runtime;
    const char *reason;
    struct list writes;
};

struct dependent_write {
    struct list_node node;
    struct dependent_writer *writer;
    struct work *work;
};

static void on_written(void *context, enum write_outcome outcome, const char *message)
{
    struct dependent_write *write = context;
    const struct runtime *runtime = write->writer->runtime;
    const struct object *pool = informer_get(runtime->caches.pools, work_key(write->work));
    if (outcome == WRITE_REFUSED && pool) {
        kube_event(runtime->events, pool, EVENT_WARNING, write->writer->reason, "%s", message);
        work_failed(write->work, message);
    } else {
        work_again(write->work);
    }
    list_remove(&write->node);
    free(write);
}

void dependent_write(struct dependent_writer *writer, struct write write, struct work *work)
{
    struct dependent_write *pending = memory_new(struct dependent_write);
    *pending = (struct dependent_write){.writer = writer, .work = work};
    list_append(&writer->writes, &pending->node);
    write_start(writer->runtime, write, on_written, pending);
}

struct dependent_writer *dependent_writer_new(const struct runtime *runtime, const char *reason)
{
    struct dependent_writer *writer = memory_new(struct dependent_writer);
    *writer = (struct dependent_writer){.runtime = runtime, .reason = reason};
    return writer;
}

void dependent_writer_free(struct dependent_writer *writer)
{
    list_for_each(write, &writer->writes, struct dependent_write, node)
        free(write);
    free(writer);
}
