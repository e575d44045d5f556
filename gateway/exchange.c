#include "gateway/exchange_state.h"

#include <errno.h>

#define CONNECT_TIMEOUT (2 * SECOND)
/* No server closes a connection for idleness this soon, so a request that cannot be repeated may take it. */
#define SURELY_OPEN 500
/* What the gateway usually adds to a head. */
#define ADDED_FIELDS_SIZE 256

static instant now_of(const struct exchange *exchange)
{
    return clock_cached(exchange->client->server->process);
}

static void drop_upstream(struct exchange *exchange)
{
    upstream_close(exchange->upstream);
    exchange->upstream = NULL;
    exchange->ticket.dial.wire = NULL;
}

static bool end(struct exchange *exchange)
{
    struct client *client = exchange->client;
    drop_upstream(exchange);
    exchange->outcome.stream |= exchange->open_ended && now_of(exchange) - exchange->answered_at > STREAM_AFTER;
    ticket_close(&exchange->ticket, &exchange->outcome);
    access_entry_finish(exchange->access, client->ip.text, &exchange->outcome);
    client->exchange = NULL;
    buffer_free(&exchange->replay);
    free(exchange);
    return true;
}

/* A client whose answer ends with the connection can tell only from a reset that it is not whole. */
static void mark_cut(struct exchange *exchange)
{
    if (exchange->recipient.old && exchange->open_ended) {
        wire_spoil(&exchange->client->wire);
        exchange->client->wire.broken = true;
    }
    exchange->client->phase = CLIENT_CLOSING;
}

void exchange_abort(struct exchange *exchange)
{
    mark_cut(exchange);
    end(exchange);
}

static bool fail(struct exchange *exchange, const struct refusal *refusal)
{
    if (exchange->answered_at) {
        exchange_abort(exchange);
        return true;
    }
    exchange->recipient.keep_alive &= body_done(&exchange->request_body);
    exchange->outcome = client_refuse(exchange->client, refusal, exchange->recipient);
    return end(exchange);
}

void exchange_interrupt(struct exchange *exchange, const struct refusal *refusal)
{
    fail(exchange, refusal);
}

static bool fail_upstream(struct exchange *exchange, const char *what)
{
    struct refusal refusal;
    refusal_set(&refusal, REFUSAL_INSTANCE_BROKE_OFF, "%s", what);
    return fail(exchange, &refusal);
}

static bool finish(struct exchange *exchange)
{
    const struct wire *wire = &exchange->upstream->wire;
    struct backend *backend = exchange->ticket.backend;
    if (exchange->upstream_keeps && body_done(&exchange->request_body) && !wire->input.length && !wire->output.length &&
        !wire->peer_closed && !wire->broken && backend && !backend->in_leaving.list) {
        upstream_shelve(exchange->upstream, &backend->shelf);
        exchange->upstream = NULL;
    }
    if (!exchange->recipient.keep_alive)
        exchange->client->phase = CLIENT_CLOSING;
    return end(exchange);
}

static uint64_t bytes_sent(const struct exchange *exchange)
{
    return exchange->upstream ? exchange->upstream->wire.sent - exchange->sent_before : 0;
}

static void request_again(struct exchange *exchange)
{
    drop_upstream(exchange);
    exchange->dialed_at = 0;
    ticket_request(&exchange->ticket, exchange->key);
    if (exchange->ticket.state == TICKET_GRANTED && now_of(exchange) >= exchange->ticket.hold_until)
        ticket_expire(&exchange->ticket);
}

static void on_upstream(void *client)
{
    client_advance(client);
}

static void attach(struct exchange *exchange, struct upstream *upstream)
{
    upstream->changed = on_upstream;
    upstream->user = exchange->client;
    exchange->upstream = upstream;
    exchange->sent_before = upstream->wire.sent;
    exchange->sent_at = now_of(exchange);
    access_entry_set_instance(exchange->access, exchange->ticket.backend->pod->object.name);
    relay_begin(exchange);
}

