#include "gateway/routing/batcher.h"

#include "base/random.h"
#include "base/text.h"

#include <inttypes.h>

#define MAX_WRITES 4
#define REST_AFTER_FAILURE (10 * SECOND)
#define LINE_COUNT 32

/*
 * Keys whose timeouts are within a factor of four. The shortest timeout in a batch sends it, and the longest keeps it
 * stored, so mixed batches would pile up.
 */
struct line {
    struct list tickets;
    instant due_at; /* monotonic; only while it has tickets */
};

struct batcher {
    struct kube_client *client;
    struct process *process;
    const char *namespace;
    struct line lines[LINE_COUNT];
    struct list batches;
    struct timer timer;
    instant rests_until; /* monotonic */
    struct log_throttle warnings;
};

struct batch {
    struct list_node node;
    struct batcher *batcher;
    struct list tickets;
    struct kube_call *call;
};

struct batch_ticket {
    struct list_node node;
    struct activity_entry entry;
    batch_callback *callback;
    void *context;
};

void batch_ticket_cancel(struct batch_ticket *ticket)
{
    if (ticket)
        list_remove(&ticket->node);
    free(ticket);
}

static void on_answered(void *context, const struct kube_response *response)
{
    struct batch *batch = context;
    struct batcher *batcher = batch->batcher;
    /* The name is random, so whatever has it is an earlier try of this write. */
    bool recorded = response->outcome == KUBE_OK || response->outcome == KUBE_ALREADY_EXISTS;
    if (!recorded) {
        log_warn_throttled(batcher->process, &batcher->warnings,
                           "cannot write an ActivityRecord; renewing each key by itself", response->message);
        batcher->rests_until = clock_monotonic(batcher->process) + REST_AFTER_FAILURE;
    }
    if (batcher->batches.length == MAX_WRITES)
        timer_start(&batcher->timer, 0);
    list_remove(&batch->node);
    for (struct batch_ticket *first; (first = list_first(&batch->tickets, struct batch_ticket, node));) {
        struct batch_ticket ticket = *first;
        batch_ticket_cancel(first);
        ticket.callback(ticket.context, recorded ? &ticket.entry.activity : NULL);
    }
    free(batch);
}

static void send_batch(struct batcher *batcher, struct line *line)
{
    struct batch *batch = memory_new(struct batch);
    size_t count = MIN(line->tickets.length, ACTIVITY_MAX_KEYS);
    AUTO_FREE struct activity_entry *entries = memory_new_array(struct activity_entry, count);
    for (size_t i = 0; i < count; i++) {
        struct batch_ticket *ticket = list_first(&line->tickets, struct batch_ticket, node);
        entries[i] = ticket->entry;
        list_append(&batch->tickets, &ticket->node);
    }
    AUTO_FREE char *name = text_format("activity-%016" PRIx64, random_number(batcher->process));
    AUTO_JSON cJSON *body = activity_record_json(batcher->namespace, name, entries, count);
    /* It belongs to no pool, so it has a share of its own in the client's queue. */
    const struct kube_request request = {KUBE_CREATE, &activity_record_type, batcher->namespace, .body = body,
                                         .metadata_only = true};
    batch->batcher = batcher;
    list_append(&batcher->batches, &batch->node);
    batch->call = kube_send(batcher->client, &request, on_answered, batch);
}

static void on_due(struct timer *timer)
{
    struct batcher *batcher = container_of(timer, struct batcher, timer);
    instant now = clock_cached(batcher->process);
    for (struct line *line = batcher->lines; line < batcher->lines + LINE_COUNT; line++) {
        while (line->tickets.length && line->due_at <= now && batcher->batches.length < MAX_WRITES)
            send_batch(batcher, line);
        if (line->tickets.length && line->due_at > now)
            timer_start_by(timer, line->due_at - now);
    }
}

struct batch_ticket *batcher_add(struct batcher *batcher, struct activity_entry entry, duration patience,
                                 batch_callback *callback, void *context)
{
    struct batch_ticket *ticket = memory_new(struct batch_ticket);
    *ticket = (struct batch_ticket){.entry = entry, .callback = callback, .context = context};
    struct line *line = batcher->lines;
    for (duration timeout = entry.activity.expires_at - entry.activity.active_at; timeout >= 4; timeout /= 4)
        line++;
    list_append(&line->tickets, &ticket->node);
    duration delay = line->tickets.length < ACTIVITY_MAX_KEYS ? patience : 0;
    line->due_at = MIN(line->tickets.length > 1 ? line->due_at : NEVER, clock_cached(batcher->process) + delay);
    timer_start_by(&batcher->timer, delay);
    return ticket;
}

void batcher_hurry(struct batcher *batcher)
{
    if (!batcher)
        return;
    for (size_t i = 0; i < LINE_COUNT; i++)
        batcher->lines[i].due_at = 0;
    timer_start(&batcher->timer, 0);
}

bool batcher_works(const struct batcher *batcher)
{
    return batcher && clock_cached(batcher->process) >= batcher->rests_until;
}

struct batcher *batcher_new(struct kube_client *client, const char *namespace)
{
    struct batcher *batcher = memory_new(struct batcher);
    *batcher = (struct batcher){client, kube_client_process(client), namespace};
    timer_init(&batcher->timer, batcher->process, on_due);
    return batcher;
}

void batcher_free(struct batcher *batcher)
{
    if (!batcher)
        return;
    timer_stop(&batcher->timer);
    list_for_each(batch, &batcher->batches, struct batch, node) {
        kube_call_cancel(batch->call);
        free(batch);
    }
    free(batcher);
}
