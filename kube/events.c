#include "kube/events.h"

#include "base/fair_queue.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

#define BURST 25
#define REFILL_INTERVAL (5 * MINUTE)
/* The objects of one kind in one namespace get a third of it. */
#define QUEUE_LIMIT 1500
/* Subjects that are remembered, for their budget and their repeats. */
#define SUBJECT_LIMIT 1536
#define MESSAGES_PER_SUBJECT 4
#define MESSAGE_LIMIT 1024
/* Events wait a moment and few go at a time, so that they do not compete with the writes that they tell of. */
#define SEND_DELAY 100
/* Besides the first, for other namespaces and kinds. */
#define RESERVED_SLOTS 3

static const struct object_type event_kind = {"v1", "Event", "events"};

/* One Event object. */
struct event_record {
    struct list_node of_subject;
    struct fair_queue_entry entry;
    struct kube_call *call;
    struct kube_events *events;
    struct event_subject *subject;
    enum event_type type;
    char *reason, *message;
    uint64_t suffix; /* of its name */
    instant first_at, last_at;
    int64_t count;
    bool created, changed; /* the latter since it was last sent */
};

struct event_subject {
    struct map_node node;
    struct list_node by_age;
    const struct object_type *type;
    char *namespace, *name, *uid;
    struct list records; /* the most recent last */
    instant refilled_at;
    int budget;
};

struct kube_events {
    struct kube_client *client;
    const struct kube_fence *fence;
    char *component;
    struct process *process;
    struct map subjects;
    struct list subjects_by_age;
    struct fair_queue queue;
    struct timer timer;
    bool reported_refusal;
};

static void forget_record(struct kube_events *events, struct event_record *record)
{
    kube_call_cancel(record->call);
    fair_queue_remove(&events->queue, &record->entry);
    list_remove(&record->of_subject);
    free(record->reason);
    free(record->message);
    free(record);
}

static void forget_subject(struct kube_events *events, struct event_subject *subject)
{
    list_for_each(record, &subject->records, struct event_record, of_subject)
        forget_record(events, record);
    map_remove(&events->subjects, &subject->node);
    list_remove(&subject->by_age);
    free(subject->namespace);
    free(subject->name);
    free(subject->uid);
    free(subject);
}

static void describe_creation(cJSON *json, const struct kube_events *events, const struct event_record *record)
{
    const struct event_subject *subject = record->subject;
    cJSON *involved = json_member(json, "involvedObject");
    json_set_string(involved, "apiVersion", subject->type->api_version);
    json_set_string(involved, "kind", subject->type->kind);
    json_set_string(involved, "namespace", subject->namespace);
    json_set_string(involved, "name", subject->name);
    json_set_string(involved, "uid", subject->uid);
    json_set_string(json, "type", record->type == EVENT_WARNING ? "Warning" : "Normal");
    json_set_string(json, "reason", record->reason);
    json_set_string(json, "message", record->message);
    json_set_string(json, "firstTimestamp", time_format_seconds(record->first_at).text);
    json_set_string(json_member(json, "source"), "component", events->component);
    json_set_string(json, "reportingComponent", events->component);
}

static struct fair_queue_share share_of(const char *namespace, const struct object_type *type)
{
    return (struct fair_queue_share){namespace, type->plural};
}

static void enqueue(struct event_record *record)
{
    const struct event_subject *subject = record->subject;
    fair_queue_add(&record->events->queue, &record->entry, share_of(subject->namespace, subject->type));
}

static void on_sent(void *context, const struct kube_response *response)
{
    struct event_record *record = context;
    struct kube_events *events = record->events;
    record->call = NULL;
    fair_queue_remove(&events->queue, &record->entry);
    if (record->created && response->outcome == KUBE_NOT_FOUND) {
        record->created = false; /* Events expire */
        record->changed = true;
    } else if (response->outcome == KUBE_OK || response->outcome == KUBE_ALREADY_EXISTS) {
        record->created = true;
    } else if (response->outcome == KUBE_FORBIDDEN && !events->reported_refusal &&
               !strstr(response->message, "being terminated")) {
        events->reported_refusal = true;
        log_warn(events->process, "cannot record Events", "error", response->message, "fix",
                 "grant create and patch on events");
    }
    if (record->changed)
        enqueue(record);
    timer_start(&events->timer, 0);
}

