#include "gateway/wire.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <unistd.h>

static char shared_input[WIRE_READ_SIZE];
static size_t charged_to_all;

bool wire_congested(void)
{
    return charged_to_all > WIRE_BUDGET;
}

static void charge(struct wire *wire, size_t bytes)
{
    charged_to_all = charged_to_all - wire->charged + bytes;
    wire->charged = bytes;
}

static bool is_closed(const struct wire *wire)
{
    return wire->descriptor < 0;
}

static instant now_of(const struct wire *wire)
{
    return (instant)uv_now(wire->poll.loop);
}

static void receive(struct wire *wire)
{
    ssize_t count =
        recv(wire->descriptor, shared_input, wire_congested() ? WIRE_CONGESTED_READ_SIZE : sizeof shared_input, 0);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    wire->moved_at = now_of(wire);
    if (count <= 0) {
        wire->ended = wire->peer_closed = true;
        wire->broken |= count < 0;
        wire->reset |= count < 0 && errno != EPIPE;
        wire->refused |= count < 0 && errno == ECONNREFUSED;
    } else if (!wire->input.length) {
        buffer_free(&wire->backlog);
        wire->input = (struct slice){shared_input, (size_t)count};
    } else {
        buffer_consume(&wire->backlog, wire->backlog.length - wire->input.length);
        buffer_append(&wire->backlog, shared_input, (size_t)count);
        wire->input = buffer_slice(&wire->backlog);
    }
}

/* How much of a send counts as dealt with: all of it on a broken wire. */
static size_t account(struct wire *wire, ssize_t count, size_t wanted)
{
    if (count >= 0) {
        wire->sent += (size_t)count;
        wire->moved_at = wire->sent_at = now_of(wire);
        return (size_t)count;
    }
    if (errno == EAGAIN || errno == EINTR)
        return 0;
    wire->broken = true;
    /* EPIPE is a reset that came after the peer's orderly close. */
    wire->reset |= errno != EPIPE;
    wire->refused |= errno == ECONNREFUSED;
    return wanted;
}

static void flush(struct wire *wire)
{
    struct buffer *output = &wire->output;
    buffer_consume(output,
                   account(wire, send(wire->descriptor, output->data, output->length, MSG_NOSIGNAL), output->length));
    if (!output->length)
        buffer_free(output);
}

static void on_poll(uv_poll_t *handle, int status, int events)
{
    struct wire *wire = container_of(handle, struct wire, poll);
    if (status < 0) {
        /* libuv has stopped the handle. What the peer sent before the error can still be read. */
        wire->watched = 0;
        wire->broken = wire->deaf = true;
        events = UV_READABLE | UV_WRITABLE;
    }
    wire->deaf |= (events & UV_PRIORITIZED) != 0;
    wire->peer_closed |= (events & UV_DISCONNECT) != 0;
    if ((events & UV_WRITABLE) && wire->output.length)
        flush(wire);
    if ((events & UV_READABLE) && wire->paused)
        wire->parked = true;
    else if ((events & UV_READABLE) && !wire->ended)
        receive(wire);
    wire->changed(wire);
    if (is_closed(wire))
        return;
    if (wire->input.length && !wire->backlog.data) {
        buffer_append(&wire->backlog, wire->input.data, wire->input.length);
        wire->input = buffer_slice(&wire->backlog);
    }
    wire_update(wire);
}

/* A pause costs nothing until input arrives during it. */
static int events_wanted(const struct wire *wire)
{
    int events = wire->output.length ? UV_WRITABLE : 0;
    if (!wire->ended && !wire->parked)
        return events | UV_READABLE;
    if (wire->deaf)
        return events;
    /* Errors are reported only while something is watched, and urgent data is the one thing that never comes. */
    return events | (wire->peer_closed ? UV_PRIORITIZED : UV_DISCONNECT);
}

