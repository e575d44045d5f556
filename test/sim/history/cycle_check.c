/* G3 for CycleJobs: serials only rise, and a new leader neither repeats a serial nor overlaps the last one's calls. */
#include "test/sim/history/check.h"

#include <inttypes.h>

struct job {
    struct map_node node;
    const struct work *latest; /* the first call with the highest serial */
    duration timeout;
};

struct cycle_check {
    struct check check;
    struct table jobs;
};

static struct job *job_of(struct check *check, struct script script)
{
    return table_at(&container_of(check, struct cycle_check, check)->jobs, "%d", script.id);
}

static void changed(struct check *check, const struct api_change *change, const struct api_object *object)
{
    if (stored_is(object, "cyclejobs") && !change->before)
        job_of(check, script_parse(stored_text(object, "spec", "payload")))->timeout =
            stored_duration(object, "spec", "timeout");
}

static void began(struct check *check, const struct work *work)
{
    if (work->kind != WORK_CYCLE)
        return;
    tally(check->world, CYCLE_CALLS);
    /* `reduce` and `post` are given outcomes, and no script. */
    if (!work->script.id)
        return;
    struct job *job = job_of(check, work->script);
    const struct work *latest = job->latest;
    if (!latest || work->serial > latest->serial)
        job->latest = work;
    if (!latest || work->sent_at <= latest->sent_at)
        return;
    bool new_leader = work->sender != latest->sender;
    if (work->serial < latest->serial + new_leader)
        violate(check->world, "G3", "the CycleJob %d gets the serial %" PRId64 " after %" PRId64, work->script.id,
                work->serial, latest->serial);
    /* A leader gives a cycle up when its key closes, and the app may work on. */
    bool given_up = latest->left_at && work->epoch != latest->epoch;
    if (new_leader && !latest->over && !given_up && work->sent_at < latest->sent_at + job->timeout &&
        !troubled(check->world, KINDS_CALL | KIND(LOST_NODE) | KIND(CYCLE_DELETION), NULL, latest->sent_at) &&
        troubled(check->world, KIND(CRASH) | KIND(FREEZE), host_name(latest->sender), latest->sent_at))
        violate(check->world, "G3", "the CycleJob %d starts a cycle while its last leader's runs", work->script.id);
}

struct check *cycle_check_new(struct records *records)
{
    struct cycle_check *check = world_new(records->world, struct cycle_check);
    check->check = (struct check){.changed = changed, .began = began};
    table_init(&check->jobs, records->world, sizeof(struct job));
    return &check->check;
}