/* Whether the instance closed before the request reached it, or the request can safely run twice. */
static bool may_repeat(const struct exchange *exchange)
{
    const struct wire *wire = &exchange->upstream->wire;
    if (!exchange->replay.length)
        return false;
    /* An orderly close acknowledges all that has arrived, and a reset does not. */
    return exchange->idempotent || !bytes_sent(exchange) ||
           (!wire->reset && wire_delivered(wire) <= exchange->sent_before);
}

/* A client that has stopped sending may be waiting for its answer, or may have gone. */
static void notice_client_close(struct exchange *exchange)
{
    if (!exchange->client->wire.peer_closed || exchange->client_closed_at)
        return;
    exchange->client_closed_at = exchange->answered_at ? now_of(exchange) : NEVER;
    if (!exchange->answered_at)
        client_probe(exchange->client);
}

static void pause_client(struct exchange *exchange)
{
    struct wire *wire = &exchange->client->wire;
    wire->paused = !body_done(&exchange->request_body) || wire->input.length;
}

enum progress { PROGRESS_WAITING, PROGRESS_ENDED, PROGRESS_AGAIN };

static enum progress ended_if(bool ended)
{
    return ended ? PROGRESS_ENDED : PROGRESS_WAITING;
}

bool exchange_close_socket(struct exchange *exchange)
{
    if (exchange->tunnel && !exchange->closing_at) {
        exchange->closing_at = now_of(exchange);
        websocket_begin_close(&exchange->socket, &exchange->client->wire, &exchange->upstream->wire);
    }
    return exchange->tunnel;
}

/* Ends an answer that has begun. */
static enum progress cut(struct exchange *exchange)
{
    if (exchange_close_socket(exchange))
        return PROGRESS_AGAIN;
    exchange_abort(exchange);
    return PROGRESS_ENDED;
}

static enum progress step_when_closing(struct exchange *exchange)
{
    if (!websocket_close(&exchange->socket, &exchange->client->wire, &exchange->upstream->wire))
        return PROGRESS_WAITING;
    exchange_abort(exchange);
    return PROGRESS_ENDED;
}

static enum progress step_when_unconnected(struct exchange *exchange)
{
    struct ticket *ticket = &exchange->ticket;
    struct backend *backend = ticket->backend;
    if (!backend_exists(backend) || (backend->failures && backend->trial != ticket) ||
        crash_watch_in_doubt(&backend->crash_watch)) {
        request_again(exchange);
        return PROGRESS_AGAIN;
    }
    struct upstream *upstream = NULL;
    if (!exchange->needs_new)
        upstream = upstream_take(&backend->shelf, exchange->repeatable ? UPSTREAM_IDLE_TIMEOUT : SURELY_OPEN);
    exchange->connecting = !upstream;
    if (upstream) {
        dial_end(&ticket->dial);
        backend_connected(backend);
    } else if (!dial_begin(&ticket->dial, &backend->dialer)) {
        pause_client(exchange);
        return PROGRESS_WAITING;
    } else if ((upstream = upstream_connect(&exchange->client->server->router->upstreams, &backend->address))) {
        ticket->dial.wire = &upstream->wire;
        exchange->dialed_at = exchange->dialed_at ? exchange->dialed_at : now_of(exchange);
    } else if (!wire_ran_out(errno)) {
        router_warn(backend->site->router, "cannot make a socket for an instance", strerror(errno));
        backend_refused(backend);
        request_again(exchange);
        return PROGRESS_AGAIN;
    } else {
        struct refusal refusal;
        refusal_set(&refusal, REFUSAL_OVERLOADED, "the gateway has run out of file descriptors");
        return ended_if(fail(exchange, &refusal));
    }
    attach(exchange, upstream);
    return PROGRESS_AGAIN;
}

