#include "gateway/proxy/exchange.h"

#include "base/text.h"
#include "gateway/auth/secret_cache.h"
#include "gateway/proxy/exchange_limit.h"
#include "gateway/routing/router.h"

#define CONNECT_TIMEOUT (2 * SECOND)
/* An instance that renews its connection declines a few streams. One that goes on doing so is failing. */
#define FREE_DECLINES 3
/* An instance may give a call up at its deadline a moment before the gateway's clock gets there. */
#define DEADLINE_LEEWAY 5
/* A server on another port than the pool's may be starting or restarting, but just as well nothing may ever listen. */
#define OTHER_PORT_PATIENCE (3 * SECOND)
#define OTHER_PORT_REDIAL 100

struct exchange {
    struct list_node node;
    const struct proxy_context *context;
    struct http_stream *client;
    struct http_stream *instance; /* or NULL */
    struct relay *relay;
    const struct relay_state *progress;
    struct routed_request *request;
    const struct routed_state *routed;
    const struct pool *pool;
    struct pool_lookup *lookup; /* while it asks whether that Pool is really gone */
    struct access_entry *access;
    refusal_writer *write_refusal;
    enum exchange_target target;
    struct timer timer;
    instant client_closed_at; /* see exchange_view */
    instant gives_up_at;      /* monotonic; on another port than the pool's, once that has failed a connection */
    int declines;
    bool client_closed;
    bool sent;                 /* the request has been written to `instance` */
    bool needs_new_connection; /* a kept one has failed it */
};

/* Each step says what follows it. After ENDED the exchange is freed. */
enum next_step { WAIT, AGAIN, ENDED };

static instant now_of(const struct exchange *exchange)
{
    return clock_cached(exchange->context->process);
}

static bool instance_stays(const struct exchange *exchange)
{
    return exchange->routed->phase == ROUTED_GRANTED && !pool_route_destination(exchange->request).leaving;
}

/* Call it before the request is routed anew. */
static void drop_instance(struct exchange *exchange)
{
    if (exchange->instance && instance_stays(exchange))
        http_stream_close(exchange->instance);
    else
        http_stream_discard(exchange->instance);
    exchange->instance = NULL;
    exchange->sent = false;
}

static enum next_step end(struct exchange *exchange, struct request_outcome outcome)
{
    drop_instance(exchange);
    pool_route_close(exchange->request, &outcome);
    access_entry_finish(exchange->access, &outcome);
    if (exchange->lookup)
        pool_lookup_cancel(exchange->lookup);
    object_release(exchange->pool);
    relay_free(exchange->relay);
    timer_stop(&exchange->timer);
    list_remove(&exchange->node);
    http_stream_close(exchange->client);
    free(exchange);
    return ENDED;
}

/* Ends it with as much of an answer as the client has had. */
static enum next_step stop(struct exchange *exchange)
{
    const struct relay_state *progress = exchange->progress;
    relay_end_call(exchange->relay, GRPC_UNAVAILABLE, "the key was closed or the instance removed during the call");
    bool long_lived = progress->websocket || progress->event_stream ||
                      (progress->open_ended && now_of(exchange) - progress->answered_at > LONG_LIVED_AFTER);
    return end(exchange, (struct request_outcome){progress->status, .long_lived = long_lived});
}

static enum next_step refuse(struct exchange *exchange, const struct refusal *refusal)
{
    relay_end_call(exchange->relay, grpc_code_of_status(refusal_status(refusal->reason)), refusal->cause.message);
    return exchange->progress->answered_at ? stop(exchange)
                                           : end(exchange, exchange->write_refusal(exchange->client, refusal));
}

static enum next_step refuse_for_instance(struct exchange *exchange, const char *what, const char *cause)
{
    struct refusal refusal;
    refusal_set(&refusal, REFUSAL_INSTANCE_BROKE_OFF, "%s%s", what, cause);
    return refuse(exchange, &refusal);
}

/* Ends an answer that has begun. */
static enum next_step cut(struct exchange *exchange)
{
    if (!exchange->progress->websocket)
        return stop(exchange);
    relay_close_websocket(exchange->relay, exchange->instance);
    return AGAIN;
}

