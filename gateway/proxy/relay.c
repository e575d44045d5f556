#include "gateway/proxy/relay.h"

#include "base/random.h"
#include "gateway/proxy/websocket_frames.h"

/* How much may wait for a slow reader of a closing WebSocket, so that its frame can end and the close frame follow. */
#define MAX_QUEUED_WHEN_CLOSING ((size_t)1024 * 1024)

struct relay {
    struct relay_state state;
    const struct proxy_context *context;
    struct http_stream *client;

    /* The request, while it is replayable. */
    struct http_head *head, *trailers;
    struct buffer body;
    size_t charged;
    struct http_field *timeout; /* of a gRPC call, in `head`; or NULL */
    char time_left[GRPC_TIMEOUT_SIZE];
    instant arrived_at; /* with `timeout` */

    struct websocket_frames to_client, to_instance;
    bool call_lacks_status;
    bool continued; /* the client has had its 100 */
    bool instance_paused;
    bool instance_ended;
};

static instant now_of(const struct relay *relay)
{
    return clock_cached(relay->context->process);
}

static void drop_replay(struct relay *relay)
{
    if (!relay->state.replayable)
        return;
    relay->state.replayable = false;
    free(relay->head);
    free(relay->trailers);
    buffer_free(&relay->body);
    budget_charge(relay->context->budget, &relay->charged, 0);
}

static void keep(struct relay *relay, const struct http_part *part)
{
    buffer_append_slice(&relay->body, part->data);
    if (part->trailers)
        relay->trailers = http_head_copy(part->trailers, 0);
    budget_charge(relay->context->budget, &relay->charged,
                  http_head_size(relay->head) + relay->body.capacity +
                      (relay->trailers ? http_head_size(relay->trailers) : 0));
}

static void read_deadline(struct relay *relay)
{
    for (size_t i = 0; i < relay->head->field_count && !relay->timeout; i++) {
        struct http_field *field = &relay->head->fields[i];
        duration timeout;
        if (slice_equal_nocase(field->name, SLICE("grpc-timeout")) && grpc_parse_timeout(field->value, &timeout)) {
            relay->timeout = field;
            relay->arrived_at = now_of(relay);
            /* The clock's millisecond may be nearly over, and the deadline must not come before the client's own. */
            relay->state.deadline = now_of(relay) + timeout + 1;
        }
    }
}

struct relay *relay_new(const struct proxy_context *context, struct http_stream *client, struct http_head *request)
{
    struct http_part first;
    if (!request->has_body || !http_stream_read(client, &first))
        first = (struct http_part){.end = !request->has_body};
    if (request->has_body && http_stream_status(client).failure) {
        free(request);
        return NULL;
    }
    struct relay *relay = memory_resize(NULL, sizeof *relay);
    *relay = (struct relay){.context = context, .client = client, .head = request};
    relay->state = (struct relay_state){
        .idempotent = http_is_idempotent(request),
        .wants_websocket = request->websocket,
        .grpc = http_stream_status(client).grpc,
        .deadline = NEVER,
        .fits_replay = first.end || (request->has_length && request->length <= RELAY_REPLAY_LIMIT),
        .replayable = true,
        .request_ended = first.end,
        .awaits_continue = request->expects_continue && !first.data.length && !first.end,
    };
    if (relay->state.grpc)
        read_deadline(relay);
    keep(relay, &first);
    return relay;
}

void relay_free(struct relay *relay)
{
    drop_replay(relay);
    free(relay);
}

const struct relay_state *relay_state(const struct relay *relay)
{
    return &relay->state;
}

void relay_send(struct relay *relay, struct http_stream *instance, struct stamp stamp)
{
    /* The instance gets the time that is left, not the time that the call began with. */
    if (relay->timeout && now_of(relay) > relay->arrived_at + 1)
        relay->timeout->value = grpc_format_timeout(relay->time_left, MAX(relay->state.deadline - now_of(relay), 1));
    struct stamped_head stamped;
    forward_stamp_request(&stamped, relay->head, stamp);
    relay->state.sent_at = now_of(relay);
    http_stream_write(instance, &(struct http_part){&stamped.head, buffer_slice(&relay->body), relay->trailers,
                                                    relay->state.request_ended});
}

void relay_continue(struct relay *relay)
{
    relay->state.awaits_continue = false;
    relay->continued = true;
    http_stream_write_continue(relay->client);
}

static void pass_request(struct relay *relay, struct http_stream *instance)
{
    struct relay_state *state = &relay->state;
    struct http_part part;
    if (!http_stream_read(relay->client, &part))
        return;
    state->awaits_continue = false;
    state->request_ended = part.end;
    if (state->replayable && !budget_spent(relay->context->budget) &&
        relay->body.length + part.data.length <= RELAY_REPLAY_LIMIT)
        keep(relay, &part);
    else
        drop_replay(relay);
    if (state->websocket)
        websocket_frames_pass(&relay->to_instance, part.data);
    http_stream_write(instance, &part);
}

static void begin_answer(struct relay *relay, const struct http_head *response)
{
    struct relay_state *state = &relay->state;
    state->answered_at = state->kept_up_since = now_of(relay);
    state->status = response->status;
    state->open_ended = !response->has_length;
    state->event_stream = http_is_event_stream(response);
    state->websocket = response->status == 101;
    state->awaits_continue = false;
    state->request_ended &= !state->websocket;
    relay->call_lacks_status = state->grpc && state->open_ended && grpc_is_message(response);
}

