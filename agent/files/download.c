#include "agent/files/download.h"

#include "agent/files/name.h"
#include "agent/files/protocol.h"
#include "base/text.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* What a slow client leaves of a piece is queued. Pieces are small from half of the budget on, so large heads fit. */
#define SMALL_PIECE_SIZE ((size_t)4 * 1024)

struct download {
    struct transfer transfer;
    struct files_context *context;
    struct http_stream *stream;
    struct timer next_turn;
    int descriptor;
    bool has_length;
    uint64_t left; /* UINT64_MAX at first, without a length */
};

static void stop(struct transfer *transfer)
{
    struct download *download = container_of(transfer, struct download, transfer);
    list_remove(&transfer->node);
    timer_stop(&download->next_turn);
    http_stream_close(download->stream);
    if (download->descriptor >= 0)
        close(download->descriptor);
    free(download);
}

/* Fills the scratch with up to `limit` bytes. `*ended` says whether it has met the file's end. */
static bool read_piece(const struct files_context *context, int descriptor, uint64_t limit, struct slice *piece,
                       bool *ended)
{
    bool congested = context->buffers->used > context->buffers->limit / 2;
    size_t size = (size_t)MIN(limit, congested ? SMALL_PIECE_SIZE : FILES_SCRATCH_SIZE);
    *piece = (struct slice){context->scratch, 0};
    ssize_t count = 1;
    while (piece->length < size &&
           (count = read(descriptor, context->scratch + piece->length, size - piece->length)) > 0)
        piece->length += (size_t)count;
    *ended = count <= 0;
    /* A few of the kernel's files would wait for more. */
    return count >= 0 || errno == EAGAIN;
}

/* Returns whether there is more to send. */
static bool send_piece(struct download *download)
{
    struct http_part part = {0};
    if (!read_piece(download->context, download->descriptor, download->left, &part.data, &part.end) ||
        (part.end && download->has_length))
        return false;
    download->left -= part.data.length;
    part.end |= !download->left;
    http_stream_write(download->stream, &part);
    return !part.end;
}

static void advance(void *context)
{
    struct download *download = context;
    instant end = files_end_of_turn(download->context);
    struct http_stream_status status;
    while ((status = http_stream_status(download->stream)).writable && !status.failure) {
        if (!files_turn_lasts(download->context, end)) {
            timer_start(&download->next_turn, 0);
            return;
        }
        if (!send_piece(download))
            break;
    }
    if (status.writable || status.failure)
        stop(&download->transfer);
}

static void on_next_turn(struct timer *timer)
{
    advance(container_of(timer, struct download, next_turn));
}

static bool check_regular(const char *path, const struct stat *status, struct failure *failure)
{
    return S_ISREG(status->st_mode) || failure_not_regular(failure, "read", path, status->st_mode);
}

/* It looks before it opens, because opening a pipe or a device has effects of its own. */
static bool open_regular(const char *path, int *descriptor, struct stat *status, struct failure *failure)
{
    if (stat(path, status) != 0)
        return failure_of_lookup(failure, "read", path);
    if (!check_regular(path, status, failure))
        return false;
    *descriptor = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (*descriptor < 0 || fstat(*descriptor, status) != 0)
        return failure_of_call(failure, "read", path);
    return check_regular(path, status, failure);
}

/* The first piece is read before the head is sent. It shows whether the file can be read, and whether its size is true.
 */
static bool begin(struct download *download, const char *path, bool head_only, struct failure *failure)
{
    struct stat status;
    struct http_field fields[3];
    struct http_head head = {.status = 200, .reason = SLICE("OK"), .fields = fields};
    struct http_part part = {&head};
    if (!open_regular(path, &download->descriptor, &status, failure))
        return false;
    if (!read_piece(download->context, download->descriptor, UINT64_MAX, &part.data, &part.end) ||
        fstat(download->descriptor, &status) != 0)
        return failure_of_call(failure, "read", path);
    head.length = part.end ? part.data.length : (uint64_t)status.st_size;
    head.has_length = download->has_length = head.length >= part.data.length;
    download->left = head.has_length ? head.length - part.data.length : UINT64_MAX;
    part.end = head_only || !download->left;

    AUTO_BUFFER struct buffer name = {0}, disposition = {0};
    name_to_text(&name, slice_of(name_of_path(path)));
    buffer_append_text(&disposition, "attachment; filename*=UTF-8''");
    percent_encode(&disposition, buffer_slice(&name));
    http_head_add(&head, SLICE("Content-Type"), SLICE("application/octet-stream"));
    http_head_add(&head, SLICE("Content-Disposition"), buffer_slice(&disposition));
    http_head_add(&head, SLICE("Cache-Control"), SLICE("no-store"));
    http_stream_write(download->stream, &part);
    return !part.end;
}

void download_start(struct files_context *context, struct http_stream *stream, const struct user *user,
                    const char *path, bool head_only)
{
    struct download *download = memory_new(struct download);
    *download = (struct download){{.stop = stop}, context, stream, .descriptor = -1};
    list_append(&context->transfers, &download->transfer.node);
    timer_init(&download->next_turn, context->process, on_next_turn);
    struct failure failure = {0};
    AUTO_FREE char *resolved = protocol_path(user, slice_of(path), &failure);
    user_enter(user);
    bool has_more = resolved && begin(download, resolved, head_only, &failure);
    user_leave(user);
    if (failure.number) {
        protocol_fail_request(stream, &failure);
        download->stream = NULL;
    }
    if (!has_more) {
        stop(&download->transfer);
        return;
    }
    http_stream_set_owner(stream, advance, download);
    timer_start(&download->next_turn, 0);
}
