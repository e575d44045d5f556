/* The life of a call: its place in the queue, its tries and its deadline. */
#include "kube/client.h"

#include "base/fair_queue.h"
#include "base/metrics.h"
#include "base/random.h"
#include "base/text.h"
#include "kube/protocol.h"
#include "kube/reachability.h"
#include "kube/transport/transport.h"

/* Enough to keep a server busy, and well below the 100 streams that every HTTP/2 connection takes. */
#define SLOTS 32
#define RESERVED_SLOTS 16
/* Ten times what a write takes. A call with no answer by then probably hangs in a webhook, so it gives up its slot. */
#define STALLED_AFTER 500
/* Stalled calls count too. This is about what a server lets one account run, and one pool's share is SLOTS. */
#define IN_FLIGHT_LIMIT 256
#define QUEUE_LIMIT 100000
#define ABANDONED_LIMIT 16
/* The server gives up on a list after a minute. */
#define ABANDONED_TIME_LIMIT (65 * SECOND)
#define PING_TIME_LIMIT (2 * SECOND)
#define DEFAULT_PATIENCE (10 * SECOND)
/* A timeout that is shorter than this does not suggest a dead connection. */
#define SUSPECT_AFTER SECOND
#define RETRY_AFTER_LIMIT MINUTE
#define FIRST_BACKOFF 50
#define LAST_BACKOFF (2 * SECOND)

static const struct metric requests = {"berth_rest_client_requests_total",
                                       "Requests to the API server, by status code and method.",
                                       METRIC_COUNTER,
                                       {"code", "method"}};
static const struct metric durations = {"berth_rest_client_request_duration_seconds",
                                        "Time until the API server began to answer, by method.",
                                        METRIC_HISTOGRAM,
                                        {"verb"}};

struct kube_client {
    struct process *process;
    struct kube_transport *transport;
    struct reachability reachability;
    unsigned reconnects[KUBE_LANE_COUNT];
    struct fair_queue queue;
    struct timer admission;
    struct list watches, abandoned;
    struct kube_call *pings[KUBE_LANE_COUNT];
};

enum call_state {
    CALL_QUEUED,
    CALL_BACKING_OFF, /* until its next try */
    CALL_AWAITING_CREDENTIALS,
    CALL_SENT,
    CALL_CUT, /* fails as soon as the loop runs */
    CALL_ANSWERING,
};

/* One try of a call. Zeroed between tries. */
struct call_try {
    struct kube_transfer *transfer;
    unsigned reconnects; /* of its lane, when it began */
    double began;
    int sends; /* the transport sends again by itself when a reused connection turns out dead */
    bool fenced;
    int status; /* 0 until an answer begins */
    duration retry_after;
};

struct kube_call {
    struct kube_client *client;
    struct kube_transfer_request request;
    const struct kube_fence *fence;
    struct call_try try;
    struct kube_streaming streaming;
    kube_callback *callback;
    void *context;
    struct fair_queue_entry entry;
    struct fair_queue_share share;
    struct list_node node; /* among the watches or the abandoned */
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
    if (client->queue.waiting)
        timer_start_by(&client->admission, 0);
}

static void leave_queue(struct kube_call *call)
{
    fair_queue_remove(&call->client->queue, &call->entry);
    list_remove(&call->node);
    admit_soon(call->client);
}

static void close_transfer(struct kube_call *call)
{
    if (call->try.transfer)
        call->client->transport->close(call->try.transfer);
    call->try = (struct call_try){0};
}

void kube_call_cancel(struct kube_call *call)
{
    if (!call || call->state == CALL_ANSWERING)
        return;
    close_transfer(call);
    leave_queue(call);
    timer_stop(&call->timer);
    free((char *)call->request.target);
    free((char *)call->request.body);
    free(call);
}

static bool discard(UNUSED void *context, UNUSED struct slice bytes)
{
    return true;
}

static bool is_list(const struct kube_call *call)
{
    return call->streaming.receive && !call->streaming.watch;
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
    call->streaming.receive = discard;
    call->opened = true;
    timer_start(&call->timer, ABANDONED_TIME_LIMIT);
}

static void answer(struct kube_call *call, struct kube_response response)
{
    response.repeated = call->repeated;
    if (!response.body.data)
        response.body = slice_of("");
    leave_queue(call);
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
    close_transfer(call);
    leave_queue(call);
    call->cut_because = because;
    enter(call, CALL_CUT, 0);
}

static bool is_fenced(const struct kube_call *call)
{
    return call->fence && !call->fence->open(call->fence);
}

