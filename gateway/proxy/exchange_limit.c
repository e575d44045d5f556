#include "gateway/proxy/exchange_limit.h"

/* How long an instance has to answer Expect itself; many never do. */
#define CONTINUE_WAIT 250
#define ABANDONED_AFTER (2 * SECOND)
/* What an instance sent before it went arrives as fast as the client takes it, so this long a wait means a cut. */
#define LAST_BYTES_WAIT SECOND
/* How long frames that have begun get to end, and the instance to hang up. */
#define WEBSOCKET_CLOSE_TIMEOUT SECOND

static const struct exchange_deadline none = {LIMIT_NONE, NEVER};

/* Once the answer has begun, silence is the app's own affair. */
static struct exchange_deadline when_answered(const struct exchange_view *view)
{
    const struct relay_state *relay = view->relay;
    if (relay->closing_at)
        return (struct exchange_deadline){LIMIT_CLOSE, relay->closing_at + WEBSOCKET_CLOSE_TIMEOUT};
    if (view->client.queued)
        return none;
    if (view->routed->phase == ROUTED_REVOKED)
        return (struct exchange_deadline){LIMIT_LAST_BYTES, relay->kept_up_since + LAST_BYTES_WAIT};
    if (relay->open_ended && relay->idempotent && !view->routed->long_lived)
        return (struct exchange_deadline){LIMIT_LONG_LIVED, relay->kept_up_since + LONG_LIVED_AFTER};
    if (!view->client_closed_at || view->instance->queued)
        return none;
    instant moved_at = MAX(view->client.moved_at, view->instance->moved_at);
    return (struct exchange_deadline){LIMIT_ABANDONED, MAX(moved_at, view->client_closed_at) + ABANDONED_AFTER};
}

struct exchange_deadline exchange_next_deadline(const struct exchange_view *view)
{
    const struct relay_state *relay = view->relay;
    const struct http_stream_status *instance = view->instance;
    if (instance && relay->answered_at)
        return when_answered(view);
    if (view->routed->phase != ROUTED_HELD && view->routed->phase != ROUTED_GRANTED)
        return none;
    if (!instance || instance->phase == HTTP_STREAM_QUEUED)
        return relay->deadline < view->routed->hold_until
                   ? (struct exchange_deadline){LIMIT_DEADLINE, relay->deadline}
                   : (struct exchange_deadline){LIMIT_HOLD, view->routed->hold_until};
    if (instance->phase == HTTP_STREAM_CONNECTING)
        return none;
    if (relay->awaits_continue)
        return (struct exchange_deadline){LIMIT_CONTINUE, relay->sent_at + CONTINUE_WAIT};
    /* A streaming call may rightly be silent between its messages. */
    if (!relay->request_ended && !relay->client_paused && !relay->grpc)
        return (struct exchange_deadline){LIMIT_BODY,
                                          MAX(view->client.moved_at, instance->moved_at) + view->stall_timeout};
    return (struct exchange_deadline){LIMIT_ANSWER, instance->moved_at + view->answer_timeout};
}
