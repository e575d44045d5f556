/* G3 and G6 for Tasks: an attempt is recorded before it starts and starts once, and the status tells what happened. */
#include "test/sim/history/check.h"

struct attempt {
    struct map_node node;
    const struct work *work;
    instant recorded_at;
    bool located; /* the status has had the Location of its 202 */
    bool denied;  /* the status has said that it never started */
};

struct task_check {
    struct check check;
    struct table attempts;
};

static struct attempt *attempt_of(struct check *check, int id, int64_t number)
{
    return table_at(&container_of(check, struct task_check, check)->attempts, "%d.%d", id, (int)number);
}

static void began(struct check *check, const struct work *work)
{
    if (work->kind != WORK_TASK)
        return;
    struct attempt *attempt = attempt_of(check, work->script.id, work->attempt);
    const char *fault = attempt->work           ? "for the second time"
                        : !attempt->recorded_at ? "before it is recorded"
                        : attempt->denied       ? "although it was reported as NotStarted"
                                                : NULL;
    if (fault)
        violate(check->world, "G3", "the attempt %s starts on %s %s", attempt->node.key, work->pod->name, fault);
    attempt->work = work;
    tally(check->world, ATTEMPTS);
}

/* A crash of the controller loses only a plain HTTP call, or one that was not made yet. */
static bool may_be_lost(const struct check *check, const struct attempt *attempt)
{
    const struct work *work = attempt->work;
    uint64_t causes = KINDS_POD | KINDS_CALL | KIND(POOL_DELETION) | KIND(ROLLOUT) | KIND(BAD_TEMPLATE) | KIND(OUTAGE);
    /* A 202 is safe only once its Location is stored. */
    if (!work || !(work->by_exec || attempt->located))
        causes |= KINDS_CONTROL;
    return troubled(check->world, causes, NULL, attempt->recorded_at - MINUTE) || (work && work->pod->deleted_at);
}

/* NULL if the status is true. */
static const char *find_untruth(struct check *check, const struct api_object *task, struct attempt *attempt, int id)
{
    const struct work *work = attempt->work;
    const char *reason = stored_text(task, "status", "reason");
    if (stored_phase_is(task, "Succeeded")) {
        struct script_text result = script_result(id, stored_number(task, "status", "attempts"));
        if (!work || !work->succeeded)
            return "the app has not succeeded";
        return text_equal(stored_text(task, "status", "result"), result.text) ? NULL : "the result is not the app's";
    }
    if (text_equal(reason, "HandlerFailed"))
        return work && work->succeeded && !work->pod->crashed_at ? "the app has succeeded" : NULL;
    if (text_equal(reason, "NotStarted")) {
        attempt->denied = true;
        return work ? "the app has started it" : NULL;
    }
    if (!text_equal(reason, "OutcomeLost"))
        return NULL;
    tally(check->world, LOST_OUTCOMES);
    return may_be_lost(check, attempt) ? NULL : "nothing has happened that could lose it";
}

static void check_removal(struct check *check, const struct api_object *task)
{
    instant due =
        json_time(stored_at(task, "status", "finishedAt")) + stored_duration(task, "spec", "ttlAfterFinished");
    if (!stored_finished(task) || world_wall(check->world) + records_skew(check->records) < due)
        violate(check->world, "G6", "Berth deletes the Task %s before its time", task->name);
}

static void changed(struct check *check, const struct api_change *change, const struct api_object *task)
{
    if (!stored_is(task, "tasks") || !change->author)
        return;
    if (!change->after) {
        check_removal(check, task);
        return;
    }
    int id = script_parse(stored_text(task, "spec", "payload")).id;
    int64_t number = stored_number(task, "status", "attempts");
    int64_t number_before = stored_number(change->before, "status", "attempts");
    const char *phase = stored_text(task, "status", "phase");
    if (stored_finished(change->before) && (!stored_phase_is(change->before, phase) || number != number_before))
        violate(check->world, "G6", "the finished Task %s becomes %s", task->name, phase);
    if (number > stored_number(task, "spec", "retries") + 1)
        violate(check->world, "G3", "the Task %s gets more attempts than its retries allow", task->name);

    struct attempt *attempt = attempt_of(check, id, number);
    if (stored_phase_is(task, "Running")) {
        attempt->located |= stored_at(task, "status", "location") != NULL;
        attempt->recorded_at = attempt->recorded_at ? attempt->recorded_at : check->world->now;
    } else if (stored_phase_is(change->before, "Running") && number == number_before) {
        const char *untruth = find_untruth(check, task, attempt, id);
        if (untruth)
            violate(check->world, "G6", "the Task %s reports %s %s for the attempt %s, but %s", task->name, phase,
                    stored_text(task, "status", "reason"), attempt->node.key, untruth);
    }
}

struct check *task_check_new(struct records *records)
{
    struct task_check *check = world_new(records->world, struct task_check);
    check->check = (struct check){.changed = changed, .began = began};
    table_init(&check->attempts, records->world, sizeof(struct attempt));
    return &check->check;
}
