/* The life of a call: its place in the queue, its tries and its deadline. */
#include "kube/client.h"

#include "base/random.h"
#include "base/text.h"
#include "kube/exchange.h"
#include "kube/protocol.h"
#include "kube/scheduler.h"

/* Enough to keep a server busy, and well below the 100 streams that every HTTP/2 connection takes. */
#define SLOTS 32
#define RESERVED_SLOTS 16
/* Ten times what a write takes. A call that has had no answer by then waits for something else than the server. */
#define STALLED_AFTER 500
/* With stalled calls. It gives one pool as many as there are slots, and is about what a server lets one account run. */
#define IN_FLIGHT_LIMIT 256
#define QUEUE_LIMIT 100000
#define ABANDONED_LIMIT 16
/* The server gives up on a list after a minute. */
#define ABANDONED_TIME_LIMIT (65 * SECOND)
#define PING_TIME_LIMIT (2 * SECOND)
#define DEFAULT_PATIENCE (10 * SECOND)
/* The server gives up on a write after 34 s. */
#define TRY_LIMIT (35 * SECOND)
/* A shorter wait that runs out says nothing about the connection. */
#define SUSPECT_AFTER SECOND
#define FIRST_BACKOFF 50
#define LAST_BACKOFF (2 * SECOND)

struct kube_client {
    struct session session;
    struct scheduler scheduler;
    struct timer admission;
    struct list watches, abandoned;
    struct kube_call *ping;
};

enum call_state {
    CALL_QUEUED,
    CALL_RESTING, /* until its next try */
    CALL_IDENTIFYING,
    CALL_SENT,
    CALL_CUT, /* fails as soon as the loop runs */
    CALL_ANSWERING,
};

struct kube_call {
    struct kube_client *client;
    struct exchange_request request;
    struct exchange *exchange;
    struct kube_stream stream;
    kube_callback *callback;
    void *context;
    struct scheduler_entry entry;
    struct scheduler_share share;
    struct list_node node; /* among the watches or the abandoned */
    struct credentials_waiter waiter;
    struct timer timer;
    enum call_state state;
    duration patience;
    instant deadline, sent_at, try_ends_at;
    unsigned failures;
    bool urgent, await_verdict, repeated, reauthenticated, opened;
    const char *cut_because;
    char names[]; /* of the share */
};

static void admit_soon(struct kube_client *client)
{
    if (client->scheduler.waiting)
        timer_start_by(&client->admission, 0);
}

static void leave_place(struct kube_call *call)
{
    scheduler_remove(&call->client->scheduler, &call->entry);
    list_remove(&call->node);
    admit_soon(call->client);
}

static void end_exchange(struct kube_call *call)
{
    exchange_end(call->exchange);
    call->exchange = NULL;
    list_remove(&call->waiter.node);
}

void kube_call_cancel(struct kube_call *call)
{
    if (!call || call->state == CALL_ANSWERING)
        return;
    end_exchange(call);
    leave_place(call);
    timer_stop(&call->timer);
    free((char *)call->request.url);
    free((char *)call->request.body);
    free(call);
}

static bool discard(UNUSED void *context, UNUSED struct slice bytes)
{
    return true;
}

static bool is_list(const struct kube_call *call)
{
    return call->stream.read && !call->stream.watch;
}

static bool is_abandoned(const struct kube_call *call)
{
    return call->node.list == &call->client->abandoned;
}

void kube_call_abandon(struct kube_call *call)
{
    if (!call || call->state != CALL_SENT || !is_list(call)) {
        kube_call_cancel(call);
        return;
    }
    struct list *abandoned = &call->client->abandoned;
    if (abandoned->length == ABANDONED_LIMIT)
        kube_call_cancel(list_first(abandoned, struct kube_call, node));
    list_append(abandoned, &call->node);
    call->stream.read = discard;
    call->opened = true;
    timer_start(&call->timer, ABANDONED_TIME_LIMIT);
}

static void answer(struct kube_call *call, struct kube_response response)
{
    response.repeated = call->repeated;
    if (!response.body.data)
        response.body = slice_of("");
    leave_place(call);
    call->state = CALL_ANSWERING;
    call->callback(call->context, &response);
    call->state = CALL_CUT;
    kube_call_cancel(call);
}

static void enter(struct kube_call *call, enum call_state state, duration wait)
{
    call->state = state;
    timer_start(&call->timer, wait);
}