/* Whether the instance has closed the connection without having said that it would. */
static bool was_dropped(const struct exchange *exchange, enum relay_result result)
{
    if (!exchange->upstream->wire.peer_closed)
        return false;
    return exchange->tunnel ? !exchange->socket.to_client.closed
                            : result == RELAY_BROKE_OFF || exchange->upstream_keeps;
}

static enum progress step_when_broken_off(struct exchange *exchange)
{
    struct ticket *ticket = &exchange->ticket;
    bool repeatable = may_repeat(exchange);
    /* A kept connection may only have been idle for too long. */
    if (repeatable && exchange->sent_before) {
        exchange->needs_new = true;
        drop_upstream(exchange);
        return PROGRESS_AGAIN;
    }
    if (!exchange->heard)
        backend_note_no_answer(ticket->backend, ticket);
    /* Only once, because it may be the request that brings instances down. */
    if (!repeatable || ticket->failed_at || !site_has_other(ticket->site, ticket->backend) ||
        now_of(exchange) >= ticket->hold_until)
        return ended_if(fail_upstream(exchange, "the instance closed the connection without an answer"));
    ticket->failed_at = ticket->backend;
    request_again(exchange);
    return PROGRESS_AGAIN;
}

static enum progress step_when_connected(struct exchange *exchange)
{
    struct refusal fault;
    const struct wire *wire = &exchange->upstream->wire;
    if (exchange->connecting && wire->sent) {
        exchange->connecting = false;
        backend_connected(exchange->ticket.backend);
    } else if (exchange->connecting && (wire->broken || wire->ended)) {
        backend_note_unreachable(exchange->ticket.backend, &exchange->ticket, wire->refused);
        backend_refused(exchange->ticket.backend);
        request_again(exchange);
        return PROGRESS_AGAIN;
    }
    enum relay_result result = relay_advance(exchange, &fault);
    struct backend *backend = exchange->ticket.backend;
    if (backend && result != RELAY_WAITING && was_dropped(exchange, result))
        backend_note_drop(backend);
    /* Most apps just exit when their pod is stopped. */
    if (result != RELAY_WAITING && exchange->tunnel && (!backend || backend->in_leaving.list))
        return cut(exchange);
    switch (result) {
    case RELAY_WAITING:
        return PROGRESS_WAITING;
    case RELAY_FINISHED:
        return ended_if(finish(exchange));
    case RELAY_BAD_REQUEST:
        return ended_if(fail(exchange, &fault));
    case RELAY_BAD_ANSWER: {
        struct error error;
        error_set(&error, "the instance's answer is malformed: %s", fault.cause.message);
        return ended_if(fail_upstream(exchange, error.message));
    }
    default:
        return step_when_broken_off(exchange);
    }
}

static enum progress step_when_revoked(struct exchange *exchange)
{
    if (exchange->answered_at) {
        /* The instance has sent all that it ever will, and a slow client may not have it yet. */
        bool all_sent = (exchange->ticket.instance_gone && !exchange->tunnel) || exchange->upstream->wire.peer_closed;
        return all_sent ? step_when_connected(exchange) : cut(exchange);
    }
    if (bytes_sent(exchange) || !exchange->replay.length)
        return ended_if(fail_upstream(exchange, "the key was closed or the instance removed during the request"));
    request_again(exchange);
    return PROGRESS_AGAIN;
}

static enum progress step(struct exchange *exchange)
{
    if (exchange->closing_at)
        return step_when_closing(exchange);
    switch (exchange->ticket.state) {
    case TICKET_GRANTED:
        /* A stream that the instance has ended itself is only on its way to a slow client. */
        if (exchange->ticket.dismissed && !exchange->upstream->wire.peer_closed)
            return cut(exchange);
        return exchange->upstream ? step_when_connected(exchange) : step_when_unconnected(exchange);
    case TICKET_REFUSED:
        return ended_if(fail(exchange, exchange->ticket.refusal));
    case TICKET_REVOKED:
        return step_when_revoked(exchange);
    default:
        pause_client(exchange);
        return PROGRESS_WAITING;
    }
}

