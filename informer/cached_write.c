#include "informer/cached_write.h"

#include "informer/freshness.h"

struct cached_write {
    struct cached_write_options options;
    enum kube_verb verb;
    struct kube_call *call;
    struct freshness_wait *wait;
};

void cached_write_cancel(struct cached_write *write)
{
    if (!write)
        return;
    kube_call_cancel(write->call);
    freshness_cancel(write->wait);
    object_release(write->options.basis);
    free(write);
}

bool cached_write_lost_race(enum kube_outcome outcome)
{
    return outcome == KUBE_CONFLICT || outcome == KUBE_ALREADY_EXISTS || outcome == KUBE_NOT_FOUND;
}

static void finish(struct cached_write *write, const char *failure)
{
    write->options.done(write->options.context, failure);
    cached_write_cancel(write);
}

static void on_waited(void *context, const char *failure)
{
    struct cached_write *write = context;
    write->wait = NULL;
    if (failure && write->options.patient)
        write->wait = freshness_wait_now(write->options.cache, MINUTE, on_waited, write);
    else
        finish(write, failure);
}

/* NULL if the cache has nothing to catch up with. */
static struct freshness_wait *wait_for_cache(struct cached_write *write, const struct kube_response *response)
{
    struct informer *cache = write->options.cache;
    const struct object *basis = write->options.basis;
    duration deadline = write->options.patient ? MINUTE : FRESHNESS_DEADLINE;
    enum kube_outcome outcome = response->outcome;
    if (outcome == KUBE_OK && write->verb != KUBE_DELETE) {
        AUTO_JSON cJSON *written = json_parse_at(response->body, "metadata", "resourceVersion");
        const char *version = json_string(written, NULL);
        if (version)
            return freshness_wait_version(cache, version, deadline, on_waited, write);
    } else if (basis && (outcome == KUBE_OK || outcome == KUBE_CONFLICT || outcome == KUBE_NOT_FOUND)) {
        return freshness_wait_change(cache, basis, FRESHNESS_DEADLINE, on_waited, write);
    }
    /* A plain refusal changed nothing. Waiting would let one pool's refusals keep the whole cache listing. */
    if (outcome != KUBE_OK && !cached_write_lost_race(outcome) && !response->repeated)
        return NULL;
    /* Even a refusal may follow an earlier try that committed without an answer. */
    return freshness_wait_now(cache, deadline, on_waited, write);
}

static void on_response(void *context, const struct kube_response *response)
{
    struct cached_write *write = context;
    write->call = NULL;
    if (write->options.answered(write->options.context, response))
        write->wait = wait_for_cache(write, response);
    if (!write->wait)
        finish(write, NULL);
}

struct cached_write *cached_write_start(struct kube_client *client, const struct kube_request *request,
                                        const struct cached_write_options *options)
{
    struct cached_write *write = memory_new(struct cached_write);
    *write = (struct cached_write){*options, request->verb};
    object_retain(options->basis);
    write->call = kube_send(client, request, on_response, write);
    return write;
}