static void cut(struct kube_call *call, const char *because)
{
    end_exchange(call);
    leave_place(call);
    call->cut_because = because;
    enter(call, CALL_CUT, 0);
}

static void send_now(struct kube_call *call)
{
    struct session *session = &call->client->session;
    const struct kube_fence *fence = call->request.fence;
    if (fence && !fence->open(fence)) {
        answer(call, (struct kube_response){KUBE_FENCED, "this process is not the leader"});
        return;
    }
    /* Even a last try gets the time that an answer takes. */
    duration wait = MAX(call->deadline - clock_monotonic(call->timer.process), MIN(call->patience, SUSPECT_AFTER / 2));
    if (!credentials_obtain(&session->credentials, &call->waiter)) {
        enter(call, CALL_IDENTIFYING, wait);
        return;
    }
    call->exchange = exchange_start(session, &call->request);
    call->sent_at = clock_monotonic(call->timer.process);
    if (!call->stream.read)
        wait = call->await_verdict ? TRY_LIMIT : MIN(wait, TRY_LIMIT);
    call->try_ends_at = call->sent_at + wait;
    enter(call, CALL_SENT, call->entry.holds_slot ? MIN(wait, STALLED_AFTER) : wait);
}

static void repeat_or_answer(struct kube_call *call, struct kube_response response)
{
    duration backoff = random_backoff(call->timer.process, ++call->failures, FIRST_BACKOFF, LAST_BACKOFF);
    duration rest = MAX(backoff, response.retry_after);
    if (call->stream.read || clock_monotonic(call->timer.process) + rest >= call->deadline) {
        answer(call, response);
        return;
    }
    /*
     * While the whole server is away or overloaded, a resting call keeps its place and so holds the queue back. An
     * error may be one webhook's, which must not hold back everything else.
     */
    if (response.status >= 500)
        leave_place(call);
    end_exchange(call);
    enter(call, CALL_RESTING, rest);
}

static void fail_try(struct kube_call *call, const char *cause)
{
    const struct exchange *exchange = call->exchange;
    bool sent = exchange && exchange->sends;
    call->repeated |= sent;
    if (!exchange || !exchange->status)
        session_note_failure(&call->client->session, cause, sent);
    repeat_or_answer(call, (struct kube_response){KUBE_UNAVAILABLE, cause});
}

static void on_finished(struct exchange_request *request, const char *failure)
{
    struct kube_call *call = container_of(request, struct kube_call, request);
    struct session *session = &call->client->session;
    const struct exchange *exchange = call->exchange;
    if (is_abandoned(call)) {
        kube_call_cancel(call);
        return;
    }
    call->repeated |= exchange->sends > (exchange->fenced ? 0 : 1);
    if (exchange->fenced) {
        answer(call, (struct kube_response){KUBE_FENCED, "this process is not the leader"});
        return;
    }
    if (failure) {
        fail_try(call, failure);
        return;
    }
    struct error message;
    struct kube_response response = {.body = buffer_slice(&exchange->body),
                                     .status = exchange->status,
                                     .retry_after = exchange_retry_after(exchange)};
    response.outcome = protocol_outcome(response.status, response.body, &message);
    response.message = response.outcome == KUBE_OK ? NULL : message.message;
    /* The code is the webhook's choice, and says nothing of the server or the credentials. */
    if (response.message && protocol_is_webhook_denial(response.message))
        response.status = 403;
    if (response.status == 401 && credentials_rejected(&session->credentials, exchange->generation) &&
        !call->reauthenticated) {
        call->reauthenticated = true;
        end_exchange(call);
        send_now(call);
        return;
    }
    call->repeated |= response.status >= 500 && response.outcome == KUBE_UNAVAILABLE;
    if (protocol_server_is_away(&response))
        session_note_failure(session, response.message, true);
    else if (!call->opened)
        session_note_answer(session, response.status);
    if (response.outcome == KUBE_UNAVAILABLE)
        repeat_or_answer(call, response);
    else
        answer(call, response);
}

static void on_arrived(struct exchange_request *request)
{
    struct kube_call *call = container_of(request, struct kube_call, request);
    AUTO_BUFFER struct buffer bytes = call->exchange->body;
    call->exchange->body = (struct buffer){0};
    bool opening = !call->opened;
    if (opening) {
        call->opened = true;
        session_note_answer(&call->client->session, call->exchange->status);
        timer_start(&call->timer, call->stream.end_within);
    }
    if ((opening && !call->stream.read(call->context, slice_of(""))) ||
        (bytes.length && !call->stream.read(call->context, buffer_slice(&bytes))))
        kube_call_cancel(call);
}

