/* Reads each request about a run, and answers it with the run's record. */
#include "agent/runs/runs.h"

#include "agent/runs/records.h"
#include "api/agent.h"
#include "base/text.h"

#define UPLOAD_TIMEOUT (2 * MINUTE)
#define PIECE_SIZE ((size_t)16 * 1024)

struct runs {
    struct process *process;
    struct user user;
    struct records *records;
    struct list requests;
};

struct run_request {
    struct list_node node;
    struct runs *runs;
    struct http_stream *stream;
    char *id;
    /* While a start arrives. */
    struct buffer order;
    struct spool payload;
    struct timer upload_limit;
    bool has_order;
    /* After that. */
    struct record_watch watch;
    size_t sent[AGENT_STREAM_COUNT];
    bool has_sent_report;
};

static void drop_upload(struct run_request *request)
{
    buffer_free(&request->order);
    spool_clear(&request->payload);
    timer_stop(&request->upload_limit);
}

static void request_free(struct run_request *request, bool reported)
{
    http_stream_close(request->stream);
    record_unwatch(&request->watch, reported);
    drop_upload(request);
    list_remove(&request->node);
    free(request->id);
    free(request);
}

static void answer_plainly(struct run_request *request, int status, const char *text)
{
    http_stream_write_whole(request->stream, &(struct http_head){.status = status}, slice_of(text));
    request_free(request, false);
}

/* Sends as much as the stream takes. */
static void send_result(struct run_request *request, const struct agent_report *report)
{
    size_t stream = 0;
    do {
        AUTO_BUFFER struct buffer piece = {0};
        if (!request->has_sent_report)
            agent_report_encode(&piece, report);
        request->has_sent_report = true;
        while (stream < AGENT_STREAM_COUNT && piece.length < PIECE_SIZE) {
            size_t *sent = &request->sent[stream];
            size_t count = spool_read(record_stream(request->watch.record, stream), *sent, PIECE_SIZE, &piece);
            *sent += count;
            if (*sent == report->lengths[stream]) {
                stream++;
            } else if (!count) {
                request_free(request, false);
                return;
            }
        }
        http_stream_write(request->stream,
                          &(struct http_part){.data = buffer_slice(&piece), .end = stream == AGENT_STREAM_COUNT});
    } while (stream < AGENT_STREAM_COUNT && http_stream_status(request->stream).writable);
    if (stream == AGENT_STREAM_COUNT || http_stream_status(request->stream).failure)
        request_free(request, stream == AGENT_STREAM_COUNT);
}

/* The run goes on when its caller has gone. */
static void follow(struct run_request *request)
{
    struct http_stream_status status = http_stream_status(request->stream);
    struct agent_report report;
    if (status.failure || status.peer_closed)
        request_free(request, false);
    else if (status.writable && record_report(request->watch.record, &report))
        send_result(request, &report);
}

static void on_run_ended(struct record_watch *watch)
{
    follow(container_of(watch, struct run_request, watch));
}

static void answer_with(struct run_request *request, struct record *record)
{
    drop_upload(request);
    record_watch(record, &request->watch);
    http_stream_write(request->stream, &(struct http_part){&(struct http_head){.status = 200}});
    follow(request);
}

static void start(struct run_request *request)
{
    struct agent_order order;
    struct error error;
    if (!agent_order_decode(&order, buffer_slice(&request->order), &error)) {
        answer_plainly(request, 400, error.message);
        return;
    }
    struct record *record = records_start(request->runs->records, request->id, &order, &request->payload, &error);
    agent_order_destroy(&order);
    if (record)
        answer_with(request, record);
    else
        answer_plainly(request, 429, error.message);
}

