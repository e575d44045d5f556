/* Reads the object, judges it, and sleeps until a watch tells of a change. Without a watch it polls. */
#include "cli/session/follow.h"

#include "base/text.h"
#include "cli/session/console.h"
#include "kube/watch.h"

#define LONGEST_PERIOD (3 * SECOND)
#define POLL_PERIOD (SECOND / 2)
/* A wait that is over sooner shows no progress. */
#define QUIET_START SECOND
/* Writes in a row that change nothing, as against a webhook that undoes them, then go at the pace of polling. */
#define PROMPT_WRITES 5

struct change_watch {
    struct session *session;
    const char *version; /* that was judged, or NULL */
    struct kube_watch *watch;
    bool changed, over;
};

static void on_event(void *context, const struct kube_watch_event *event)
{
    struct change_watch *change = context;
    if (event->change == KUBE_WATCH_REMOVED ||
        (event->change == KUBE_WATCH_PUT && !text_equal(event->version, change->version))) {
        change->changed = true;
        session_finish(change->session, &change->over);
    }
}

static void on_ended(void *context, UNUSED const struct kube_response *response)
{
    struct change_watch *change = context;
    change->watch = NULL;
    session_finish(change->session, &change->over);
}

static void await_change(struct session *session, const struct follow *follow, const struct object *object,
                         duration limit)
{
    AUTO_BUFFER struct buffer selectors = {0};
    buffer_append_text(&selectors, "&fieldSelector=metadata.name%3D");
    percent_encode(&selectors, slice_of(follow->name));
    struct kube_collection collection = {session_client(session), follow->type, session_namespace(session),
                                         selectors.data};
    struct change_watch change = {session, object ? object->version : NULL};
    /* Without a version the watch begins with the object as it is, so no change is missed. */
    change.watch = kube_watch_start(&collection, &(struct kube_watch_options){"", MINUTE, MINUTE, .event = on_event,
                                                                              .ended = on_ended, .context = &change});
    session_wait(session, &change.over, limit);
    kube_watch_stop(change.watch);
    if (change.over && !change.changed)
        session_wait(session, &change.changed, MIN(limit, POLL_PERIOD));
}

static enum follow_verdict look(struct session *session, const struct follow *follow, const struct object **object,
                                struct error *words)
{
    AUTO_JSON cJSON *json = NULL;
    enum kube_outcome outcome =
        session_send(session, (struct kube_request){KUBE_GET, follow->type, .name = follow->name}, &json, words);
    if (outcome != KUBE_OK && outcome != KUBE_NOT_FOUND)
        return outcome == KUBE_UNAVAILABLE ? FOLLOW_WAIT : FOLLOW_FAILED;
    *object = json ? object_decode(follow->type, json) : NULL;
    return follow->judge(follow->context, *object, json, words);
}

bool follow_object(struct session *session, const struct follow *follow, struct error *error)
{
    const struct process *process = loop_process(session_loop(session));
    instant quiet_until = clock_monotonic(process) + QUIET_START;
    struct error shown = {""};
    for (int writes = 0;;) {
        AUTO_OBJECT const struct object *object = NULL;
        error_set(error, "the %s keeps changing", follow->type->kind);
        enum follow_verdict verdict = look(session, follow, &object, error);
        if (verdict == FOLLOW_DONE || verdict == FOLLOW_FAILED)
            return verdict == FOLLOW_DONE;
        if (session_signal(session))
            return error_set(error, "interrupted");
        writes = verdict == FOLLOW_AGAIN ? writes + 1 : 0;
        if (writes && writes <= PROMPT_WRITES)
            continue;
        if (!session_time_left(session))
            return error_set(error, "timed out: %s", error->message);
        duration quiet = quiet_until - clock_monotonic(process);
        if (quiet <= 0 && !text_equal(shown.message, error->message)) {
            shown = *error;
            console_note("waiting: %s", shown.message);
        }
        duration limit = MIN(follow->period ? follow->period : NEVER, quiet > 0 ? quiet : LONGEST_PERIOD);
        limit = MIN(limit, session_time_left(session));
        if (writes)
            session_wait(session, &(bool){false}, MIN(limit, POLL_PERIOD));
        else
            await_change(session, follow, object, limit);
    }
}

enum follow_verdict follow_after_write(enum kube_outcome outcome)
{
    if (outcome == KUBE_UNAVAILABLE)
        return FOLLOW_WAIT;
    return outcome == KUBE_FORBIDDEN || outcome == KUBE_INVALID ? FOLLOW_FAILED : FOLLOW_AGAIN;
}