/* Returns whether to pass it on. */
static bool note_interim(struct relay *relay, const struct http_head *response)
{
    if (response->status != 100)
        return true;
    bool first = !relay->continued;
    relay->continued = true;
    relay->state.awaits_continue = false;
    return first;
}

static void write_to_client(struct relay *relay, struct http_part part, struct stamp stamp)
{
    struct http_field fields[HTTP_MAX_FIELDS + FORWARD_STAMP_FIELDS];
    struct stamped_head stamped;
    if (part.head) {
        forward_response(&stamped, fields, part.head, stamp);
        part.head = &stamped.head;
    }
    if (stamp.distrusted)
        part.trailers = NULL;
    if (relay->state.websocket) {
        websocket_frames_pass(&relay->to_client, part.data);
        relay->state.instance_sent_close = relay->to_client.closed;
    }
    http_stream_write(relay->client, &part);
}

static enum relay_result pass_response(struct relay *relay, struct http_stream *instance, struct stamp stamp)
{
    for (struct http_part part; http_stream_read(instance, &part);) {
        if (part.head && http_is_interim(part.head)) {
            if (note_interim(relay, part.head))
                write_to_client(relay, part, stamp);
            continue;
        }
        if (part.head && part.head->status == 101 && !(relay->state.wants_websocket && part.head->websocket))
            return RELAY_UNASKED_UPGRADE;
        if (part.head)
            begin_answer(relay, part.head);
        /* A WebSocket that the instance has ended may still get a close frame from the gateway. */
        relay->instance_ended = part.end;
        part.end &= !relay->state.websocket;
        write_to_client(relay, part, stamp);
        break;
    }
    return relay->instance_ended ? RELAY_FINISHED : RELAY_WAITING;
}

void relay_end_call(struct relay *relay, enum grpc_code code, const char *message)
{
    if (!relay->call_lacks_status || relay->instance_ended)
        return;
    relay->call_lacks_status = false;
    AUTO_BUFFER struct buffer text = {0};
    struct http_field fields[2];
    struct http_head trailers = {.fields = fields};
    grpc_add_status(&trailers, code, message, &text);
    http_stream_write(relay->client, &(struct http_part){.data = SLICE(""), .trailers = &trailers, .end = true});
}

void relay_close_websocket(struct relay *relay, struct http_stream *instance)
{
    if (relay->state.closing_at)
        return;
    relay->state.closing_at = now_of(relay);
    /* What has been read from the instance is passed on, however slow the client is. */
    pass_response(relay, instance, (struct stamp){0});
}

/* Ends the present frame, adds a close frame unless the sender has sent its own, and discards the rest. */
static bool close_direction(struct relay *relay, struct websocket_frames *frames, struct http_stream *from,
                            bool *from_ended, struct http_stream *to, uint32_t mask)
{
    struct http_part part;
    if (http_stream_read(from, &part)) {
        *from_ended = part.end;
        http_stream_write(to,
                          &(struct http_part){.data = {part.data.data, websocket_frames_finish(frames, part.data)}});
    }
    *from_ended |= http_stream_status(from).failure != HTTP_FAILURE_NONE;
    if (websocket_frames_between(frames) && !frames->closed) {
        AUTO_BUFFER struct buffer frame = {0};
        websocket_frames_close(frames, &frame, mask);
        http_stream_write(to, &(struct http_part){.data = buffer_slice(&frame)});
    }
    bool done = websocket_frames_between(frames) || *from_ended;
    size_t limit = budget_spent(relay->context->budget) ? 0 : MAX_QUEUED_WHEN_CLOSING;
    http_stream_pause(from, !done && http_stream_status(to).queued > limit);
    return done;
}

static enum relay_result advance_close(struct relay *relay, struct http_stream *instance)
{
    uint32_t mask = (uint32_t)random_number(relay->context->process) | 1;
    bool client_told = close_direction(relay, &relay->to_client, instance, &relay->instance_ended, relay->client, 0);
    bool instance_told =
        close_direction(relay, &relay->to_instance, relay->client, &relay->state.request_ended, instance, mask);
    /* Closing before the instance does would answer its own close frame with a reset. */
    if (client_told && instance_told)
        http_stream_write(instance, &(struct http_part){.end = true});
    return relay->instance_ended ? RELAY_FINISHED : RELAY_WAITING;
}

enum relay_result relay_advance(struct relay *relay, struct http_stream *instance, struct stamp stamp)
{
    struct relay_state *state = &relay->state;
    if (state->closing_at)
        return advance_close(relay, instance);
    if (relay->instance_paused)
        state->kept_up_since = now_of(relay);
    /* The answer goes first: a 101 is what lets the client's next bytes through. */
    enum relay_result result =
        http_stream_status(relay->client).writable ? pass_response(relay, instance, stamp) : RELAY_WAITING;
    struct http_stream_status of_instance = http_stream_status(instance);
    if (of_instance.heard)
        drop_replay(relay);
    if (result != RELAY_WAITING || of_instance.failure)
        return result != RELAY_WAITING ? result : RELAY_INSTANCE_FAILED;
    if (!state->request_ended && of_instance.writable) {
        pass_request(relay, instance);
        of_instance = http_stream_status(instance);
    }
    struct http_stream_status of_client = http_stream_status(relay->client);
    if (of_client.failure)
        return RELAY_CLIENT_FAILED;
    state->client_paused = !of_instance.writable;
    relay->instance_paused = !of_client.writable;
    http_stream_pause(relay->client, state->client_paused);
    http_stream_pause(instance, relay->instance_paused);
    return RELAY_WAITING;
}
