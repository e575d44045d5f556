/* Carries out transfers on libcurl's easy handles. Closed transfers keep their handle, for the next one. */
#include "kube/transport/curl/transport.h"

#include "kube/transport/curl/connector.h"
#include "kube/transport/curl/websocket.h"

#define BODY_LIMIT ((size_t)64 << 20)
#define KEPT_BODY_LIMIT ((size_t)16 << 10)
#define IDLE_LIMIT 32

struct easy_transport {
    struct kube_transport base;
    struct connector *connector;
    struct list idle;
};

struct easy_transfer {
    struct kube_transfer base;
    struct kube_transfer_request request;
    struct credentials_waiter waiter;
    bool awaits_credentials;
    int status; /* 0 until an answer begins */
    bool head_told;
    struct buffer body;

    struct multi_job job;
    struct list_node idle;
    unsigned generation; /* of the credentials in `identity` */
    struct curl_slist *identity, headers[3];
    struct buffer url, accept, content_type;
    char failure[CURL_ERROR_SIZE];
};

static struct easy_transport *transport_of(const struct easy_transfer *transfer)
{
    return container_of(transfer->base.transport, struct easy_transport, base);
}

static bool is_streaming(const struct easy_transfer *transfer)
{
    return transfer->request.streamed && transfer->status / 100 == 2;
}

static int on_sending(void *context, UNUSED char *peer, UNUSED char *local, UNUSED int peer_port, UNUSED int local_port)
{
    const struct kube_transfer_request *request = &((struct easy_transfer *)context)->request;
    return request->callbacks->may_send(request->context) ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
}

static size_t on_header(char *line, UNUSED size_t size, size_t length, void *context)
{
    struct easy_transfer *transfer = context;
    long status = 0;
    if (*line == '\r' || *line == '\n')
        curl_easy_getinfo(transfer->job.easy, CURLINFO_RESPONSE_CODE, &status);
    if (status >= 200 && !transfer->status) {
        transfer->status = (int)status;
        multi_job_note_arrival(&transfer->job);
    }
    return length;
}

static size_t on_body(char *bytes, UNUSED size_t size, size_t length, void *context)
{
    struct easy_transfer *transfer = context;
    if (transfer->body.length + length > BODY_LIMIT)
        return 0;
    buffer_append(&transfer->body, bytes, length);
    if (is_streaming(transfer))
        multi_job_note_arrival(&transfer->job);
    return length;
}

/* Makes one callback at a time, because each may close the transfer. */
static void on_arrived(struct multi_job *job)
{
    struct easy_transfer *transfer = container_of(job, struct easy_transfer, job);
    const struct kube_transfer_request *request = &transfer->request;
    if (!transfer->head_told) {
        curl_off_t seconds = 0;
        curl_easy_getinfo(job->easy, CURLINFO_RETRY_AFTER, &seconds);
        transfer->head_told = true;
        if (is_streaming(transfer))
            multi_job_note_arrival(job);
        request->callbacks->head(request->context, transfer->status, MAX(0, MIN(seconds, INT32_MAX)) * SECOND);
    } else if (transfer->body.length) {
        AUTO_BUFFER struct buffer bytes = transfer->body;
        transfer->body = (struct buffer){0};
        request->callbacks->data(request->context, buffer_slice(&bytes));
    }
}

static void end(struct easy_transfer *transfer, const char *failure)
{
    const struct kube_transfer_request *request = &transfer->request;
    request->callbacks->end(request->context, &(struct kube_transfer_end){failure, buffer_slice(&transfer->body)});
}

static void on_finished(struct multi_job *job, CURLcode code)
{
    struct easy_transfer *transfer = container_of(job, struct easy_transfer, job);
    if (code == CURLE_OK)
        end(transfer, transfer->status ? NULL : "the connection closed without an answer");
    else if (code == CURLE_WRITE_ERROR)
        end(transfer, "the answer is larger than 64 MiB");
    else
        end(transfer, *transfer->failure ? transfer->failure : curl_easy_strerror(code));
}

static void on_credentials(struct credentials_waiter *waiter, const char *failure)
{
    end(container_of(waiter, struct easy_transfer, waiter), failure);
}

static struct easy_transfer *transfer_new(struct easy_transport *transport)
{
    struct easy_transfer *transfer = memory_new(struct easy_transfer);
    CURL *easy = connector_new_handle(transport->connector);
    transfer->base.transport = &transport->base;
    transfer->waiter.ready = on_credentials;
    transfer->job = (struct multi_job){.easy = easy, .arrived = on_arrived, .finished = on_finished};
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_2TLS);
    curl_easy_setopt(easy, CURLOPT_PIPEWAIT, (long)connector_server(transport->connector)->tls);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, 16384L);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->failure);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_sending);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    return transfer;
}

