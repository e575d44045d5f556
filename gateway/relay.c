#include "gateway/exchange_state.h"

#define CRLF SLICE("\r\n")

void relay_begin(struct exchange *exchange)
{
    struct slice request = buffer_slice(&exchange->replay);
    const struct slice parts[] = {
        {request.data, exchange->head_length},
        buffer_slice(&exchange->ticket.stamp->request),
        CRLF,
        slice_after(request, exchange->head_length),
    };
    wire_send(&exchange->upstream->wire, parts, ARRAY_LENGTH(parts));
}

void relay_continue(struct exchange *exchange)
{
    struct slice interim = SLICE("HTTP/1.1 100 Continue\r\n\r\n");
    exchange->awaits_continue = false;
    exchange->continued = true;
    client_send_head(exchange->client, &interim, 1);
}

static void keep_for_replay(struct exchange *exchange, struct slice bytes)
{
    struct buffer *replay = &exchange->replay;
    if (replay->length && !wire_congested() &&
        replay->length - exchange->head_length + bytes.length <= EXCHANGE_REPLAY_LIMIT)
        syntax_append(replay, bytes);
    else
        buffer_free(replay);
}

static bool can_take(const struct wire *wire)
{
    return !wire->output.length && !wire->broken;
}

static bool relay_request(struct exchange *exchange, struct refusal *fault)
{
    struct wire *from = &exchange->client->wire;
    struct wire *to = &exchange->upstream->wire;
    if (body_done(&exchange->request_body) || !can_take(to))
        return true;
    struct slice bytes;
    const char *flaw = body_relay(&exchange->request_body, &from->input, &exchange->client->server->body, &bytes);
    if (flaw)
        return refusal_set(fault, REFUSAL_BAD_REQUEST, "%s", flaw);
    if (bytes.length) {
        exchange->awaits_continue = false;
        keep_for_replay(exchange, bytes);
        if (exchange->tunnel)
            frames_pass(&exchange->socket.to_instance, bytes);
        wire_send(to, &bytes, 1);
    }
    if (from->ended && exchange->tunnel)
        body_close(&exchange->request_body);
    return !from->ended || body_done(&exchange->request_body) ||
           refusal_set(fault, REFUSAL_BAD_REQUEST, "the request ended before its body did");
}

static void relay_interim(struct exchange *exchange, const struct head *response)
{
    struct buffer *head = &exchange->client->server->head;
    bool is_continue = response->status == 100;
    if (exchange->recipient.old || (is_continue && exchange->continued))
        return;
    exchange->awaits_continue &= !is_continue;
    exchange->continued |= is_continue;
    head->length = 0;
    rewrite_response(head, response, &exchange->recipient, "");
    client_send_head(exchange->client, (struct slice[]){buffer_slice(head), CRLF}, 2);
}

/* Leaves the head for the client in the server's scratch space. */
static void begin_answer(struct exchange *exchange, const struct head *response)
{
    struct server *server = exchange->client->server;
    exchange->tunnel = response->status == 101;
    exchange->outcome.status = response->status;
    exchange->outcome.stream = exchange->tunnel || response->event_stream;
    exchange->answered_at = exchange->kept_up_since = clock_cached(server->process);
    exchange->awaits_continue = false;
    exchange->open_ended = response->framing != FRAMING_LENGTH;
    exchange->recipient.keep_alive &= !server->leaving && body_done(&exchange->request_body);
    server->head.length = 0;
    exchange->response_body = rewrite_response(&server->head, response, &exchange->recipient, server_date(server));
    exchange->upstream_keeps = response->keep_alive && exchange->response_body.state != BODY_UNTIL_CLOSE;
    syntax_append(&server->head, buffer_slice(&exchange->ticket.stamp->response));
    syntax_append(&server->head, CRLF);
    if (exchange->tunnel)
        exchange->request_body = body_begin(FRAMING_UNTIL_CLOSE, 0, false);
    backend_note_answer(exchange->ticket.backend, &exchange->ticket);
    /* A client can ask for a stream again. The streamed answer to a POST is work that would be lost. */
    if (exchange->outcome.stream && exchange->idempotent)
        ticket_mark_stream(&exchange->ticket);
}

/* Passes interim responses on, up to the final one. */
static bool read_heads(struct exchange *exchange, struct refusal *fault)
{
    struct wire *from = &exchange->upstream->wire;
    while (from->input.length && !exchange->answered_at) {
        struct head response;
        enum head_result result =
            head_parse_response(from->input, &exchange->scanned, &exchange->client->server->spare, &response, fault);
        if (result != HEAD_COMPLETE)
            return result == HEAD_INCOMPLETE;
        if (response.status == 101 && !(exchange->websocket && response.websocket))
            return refusal_set(fault, REFUSAL_BAD_REQUEST, "it switched to a protocol that was not asked for");
        from->input = slice_after(from->input, response.size);
        exchange->scanned = 0;
        if (response.status < 200 && response.status != 101)
            relay_interim(exchange, &response);
        else
            begin_answer(exchange, &response);
    }
    return true;
}

static enum relay_result relay_response(struct exchange *exchange, struct refusal *fault)
{
    struct client *client = exchange->client;
    struct wire *from = &exchange->upstream->wire;
    if (from->input.length && !exchange->heard) {
        exchange->heard = true;
        buffer_free(&exchange->replay);
    }
    if (!can_take(&client->wire))
        return RELAY_WAITING;
    bool with_head = !exchange->answered_at;
    if (with_head && !read_heads(exchange, fault))
        return RELAY_BAD_ANSWER;
    if (!exchange->answered_at)
        return from->ended ? RELAY_BROKE_OFF : RELAY_WAITING;

    struct slice parts[] = {buffer_slice(&client->server->head), SLICE(""), SLICE("")};
    const char *flaw = body_relay(&exchange->response_body, &from->input, &client->server->body, &parts[1]);
    if (flaw) {
        /* If the head has not gone out, the client can still be told. */
        exchange->answered_at = with_head ? 0 : exchange->answered_at;
        refusal_set(fault, REFUSAL_BAD_REQUEST, "%s", flaw);
        return RELAY_BAD_ANSWER;
    }
    if (exchange->tunnel)
        frames_pass(&exchange->socket.to_client, parts[1]);
    if (from->ended && !from->reset)
        parts[2] = body_close(&exchange->response_body);
    if (with_head)
        client_send_head(client, parts, 3);
    else
        wire_send(&client->wire, parts + 1, 2);
    return body_done(&exchange->response_body) ? RELAY_FINISHED : from->ended ? RELAY_BROKE_OFF : RELAY_WAITING;
}

enum relay_result relay_advance(struct exchange *exchange, struct refusal *fault)
{
    struct wire *client = &exchange->client->wire;
    struct wire *instance = &exchange->upstream->wire;
    if (instance->paused)
        exchange->kept_up_since = clock_cached(exchange->client->server->process);
    /* The answer goes first: a 101 is what lets the client's next bytes through. */
    enum relay_result result = relay_response(exchange, fault);
    if (result != RELAY_WAITING)
        return result;
    if (!relay_request(exchange, fault))
        return RELAY_BAD_REQUEST;
    if (exchange->tunnel && body_done(&exchange->request_body))
        wire_shut(instance);
    client->paused = body_done(&exchange->request_body) ? client->input.length > 0 : !can_take(instance);
    instance->paused = !can_take(client);
    wire_update(instance);
    return RELAY_WAITING;
}