bool exchange_advance(struct exchange *exchange)
{
    enum progress progress;
    while ((progress = step(exchange)) == PROGRESS_AGAIN)
        continue;
    if (progress == PROGRESS_WAITING)
        notice_client_close(exchange);
    return progress == PROGRESS_ENDED;
}

size_t exchange_kept(const struct exchange *exchange)
{
    return exchange->replay.capacity;
}

void exchange_expire(struct exchange *exchange)
{
    const struct gateway_settings *settings = exchange->client->server->settings;
    struct refusal refusal;
    switch (exchange_next_deadline(exchange).limit) {
    case LIMIT_HOLD:
        ticket_expire(&exchange->ticket);
        break;
    case LIMIT_CONNECT:
        if (now_of(exchange) - exchange->dialed_at < CONNECT_TIMEOUT)
            drop_upstream(exchange);
        else
            exchange->upstream->wire.broken = true;
        break;
    case LIMIT_CONTINUE:
        relay_continue(exchange);
        break;
    case LIMIT_BODY:
        refusal_set(&refusal, REFUSAL_REQUEST_TIMEOUT, "no more of the body came within %s",
                    duration_format(settings->stall_timeout).text);
        fail(exchange, &refusal);
        break;
    case LIMIT_ANSWER:
        refusal_set(&refusal, REFUSAL_ANSWER_TIMEOUT, "the instance did not begin to answer within %s",
                    duration_format(settings->answer_timeout).text);
        fail(exchange, &refusal);
        break;
    case LIMIT_STREAM:
        ticket_mark_stream(&exchange->ticket);
        break;
    case LIMIT_LAST_BYTES:
        cut(exchange);
        break;
    case LIMIT_ABANDONED:
    case LIMIT_CLOSE:
        exchange_abort(exchange);
        break;
    default:
        break;
    }
}

static void on_ticket(struct ticket *ticket)
{
    client_wake(container_of(ticket, struct exchange, ticket)->client);
}

bool exchange_begin(struct client *client, struct site *site, const struct head *request, const struct route *route,
                    const struct request_origin *origin, struct refusal *refusal)
{
    struct server *server = client->server;
    struct slice rest = slice_after(client->wire.input, request->size);
    struct body body = body_begin(request->framing, request->content_length, true);
    struct slice first_bytes;
    const char *flaw = body_relay(&body, &rest, &server->body, &first_bytes);
    if (flaw)
        return refusal_set(refusal, REFUSAL_BAD_REQUEST, "%s", flaw);

    size_t key_size = strlen(route->key) + 1;
    struct exchange *exchange = memory_resize(NULL, sizeof *exchange + key_size);
    bool fits =
        body_done(&body) || (request->framing == FRAMING_LENGTH && request->content_length <= EXCHANGE_REPLAY_LIMIT);
    *exchange = (struct exchange){
        .client = client,
        .access = server->settings->access_log ? access_entry_new(server->process, request, route) : NULL,
        .recipient = recipient_of(request),
        .request_body = body,
        .idempotent = request->idempotent,
        .websocket = request->websocket,
        .repeatable = request->idempotent && fits,
        .awaits_continue = request->expects_continue && !first_bytes.length && !body_done(&body),
    };
    memcpy(exchange->key, route->key, key_size);
    buffer_reserve(&exchange->replay, request->size + first_bytes.length + ADDED_FIELDS_SIZE);
    rewrite_request(&exchange->replay, request, route, origin);
    exchange->head_length = exchange->replay.length;
    syntax_append(&exchange->replay, first_bytes);

    client->wire.input = rest;
    client->said_all = !request->keep_alive && !request->websocket && body_done(&body);
    client->exchange = exchange;
    ticket_open(&exchange->ticket, site, route->passive);
    exchange->ticket.fingerprint = fingerprint_of(request->method, route->own_path, request->query);
    ticket_request(&exchange->ticket, exchange->key);
    exchange->ticket.changed = on_ticket;
    return true;
}
