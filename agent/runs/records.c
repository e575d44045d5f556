/* The table of runs, and how long and how many of them are remembered. */
#include "agent/runs/records.h"

#include "base/budget.h"
#include "base/text.h"

/* Of the payloads and the room for output of all that run. */
#define RUNNING_BYTES ((size_t)256 * 1024 * 1024)

/* Records of runs that have ended stand on shelves, oldest first, so that no kind can crowd out another. */
enum shelf {
    SHELF_KEPT,   /* until they are removed. Age takes those that a crashed leader did not get to */
    SHELF_BRIEF,  /* nobody attaches to these, but a stop may be on its way */
    SHELF_BARRED, /* these never ran, but their start may be on its way */
    SHELF_COUNT
};

static const struct {
    size_t count, bytes;
    duration lifetime;
} shelf_limits[SHELF_COUNT] = {
    [SHELF_KEPT] = {RECORDS_MAX_KEPT, RECORDS_MAX_KEPT_BYTES, 24 * HOUR},
    [SHELF_BRIEF] = {256, (size_t)16 * 1024 * 1024, MINUTE},
    [SHELF_BARRED] = {1024, 0, 5 * MINUTE},
};

struct record_list {
    struct list list;
    struct budget bytes;
};

struct records {
    struct execution_host host;
    struct map by_id;
    struct record_list running, shelves[SHELF_COUNT];
    bool restarted;
};

struct record {
    struct map_node by_id;
    struct list_node node;
    struct records *records;
    struct record_list *place; /* NULL once it is forgotten, and lives only for its watches */
    size_t charged;
    struct execution *execution; /* while it runs */
    struct spool streams[AGENT_STREAM_COUNT];
    struct list watches;
    struct timer expiry;
    enum agent_verdict verdict;
    int exit_code;
    bool keep, reported;
    bool ending; /* its watches are being told */
    char id[];
};

static void move(struct record *record, struct record_list *place, size_t bytes)
{
    if (record->place)
        budget_charge(&record->place->bytes, &record->charged, 0);
    list_remove(&record->node);
    record->place = place;
    if (!place)
        return;
    list_append(&place->list, &record->node);
    budget_charge(&place->bytes, &record->charged, bytes);
}

/* Frees what nobody will read. */
static void tidy(struct record *record)
{
    if (record->watches.length || record->ending || (record->place && (record->keep || !record->reported)))
        return;
    for (size_t i = 0; i < AGENT_STREAM_COUNT; i++)
        spool_clear(&record->streams[i]);
    if (!record->place) {
        free(record);
        return;
    }
    /* An exit code without its output would pass for a whole result. */
    if (record->verdict == AGENT_RUN_EXITED)
        record->verdict = AGENT_RUN_STOPPED;
    budget_charge(&record->place->bytes, &record->charged, 0);
}

static void forget(struct record *record)
{
    map_remove(&record->records->by_id, &record->by_id);
    execution_free(record->execution);
    timer_stop(&record->expiry);
    move(record, NULL, 0);
    tidy(record);
}

static void on_expiry(struct timer *timer)
{
    forget(container_of(timer, struct record, expiry));
}

static void shelve(struct record *record, enum shelf which)
{
    struct record_list *shelf = &record->records->shelves[which];
    move(record, shelf, spool_length(&record->streams[AGENT_STDOUT]) + spool_length(&record->streams[AGENT_STDERR]));
    timer_start(&record->expiry, shelf_limits[which].lifetime);
    list_for_each(oldest, &shelf->list, struct record, node) {
        if (oldest == record || (shelf->list.length <= shelf_limits[which].count && !budget_spent(&shelf->bytes)))
            break;
        forget(oldest);
    }
}

static void on_ended(void *context, enum agent_verdict verdict, int exit_code)
{
    struct record *record = context;
    execution_free(record->execution);
    record->execution = NULL;
    record->verdict = verdict;
    record->exit_code = exit_code;
    shelve(record, record->keep ? SHELF_KEPT : SHELF_BRIEF);
    record->ending = true;
    list_for_each(watch, &record->watches, struct record_watch, node)
        watch->ended(watch);
    record->ending = false;
    tidy(record);
}

static struct record *find(const struct records *records, const char *id)
{
    return map_get(&records->by_id, id, struct record, by_id);
}

static struct record *add(struct records *records, const char *id)
{
    size_t size = strlen(id) + 1;
    struct record *record = memory_zeroed(sizeof *record + size);
    record->records = records;
    timer_init(&record->expiry, records->host.process, on_expiry);
    map_insert(&records->by_id, &record->by_id, memcpy(record->id, id, size));
    return record;
}

struct record *records_attach(struct records *records, const char *id)
{
    struct record *record = find(records, id);
    if (record)
        return record;
    record = add(records, id);
    record->verdict = records->restarted ? AGENT_RUN_FORGOTTEN : AGENT_RUN_UNKNOWN;
    shelve(record, SHELF_BARRED);
    return record;
}

struct record *records_stop(struct records *records, const char *id)
{
    struct record *record = records_attach(records, id);
    if (record->execution)
        execution_stop(record->execution);
    return record;
}

struct record *records_start(struct records *records, const char *id, const struct agent_order *order,
                             const struct spool *payload, struct error *error)
{
    struct record *record = find(records, id);
    if (record)
        return record;
    if (records->running.list.length >= RECORDS_MAX_RUNNING || budget_spent(&records->running.bytes)) {
        error_set(error, "the %zu handlers that run have used up the agent's room", records->running.list.length);
        return NULL;
    }
    record = add(records, id);
    record->keep = order->keep;
    for (size_t i = 0; i < AGENT_STREAM_COUNT; i++)
        record->streams[i].limit = order->limits[i];
    move(record, &records->running, spool_length(payload) + order->limits[AGENT_STDOUT] + order->limits[AGENT_STDERR]);
    const struct execution_request request = {id, order, payload, record->streams, on_ended, record};
    record->execution = execution_start(&records->host, &request, error);
    if (record->execution)
        return record;
    forget(record);
    return NULL;
}

void records_remove(struct records *records, const char *id)
{
    struct record *record = find(records, id);
    if (record && record->execution)
        record->keep = false;
    else if (record && record->place != &records->shelves[SHELF_BARRED])
        forget(record);
}

void record_watch(struct record *record, struct record_watch *watch)
{
    watch->record = record;
    list_append(&record->watches, &watch->node);
}

void record_unwatch(struct record_watch *watch, bool reported)
{
    struct record *record = watch->record;
    if (!record)
        return;
    list_remove(&watch->node);
    watch->record = NULL;
    record->reported |= reported;
    tidy(record);
}

bool record_report(const struct record *record, struct agent_report *report)
{
    if (record->execution)
        return false;
    *report = (struct agent_report){
        record->verdict,
        record->exit_code,
        {spool_length(&record->streams[AGENT_STDOUT]), spool_length(&record->streams[AGENT_STDERR])},
    };
    return true;
}

const struct spool *record_stream(const struct record *record, size_t stream)
{
    return &record->streams[stream];
}

struct records *records_new(const struct execution_host *host, bool restarted)
{
    struct records *records = memory_new(struct records);
    *records = (struct records){*host, .running.bytes.limit = RUNNING_BYTES, .restarted = restarted};
    map_init(&records->by_id, &host->process->hash_seed);
    for (size_t i = 0; i < SHELF_COUNT; i++)
        records->shelves[i].bytes.limit = shelf_limits[i].bytes;
    return records;
}

void records_free(struct records *records)
{
    map_for_each(record, &records->by_id, struct record, by_id)
        forget(record);
    free(records);
}
