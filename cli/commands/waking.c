/* Makes the writes that key_steps.h asks for. */
#include "cli/commands/waking.h"

#include "base/text.h"
#include "cli/decide/key_steps.h"
#include "cli/session/console.h"
#include "cli/session/follow.h"
#include "cli/text/display.h"

#define RENEWAL_TRIES 5

struct waking {
    struct session *session;
    const char *key;
    struct wake_view view; /* holds its pool */
    const struct resource *ready;
};

/* Takes the body over. Without a resource it creates one. */
static enum kube_outcome write_resource(struct session *session, const struct resource *resource, cJSON *body,
                                        struct error *error)
{
    AUTO_JSON cJSON *owned = body;
    return session_send(session,
                        (struct kube_request){resource ? KUBE_MERGE_PATCH : KUBE_CREATE, &resource_type,
                                              .name = resource ? resource->object.name : NULL, .body = owned},
                        NULL, error);
}

static cJSON *body_for(const struct waking *waking, enum wake_action action)
{
    const struct wake_view *view = &waking->view;
    if (action == WAKE_CREATE)
        return resource_new_json(view->pool, waking->key, view->now);
    if (action == WAKE_RENEW)
        return resource_renewal_json(view->resource, wake_activity(view->resource, view->now));
    duration lifetime = view->lifetime ? view->lifetime : pool_sandbox_default_timeout(&view->pool->sandbox);
    return sandbox_is_stopped(view->resource->sandbox)
               ? sandbox_resumption_json(&view->resource->object, view->now + lifetime)
               : sandbox_change_json(&view->resource->object, SANDBOX_RUNNING, view->now + lifetime);
}

static enum follow_verdict judge(void *context, const void *object, UNUSED const cJSON *json, struct error *words)
{
    struct waking *waking = context;
    struct wake_view *view = &waking->view;
    if (view->recorded) {
        enum kube_outcome read;
        AUTO_OBJECT const struct pool *pool =
            session_get(waking->session, &pool_type, view->pool->object.name, &read, words);
        if (!pool)
            return read == KUBE_UNAVAILABLE ? FOLLOW_WAIT : FOLLOW_FAILED;
        if (!pool->object.error) {
            object_release(view->pool);
            view->pool = object_retain(pool);
        }
    }
    view->resource = object;
    view->now = session_now(waking->session);
    enum wake_action action = wake_decide(view, words);
    if (action == WAKE_WAIT || action == WAKE_REFUSE)
        return action == WAKE_WAIT ? FOLLOW_WAIT : FOLLOW_FAILED;
    if (action == WAKE_READY) {
        waking->ready = object_retain(object);
        return FOLLOW_DONE;
    }
    enum kube_outcome outcome = write_resource(waking->session, object, body_for(waking, action), words);
    view->recorded |= outcome == KUBE_OK;
    return follow_after_write(outcome);
}

/* Whoever sets a sandbox's clock going must know what happens when it runs out. */
static void tell_of_timeout(const struct sandbox *sandbox)
{
    console_note("at %s the sandbox %s", time_format_seconds(sandbox->ends_at).text,
                 sandbox->pauses_at_timeout
                     ? "pauses"
                     : "ends and loses its files. `kubectl berth wake --duration` puts that off");
}

const struct resource *waking_await(struct session *session, const struct pool *pool, const char *key,
                                    struct wake_wish wish, struct error *error)
{
    struct waking waking = {session, key, {object_retain(pool), .explicit = wish.explicit, .lifetime = wish.lifetime}};
    struct resource_name name = resource_name(pool->object.name, key);
    struct follow follow = {&resource_type, name.text, MIN(wake_renewal_period(pool, NULL), SECOND), judge, &waking};
    if (!follow_object(session, &follow, error)) {
        AUTO_FREE char *word = display_word(key);
        error_set(error, "cannot wake %s: %s", word, error->message);
    }
    if (waking.ready && waking.ready->sandbox && (waking.view.recorded || wish.explicit || wish.interactive))
        tell_of_timeout(waking.ready->sandbox);
    object_release(waking.view.pool);
    return waking.ready;
}

bool waking_renew(struct session *session, const struct resource *bound, struct error *error)
{
    enum kube_outcome outcome = bound->sandbox ? KUBE_OK : KUBE_CONFLICT;
    for (int i = 0; i < RENEWAL_TRIES && outcome == KUBE_CONFLICT; i++) {
        AUTO_OBJECT const struct resource *resource =
            session_get(session, &resource_type, bound->object.name, &outcome, error);
        if (resource && text_equal(resource->object.uid, bound->object.uid) &&
            resource->status.phase < RESOURCE_CLOSING)
            outcome =
                write_resource(session, resource,
                               resource_renewal_json(resource, wake_activity(resource, session_now(session))), error);
    }
    return outcome == KUBE_OK || outcome == KUBE_NOT_FOUND;
}
