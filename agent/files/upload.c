#include "agent/files/upload.h"

#include "agent/files/gunzip.h"
#include "agent/files/intake.h"
#include "agent/files/protocol.h"

#define UNPACKING_RETRY 10

struct upload {
    struct transfer transfer;
    struct files_context *context;
    struct http_stream *stream;
    struct user user;
    struct intake *intake;
    struct gunzip *gunzip;
    struct buffer kept; /* input that was left when a turn ended */
    struct timer timer;
    instant moved_at;
    bool packed, input_ended;
    bool unfinished; /* the last turn ended with work left */
};

static void stop(struct transfer *transfer)
{
    struct upload *upload = container_of(transfer, struct upload, transfer);
    list_remove(&transfer->node);
    timer_stop(&upload->timer);
    user_enter(&upload->user);
    intake_free(upload->intake);
    user_leave(&upload->user);
    upload->context->unpacking -= upload->gunzip != NULL;
    gunzip_free(upload->gunzip);
    http_stream_close(upload->stream);
    buffer_free(&upload->kept);
    user_free(&upload->user);
    free(upload);
}

static void fail(struct upload *upload, const struct failure *failure)
{
    /* The staged file is removed before the client hears of the failure. */
    struct http_stream *stream = upload->stream;
    upload->stream = NULL;
    stop(&upload->transfer);
    protocol_fail_request(stream, failure);
}

static bool unpack_step(struct upload *upload, struct slice *input, struct failure *failure)
{
    struct slice output;
    if (!gunzip_next(upload->gunzip, input, upload->context->scratch, FILES_SCRATCH_SIZE, &output, &failure->error)) {
        failure->number = EINVAL;
        return false;
    }
    upload->unfinished = output.length == FILES_SCRATCH_SIZE;
    while (output.length) {
        if (!intake_step(upload->intake, &output, failure))
            return false;
    }
    return true;
}

/* A little input can be much work: it may unpack to a thousand times its size, or hold hundreds of files. */
static bool take_turn(struct upload *upload, struct slice input, struct failure *failure)
{
    instant end = files_end_of_turn(upload->context);
    do {
        upload->unfinished = false;
        if (!(upload->packed ? unpack_step(upload, &input, failure) : intake_step(upload->intake, &input, failure)))
            return false;
        upload->unfinished |= input.length > 0;
    } while (upload->unfinished && files_turn_lasts(upload->context, end));
    struct buffer rest = {0};
    buffer_append_slice(&rest, input);
    buffer_free(&upload->kept);
    upload->kept = rest;
    return true;
}

static bool receive(struct upload *upload, struct failure *failure)
{
    struct http_part part = {.data = buffer_slice(&upload->kept), .end = upload->input_ended};
    if (!upload->unfinished && (upload->input_ended || !http_stream_read(upload->stream, &part)))
        return true;
    upload->input_ended = part.end;
    upload->moved_at = clock_cached(upload->context->process);
    return take_turn(upload, part.data, failure);
}

static bool answer(struct upload *upload, struct failure *failure)
{
    struct slice body;
    if (upload->packed && !gunzip_complete(upload->gunzip))
        return failure_set(failure, EINVAL, "the body ended in the middle of its gzip stream");
    if (!intake_finish(upload->intake, &body, failure))
        return false;
    struct http_field type = {SLICE("Content-Type"), SLICE("application/json")};
    http_stream_write_whole(
        upload->stream, &(struct http_head){.status = 200, .reason = SLICE("OK"), .fields = &type, .field_count = 1},
        body);
    return true;
}

static bool check_client(const struct upload *upload, struct failure *failure)
{
    struct http_stream_status status = http_stream_status(upload->stream);
    if (status.failure)
        return failure_set(failure, EINVAL, "%s", status.cause);
    return clock_cached(upload->context->process) < upload->moved_at + UPLOAD_SILENCE ||
           failure_set(failure, ETIMEDOUT, "the upload has not moved for %s", duration_format(UPLOAD_SILENCE).text);
}

static bool may_read(struct upload *upload)
{
    if (upload->packed && !upload->gunzip && upload->context->unpacking < UPLOAD_MAX_UNPACKING) {
        upload->gunzip = gunzip_new();
        upload->context->unpacking++;
    }
    return !upload->packed || upload->gunzip;
}

static void advance(void *context)
{
    struct upload *upload = context;
    struct failure failure;
    bool reads = may_read(upload);
    user_enter(&upload->user);
    bool sound = (!reads || receive(upload, &failure)) && check_client(upload, &failure);
    bool done = sound && reads && upload->input_ended && !upload->unfinished;
    sound = sound && (!done || answer(upload, &failure));
    user_leave(&upload->user);
    if (!sound) {
        fail(upload, &failure);
    } else if (done) {
        stop(&upload->transfer);
    } else {
        http_stream_pause(upload->stream, !reads || upload->unfinished);
        instant silent_at = upload->moved_at + UPLOAD_SILENCE;
        timer_start_by(&upload->timer, !reads               ? UNPACKING_RETRY
                                       : upload->unfinished ? 0
                                                            : silent_at - clock_cached(upload->context->process));
    }
}

static void on_timer(struct timer *timer)
{
    advance(container_of(timer, struct upload, timer));
}

static bool read_head(struct upload *upload, const struct http_head *request, struct failure *failure)
{
    http_for_each_field(field, request) {
        if (slice_begins_nocase(field->name, SLICE("X-Metadata-")))
            return failure_set(failure, EINVAL, "files cannot have metadata");
        if (!slice_equal_nocase(field->name, SLICE("Content-Encoding")) ||
            slice_equal_nocase(field->value, SLICE("identity")))
            continue;
        if (upload->packed || !slice_equal_nocase(field->value, SLICE("gzip")))
            return failure_set(failure, EPROTONOSUPPORT, "an upload's only Content-Encoding is gzip");
        upload->packed = true;
    }
    return true;
}

void upload_start(struct files_context *context, struct http_stream *stream, const struct http_head *request,
                  struct user *user, const char *path)
{
    struct upload *upload = memory_new(struct upload);
    *upload = (struct upload){{.stop = stop},
                              context,
                              stream,
                              *user,
                              .moved_at = clock_cached(context->process),
                              .input_ended = !request->has_body};
    *user = (struct user){0};
    list_append(&context->transfers, &upload->transfer.node);
    timer_init(&upload->timer, context->process, on_timer);
    struct failure failure;
    user_enter(&upload->user);
    if (read_head(upload, request, &failure))
        upload->intake =
            intake_new(context, &upload->user, http_head_find(request, SLICE("Content-Type")), path, &failure);
    user_leave(&upload->user);
    if (!upload->intake) {
        fail(upload, &failure);
        return;
    }
    if (request->expects_continue)
        http_stream_write_continue(stream);
    http_stream_set_owner(stream, advance, upload);
    advance(upload);
}