static void transfer_free(struct easy_transfer *transfer)
{
    list_remove(&transfer->idle);
    curl_easy_cleanup(transfer->job.easy);
    curl_slist_free_all(transfer->identity);
    buffer_free(&transfer->body);
    buffer_free(&transfer->url);
    buffer_free(&transfer->accept);
    buffer_free(&transfer->content_type);
    free(transfer);
}

/* Replaces the buffer's contents, and keeps its memory. */
static char *join(struct buffer *buffer, const char *first, const char *second)
{
    buffer_consume(buffer, buffer->length);
    buffer_append_text(buffer, first);
    buffer_append_text(buffer, second);
    return buffer->data;
}

/* The list's first nodes are the transfer's own, so that a request allocates none. */
static void set_headers(struct easy_transfer *transfer, struct connector *connector)
{
    const struct kube_transfer_request *request = &transfer->request;
    unsigned generation = credentials_generation(connector_credentials(connector));
    if (transfer->generation != generation) {
        curl_slist_free_all(transfer->identity);
        transfer->identity = connector_identify(connector, transfer->job.easy);
        transfer->generation = generation;
    }
    struct curl_slist *headers = transfer->headers;
    if (request->body)
        headers[0] =
            (struct curl_slist){join(&transfer->content_type, "Content-Type: ", request->content_type), &headers[1]};
    headers[1] = (struct curl_slist){(char *)"Expect:", &headers[2]};
    headers[2] = (struct curl_slist){join(&transfer->accept, "Accept: ", request->accept), transfer->identity};
    curl_easy_setopt(transfer->job.easy, CURLOPT_HTTPHEADER, request->body ? headers : &headers[2]);
}

static void send_request(struct easy_transfer *transfer, struct connector *connector)
{
    const struct kube_transfer_request *request = &transfer->request;
    const struct kube_server *server = connector_server(connector);
    CURL *easy = transfer->job.easy;
    set_headers(transfer, connector);
    join(&transfer->url, server->origin, server->prefix);
    buffer_append_text(&transfer->url, request->target);
    curl_easy_setopt(easy, CURLOPT_URL, transfer->url.data);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body);
    if (!request->body)
        curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    multi_job_start(&transfer->job, connector_lane(connector, request->lane));
}

static struct kube_transfer *start(struct kube_transport *base, const struct kube_transfer_request *request)
{
    struct easy_transport *transport = container_of(base, struct easy_transport, base);
    struct easy_transfer *transfer = list_first(&transport->idle, struct easy_transfer, idle);
    if (!transfer)
        transfer = transfer_new(transport);
    list_remove(&transfer->idle);
    transfer->request = *request;
    transfer->status = 0;
    transfer->head_told = false;
    transfer->failure[0] = '\0';
    transfer->awaits_credentials = !credentials_obtain(connector_credentials(transport->connector), &transfer->waiter);
    if (!transfer->awaits_credentials)
        send_request(transfer, transport->connector);
    return &transfer->base;
}

static void close_transfer(struct kube_transfer *base)
{
    struct easy_transfer *transfer = container_of(base, struct easy_transfer, base);
    struct list *idle = &transport_of(transfer)->idle;
    list_remove(&transfer->waiter.node);
    multi_job_stop(&transfer->job);
    if (transfer->body.capacity > KEPT_BODY_LIMIT)
        buffer_free(&transfer->body);
    else if (transfer->body.length)
        buffer_consume(&transfer->body, transfer->body.length);
    if (idle->length < IDLE_LIMIT)
        list_prepend(idle, &transfer->idle);
    else
        transfer_free(transfer);
}

static void reconnect(struct kube_transport *base, enum kube_lane lane)
{
    connector_reconnect(container_of(base, struct easy_transport, base)->connector, lane);
}

static bool awaits_credentials(const struct kube_transfer *base)
{
    return container_of(base, struct easy_transfer, base)->awaits_credentials;
}

static bool renew_credentials(struct kube_transfer *base)
{
    const struct easy_transfer *transfer = container_of(base, struct easy_transfer, base);
    return credentials_rejected(connector_credentials(transport_of(transfer)->connector), transfer->generation);
}

struct kube_transport *kube_curl_transport_new(struct loop *loop, struct kube_config *config)
{
    struct easy_transport *transport = memory_new(struct easy_transport);
    transport->connector = connector_new(loop, config);
    transport->base = (struct kube_transport){
        .server_name = config->server.authority,
        .exec = websocket_transport_new(transport->connector),
        .start = start,
        .close = close_transfer,
        .reconnect = reconnect,
        .awaits_credentials = awaits_credentials,
        .renew_credentials = renew_credentials,
    };
    return &transport->base;
}

void kube_curl_transport_free(struct kube_transport *transport)
{
    if (!transport)
        return;
    struct easy_transport *easy = container_of(transport, struct easy_transport, base);
    list_for_each(transfer, &easy->idle, struct easy_transfer, idle)
        transfer_free(transfer);
    websocket_transport_free(transport->exec);
    connector_free(easy->connector);
    free(easy);
}
