#include "gateway/routing/crash_watch.h"

#include "base/random.h"
#include "base/text.h"
#include "informer/freshness.h"

/* Longer than a dying process takes to close all of its sockets, and shorter than any container takes to start. */
#define PROBE_DELAY 20
#define LONGEST_PROBE_DELAY 400
/* The kubelet looks at its containers once a second, and then has to write the status. */
#define STATUS_LAG (3 * SECOND)

struct crash_watch {
    const struct routing_context *routing;
    char *ip;
    int port;
    void (*tell)(void *context, enum crash_news news);
    void *context;
    enum { UNSUSPECTED, PROBING, PORT_CLOSED, PORT_REOPENED } state;
    struct timer timer;
    struct port_probe *probe;
    struct freshness_wait *wait;
    unsigned refusals;
    bool dropped_during_probe;
};

static void reset(struct crash_watch *watch)
{
    if (watch->probe)
        watch->routing->link->cancel_probe(watch->probe);
    timer_stop(&watch->timer);
    freshness_cancel(watch->wait);
    watch->probe = NULL;
    watch->wait = NULL;
    watch->state = UNSUSPECTED;
    watch->refusals = 0;
}

bool crash_watch_in_doubt(const struct crash_watch *watch)
{
    return watch && watch->state >= PORT_CLOSED;
}

void crash_watch_note_drop(struct crash_watch *watch)
{
    watch->dropped_during_probe = true;
    if (watch->state != UNSUSPECTED)
        return;
    watch->state = PROBING;
    timer_start(&watch->timer, PROBE_DELAY);
}

static void probe_later(struct crash_watch *watch)
{
    timer_start(&watch->timer,
                random_backoff(watch->routing->process, ++watch->refusals, PROBE_DELAY, LONGEST_PROBE_DELAY));
}

void crash_watch_note_refusal(struct crash_watch *watch)
{
    if (watch->state == PORT_CLOSED)
        return;
    reset(watch);
    watch->state = PORT_CLOSED;
    probe_later(watch);
}

/* Had the Pod changed, the owner would have freed the watch by now. */
static void on_fresh(void *context, const char *failure)
{
    struct crash_watch *watch = context;
    watch->wait = NULL;
    if (failure) {
        routing_warn(watch->routing, "cannot find out whether an instance's app has restarted", failure);
        timer_start(&watch->timer, SECOND);
        return;
    }
    reset(watch);
    watch->tell(watch->context, CRASH_RULED_OUT);
}

static void on_probed(void *context, enum port_probe_result result)
{
    struct crash_watch *watch = context;
    watch->probe = NULL;
    if (result == PORT_NOT_TRIED) {
        probe_later(watch);
    } else if (watch->state == PROBING && result == PORT_REFUSES) {
        crash_watch_note_refusal(watch);
    } else if (watch->state == PROBING) {
        watch->state = UNSUSPECTED;
        if (watch->dropped_during_probe)
            crash_watch_note_drop(watch);
    } else if (result == PORT_ACCEPTS) {
        watch->state = PORT_REOPENED;
        timer_start(&watch->timer, STATUS_LAG);
    } else {
        probe_later(watch);
        watch->tell(watch->context, CRASH_STILL_REFUSED);
    }
}

static void on_timer(struct timer *timer)
{
    struct crash_watch *watch = container_of(timer, struct crash_watch, timer);
    const struct routing_context *routing = watch->routing;
    if (watch->state == PORT_REOPENED) {
        watch->wait = freshness_wait_now(routing->pods, FRESHNESS_DEADLINE, on_fresh, watch);
        return;
    }
    watch->dropped_during_probe = false;
    watch->probe = routing->link->probe(routing->link, watch->ip, watch->port, on_probed, watch);
}

struct crash_watch *crash_watch_new(const struct routing_context *routing, const char *ip, int port,
                                    void (*tell)(void *context, enum crash_news news), void *context)
{
    struct crash_watch *watch = memory_new(struct crash_watch);
    *watch = (struct crash_watch){routing, text_copy(ip), port, tell, context};
    timer_init(&watch->timer, routing->process, on_timer);
    return watch;
}

void crash_watch_free(struct crash_watch *watch)
{
    if (!watch)
        return;
    reset(watch);
    free(watch->ip);
    free(watch);
}