void wire_update(struct wire *wire)
{
    if (!wire->input.length && wire->backlog.data) {
        buffer_free(&wire->backlog);
        wire->input = slice_of(NULL);
    }
    charge(wire, wire->backlog.capacity + wire->output.capacity + wire->kept);
    wire->parked &= wire->paused;
    int events = events_wanted(wire);
    if (events != wire->watched)
        uv_poll_start(&wire->poll, events, on_poll);
    wire->watched = events;
}

bool wire_open(struct wire *wire, struct loop *loop, int descriptor, void (*changed)(struct wire *wire))
{
    *wire = (struct wire){
        .changed = changed,
        .input = slice_of(NULL),
        .process = loop_process(loop),
        .moved_at = clock_cached(loop_process(loop)),
        .descriptor = descriptor,
    };
    if (uv_poll_init(loop_uv(loop), &wire->poll, descriptor) == 0)
        return true;
    close(descriptor);
    return false;
}

void wire_close(struct wire *wire, uv_close_cb closed)
{
    uv_close((uv_handle_t *)&wire->poll, closed);
    close(wire->descriptor);
    wire->descriptor = -1;
    charge(wire, 0);
    wire->input = slice_of(NULL);
    buffer_free(&wire->backlog);
    buffer_free(&wire->output);
}

void wire_spoil(struct wire *wire)
{
    setsockopt(wire->descriptor, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
}

static size_t send_parts(struct wire *wire, const struct slice *parts, size_t count, size_t total)
{
    /* Joining small parts here is cheaper than having the kernel walk a vector. */
    char joined[4096];
    if (total <= sizeof joined) {
        char *at = joined;
        for (size_t i = 0; i < count; i++)
            at = mempcpy(at, parts[i].data, parts[i].length);
        return account(wire, send(wire->descriptor, joined, total, MSG_NOSIGNAL), total);
    }
    struct iovec vector[WIRE_MAX_PARTS];
    for (size_t i = 0; i < count; i++)
        vector[i] = (struct iovec){(void *)parts[i].data, parts[i].length};
    struct msghdr message = {.msg_iov = vector, .msg_iovlen = count};
    return account(wire, sendmsg(wire->descriptor, &message, MSG_NOSIGNAL), total);
}

void wire_send(struct wire *wire, const struct slice *parts, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += parts[i].length;
    if (!total || wire->broken)
        return;
    size_t done = 0;
    if (!wire->output.length) {
        wire->moved_at = wire->sent_at = now_of(wire);
        done = send_parts(wire, parts, count, total);
    }
    if (done == total)
        return;
    buffer_reserve(&wire->output, total - done);
    for (size_t i = 0; i < count; i++) {
        size_t skipped = MIN(done, parts[i].length);
        buffer_append(&wire->output, parts[i].data + skipped, parts[i].length - skipped);
        done -= skipped;
    }
}

void wire_shut(struct wire *wire)
{
    if (wire->shut || wire->output.length)
        return;
    wire->shut = true;
    shutdown(wire->descriptor, SHUT_WR);
}

bool wire_connected(const struct wire *wire)
{
    struct sockaddr_storage peer;
    return getpeername(wire->descriptor, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0;
}

uint64_t wire_delivered(const struct wire *wire)
{
    int waiting = 0;
    if (ioctl(wire->descriptor, SIOCOUTQ, &waiting) != 0)
        return wire->sent;
    return wire->sent - MIN((uint64_t)waiting, wire->sent);
}

bool wire_ran_out(int error_number)
{
    return error_number == EMFILE || error_number == ENFILE || error_number == ENOBUFS || error_number == ENOMEM;
}

void wire_keep_alive(int descriptor)
{
    setsockopt(descriptor, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, &(int){60}, sizeof(int));
    setsockopt(descriptor, IPPROTO_TCP, TCP_KEEPINTVL, &(int){15}, sizeof(int));
    setsockopt(descriptor, IPPROTO_TCP, TCP_KEEPCNT, &(int){4}, sizeof(int));
}