static void on_credentials(struct credentials_waiter *waiter, const char *failure)
{
    struct kube_call *call = container_of(waiter, struct kube_call, waiter);
    if (failure)
        fail_try(call, failure);
    else
        send_now(call);
}

static void on_pinged(void *context, UNUSED const struct kube_response *response)
{
    ((struct kube_client *)context)->ping = NULL;
}

/*
 * Silence may be a dead connection, on which watches would wait for minutes. But a list or a write may only be slow,
 * so after one of those a ping on the watches' own connection decides.
 */
static void suspect_connection(const struct kube_call *call)
{
    struct kube_client *client = call->client;
    if (call->urgent && !is_list(call)) {
        session_reconnect(&client->session);
        list_for_each(watch, &client->watches, struct kube_call, node) {
            if (watch != call && watch->state == CALL_SENT)
                cut(watch, "the connection was replaced");
        }
        return;
    }
    /* New connections would only add to the load of a server that is answering others. */
    if (clock_monotonic(call->timer.process) - client->session.answered_at < SUSPECT_AFTER)
        return;
    session_reconnect_lane(&client->session, LANE_CALLS);
    if (!client->ping) {
        struct kube_stream stream = {PING_TIME_LIMIT, PING_TIME_LIMIT, .watch = true, .read = discard};
        client->ping = kube_open(client, &(struct kube_request){KUBE_GET}, &stream, on_pinged, client);
    }
}

static void time_out(struct kube_call *call)
{
    struct session *session = &call->client->session;
    duration waited = clock_monotonic(call->timer.process) - call->sent_at;
    if (waited >= SUSPECT_AFTER && call->exchange->transfer.pool == session->lanes[call->request.lane])
        suspect_connection(call);
    struct error cause;
    error_set(&cause, "the API server did not %s within %s", call->opened ? "finish" : "answer",
              duration_format(waited / 100 * 100).text);
    if (!is_list(call) || !call->exchange->sends) {
        fail_try(call, cause.message);
        return;
    }
    /* With a status, as the list's own failure: whether the server is away is for the ping to tell. */
    call->state = CALL_ANSWERING;
    call->callback(call->context,
                   &(struct kube_response){KUBE_UNAVAILABLE, cause.message, slice_of(""), .status = 408});
    call->state = CALL_SENT;
    kube_call_abandon(call);
}

static void on_silence(struct kube_call *call)
{
    duration left = call->try_ends_at - clock_monotonic(call->timer.process);
    if (is_abandoned(call)) {
        kube_call_cancel(call);
    } else if (call->entry.holds_slot && left > 0) {
        scheduler_stall(&call->client->scheduler, &call->entry);
        admit_soon(call->client);
        timer_start(&call->timer, left);
    } else {
        time_out(call);
    }
}

/* Time in the queue uses up no patience while the server is answering the calls in front. */
static void count_patience_from_last_answer(struct kube_call *call)
{
    if (!call->failures)
        call->deadline = MAX(call->deadline, call->client->session.answered_at + call->patience);
}

static void on_admission(struct timer *timer)
{
    struct kube_client *client = container_of(timer, struct kube_client, admission);
    /* Counted, because fenced calls answer at once and take no place. */
    for (int i = 0; i < SLOTS; i++) {
        struct scheduler_entry *entry = scheduler_take(&client->scheduler);
        if (!entry)
            return;
        struct kube_call *call = container_of(entry, struct kube_call, entry);
        count_patience_from_last_answer(call);
        send_now(call);
    }
    admit_soon(client);
}

static void enqueue(struct kube_call *call)
{
    struct kube_client *client = call->client;
    if (!scheduler_has_room(&client->scheduler, call->share)) {
        cut(call, "too many calls are waiting for the API server");
        return;
    }
    scheduler_add(&client->scheduler, &call->entry, call->share);
    enter(call, CALL_QUEUED, call->deadline - clock_monotonic(call->timer.process));
    admit_soon(client);
}