static enum next_step wait_unsent(struct exchange *exchange)
{
    http_stream_pause(exchange->client, true);
    return WAIT;
}

static enum next_step after_retry(struct exchange *exchange)
{
    if (exchange->routed->phase == ROUTED_GRANTED && now_of(exchange) >= exchange->routed->hold_until)
        pool_route_expire(exchange->request);
    return AGAIN;
}

static enum next_step ask_again(struct exchange *exchange)
{
    drop_instance(exchange);
    pool_route_retry(exchange->request);
    return after_retry(exchange);
}

/* Routing gives the instance no rest for this, so the exchange paces itself. */
static enum next_step redial_other_port(struct exchange *exchange)
{
    drop_instance(exchange);
    if (!exchange->gives_up_at)
        exchange->gives_up_at = now_of(exchange) + OTHER_PORT_PATIENCE;
    if (now_of(exchange) >= exchange->gives_up_at && exchange->target != TARGET_APP)
        return refuse_for_instance(exchange, "the sandbox's agent does not accept connections: ",
                                   "something in the sandbox may have killed it");
    if (now_of(exchange) >= exchange->gives_up_at)
        return refuse_for_instance(exchange, "the instance does not accept connections on the port ",
                                   log_number(exchange->routed->other_port).text);
    timer_start_by(&exchange->timer, OTHER_PORT_REDIAL);
    return wait_unsent(exchange);
}

static enum next_step step_when_unconnectable(struct exchange *exchange, const struct http_stream_status *status)
{
    if (status->failure == HTTP_FAILURE_MALFORMED)
        return refuse_for_instance(exchange, "spec.gateway.protocol does not fit the instance: ", status->cause);
    if (status->declined && ++exchange->declines <= FREE_DECLINES)
        return ask_again(exchange);
    if (status->failure == HTTP_FAILURE_OUT_OF_DESCRIPTORS) {
        struct refusal refusal;
        refusal_set(&refusal, REFUSAL_OVERLOADED, "the gateway has run out of file descriptors");
        return refuse(exchange, &refusal);
    }
    if (status->failure == HTTP_FAILURE_NO_SOCKET) {
        log_warn_throttled(exchange->context->process, exchange->context->warnings,
                           "cannot make a socket for an instance", status->cause);
        pool_route_note(exchange->request, INSTANCE_NOT_TRIED);
    } else if (status->failure != HTTP_FAILURE_DISMISSED) {
        pool_route_note(exchange->request,
                        status->failure == HTTP_FAILURE_REFUSED ? INSTANCE_REFUSED : INSTANCE_UNREACHABLE);
    }
    return exchange->routed->other_port ? redial_other_port(exchange) : ask_again(exchange);
}

static void on_event(void *context);

static struct http_stream *open_stream(struct exchange *exchange, const struct destination *destination)
{
    /* Kept connections are found by this name. */
    AUTO_FREE char *other_port =
        exchange->routed->other_port ? text_format("%s:%d", destination->endpoint_id, destination->port) : NULL;
    const struct http_target target = {
        .peer = other_port ? other_port : destination->endpoint_id,
        .ip = destination->pod->ip,
        .port = destination->port,
        .connect_timeout = CONNECT_TIMEOUT,
        .repeatable = exchange->progress->idempotent && exchange->progress->fits_replay,
        .new_connection = exchange->needs_new_connection,
        .paced = true,
        /* An upgrade needs a connection to itself. */
        .http2 = destination->http2 && !exchange->progress->wants_websocket,
    };
    return http_client_open(exchange->context->instances, &target, on_event, exchange);
}

static enum next_step send_request(struct exchange *exchange, const struct destination *destination)
{
    struct stamp stamp = {destination->pod, destination->epoch};
    struct agent_credential credential;
    if (exchange->target != TARGET_APP) {
        struct error why = {"its pod has no agent, or was made under an earlier Secret " SANDBOX_SECRET_NAME};
        if (!sandbox_secret_credential(secret_cache_get(exchange->context->secrets, &why), stamp.pod, &credential))
            return refuse_for_instance(exchange, "the sandbox cannot be reached: ", why.message);
        stamp.credential = credential.text;
    }
    access_entry_set_instance(exchange->access, stamp.pod->object.name);
    relay_send(exchange->relay, exchange->instance, stamp);
    exchange->sent = true;
    return AGAIN;
}

