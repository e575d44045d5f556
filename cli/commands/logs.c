/* `logs`: streams the log of a key's pod. It is no activity, and wakes nothing. */
#include "api/pod.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/lookup.h"
#include "cli/decide/key_steps.h"
#include "cli/session/console.h"
#include "cli/text/display.h"

#include <errno.h>
#include <unistd.h>

struct log_stream {
    struct session *session;
    int exit_code;
    bool done;
};

static bool on_bytes(void *context, struct slice bytes)
{
    struct log_stream *stream = context;
    if (console_pass(STDOUT_FILENO, bytes))
        return true;
    stream->exit_code = console_fail_output(errno);
    session_finish(stream->session, &stream->done);
    return false;
}

static void on_end(void *context, const struct kube_response *response)
{
    struct log_stream *stream = context;
    if (response->outcome != KUBE_OK) {
        struct error error;
        session_explain(stream->session, response, &error);
        stream->exit_code = console_fail(&error);
    }
    session_finish(stream->session, &stream->done);
}

static bool has_pod(const struct resource *resource, const char *key, struct error *error)
{
    if (resource && resource->status.instance)
        return true;
    AUTO_FREE char *word = display_word(key);
    if (resource && resource->status.phase == RESOURCE_PENDING && resource->status.ready.present)
        return error_set(error, "%s has no pod yet: %s: %s", word, resource->status.ready.reason,
                         resource->status.ready.message);
    return error_set(error, "%s is %s, so it has no pod and no log. `kubectl berth wake` gives it a pod", word,
                     resource ? key_state_name(resource) : "Asleep");
}

int command_logs(struct session *session, const struct command_line *line)
{
    struct error error;
    AUTO_OBJECT const struct pool *pool = lookup_pool(session, line->pool, &error);
    AUTO_OBJECT const struct resource *resource = NULL;
    if (!pool || !lookup_key(session, pool, line->key, &resource, &error) || !has_pod(resource, line->key, &error))
        return console_fail(&error);
    const char *pod = resource->status.instance;
    AUTO_FREE char *container = lookup_container(session, pool, pod, line->container, &error);
    if (!container)
        return console_fail(&error);
    if (pool->keys.per_instance > 1 || pool->reuse)
        console_note("this is the whole log of %s, which may serve other keys too", pod);

    AUTO_BUFFER struct buffer query = {0};
    buffer_append_text(&query, "container=");
    percent_encode(&query, slice_of(container));
    buffer_printf(&query, "%s%s", line->follow ? "&follow=true" : "", line->previous ? "&previous=true" : "");
    if (line->tail_lines >= 0)
        buffer_printf(&query, "&tailLines=%lld", (long long)line->tail_lines);
    struct log_stream stream = {session};
    struct kube_request request = {KUBE_GET, &pod_type, session_namespace(session), pod, "log", query.data};
    struct kube_streaming streaming = {MAX(session_time_left(session), SECOND), NEVER, .receive = on_bytes};
    kube_open(session_client(session), &request, &streaming, on_end, &stream);
    session_wait(session, &stream.done, NEVER);
    return stream.exit_code;
}
