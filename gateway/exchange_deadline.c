/* Which of its limits an exchange reaches next. */
#include "gateway/exchange_state.h"

/* A full accept queue drops a connection's first packet, and the kernel would wait a second to send it again. */
#define FIRST_REDIAL 50
#define LONGEST_REDIAL 400
/* How long an instance has to answer Expect itself; many never do. */
#define CONTINUE_WAIT 250
/* How long an answer may be silent once its client has closed in the middle of it. */
#define ABANDONED_AFTER (2 * SECOND)
/* What an instance sent before it went arrives as fast as the client takes it, so this long a wait means a cut. */
#define LAST_BYTES_WAIT SECOND

/* Once the answer has begun, silence is the app's own affair. */
static struct deadline deadline_when_answered(const struct exchange *exchange)
{
    const struct wire *client = &exchange->client->wire;
    const struct wire *instance = &exchange->upstream->wire;
    if (client->output.length)
        return (struct deadline){LIMIT_NONE, NEVER};
    if (exchange->ticket.state == TICKET_REVOKED)
        return (struct deadline){LIMIT_LAST_BYTES, exchange->kept_up_since + LAST_BYTES_WAIT};
    if (exchange->open_ended && exchange->idempotent && !exchange->ticket.stream)
        return (struct deadline){LIMIT_STREAM, exchange->kept_up_since + STREAM_AFTER};
    if (!exchange->client_closed_at || exchange->client_closed_at == NEVER || instance->output.length)
        return (struct deadline){LIMIT_NONE, NEVER};
    instant moved_at = MAX(client->moved_at, instance->moved_at);
    return (struct deadline){LIMIT_ABANDONED, MAX(moved_at, exchange->client_closed_at) + ABANDONED_AFTER};
}

struct deadline exchange_next_deadline(const struct exchange *exchange)
{
    const struct gateway_settings *settings = exchange->client->server->settings;
    const struct wire *client = &exchange->client->wire;
    if (exchange->closing_at)
        return (struct deadline){LIMIT_CLOSE, exchange->closing_at + WEBSOCKET_CLOSE_TIMEOUT};
    if (exchange->answered_at)
        return deadline_when_answered(exchange);
    if (exchange->ticket.state == TICKET_HELD || (exchange->ticket.state == TICKET_GRANTED && !exchange->upstream))
        return (struct deadline){LIMIT_HOLD, exchange->ticket.hold_until};
    if (exchange->ticket.state != TICKET_GRANTED)
        return (struct deadline){LIMIT_NONE, NEVER};
    const struct wire *instance = &exchange->upstream->wire;
    instant moved_at = MAX(client->moved_at, instance->moved_at);
    if (exchange->connecting) {
        duration patience = MIN(FIRST_REDIAL + exchange->sent_at - exchange->dialed_at, LONGEST_REDIAL);
        return (struct deadline){LIMIT_CONNECT, exchange->sent_at + patience};
    }
    if (exchange->awaits_continue)
        return (struct deadline){LIMIT_CONTINUE, exchange->sent_at + CONTINUE_WAIT};
    if (!body_done(&exchange->request_body) && !client->paused)
        return (struct deadline){LIMIT_BODY, moved_at + settings->stall_timeout};
    return (struct deadline){LIMIT_ANSWER, instance->moved_at + settings->answer_timeout};
}

instant exchange_deadline(const struct exchange *exchange)
{
    return exchange_next_deadline(exchange).at;
}