static enum next_step step_when_unsent(struct exchange *exchange)
{
    if (!exchange->instance) {
        struct destination destination = pool_route_destination(exchange->request);
        if (!destination.open)
            return ask_again(exchange);
        exchange->instance = open_stream(exchange, &destination);
    }
    struct http_stream_status status = http_stream_status(exchange->instance);
    if (status.failure)
        return step_when_unconnectable(exchange, &status);
    if (status.phase != HTTP_STREAM_OPEN)
        return wait_unsent(exchange);
    pool_route_note(exchange->request, INSTANCE_CONNECTED);
    /* Something else may have shown meanwhile that the app has crashed, or that the address is no longer the pod's. */
    struct destination destination = pool_route_destination(exchange->request);
    return destination.open ? send_request(exchange, &destination) : ask_again(exchange);
}

static enum next_step step_when_broken_off(struct exchange *exchange, const struct http_stream_status *status)
{
    bool repeatable = exchange->progress->replayable && (exchange->progress->idempotent || status->unprocessed);
    if (repeatable && !status->reused && !status->sent)
        return step_when_unconnectable(exchange, status);
    if (repeatable && status->declined)
        return step_when_unconnectable(exchange, status);
    drop_instance(exchange);
    /* A kept connection may only have been idle for too long. */
    if (repeatable && status->reused) {
        exchange->needs_new_connection = true;
        return AGAIN;
    }
    if (!status->heard)
        pool_route_note(exchange->request, INSTANCE_HUNG_UP);
    if (repeatable && now_of(exchange) < exchange->routed->hold_until && pool_route_retry_elsewhere(exchange->request))
        return after_retry(exchange);
    return refuse_for_instance(exchange, "the instance closed the connection ",
                               exchange->progress->answered_at ? "during its answer" : "without an answer");
}

/* Some gRPC servers end a call with a reset in place of a status, above all at its deadline. */
static enum next_step step_when_call_cancelled(struct exchange *exchange)
{
    bool is_late = now_of(exchange) + DEADLINE_LEEWAY >= exchange->progress->deadline;
    enum grpc_code code = is_late ? GRPC_DEADLINE_EXCEEDED : GRPC_CANCELLED;
    const char *message = is_late ? "the call's deadline passed" : "the instance cancelled the call";
    if (exchange->progress->answered_at) {
        relay_end_call(exchange->relay, code, message);
        return stop(exchange);
    }
    own_answer_grpc(exchange->client, code, NULL, message);
    return end(exchange, (struct request_outcome){200});
}

static void note_answer(struct exchange *exchange)
{
    const struct relay_state *progress = exchange->progress;
    pool_route_note(exchange->request, INSTANCE_ANSWERED);
    /* A client can ask for a WebSocket or for events again. The long answer to a POST is work that would be lost. */
    if ((progress->websocket || progress->event_stream) && progress->idempotent)
        pool_route_note(exchange->request, INSTANCE_LONG_ANSWER);
}

static enum next_step step_when_client_failed(struct exchange *exchange)
{
    struct http_stream_status status = http_stream_status(exchange->client);
    if (status.failure == HTTP_FAILURE_BROKEN_OFF)
        return stop(exchange);
    struct refusal refusal;
    refusal_of_failure(&refusal, &status);
    return refuse(exchange, &refusal);
}

static enum next_step step_when_relay_ended(struct exchange *exchange, enum relay_result result)
{
    const struct relay_state *progress = exchange->progress;
    struct http_stream_status status = http_stream_status(exchange->instance);
    if (progress->websocket ? status.peer_closed && !progress->instance_sent_close : status.dropped)
        pool_route_note(exchange->request, INSTANCE_DROPPED);
    if (result == RELAY_CLIENT_FAILED)
        return step_when_client_failed(exchange);
    /* Most apps just exit when their pod is stopped. */
    if (progress->websocket && !instance_stays(exchange))
        return cut(exchange);
    if (result == RELAY_UNASKED_UPGRADE || status.failure == HTTP_FAILURE_MALFORMED)
        return refuse_for_instance(exchange, "the instance's answer is malformed: ",
                                   status.failure ? status.cause : "it switched to a protocol that was not asked for");
    if (result == RELAY_INSTANCE_FAILED)
        return progress->grpc && status.cancelled ? step_when_call_cancelled(exchange)
                                                  : step_when_broken_off(exchange, &status);
    return stop(exchange);
}

