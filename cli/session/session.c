/* Owns the loop and the client, and turns asynchronous calls into ones that return their answer. */
#include "cli/session/session.h"

#include "api/names.h"
#include "base/text.h"
#include "kube/config/load.h"
#include "kube/listing.h"
#include "kube/transport/curl/transport.h"

#include <signal.h>

#define PATIENCE (10 * SECOND)
/* Even when the timeout has passed, a request gets the time that an answer takes. */
#define LEAST_PATIENCE (2 * SECOND)
#define PAGE_SIZE 500

static const int caught_signals[] = {SIGINT, SIGTERM, SIGHUP};

struct session {
    struct loop *loop;
    struct kube_config config;
    struct kube_transport *transport;
    struct kube_client *client;
    const char *namespace;
    instant deadline; /* monotonic */
    uv_signal_t signals[ARRAY_LENGTH(caught_signals)];
    int signal;
};

/* One request or list, on the stack of whoever waits for it. */
struct pending_answer {
    struct session *session;
    const struct object_type *type;
    session_visitor *visit;
    void *context;
    cJSON **json;
    struct error *error;
    enum kube_outcome outcome;
    bool done, repeated;
};

struct wait_alarm {
    struct timer timer;
    struct session *session;
    bool rang;
};

struct session *session_open(const struct command_line *line, struct error *error)
{
    struct session *session = memory_new(struct session);
    if (!kube_config_load(&session->config, line->kubeconfig, line->context, error)) {
        kube_config_free(&session->config);
        free(session);
        return NULL;
    }
    const char *choices[] = {line->namespace, session->config.context_namespace, session->config.own_namespace,
                             "default"};
    for (size_t i = 0; !session->namespace || !*session->namespace; i++)
        session->namespace = choices[i];
    session->loop = loop_new();
    /* The client logs for a server's operator. Here each failure is told once, by the command. */
    loop_process(session->loop)->log_level = LOG_LEVEL_ERROR + 1;
    session->transport = kube_curl_transport_new(session->loop, &session->config);
    session->client = kube_client_new(loop_process(session->loop), session->transport);
    for (size_t i = 0; i < ARRAY_LENGTH(caught_signals); i++) {
        uv_signal_init(loop_uv(session->loop), &session->signals[i]);
        session->signals[i].data = session;
    }
    session_set_timeout(session, line->timeout);
    return session;
}

void session_close(struct session *session)
{
    if (!session)
        return;
    kube_client_free(session->client);
    kube_curl_transport_free(session->transport);
    kube_config_free(&session->config);
    for (size_t i = 0; i < ARRAY_LENGTH(caught_signals); i++)
        uv_close((uv_handle_t *)&session->signals[i], NULL);
    loop_free(session->loop);
    free(session);
}

const char *session_namespace(const struct session *session)
{
    return session->namespace;
}

struct kube_client *session_client(const struct session *session)
{
    return session->client;
}

struct loop *session_loop(const struct session *session)
{
    return session->loop;
}

instant session_now(const struct session *session)
{
    return clock_wall(loop_process(session->loop));
}

duration session_time_left(const struct session *session)
{
    return session->deadline == NEVER ? NEVER
                                      : MAX(session->deadline - clock_monotonic(loop_process(session->loop)), 0);
}

void session_set_timeout(struct session *session, duration timeout)
{
    session->deadline = timeout ? clock_monotonic(loop_process(session->loop)) + timeout : NEVER;
    session->signal = 0;
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct session *session = handle->data;
    session->signal = number;
    loop_stop(session->loop);
}

void session_catch_signals(struct session *session)
{
    for (size_t i = 0; i < ARRAY_LENGTH(caught_signals); i++) {
        /* Under nohup, SIGHUP stays ignored. */
        struct sigaction present;
        sigaction(caught_signals[i], NULL, &present);
        if (caught_signals[i] != SIGHUP || present.sa_handler != SIG_IGN)
            uv_signal_start(&session->signals[i], on_signal, caught_signals[i]);
    }
}

int session_signal(const struct session *session)
{
    return session->signal;
}

void session_finish(struct session *session, bool *done)
{
    *done = true;
    loop_stop(session->loop);
}

static void on_alarm(struct timer *timer)
{
    struct wait_alarm *alarm = container_of(timer, struct wait_alarm, timer);
    session_finish(alarm->session, &alarm->rang);
}

void session_wait(struct session *session, const bool *done, duration limit)
{
    struct wait_alarm alarm = {.session = session};
    timer_init(&alarm.timer, loop_process(session->loop), on_alarm);
    if (limit != NEVER)
        timer_start(&alarm.timer, limit);
    while (!*done && !alarm.rang && !session->signal)
        loop_run(session->loop);
    timer_stop(&alarm.timer);
}

