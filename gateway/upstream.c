#include "gateway/upstream.h"

#include <errno.h>
#include <netinet/tcp.h>

static duration idle_for(const struct upstream *upstream)
{
    return clock_cached(upstream->wire.process) - upstream->wire.moved_at;
}

static void on_expiry(struct timer *timer)
{
    struct upstreams *upstreams = container_of(timer, struct upstreams, expiry);
    list_for_each(upstream, &upstreams->idle, struct upstream, in_all) {
        if (idle_for(upstream) < UPSTREAM_IDLE_TIMEOUT) {
            timer_start(timer, UPSTREAM_IDLE_TIMEOUT - idle_for(upstream));
            return;
        }
        upstream_close(upstream);
    }
}

void upstreams_init(struct upstreams *upstreams, struct loop *loop, size_t limit, void (*dropped)(struct list *shelf))
{
    *upstreams = (struct upstreams){.loop = loop, .limit = limit, .dropped = dropped};
    timer_init(&upstreams->expiry, loop_process(loop), on_expiry);
}

bool upstreams_shed(struct upstreams *upstreams)
{
    struct upstream *oldest = list_first(&upstreams->idle, struct upstream, in_all);
    upstream_close(oldest);
    return oldest;
}

static void on_changed(struct wire *wire)
{
    struct upstream *upstream = container_of(wire, struct upstream, wire);
    if (upstream->user) {
        upstream->changed(upstream->user);
    } else if (wire->input.length || wire->peer_closed || wire->broken) {
        upstream->upstreams->dropped(upstream->in_shelf.list);
        upstream_close(upstream);
    }
}

struct upstream *upstream_connect(struct upstreams *upstreams, const union address *address)
{
    if (upstreams->count >= upstreams->limit)
        upstreams_shed(upstreams);
    int descriptor;
    while ((descriptor = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) < 0) {
        if (!wire_ran_out(errno) || !upstreams_shed(upstreams))
            return NULL;
    }
    struct upstream *upstream = memory_new(struct upstream);
    if (!wire_open(&upstream->wire, upstreams->loop, descriptor, on_changed)) {
        free(upstream);
        errno = ENOMEM;
        return NULL;
    }
    upstream->upstreams = upstreams;
    upstreams->count++;
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    wire_keep_alive(descriptor);
    socklen_t size = address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
    if (connect(descriptor, &address->any, size) != 0 && errno != EINPROGRESS) {
        upstream->wire.broken = true;
        upstream->wire.refused = errno == ECONNREFUSED;
    }
    return upstream;
}

struct upstream *upstream_take(struct list *shelf, duration max_idle)
{
    struct upstream *upstream = list_first(shelf, struct upstream, in_shelf);
    if (!upstream)
        return NULL;
    if (idle_for(upstream) > max_idle) {
        /* The caller makes a new one, and the shelf should not grow by that. */
        upstream_close(upstream);
        return NULL;
    }
    list_remove(&upstream->in_shelf);
    list_remove(&upstream->in_all);
    return upstream;
}

void upstream_shelve(struct upstream *upstream, struct list *shelf)
{
    upstream->user = NULL;
    upstream->wire.paused = false;
    wire_update(&upstream->wire);
    list_prepend(shelf, &upstream->in_shelf);
    list_append(&upstream->upstreams->idle, &upstream->in_all);
    if (!timer_active(&upstream->upstreams->expiry))
        timer_start(&upstream->upstreams->expiry, UPSTREAM_IDLE_TIMEOUT);
}

void upstream_clear_shelf(struct list *shelf)
{
    list_for_each(upstream, shelf, struct upstream, in_shelf)
        upstream_close(upstream);
}

static void on_closed(uv_handle_t *handle)
{
    free(container_of(handle, struct upstream, wire.poll));
}

void upstream_close(struct upstream *upstream)
{
    if (!upstream)
        return;
    list_remove(&upstream->in_shelf);
    list_remove(&upstream->in_all);
    upstream->upstreams->count--;
    wire_close(&upstream->wire, on_closed);
}
