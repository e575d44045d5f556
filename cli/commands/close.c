/* `close`: makes the write that key_steps.h asks for, and waits until the instance has let go of the key. */
#include "api/pod.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/lookup.h"
#include "cli/decide/key_steps.h"
#include "cli/session/console.h"
#include "cli/session/follow.h"
#include "cli/text/display.h"

struct shutting {
    struct session *session;
    bool force;
    enum shut_action action;
    const struct resource *resource; /* as it was last seen before the write, or NULL */
};

static enum kube_outcome send_write(const struct shutting *shutting, struct error *error)
{
    const struct object *object = &shutting->resource->object;
    bool deletes = shutting->action == SHUT_DELETE;
    AUTO_JSON cJSON *body =
        deletes ? cJSON_CreateObject()
                : sandbox_change_json(object, shutting->action == SHUT_PAUSE ? SANDBOX_PAUSED : SANDBOX_ENDED,
                                      session_now(shutting->session));
    if (deletes)
        json_set_string(json_member(body, "preconditions"), "resourceVersion", object->version);
    struct kube_request request = {deletes ? KUBE_DELETE : KUBE_MERGE_PATCH, &resource_type, .name = object->name,
                                   .body = body};
    return session_send(shutting->session, request, NULL, error);
}

static enum follow_verdict ask(void *context, const void *object, UNUSED const cJSON *json, struct error *words)
{
    struct shutting *shutting = context;
    if (object) {
        object_release(shutting->resource);
        shutting->resource = object_retain(object);
    }
    shutting->action = shut_decide(object, shutting->force, words);
    if (shutting->action == SHUT_ALREADY || shutting->action == SHUT_REFUSE)
        return shutting->action == SHUT_ALREADY ? FOLLOW_DONE : FOLLOW_FAILED;
    enum kube_outcome outcome = send_write(shutting, words);
    return outcome == KUBE_OK ? FOLLOW_DONE : follow_after_write(outcome);
}

static enum follow_verdict judge_pod(void *context, const void *object, UNUSED const cJSON *json, struct error *words)
{
    const struct resource *resource = ((const struct shutting *)context)->resource;
    const struct pod *pod = object;
    if (!pod || pod->stopped || !text_equal(pod->object.uid, resource->status.instance_uid))
        return FOLLOW_DONE;
    error_set(words, "the pod %s has not let go of the key yet", pod->object.name);
    for (int i = 0; i < pod->ledger.claim_count; i++) {
        const struct claim *claim = &pod->ledger.claims[i];
        if (text_equal(claim->resource_uid, resource->object.uid) && claim->epoch <= resource->status.epoch)
            return FOLLOW_WAIT;
    }
    return FOLLOW_DONE;
}

int command_close(struct session *session, const struct command_line *line)
{
    static const char *const results[] = {
        [SHUT_ALREADY] = "was closed already",
        [SHUT_DELETE] = "is closed",
        [SHUT_PAUSE] = "is paused. Its files stay, and its processes have ended",
        [SHUT_END] = "has ended",
    };
    struct error error;
    struct shutting shutting = {session, line->force};
    AUTO_OBJECT const struct pool *pool = lookup_pool(session, line->pool, &error);
    if (!pool || !lookup_key(session, pool, line->key, &shutting.resource, &error))
        return console_fail(&error);
    struct resource_name name = resource_name(line->pool, line->key);
    bool asked = follow_object(session, &(struct follow){&resource_type, name.text, 0, ask, &shutting}, &error);
    AUTO_OBJECT const struct resource *resource = shutting.resource;
    const char *pod = resource ? resource->status.instance : NULL;
    AUTO_FREE char *word = display_word(line->key);
    if (!asked) {
        error_set(&error, "cannot close %s: %s", word, error.message);
        return console_fail(&error);
    }
    if (pod && !follow_object(session, &(struct follow){&pod_type, pod, 0, judge_pod, &shutting}, &error)) {
        error_set(&error, "%s is still closing: %s", word, error.message);
        return console_fail(&error);
    }
    console_result("%s %s", word, results[shutting.action]);
    return EXIT_SUCCESS;
}
