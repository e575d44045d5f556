#include "kube/exchange.h"

#include "base/log.h"
#include "base/metrics.h"
#include "kube/protocol.h"

#define BODY_LIMIT ((size_t)64 << 20)
#define KEPT_BODY_LIMIT ((size_t)16 << 10)
#define IDLE_LIMIT 32
#define RETRY_AFTER_LIMIT_SECONDS 60

static const struct metric requests = {"berth_rest_client_requests_total",
                                       "Requests to the API server, by status code and method.",
                                       METRIC_COUNTER,
                                       {"code", "method"}};
static const struct metric durations = {"berth_rest_client_request_duration_seconds",
                                        "Time until the API server began to answer, by method.",
                                        METRIC_HISTOGRAM,
                                        {"verb"}};

static int on_sending(void *context, UNUSED char *peer, UNUSED char *local, UNUSED int peer_port, UNUSED int local_port)
{
    struct exchange *exchange = context;
    const struct kube_fence *fence = exchange->request->fence;
    exchange->fenced = fence && !fence->open(fence);
    exchange->sends += !exchange->fenced;
    return exchange->fenced ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

static void announce(struct exchange *exchange)
{
    if (exchange->request->arrived && exchange->status / 100 == 2)
        transfer_note_arrival(&exchange->transfer);
}

static size_t on_header(char *line, UNUSED size_t size, size_t length, void *context)
{
    struct exchange *exchange = context;
    long status = 0;
    if (*line == '\r' || *line == '\n')
        curl_easy_getinfo(exchange->transfer.easy, CURLINFO_RESPONSE_CODE, &status);
    if (status >= 200 && !exchange->status) {
        const char *method = protocol_method(exchange->request->verb);
        exchange->status = (int)status;
        series_add(metric_series(exchange->session->process, &requests, log_number(status).text, method), 1);
        series_observe(metric_series(exchange->session->process, &durations, method),
                       clock_seconds(exchange->session->process) - exchange->began);
        announce(exchange);
    }
    return length;
}

static size_t on_body(char *bytes, UNUSED size_t size, size_t length, void *context)
{
    struct exchange *exchange = context;
    if (exchange->body.length + length > BODY_LIMIT)
        return 0;
    buffer_append(&exchange->body, bytes, length);
    announce(exchange);
    return length;
}

static void on_arrived(struct transfer *transfer)
{
    struct exchange_request *request = container_of(transfer, struct exchange, transfer)->request;
    request->arrived(request);
}

static void on_finished(struct transfer *transfer, CURLcode code)
{
    struct exchange *exchange = container_of(transfer, struct exchange, transfer);
    const char *failure = *exchange->failure ? exchange->failure : curl_easy_strerror(code);
    if (code == CURLE_WRITE_ERROR)
        failure = "the answer is larger than 64 MiB";
    else if (code == CURLE_OK)
        failure = exchange->status ? NULL : "the connection closed without an answer";
    if (!exchange->status && !exchange->fenced)
        series_add(
            metric_series(exchange->session->process, &requests, "<error>", protocol_method(exchange->request->verb)),
            1);
    exchange->request->finished(exchange->request, failure);
}

static struct exchange *exchange_new(struct session *session)
{
    struct exchange *exchange = memory_new(struct exchange);
    CURL *easy = session_new_handle(session);
    exchange->session = session;
    exchange->transfer = (struct transfer){.easy = easy, .arrived = on_arrived, .finished = on_finished};
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_2TLS);
    curl_easy_setopt(easy, CURLOPT_PIPEWAIT, (long)session->config.server.tls);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, 16384L);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, exchange->failure);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_sending);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, exchange);
    return exchange;
}

static void exchange_free(struct exchange *exchange)
{
    list_remove(&exchange->idle);
    curl_easy_cleanup(exchange->transfer.easy);
    curl_slist_free_all(exchange->identity);
    buffer_free(&exchange->body);
    free(exchange);
}

/* The list's first nodes are the exchange's own, so that a request allocates none. */
static void set_headers(struct exchange *exchange)
{
    static const char *const accept[] = {
        [ACCEPT_OBJECTS] = "Accept: application/json",
        [ACCEPT_METADATA] = "Accept: application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
        [ACCEPT_METADATA_LIST] =
            "Accept: application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
    };
    struct session *session = exchange->session;
    const struct exchange_request *request = exchange->request;
    if (exchange->generation != session->credentials.generation) {
        curl_slist_free_all(exchange->identity);
        exchange->identity = session_identify(session, exchange->transfer.easy);
        exchange->generation = session->credentials.generation;
    }
    const char *content = request->verb == KUBE_MERGE_PATCH ? "Content-Type: application/merge-patch+json"
                                                            : "Content-Type: application/json";
    struct curl_slist *headers = exchange->headers;
    headers[0] = (struct curl_slist){(char *)content, &headers[1]};
    headers[1] = (struct curl_slist){(char *)"Expect:", &headers[2]};
    headers[2] = (struct curl_slist){(char *)accept[request->accepted], exchange->identity};
    curl_easy_setopt(exchange->transfer.easy, CURLOPT_HTTPHEADER, request->body ? headers : &headers[2]);
}

struct exchange *exchange_start(struct session *session, struct exchange_request *request)
{
    struct exchange *exchange = list_first(&session->idle_exchanges, struct exchange, idle);
    if (!exchange)
        exchange = exchange_new(session);
    list_remove(&exchange->idle);
    exchange->request = request;
    exchange->status = exchange->sends = 0;
    exchange->fenced = false;
    exchange->failure[0] = '\0';
    exchange->began = clock_seconds(session->process);

    CURL *easy = exchange->transfer.easy;
    set_headers(exchange);
    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body);
    if (!request->body)
        curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, protocol_method(request->verb));
    transfer_start(&exchange->transfer, session_lane(session, request->lane));
    return exchange;
}

duration exchange_retry_after(const struct exchange *exchange)
{
    curl_off_t seconds = 0;
    if (exchange->status >= 400)
        curl_easy_getinfo(exchange->transfer.easy, CURLINFO_RETRY_AFTER, &seconds);
    return MAX(0, MIN(seconds, RETRY_AFTER_LIMIT_SECONDS)) * SECOND;
}

void exchange_end(struct exchange *exchange)
{
    if (!exchange)
        return;
    transfer_stop(&exchange->transfer);
    if (exchange->body.capacity > KEPT_BODY_LIMIT)
        buffer_free(&exchange->body);
    else if (exchange->body.length)
        buffer_consume(&exchange->body, exchange->body.length);
    if (exchange->session->idle_exchanges.length < IDLE_LIMIT)
        list_prepend(&exchange->session->idle_exchanges, &exchange->idle);
    else
        exchange_free(exchange);
}

void exchanges_free_idle(struct session *session)
{
    list_for_each(exchange, &session->idle_exchanges, struct exchange, idle)
        exchange_free(exchange);
}