static enum next_step step_when_sent(struct exchange *exchange)
{
    bool granted = exchange->routed->phase == ROUTED_GRANTED;
    bool was_answered = exchange->progress->answered_at;
    struct destination destination = granted ? pool_route_destination(exchange->request) : (struct destination){0};
    struct stamp stamp = {destination.pod, destination.epoch, .distrusted = exchange->target == TARGET_AGENT};
    enum relay_result result = relay_advance(exchange->relay, exchange->instance, stamp);
    if (!was_answered && exchange->progress->answered_at)
        note_answer(exchange);
    return result == RELAY_WAITING ? WAIT : step_when_relay_ended(exchange, result);
}

static enum next_step step_when_revoked(struct exchange *exchange)
{
    const struct relay_state *progress = exchange->progress;
    struct http_stream_status status =
        exchange->sent ? http_stream_status(exchange->instance) : (struct http_stream_status){0};
    if (progress->answered_at) {
        /* The instance has sent all that it ever will, and a slow client may not have it yet. */
        bool all_sent = (exchange->routed->instance_gone && !progress->websocket) || status.peer_closed;
        return all_sent ? step_when_sent(exchange) : cut(exchange);
    }
    if (status.sent || !progress->replayable)
        return refuse_for_instance(exchange, "the key was closed or the instance removed during the request", "");
    return ask_again(exchange);
}

/* A late cache can show a deletion after the Pool has been created again. A 404 would tell the client to give up. */
static void on_looked_up(void *context, bool fresh)
{
    struct exchange *exchange = context;
    const char *key = exchange->pool->object.key;
    const char *invalid;
    struct refusal refusal = *exchange->routed->refusal;
    exchange->lookup = NULL;
    if (router_find_pool(exchange->context->router, key, &invalid) || invalid)
        refusal_set(&refusal, REFUSAL_POOL_REPLACED, "the pool %s was replaced while the request waited", key);
    else if (!fresh)
        refusal_set(&refusal, REFUSAL_API_UNAVAILABLE, "cannot look the pool up: the Kubernetes API does not answer");
    refuse(exchange, &refusal);
}

static enum next_step step_when_refused(struct exchange *exchange)
{
    if (exchange->routed->refusal->reason != REFUSAL_NO_SUCH_POOL)
        return refuse(exchange, exchange->routed->refusal);
    if (!exchange->lookup)
        exchange->lookup = router_look_up_pools(exchange->context->router, on_looked_up, exchange);
    return wait_unsent(exchange);
}

static enum next_step step(struct exchange *exchange)
{
    if (exchange->progress->closing_at)
        return relay_advance(exchange->relay, exchange->instance, (struct stamp){0}) == RELAY_WAITING ? WAIT
                                                                                                      : stop(exchange);
    switch (exchange->routed->phase) {
    case ROUTED_GRANTED:
        /* An answer that the instance has ended itself is only on its way to a slow client. */
        if (exchange->routed->dismissed && !http_stream_status(exchange->instance).peer_closed)
            return cut(exchange);
        return exchange->sent ? step_when_sent(exchange) : step_when_unsent(exchange);
    case ROUTED_REFUSED:
        return step_when_refused(exchange);
    case ROUTED_REVOKED:
        return step_when_revoked(exchange);
    default:
        return wait_unsent(exchange);
    }
}

static struct exchange_deadline next_deadline(const struct exchange *exchange, struct http_stream_status client)
{
    struct http_stream_status instance;
    if (exchange->instance)
        instance = http_stream_status(exchange->instance);
    return exchange_next_deadline(&(struct exchange_view){
        exchange->progress, exchange->routed, client, exchange->instance ? &instance : NULL, exchange->client_closed_at,
        exchange->context->stall_timeout, exchange->context->answer_timeout});
}