/* Returns 0, or the status that refuses the start. */
static int take_upload(struct run_request *request, struct slice bytes, struct error *error)
{
    if (!request->has_order) {
        size_t before = request->order.length;
        buffer_append(&request->order, bytes.data, MIN(bytes.length, AGENT_MAX_ORDER_SIZE - before));
        size_t length = agent_order_length(buffer_slice(&request->order));
        if (!length) {
            error_set(error, "the command and its variables are longer than %zu bytes", AGENT_MAX_ORDER_SIZE);
            return request->order.length == AGENT_MAX_ORDER_SIZE ? 413 : 0;
        }
        request->has_order = true;
        request->order.length = length;
        bytes = slice_after(bytes, length - before);
    }
    if (request->payload.total + bytes.length > AGENT_MAX_PAYLOAD_SIZE) {
        error_set(error, "the payload is longer than %zu bytes", AGENT_MAX_PAYLOAD_SIZE);
        return 413;
    }
    spool_append(&request->payload, bytes);
    if (!request->payload.failure)
        return 0;
    error_set(error, "cannot keep the payload: %s", strerror(request->payload.failure));
    return 429;
}

static void on_stream(void *context)
{
    struct run_request *request = context;
    bool whole = false;
    struct error error;
    int refusal = 0;
    bool uploading = !request->watch.record;
    for (struct http_part part; !refusal && !whole && http_stream_read(request->stream, &part);) {
        whole = part.end;
        if (uploading && part.data.length)
            refusal = take_upload(request, part.data, &error);
    }
    http_stream_pause(request->stream, false);
    if (!uploading)
        follow(request);
    else if (refusal)
        answer_plainly(request, refusal, error.message);
    else if (whole)
        start(request);
    else if (http_stream_status(request->stream).failure)
        request_free(request, false);
}

static void on_upload_limit(struct timer *timer)
{
    answer_plainly(container_of(timer, struct run_request, upload_limit), 408, "the payload did not arrive in time");
}

static void remove_records(struct records *records, struct slice ids)
{
    while (ids.length) {
        AUTO_FREE char *id = text_from_slice(slice_take(&ids, ' '));
        records_remove(records, id);
    }
}

bool runs_handle(struct runs *runs, struct http_stream *stream, const struct http_head *head)
{
    const struct slice prefix = SLICE(AGENT_RUNS_PATH);
    if (!slice_equal((struct slice){head->path.data, MIN(head->path.length, prefix.length)}, prefix))
        return false;
    struct slice id = slice_after(head->path, prefix.length);
    struct run_request *request = memory_new(struct run_request);
    *request = (struct run_request){.runs = runs,
                                    .stream = stream,
                                    .id = text_from_slice(id),
                                    .payload.limit = AGENT_MAX_PAYLOAD_SIZE,
                                    .watch.ended = on_run_ended};
    list_append(&runs->requests, &request->node);
    timer_init(&request->upload_limit, runs->process, on_upload_limit);
    http_stream_set_owner(stream, on_stream, request);
    remove_records(runs->records, http_head_find(head, SLICE(AGENT_FIELD_REMOVE)));
    if (slice_equal(head->method, SLICE("DELETE")) && !id.length) {
        answer_plainly(request, 200, NULL);
    } else if (!agent_run_id_valid(id)) {
        answer_plainly(request, 400, "a run's ID is up to 128 letters, digits and dashes");
    } else if (slice_equal(head->method, SLICE("GET"))) {
        answer_with(request, records_attach(runs->records, request->id));
    } else if (slice_equal(head->method, SLICE("POST"))) {
        answer_with(request, records_stop(runs->records, request->id));
    } else if (slice_equal(head->method, SLICE("PUT"))) {
        timer_start(&request->upload_limit, UPLOAD_TIMEOUT);
        on_stream(request);
    } else {
        answer_plainly(request, 405, "a run takes PUT, GET and POST");
    }
    return true;
}

struct runs *runs_new(struct process *process, struct children *children, const struct container *container,
                      bool restarted)
{
    struct runs *runs = memory_new(struct runs);
    runs->process = process;
    user_find(container, NULL, &runs->user, &(struct error){0});
    runs->records = records_new(&(struct execution_host){process, children, &runs->user}, restarted);
    return runs;
}

void runs_free(struct runs *runs)
{
    list_for_each(request, &runs->requests, struct run_request, node)
        request_free(request, false);
    records_free(runs->records);
    user_free(&runs->user);
    free(runs);
}