static void on_timer(struct timer *timer)
{
    struct kube_call *call = container_of(timer, struct kube_call, timer);
    switch (call->state) {
    case CALL_QUEUED:
        count_patience_from_last_answer(call);
        if (call->deadline > clock_monotonic(call->timer.process))
            timer_start(timer, call->deadline - clock_monotonic(call->timer.process));
        else
            cut(call, "the API server did not answer the calls before this one");
        break;
    case CALL_RESTING:
        if (call->urgent || call->entry.flow)
            send_now(call);
        else
            enqueue(call);
        break;
    case CALL_IDENTIFYING:
        cut(call, "the credential plugin has not answered yet");
        break;
    case CALL_SENT:
        on_silence(call);
        break;
    default:
        answer(call, (struct kube_response){KUBE_UNAVAILABLE, call->cut_because});
        break;
    }
}

static struct kube_call *call_new(struct kube_client *client, const struct kube_request *request, duration patience,
                                  kube_callback *callback, void *context)
{
    const struct kube_server *server = &client->session.config.server;
    struct buffer url = {0};
    buffer_append_text(&url, server->origin);
    buffer_append_text(&url, server->prefix);
    protocol_target(&url, request);
    enum accepted metadata = request->verb == KUBE_GET && !request->name ? ACCEPT_METADATA_LIST : ACCEPT_METADATA;

    const char *namespace = request->namespace ? request->namespace : "";
    const char *pool = request->pool ? request->pool : "";
    struct kube_call *call = memory_zeroed(sizeof *call + strlen(namespace) + strlen(pool) + 2);
    *call = (struct kube_call){
        .client = client,
        .request = {.verb = request->verb,
                    .accepted = request->metadata_only ? metadata : ACCEPT_OBJECTS,
                    .url = buffer_take(&url),
                    .body = request->body ? json_print(request->body) : NULL,
                    .fence = request->fence,
                    .finished = on_finished},
        .callback = callback,
        .context = context,
        .waiter.ready = on_credentials,
        .patience = patience,
        .deadline = clock_monotonic(client->session.process) + patience,
        .urgent = request->urgent,
        .await_verdict = request->await_verdict,
        .share.priority = request->priority,
    };
    char *names = call->names;
    call->share.namespace = text_place(&names, namespace);
    call->share.pool = text_place(&names, pool);
    timer_init(&call->timer, client->session.process, on_timer);
    return call;
}

struct kube_call *kube_send(struct kube_client *client, const struct kube_request *request, kube_callback *callback,
                            void *context)
{
    struct kube_call *call =
        call_new(client, request, request->patience ? request->patience : DEFAULT_PATIENCE, callback, context);
    if (call->urgent)
        enter(call, CALL_RESTING, 0);
    else
        enqueue(call);
    return call;
}

struct kube_call *kube_open(struct kube_client *client, const struct kube_request *request,
                            const struct kube_stream *stream, kube_callback *callback, void *context)
{
    struct kube_call *call = call_new(client, request, stream->answer_within, callback, context);
    call->stream = *stream;
    call->request.arrived = on_arrived;
    call->urgent = true;
    if (stream->watch) {
        call->request.lane = LANE_WATCHES;
        list_append(&client->watches, &call->node);
    }
    enter(call, CALL_RESTING, 0);
    return call;
}

struct kube_client *kube_client_new(struct loop *loop, const char *kubeconfig, const char *context, struct error *error)
{
    struct kube_client *client = memory_new(struct kube_client);
    scheduler_init(&client->scheduler, &loop_process(loop)->hash_seed,
                   (struct scheduler_limits){QUEUE_LIMIT, IN_FLIGHT_LIMIT, SLOTS, RESERVED_SLOTS});
    timer_init(&client->admission, loop_process(loop), on_admission);
    if (session_init(&client->session, loop, kubeconfig, context, error))
        return client;
    kube_client_free(client);
    return NULL;
}

void kube_client_free(struct kube_client *client)
{
    if (!client)
        return;
    kube_call_cancel(client->ping);
    list_for_each(call, &client->abandoned, struct kube_call, node)
        kube_call_cancel(call);
    timer_stop(&client->admission);
    exchanges_free_idle(&client->session);
    session_close(&client->session);
    free(client);
}

struct process *kube_client_process(const struct kube_client *client)
{
    return client->session.process;
}

struct loop *kube_client_loop(const struct kube_client *client)
{
    return client->session.loop;
}

const char *kube_client_own_namespace(const struct kube_client *client)
{
    return client->session.config.own_namespace;
}

struct session *kube_client_session(struct kube_client *client)
{
    return &client->session;
}