static void send_record(struct kube_events *events, struct event_record *record)
{
    const struct event_subject *subject = record->subject;
    int stem = (int)strnlen(subject->name, 200);
    while (stem && strchr(".-", subject->name[stem - 1]))
        stem--;
    AUTO_FREE char *name = text_format("%.*s.%" PRIx64, stem, subject->name, record->suffix);
    AUTO_JSON cJSON *json = object_new_json(&event_kind, subject->namespace, name);
    if (!record->created)
        describe_creation(json, events, record);
    json_set_integer(json, "count", record->count);
    json_set_string(json, "lastTimestamp", time_format_seconds(record->last_at).text);
    struct kube_request request = {record->created ? KUBE_MERGE_PATCH : KUBE_CREATE,
                                   &event_kind,
                                   subject->namespace,
                                   name,
                                   .body = json,
                                   .metadata_only = true,
                                   .fence = events->fence,
                                   .priority = KUBE_BACKGROUND};
    record->changed = false;
    record->call = kube_send(events->client, &request, on_sent, record);
}

static void send_next(struct timer *timer)
{
    struct kube_events *events = container_of(timer, struct kube_events, timer);
    for (struct fair_queue_entry *entry; (entry = fair_queue_take(&events->queue));)
        send_record(events, container_of(entry, struct event_record, entry));
}

static struct event_subject *subject_for(struct kube_events *events, const struct object *about)
{
    struct event_subject *subject = map_get(&events->subjects, about->uid, struct event_subject, node);
    if (!subject) {
        if (events->subjects.count == SUBJECT_LIMIT)
            forget_subject(events, list_first(&events->subjects_by_age, struct event_subject, by_age));
        subject = memory_new(struct event_subject);
        *subject = (struct event_subject){.type = about->type,
                                          .namespace = text_copy(about->namespace),
                                          .name = text_copy(about->name),
                                          .uid = text_copy(about->uid),
                                          .refilled_at = clock_monotonic(events->process),
                                          .budget = BURST};
        map_insert(&events->subjects, &subject->node, subject->uid);
    }
    list_append(&events->subjects_by_age, &subject->by_age);
    return subject;
}

static bool spend(const struct process *process, struct event_subject *subject)
{
    int64_t refills = (clock_monotonic(process) - subject->refilled_at) / REFILL_INTERVAL;
    subject->refilled_at += refills * REFILL_INTERVAL;
    subject->budget = (int)MIN(subject->budget + refills, BURST);
    if (!subject->budget)
        return false;
    subject->budget--;
    return true;
}

static struct event_record *record_for(struct kube_events *events, struct event_subject *subject, enum event_type type,
                                       const char *reason, const char *message)
{
    struct event_record *record = NULL;
    list_for_each(known, &subject->records, struct event_record, of_subject) {
        if (known->type == type && text_equal(known->reason, reason) && text_equal(known->message, message))
            record = known;
        else if (subject->records.length > MESSAGES_PER_SUBJECT && !known->entry.flow)
            forget_record(events, known);
    }
    if (!record) {
        record = memory_new(struct event_record);
        /* Names that rise keep Events of the same second in order. */
        *record = (struct event_record){.events = events,
                                        .subject = subject,
                                        .type = type,
                                        .reason = text_copy(reason),
                                        .message = text_copy(message),
                                        .suffix = (uint64_t)clock_wall(events->process) << 20 |
                                                  (random_number(events->process) & 0xfffff),
                                        .first_at = clock_wall(events->process)};
    }
    list_append(&subject->records, &record->of_subject);
    return record;
}

void kube_event(struct kube_events *events, const struct object *about, enum event_type type, const char *reason,
                const char *format, ...)
{
    if (!fair_queue_has_room(&events->queue, share_of(about->namespace, about->type)))
        return;
    char message[MESSAGE_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    struct event_subject *subject = subject_for(events, about);
    struct event_record *record = record_for(events, subject, type, reason, message);
    record->count++;
    record->last_at = clock_wall(events->process);
    if (!record->changed && spend(events->process, subject)) {
        record->changed = true;
        if (!record->call)
            enqueue(record);
    }
    timer_start_by(&events->timer, SEND_DELAY);
}

struct kube_events *kube_events_new(struct kube_client *client, const char *component, const struct kube_fence *fence)
{
    struct kube_events *events = memory_new(struct kube_events);
    *events = (struct kube_events){client, fence, text_copy(component)};
    events->process = kube_client_process(client);
    map_init(&events->subjects, &events->process->hash_seed);
    fair_queue_init(&events->queue, &events->process->hash_seed,
                    (struct fair_queue_limits){QUEUE_LIMIT, .slots = 1, .reserve = RESERVED_SLOTS});
    timer_init(&events->timer, kube_client_process(client), send_next);
    return events;
}

void kube_events_free(struct kube_events *events)
{
    if (!events)
        return;
    timer_stop(&events->timer);
    list_for_each(subject, &events->subjects_by_age, struct event_subject, by_age)
        forget_subject(events, subject);
    free(events->component);
    free(events);
}