static void send_now(struct kube_call *call)
{
    struct kube_client *client = call->client;
    struct kube_transport *transport = client->transport;
    if (is_fenced(call)) {
        answer(call, (struct kube_response){KUBE_FENCED, KUBE_FENCED_MESSAGE});
        return;
    }
    /* Even a last try gets the time that an answer takes. */
    duration wait =
        MAX(call->deadline - clock_monotonic(call->client->process), MIN(call->patience, SUSPECT_AFTER / 2));
    call->try = (struct call_try){.transfer = transport->start(transport, &call->request),
                                  .reconnects = client->reconnects[call->request.lane],
                                  .began = clock_seconds(client->process)};
    if (transport->awaits_credentials && transport->awaits_credentials(call->try.transfer)) {
        enter(call, CALL_AWAITING_CREDENTIALS, wait);
        return;
    }
    call->sent_at = clock_monotonic(call->client->process);
    if (!call->streaming.receive)
        wait = call->await_verdict ? KUBE_TRY_LIMIT : MIN(wait, KUBE_TRY_LIMIT);
    call->try_ends_at = call->sent_at + wait;
    enter(call, CALL_SENT, call->entry.holds_slot ? MIN(wait, STALLED_AFTER) : wait);
}

static void repeat_or_answer(struct kube_call *call, struct kube_response response)
{
    duration backoff = random_backoff(call->client->process, ++call->failures, FIRST_BACKOFF, LAST_BACKOFF);
    duration rest = MAX(backoff, response.retry_after);
    if (call->streaming.receive || clock_monotonic(call->client->process) + rest >= call->deadline) {
        answer(call, response);
        return;
    }
    /*
     * While the whole server is away or overloaded, a call keeps its slot during the backoff, to slow the queue down.
     * But a 5xx may come from one webhook, which must not hold back everything else.
     */
    if (response.status >= 500)
        leave_queue(call);
    close_transfer(call);
    enter(call, CALL_BACKING_OFF, rest);
}

static void fail_try(struct kube_call *call, const char *cause)
{
    bool sent = call->try.sends;
    call->repeated |= sent;
    if (!call->try.status)
        reachability_note_failure(&call->client->reachability, cause, sent);
    repeat_or_answer(call, (struct kube_response){KUBE_UNAVAILABLE, cause});
}

/* Once per call, a 401 is followed by a try with other credentials. */
static bool reauthenticate(struct kube_call *call)
{
    const struct kube_transport *transport = call->client->transport;
    if (!transport->renew_credentials || !transport->renew_credentials(call->try.transfer) || call->reauthenticated)
        return false;
    call->reauthenticated = true;
    close_transfer(call);
    send_now(call);
    return true;
}

static void take_answer(struct kube_call *call, struct slice body)
{
    struct reachability *reachability = &call->client->reachability;
    struct error message;
    struct kube_response response = {.body = body, .status = call->try.status, .retry_after = call->try.retry_after};
    response.outcome = protocol_outcome(response.status, response.body, &message);
    response.message = response.outcome == KUBE_OK ? NULL : message.message;
    /* The code is the webhook's choice, and says nothing of the server or the credentials. */
    if (response.message && protocol_is_webhook_denial(response.message))
        response.status = 403;
    if (response.status == 401 && reauthenticate(call))
        return;
    call->repeated |= response.status >= 500 && response.outcome == KUBE_UNAVAILABLE;
    if (protocol_server_is_away(&response))
        reachability_note_failure(reachability, response.message, true);
    else if (!call->opened)
        reachability_note_answer(reachability, response.status);
    if (response.outcome == KUBE_UNAVAILABLE)
        repeat_or_answer(call, response);
    else
        answer(call, response);
}

static void on_credentials(struct kube_call *call, const char *failure)
{
    if (failure) {
        fail_try(call, failure);
        return;
    }
    close_transfer(call);
    send_now(call);
}

static void on_end(void *context, const struct kube_transfer_end *end)
{
    struct kube_call *call = context;
    const struct call_try *try = &call->try;
    if (call->state == CALL_AWAITING_CREDENTIALS) {
        on_credentials(call, end->failure);
        return;
    }
    if (!try->status && !try->fenced)
        series_add(metric_series(call->client->process, &requests, "<error>", call->request.method), 1);
    call->repeated |= try->sends > (try->fenced ? 0 : 1);
    if (is_abandoned(call))
        kube_call_cancel(call);
    else if (try->fenced)
        answer(call, (struct kube_response){KUBE_FENCED, KUBE_FENCED_MESSAGE});
    else if (end->failure)
        fail_try(call, end->failure);
    else
        take_answer(call, end->body);
}

