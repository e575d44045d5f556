#include "test/sim/history/history.h"

#include "test/sim/history/check.h"
#include "test/sim/history/timeline.h"

static struct check *(*const makers[])(struct records *) = {
    owner_check_new, delivery_check_new, tenant_check_new, surplus_check_new, cycle_check_new,  busy_check_new,
    idle_check_new,  task_check_new,     claim_check_new,  pace_check_new,    volume_check_new, sandbox_check_new,
};

#define CHECK_COUNT ARRAY_LENGTH(makers)

struct history {
    struct records records;
    struct api_observer observer;
    struct check *checks[CHECK_COUNT];
};

#define tell(history, event, ...) \
    for (struct check **check = (history)->checks; check < (history)->checks + CHECK_COUNT; check++) \
        if ((*check)->event) \
    (*check)->event(*check, __VA_ARGS__)

static void on_change(struct api_observer *observer, const struct api_change *change)
{
    struct history *history = container_of(observer, struct history, observer);
    const struct author *author = change->author;
    const struct api_object *object = api_change_object(change);
    timeline_change(history->records.world, change, object);
    records_change(&history->records, change);
    if (author && history->records.leader && author->host != history->records.leader &&
        text_has_prefix(host_name(author->host), "controller"))
        tally(history->records.world, ORPHAN_WRITES);
    tell(history, changed, change, object);
}

struct history *history_new(struct world *world)
{
    struct history *history = world_new(world, struct history);
    records_init(&history->records, world);
    for (size_t i = 0; i < CHECK_COUNT; i++) {
        history->checks[i] = makers[i](&history->records);
        history->checks[i]->records = &history->records;
        history->checks[i]->world = world;
    }
    history->observer.changed = on_change;
    api_server_observe(world->api, &history->observer);
    return history;
}

struct records *history_records(struct history *history)
{
    return &history->records;
}

void history_app_began(struct history *history, struct pod_record *pod)
{
    trace(history->records.world, pod->name, "the app starts");
    tell(history, starting, pod);
    records_app_began(&history->records, pod);
}

void history_app_stopping(struct history *history, struct pod_record *pod, bool crashed)
{
    trace(history->records.world, pod->name, "the app %s", crashed ? "dies" : "exits");
    tell(history, stopping, pod, crashed);
}

void history_app_stopped(struct history *history, struct pod_record *pod, bool crashed)
{
    records_app_stopped(&history->records, pod, crashed);
}

void history_dialled(struct history *history, struct pod_record *pod, struct host *by, bool accepted)
{
    if (!accepted)
        trace(history->records.world, pod->name, "refuses a connection from %s", host_name(by));
    tell(history, dialled, pod, by, accepted);
}

void history_work_began(struct history *history, struct work *work)
{
    timeline_work(history->records.world, work, "begins");
    records_work_began(work);
    tell(history, began, work);
}

void history_work_left(struct history *history, struct work *work)
{
    timeline_work(history->records.world, work, "loses the caller of");
    records_work_left(&history->records, work);
}

void history_work_ended(struct history *history, struct work *work, bool succeeded)
{
    timeline_work(history->records.world, work, succeeded ? "finishes" : "fails");
    records_work_ended(&history->records, work, succeeded);
    tell(history, ended, work);
}

void history_leader_acts(struct history *history, struct host *host, const char *what)
{
    if (host != history->records.leader)
        violate(history->records.world, "G3", "%s does not hold the Lease, and sends %s", host_name(host), what);
}