void session_explain(const struct session *session, const struct kube_response *response, struct error *error)
{
    const char *server = session->transport->server_name;
    if (response->status == 401)
        error_set(error, "%s rejects your credentials: log in again, or check --context", server);
    else if (response->status == 404 && text_has_prefix(response->message, "HTTP 404"))
        error_set(error, "Berth is not installed at %s: its CustomResourceDefinitions are missing", server);
    else if (response->outcome == KUBE_UNAVAILABLE && !response->status)
        error_set(error, "no answer from %s: %s", server, response->message);
    else
        error_set(error, "%s", response->message);
}

static void on_answer(void *context, const struct kube_response *response)
{
    struct pending_answer *pending = context;
    pending->outcome = response->outcome;
    pending->repeated = response->repeated;
    if (response->outcome != KUBE_OK) {
        session_explain(pending->session, response, pending->error);
    } else if (pending->json && !(*pending->json = json_parse(response->body))) {
        pending->outcome = KUBE_UNAVAILABLE;
        error_set(pending->error, "the answer of %s is not JSON", pending->session->transport->server_name);
    }
    session_finish(pending->session, &pending->done);
}

/* A signal does not end this wait, because the command must know what became of a write. */
static enum kube_outcome await_answer(struct pending_answer *pending)
{
    while (!pending->done)
        loop_run(pending->session->loop);
    return pending->outcome;
}

static duration patience_of(const struct session *session)
{
    return MAX(MIN(session_time_left(session), PATIENCE), LEAST_PATIENCE);
}

static struct kube_call *send_request(struct pending_answer *pending, struct kube_request request)
{
    request.namespace = pending->session->namespace;
    request.patience = patience_of(pending->session);
    return kube_send(pending->session->client, &request, on_answer, pending);
}

enum kube_outcome session_send(struct session *session, struct kube_request request, cJSON **answer,
                               struct error *error)
{
    struct pending_answer pending = {session, .json = answer, .error = error};
    send_request(&pending, request);
    if (await_answer(&pending) == KUBE_UNAVAILABLE && pending.repeated && request.verb != KUBE_GET)
        error_set(error, "%s. The change may have been made all the same", error->message);
    return pending.outcome;
}

enum creation session_create(struct session *session, const struct object_type *type, const cJSON *body,
                             struct error *error)
{
    struct pending_answer pending = {session, .error = error};
    struct kube_call *call = send_request(&pending, (struct kube_request){KUBE_CREATE, type, .body = body});
    session_wait(session, &pending.done, NEVER);
    if (!pending.done) {
        kube_call_cancel(call);
        error_set(error, "interrupted");
        return CREATION_UNKNOWN;
    }
    if (pending.outcome == KUBE_OK || pending.outcome == KUBE_ALREADY_EXISTS)
        return CREATION_MADE;
    /* A refusal, as by a quota, says nothing of an earlier try. */
    return pending.repeated ? CREATION_UNKNOWN : CREATION_FAILED;
}

const void *session_get(struct session *session, const struct object_type *type, const char *name,
                        enum kube_outcome *outcome, struct error *error)
{
    AUTO_JSON cJSON *json = NULL;
    enum kube_outcome result = session_send(session, (struct kube_request){KUBE_GET, type, .name = name}, &json, error);
    const struct object *object = json ? object_decode(type, json) : NULL;
    if (json && !object)
        error_set(error, "the answer is not a %s", type->kind);
    if (outcome)
        *outcome = result;
    return object;
}

static void on_item(void *context, struct kube_item item)
{
    const struct pending_answer *pending = context;
    AUTO_OBJECT const struct object *object = kube_item_decode(item, pending->type);
    if (object)
        pending->visit(pending->context, object, item.json);
}

static void on_listed(void *context, const struct kube_response *response,
                      UNUSED const struct kube_listing_result *result)
{
    on_answer(context, response);
}

bool session_list(struct session *session, const struct object_type *type, const char *pool, session_visitor *visit,
                  void *context, struct error *error)
{
    AUTO_BUFFER struct buffer selectors = {0};
    if (pool) {
        AUTO_FREE char *label = text_format(LABEL_POOL "=%s", pool);
        buffer_append_text(&selectors, "&labelSelector=");
        percent_encode(&selectors, slice_of(label));
    }
    struct pending_answer pending = {session, type, visit, context, .error = error};
    struct kube_collection collection = {session->client, type, session->namespace, buffer_slice(&selectors).data};
    kube_listing_start(&collection,
                       &(struct kube_listing_options){PAGE_SIZE, .answer_within = patience_of(session), .item = on_item,
                                                      .done = on_listed, .context = &pending});
    return await_answer(&pending) == KUBE_OK;
}