static bool may_send(void *context)
{
    struct kube_call *call = context;
    call->try.fenced = is_fenced(call);
    call->try.sends += !call->try.fenced;
    return !call->try.fenced;
}

static void on_data(void *context, struct slice bytes)
{
    struct kube_call *call = context;
    if (!call->streaming.receive(call->context, bytes))
        kube_call_cancel(call);
}

static void on_head(void *context, int status, duration retry_after)
{
    struct kube_call *call = context;
    struct process *process = call->client->process;
    call->try.status = status;
    call->try.retry_after = status >= 400 ? MIN(retry_after, RETRY_AFTER_LIMIT) : 0;
    series_add(metric_series(process, &requests, log_number(status).text, call->request.method), 1);
    series_observe(metric_series(process, &durations, call->request.method), clock_seconds(process) - call->try.began);
    if (!call->request.streamed || status / 100 != 2 || call->opened)
        return;
    call->opened = true;
    reachability_note_answer(&call->client->reachability, status);
    timer_start(&call->timer, call->streaming.end_within);
    on_data(call, slice_of(""));
}

static void reconnect(struct kube_client *client, enum kube_lane lane)
{
    client->reconnects[lane]++;
    client->transport->reconnect(client->transport, lane);
}

static void on_pinged(void *context, UNUSED const struct kube_response *response)
{
    *(struct kube_call **)context = NULL;
}

static void ping(struct kube_client *client, enum kube_lane lane)
{
    struct kube_call **call = &client->pings[lane];
    struct kube_streaming streaming = {PING_TIME_LIMIT, PING_TIME_LIMIT, .watch = true,
                                       .busy = lane == KUBE_LANE_BUSY_WATCHES, .receive = discard};
    if (!*call)
        *call = kube_open(client, &(struct kube_request){KUBE_GET}, &streaming, on_pinged, call);
}

/*
 * Silence may be a dead connection, on which watches would wait for minutes. But a list or a write may only be slow,
 * so after one of those a ping on each of the watches' own connections decides.
 */
static void suspect_connection(const struct kube_call *call)
{
    struct kube_client *client = call->client;
    if (call->urgent && !is_list(call)) {
        for (enum kube_lane lane = 0; lane < KUBE_LANE_COUNT; lane++)
            reconnect(client, lane);
        list_for_each(watch, &client->watches, struct kube_call, node) {
            if (watch != call && watch->state == CALL_SENT)
                cut(watch, "the connection was replaced");
        }
        return;
    }
    /* New connections would only add to the load of a server that is answering others. */
    if (clock_monotonic(call->client->process) - client->reachability.answered_at < SUSPECT_AFTER)
        return;
    reconnect(client, KUBE_LANE_CALLS);
    ping(client, KUBE_LANE_WATCHES);
    list_for_each(watch, &client->watches, struct kube_call, node) {
        if (watch->streaming.busy)
            ping(client, KUBE_LANE_BUSY_WATCHES);
    }
}

static void time_out(struct kube_call *call)
{
    duration waited = clock_monotonic(call->client->process) - call->sent_at;
    if (waited >= SUSPECT_AFTER && call->try.reconnects == call->client->reconnects[call->request.lane])
        suspect_connection(call);
    struct error cause;
    error_set(&cause, "the API server did not %s within %s", call->opened ? "finish" : "answer",
              duration_format(waited / 100 * 100).text);
    if (!is_list(call) || !call->try.sends) {
        fail_try(call, cause.message);
        return;
    }
    /* The status marks this as the list's own failure. The ping tells whether the whole server is away. */
    call->state = CALL_ANSWERING;
    call->callback(call->context,
                   &(struct kube_response){KUBE_UNAVAILABLE, cause.message, slice_of(""), .status = 408});
    call->state = CALL_SENT;
    kube_call_abandon(call);
}