/* Moves whatever can move, starting with what `next` says. May free the exchange. */
static void advance(struct exchange *exchange, enum next_step next)
{
    while (next == AGAIN)
        next = step(exchange);
    if (next == ENDED)
        return;
    struct http_stream_status client = http_stream_status(exchange->client);
    if (client.failure == HTTP_FAILURE_BROKEN_OFF) {
        stop(exchange);
        return;
    }
    /* A client that stops sending before its answer begins is waiting for it. */
    if (client.peer_closed && !exchange->client_closed && exchange->progress->answered_at)
        exchange->client_closed_at = now_of(exchange);
    exchange->client_closed = client.peer_closed;
    timer_watch(&exchange->timer, next_deadline(exchange, client).at);
}

static enum next_step first_step(struct exchange *exchange)
{
    enum http_failure failure = http_stream_status(exchange->client).failure;
    /* Once the request has been sent, the relay finds any other failure in its turn. */
    bool ends = failure == HTTP_FAILURE_BROKEN_OFF || (failure && !exchange->sent);
    return ends ? step_when_client_failed(exchange) : AGAIN;
}

static void on_event(void *context)
{
    advance(context, first_step(context));
}

static enum next_step expire(struct exchange *exchange, enum exchange_limit limit)
{
    struct refusal refusal;
    switch (limit) {
    case LIMIT_HOLD:
        pool_route_expire(exchange->request);
        return AGAIN;
    case LIMIT_DEADLINE:
        refusal_set(&refusal, REFUSAL_HOLD_TIMEOUT, "the call's deadline passed while it waited for an instance");
        return refuse(exchange, &refusal);
    case LIMIT_CONTINUE:
        relay_continue(exchange->relay);
        return AGAIN;
    case LIMIT_BODY:
        refusal_set(&refusal, REFUSAL_REQUEST_TIMEOUT, "no more of the body came within %s",
                    duration_format(exchange->context->stall_timeout).text);
        return refuse(exchange, &refusal);
    case LIMIT_ANSWER:
        refusal_set(&refusal, REFUSAL_ANSWER_TIMEOUT, "the instance did not begin to answer within %s",
                    duration_format(exchange->context->answer_timeout).text);
        return refuse(exchange, &refusal);
    case LIMIT_LONG_LIVED:
        pool_route_note(exchange->request, INSTANCE_LONG_ANSWER);
        return AGAIN;
    case LIMIT_LAST_BYTES:
        return cut(exchange);
    case LIMIT_ABANDONED:
    case LIMIT_CLOSE:
        return stop(exchange);
    default:
        return AGAIN;
    }
}

static void on_timer(struct timer *timer)
{
    struct exchange *exchange = container_of(timer, struct exchange, timer);
    struct exchange_deadline deadline = next_deadline(exchange, http_stream_status(exchange->client));
    if (clock_monotonic(exchange->context->process) >= deadline.at)
        advance(exchange, expire(exchange, deadline.limit));
    else
        on_event(exchange);
}

static void wake(void *context)
{
    timer_start_by(&((struct exchange *)context)->timer, 0);
}

void exchange_start(const struct proxy_context *context, struct list *exchanges, const struct exchange_parts *parts)
{
    struct exchange *exchange = memory_resize(NULL, sizeof *exchange);
    *exchange = (struct exchange){
        .context = context,
        .client = parts->client,
        .relay = parts->relay,
        .progress = relay_state(parts->relay),
        .request = parts->request,
        .routed = routed_request_state(parts->request),
        .pool = parts->pool,
        .access = parts->access,
        .write_refusal = parts->write_refusal,
        .target = parts->target,
    };
    list_append(exchanges, &exchange->node);
    timer_init(&exchange->timer, context->process, on_timer);
    http_stream_set_owner(exchange->client, on_event, exchange);
    routed_request_set_owner(exchange->request, wake, exchange);
    advance(exchange, AGAIN);
}

void exchanges_interrupt(struct list *exchanges, const struct refusal *refusal, bool gently)
{
    list_for_each(exchange, exchanges, struct exchange, node)
        advance(exchange, gently && exchange->progress->websocket ? cut(exchange) : refuse(exchange, refusal));
}
