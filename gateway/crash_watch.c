#include "gateway/crash_watch.h"

#include "base/random.h"
#include "informer/freshness.h"

/* Longer than a dying process takes to close all of its sockets, and shorter than any container takes to start. */
#define PROBE_DELAY 20
#define LONGEST_PROBE_DELAY 400
#define PROBE_CHECK_INTERVAL 2
#define PROBE_TIMEOUT 500
/* The kubelet looks at its containers once a second, and then has to write the status. */
#define STATUS_LAG (3 * SECOND)

static void close_probe(struct crash_watch *watch)
{
    upstream_close(watch->probe);
    watch->probe = NULL;
}

void crash_watch_reset(struct crash_watch *watch)
{
    close_probe(watch);
    timer_stop(&watch->timer);
    freshness_cancel(watch->wait);
    watch->wait = NULL;
    watch->state = CRASH_UNSUSPECTED;
    watch->refusals = 0;
}

void crash_watch_note_drop(struct crash_watch *watch)
{
    watch->dropped_since = true;
    if (watch->state != CRASH_UNSUSPECTED)
        return;
    watch->state = CRASH_PROBING;
    timer_start(&watch->timer, PROBE_DELAY);
}

static void probe_later(struct crash_watch *watch)
{
    timer_start(&watch->timer,
                random_backoff(watch->router->process, ++watch->refusals, PROBE_DELAY, LONGEST_PROBE_DELAY));
}

void crash_watch_note_refusal(struct crash_watch *watch)
{
    if (watch->state == CRASH_PORT_CLOSED)
        return;
    crash_watch_reset(watch);
    watch->state = CRASH_PORT_CLOSED;
    probe_later(watch);
}

/* Had the Pod changed, the owner would have reset the watch by now. */
static void on_fresh(void *context, const char *failure)
{
    struct crash_watch *watch = context;
    watch->wait = NULL;
    if (failure) {
        router_warn(watch->router, "cannot find out whether an instance's app has restarted", failure);
        timer_start(&watch->timer, SECOND);
        return;
    }
    crash_watch_reset(watch);
    watch->tell(watch, CRASH_RULED_OUT);
}

static void end_probe(struct crash_watch *watch, bool refused, bool accepted)
{
    close_probe(watch);
    timer_stop(&watch->timer);
    if (watch->state == CRASH_PROBING && refused) {
        crash_watch_note_refusal(watch);
    } else if (watch->state == CRASH_PROBING) {
        watch->state = CRASH_UNSUSPECTED;
        if (watch->dropped_since)
            crash_watch_note_drop(watch);
    } else if (accepted) {
        watch->state = CRASH_PORT_REOPENED;
        timer_start(&watch->timer, STATUS_LAG);
    } else {
        probe_later(watch);
        watch->tell(watch, CRASH_STILL_REFUSED);
    }
}

static void check_probe(void *context)
{
    struct crash_watch *watch = context;
    const struct wire *wire = &watch->probe->wire;
    bool accepted = !wire->refused && (wire->ended || wire_connected(wire));
    if (accepted || wire->broken || clock_cached(watch->router->process) - watch->probed_at >= PROBE_TIMEOUT)
        end_probe(watch, wire->refused, accepted);
    else
        timer_start(&watch->timer, PROBE_CHECK_INTERVAL);
}

static void begin_probe(struct crash_watch *watch)
{
    watch->dropped_since = false;
    watch->probed_at = clock_cached(watch->router->process);
    watch->probe = upstream_connect(&watch->router->upstreams, watch->address);
    if (!watch->probe) {
        probe_later(watch);
        return;
    }
    watch->probe->changed = check_probe;
    watch->probe->user = watch;
    wire_update(&watch->probe->wire);
    timer_start(&watch->timer, PROBE_CHECK_INTERVAL);
}

static void on_timer(struct timer *timer)
{
    struct crash_watch *watch = container_of(timer, struct crash_watch, timer);
    if (watch->state == CRASH_PORT_REOPENED)
        watch->wait = freshness_wait_now(watch->router->options.pods, FRESHNESS_DEADLINE, on_fresh, watch);
    else if (watch->probe)
        check_probe(watch);
    else
        begin_probe(watch);
}

void crash_watch_init(struct crash_watch *watch, struct router *router, const union address *address,
                      void (*tell)(struct crash_watch *watch, enum crash_news news))
{
    *watch = (struct crash_watch){.router = router, .address = address, .tell = tell};
    timer_init(&watch->timer, router->process, on_timer);
}