static void on_silence(struct kube_call *call)
{
    duration left = call->try_ends_at - clock_monotonic(call->client->process);
    if (is_abandoned(call)) {
        kube_call_cancel(call);
    } else if (call->entry.holds_slot && left > 0) {
        fair_queue_stall(&call->client->queue, &call->entry);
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
        call->deadline = MAX(call->deadline, call->client->reachability.answered_at + call->patience);
}

static void on_admission(struct timer *timer)
{
    struct kube_client *client = container_of(timer, struct kube_client, admission);
    /* The loop is bounded, because fenced calls answer at once and never fill the slots. */
    for (int i = 0; i < SLOTS; i++) {
        struct fair_queue_entry *entry = fair_queue_take(&client->queue);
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
    if (!fair_queue_has_room(&client->queue, call->share)) {
        cut(call, "too many calls are waiting for the API server");
        return;
    }
    fair_queue_add(&client->queue, &call->entry, call->share);
    enter(call, CALL_QUEUED, call->deadline - clock_monotonic(call->client->process));
    admit_soon(client);
}

static void on_timer(struct timer *timer)
{
    struct kube_call *call = container_of(timer, struct kube_call, timer);
    switch (call->state) {
    case CALL_QUEUED:
        count_patience_from_last_answer(call);
        if (call->deadline > clock_monotonic(call->client->process))
            timer_start(timer, call->deadline - clock_monotonic(call->client->process));
        else
            cut(call, "the API server did not answer the calls before this one");
        break;
    case CALL_BACKING_OFF:
        if (call->urgent || call->entry.flow)
            send_now(call);
        else
            enqueue(call);
        break;
    case CALL_AWAITING_CREDENTIALS:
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
    static const struct kube_transfer_callbacks callbacks = {may_send, on_head, on_data, on_end};
    struct buffer target = {0};
    protocol_target(&target, request);

    const char *namespace = request->namespace ? request->namespace : "";
    const char *pool = request->pool ? request->pool : "";
    struct kube_call *call = memory_zeroed(sizeof *call + strlen(namespace) + strlen(pool) + 2);
    *call = (struct kube_call){
        .client = client,
        .request = {.method = protocol_method(request->verb),
                    .target = buffer_take(&target),
                    .accept = protocol_accept(request),
                    .content_type = protocol_content_type(request),
                    .body = request->body ? json_print(request->body) : NULL,
                    .callbacks = &callbacks,
                    .context = call},
        .fence = request->fence,
        .callback = callback,
        .context = context,
        .patience = patience,
        .deadline = clock_monotonic(client->process) + patience,
        .urgent = request->urgent,
        .await_verdict = request->await_verdict,
        .share.background = request->priority == KUBE_BACKGROUND,
    };
    char *names = call->names;
    call->share.namespace = text_place(&names, namespace);
    call->share.pool = text_place(&names, pool);
    timer_init(&call->timer, client->process, on_timer);
    return call;
}

struct kube_call *kube_send(struct kube_client *client, const struct kube_request *request, kube_callback *callback,
                            void *context)
{
    struct kube_call *call =
        call_new(client, request, request->patience ? request->patience : DEFAULT_PATIENCE, callback, context);
    if (call->urgent)
        enter(call, CALL_BACKING_OFF, 0);
    else
        enqueue(call);
    return call;
}

struct kube_call *kube_open(struct kube_client *client, const struct kube_request *request,
                            const struct kube_streaming *streaming, kube_callback *callback, void *context)
{
    struct kube_call *call = call_new(client, request, streaming->answer_within, callback, context);
    call->streaming = *streaming;
    call->request.streamed = true;
    call->urgent = true;
    if (streaming->watch) {
        call->request.lane = streaming->busy ? KUBE_LANE_BUSY_WATCHES : KUBE_LANE_WATCHES;
        list_append(&client->watches, &call->node);
    }
    enter(call, CALL_BACKING_OFF, 0);
    return call;
}

struct kube_client *kube_client_new(struct process *process, struct kube_transport *transport)
{
    struct kube_client *client = memory_new(struct kube_client);
    *client = (struct kube_client){process, transport, {process, transport->server_name}};
    fair_queue_init(&client->queue, &process->hash_seed,
                    (struct fair_queue_limits){QUEUE_LIMIT, IN_FLIGHT_LIMIT, SLOTS, RESERVED_SLOTS});
    timer_init(&client->admission, process, on_admission);
    return client;
}

void kube_client_free(struct kube_client *client)
{
    if (!client)
        return;
    for (enum kube_lane lane = 0; lane < KUBE_LANE_COUNT; lane++)
        kube_call_cancel(client->pings[lane]);
    list_for_each(call, &client->abandoned, struct kube_call, node)
        kube_call_cancel(call);
    timer_stop(&client->admission);
    free(client);
}

struct process *kube_client_process(const struct kube_client *client)
{
    return client->process;
}

struct kube_transport *kube_client_transport(const struct kube_client *client)
{
    return client->transport;
}
