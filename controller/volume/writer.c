/* Starts a write, and turns its refusal into a cause. */
#include "controller/volume/writer.h"

#include "controller/pool/pod_creator.h"

struct volume_writer {
    const struct runtime *runtime;
    struct list writes;
};

struct started_write {
    struct list_node node;
    struct volume_write options;
    struct work *work;
    bool raced; /* two creates raced for one quota */
};

static void on_answered(void *context, const struct kube_response *response)
{
    struct started_write *started = context;
    if (started->options.write.kind != WRITE_CREATE || response->outcome == KUBE_OK)
        return;
    started->raced = response->outcome == KUBE_CONFLICT;
    started->options.reason = create_refusal_reason(response, started->options.reason);
}

static void on_written(void *context, enum write_outcome outcome, const char *message)
{
    struct started_write *started = context;
    const struct volume_write *options = &started->options;
    if (options->lane)
        write_throttle_end(options->lane);
    if (options->ended && outcome != WRITE_OUTDATED && !started->raced)
        options->ended(options->context, work_key(started->work),
                       outcome == WRITE_REFUSED ? &(struct cause){options->reason, message} : NULL);
    if (outcome == WRITE_REFUSED)
        work_failed(started->work, message);
    else
        work_again(started->work);
    list_remove(&started->node);
    free(started);
}

void volume_writer_start(struct volume_writer *writer, struct volume_write write, struct work *work)
{
    struct started_write *started = memory_new(struct started_write);
    *started = (struct started_write){.options = write, .work = work};
    list_append(&writer->writes, &started->node);
    write.write.answered = on_answered;
    write_start(writer->runtime, write.write, on_written, started);
}

bool volume_writer_creates_pods(const struct volume_writer *writer)
{
    list_for_each(started, &writer->writes, struct started_write, node) {
        if (started->options.write.cache == writer->runtime->caches.pods)
            return true;
    }
    return false;
}

struct volume_writer *volume_writer_new(const struct runtime *runtime)
{
    struct volume_writer *writer = memory_new(struct volume_writer);
    writer->runtime = runtime;
    return writer;
}

void volume_writer_free(struct volume_writer *writer)
{
    list_for_each(started, &writer->writes, struct started_write, node)
        free(started);
    free(writer);
}
