#include "controller/resource/close_decide.h"

/* How long a failing `close` is retried when replacing the pod would cost no key its state. */
#define PATIENCE_WITH_NOTHING_TO_LOSE (2 * SECOND)

enum close_action close_decide(const struct close_view *view, instant now)
{
    if (!view->touched)
        return view->opening ? CLOSE_WAIT : CLOSE_RELEASE;
    /* A `close` in a restored pod could save an empty state over the key's real one. */
    if (view->missing || !view->pool || view->copy)
        return CLOSE_WAIT;
    if (view->app_ended)
        return CLOSE_RELEASE;
    if (now >= view->failover_at)
        return CLOSE_FAIL_OVER;
    if (view->closed)
        return CLOSE_DONE;
    if (view->abandoned)
        return CLOSE_WAIT;
    if (view->pool->keys.close.kind != HANDLER_NONE) {
        duration patience = view->pool->scaling.drain_timeout;
        if (view->nothing_to_lose)
            patience = MIN(patience, PATIENCE_WITH_NOTHING_TO_LOSE);
        bool hopeless = view->instance_failing || now >= view->since + patience;
        return view->tried && hopeless ? CLOSE_ABANDON : CLOSE_CALL;
    }
    /* An app without a handler may be saving the key's state on SIGTERM. */
    return view->pool->reuse && !view->terminating ? CLOSE_DONE : CLOSE_ABANDON;
}
