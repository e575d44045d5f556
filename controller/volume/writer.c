/* Starts a write, and turns its refusal into a cause. */
#include "controller/volume/writer.h"

#include "base/text.h"
#include "controller/pool/pod_creator.h"

struct volume_writer {
    const struct runtime *runtime;
    struct list writes;
};

struct started_write {
    struct list_node node;
    struct volume_write options;
    struct work *work; /* NULL once it has been given up */
    char *resource;
    bool raced; /* two creates raced for one quota */
    bool repeated;
    struct timer doubt;
};

static void started_free(struct started_write *started)
{
    list_remove(&started->node);
    timer_stop(&started->doubt);
    free(started->resource);
    free(started);
}

static void settle(struct timer *timer)
{
    struct started_write *started = container_of(timer, struct started_write, doubt);
    list_remove(&started->node);
    if (started->resource)
        started->options.settled(started->options.context, started->resource);
    started_free(started);
}

static void on_answered(void *context, const struct kube_response *response)
{
    struct started_write *started = context;
    started->repeated = response->repeated;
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
    started->work = NULL;
    if (started->resource && outcome == WRITE_REFUSED && started->repeated)
        timer_start(&started->doubt, KUBE_TRY_LIMIT);
    else
        settle(&started->doubt);
}

void volume_writer_start(struct volume_writer *writer, struct volume_write write, struct work *work)
{
    struct started_write *started = memory_new(struct started_write);
    *started = (struct started_write){.options = write, .work = work, .resource = text_copy(write.resource)};
    timer_init(&started->doubt, writer->runtime->process, settle);
    list_append(&writer->writes, &started->node);
    write.write.answered = on_answered;
    write_start(writer->runtime, write.write, on_written, started);
}

bool volume_writer_creates_pods(const struct volume_writer *writer)
{
    list_for_each(started, &writer->writes, struct started_write, node) {
        if (started->resource && started->work)
            return true;
    }
    return false;
}

bool volume_writer_may_create_pod(const struct volume_writer *writer, const char *resource)
{
    list_for_each(started, &writer->writes, struct started_write, node) {
        if (text_equal(started->resource, resource))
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
        started_free(started);
    free(writer);
}
