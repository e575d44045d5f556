#include "controller/cycle/run.h"

#include "controller/cycle/crew.h"
#include "controller/cycle/decide.h"
#include "controller/cycle/script.h"

#define CALLS_PER_INSTANCE 16
#define CALLS_PER_RUN 256
/* A payload that kills whatever it is given to must not take down the whole pool. */
#define MOVE_LIMIT 3
/* A connection breaks before the API says that its pod has died. */
#define DEATH_NOTICE (3 * SECOND)
/* Most cycles end in this time, and so are not counted as failed only for having been suspended. */
#define STOP_GRACE 250
/* A pod without a readiness probe is ready before its app listens. Only a young pod gets this patience. */
#define START_PATIENCE (10 * SECOND)

struct run {
    const struct runtime *runtime;
    struct fleet *fleet;
    struct handler_client *handlers;
    struct run_request request;
    const struct pool *pool;
    struct script script;
    struct crew crew;
    size_t next_index;
    struct list to_repeat, in_flight, in_doubt;
    struct timer proceed, stop;
    instant began;
    bool stopped;
};

/* One call of the current step. */
struct errand {
    struct list_node node;
    struct run *run;
    size_t index, member;
    int moves;
    struct call *call;
    struct timer doubt;
    struct error loss;
};

static struct member *member_of(const struct errand *errand)
{
    return &errand->run->crew.members[errand->member];
}

static void errand_free(struct errand *errand)
{
    call_abandon(errand->call);
    timer_stop(&errand->doubt);
    list_remove(&errand->node);
    free(errand);
}

static void conclude(struct errand *errand, const struct call_result *result)
{
    struct run *run = errand->run;
    struct member *member = member_of(errand);
    int failures = run->script.record.steps[run->script.step].failed;
    script_note(&run->script, errand->index, member->pod->object.name, result, NULL);
    if (run->script.record.steps[run->script.step].failed > failures)
        member->count.failed++;
    else
        member->count.succeeded++;
    errand_free(errand);
    timer_start_by(&run->proceed, 0);
}

static void conclude_lost(struct errand *errand)
{
    conclude(errand, &(struct call_result){.outcome = CALL_LOST, .message = errand->loss.message});
}

static const struct group *group_of(const struct run *run)
{
    return fleet_group(run->fleet, run->request.job->pool_key);
}

static bool is_tied_to_instance(const struct run *run)
{
    return run->request.job->order.key || (run->request.job->mode == CYCLE_BROADCAST && run->script.step == STEP_RUN);
}

static bool may_move(const struct errand *errand)
{
    const struct run *run = errand->run;
    const struct group *group = group_of(run);
    const struct instance *instance = member_of(errand)->instance;
    size_t others = group ? group->serving.length - (instance && instance->serving_node.list == &group->serving) : 0;
    return others && !run->stopped && !is_tied_to_instance(run) && errand->moves < MOVE_LIMIT;
}

static void move(struct errand *errand)
{
    member_of(errand)->unreachable = true;
    member_of(errand)->count.failed++;
    errand->moves++;
    timer_stop(&errand->doubt);
    list_append(&errand->run->to_repeat, &errand->node);
    timer_start_by(&errand->run->proceed, 0);
}

static void on_doubt_over(struct timer *timer)
{
    conclude_lost(container_of(timer, struct errand, doubt));
}

static void on_result(void *context, const struct call_result *result)
{
    struct errand *errand = context;
    struct run *run = errand->run;
    struct member *member = member_of(errand);
    bool died = member_died(member);
    /* Discarding an instance comes back here through the fleet's listener. */
    list_remove(&errand->node);
    errand->call = NULL;
    member->in_flight--;
    run->script.record.calls += result->started;
    if (result->may_still_run && member->instance)
        instance_discard(member->instance);
    if (result->outcome == CALL_SUCCEEDED || !may_move(errand)) {
        conclude(errand, result);
    } else if (died || result->outcome == CALL_NOT_STARTED) {
        error_set(&errand->loss, "%s", result->message);
        move(errand);
    } else if (result->outcome == CALL_LOST) {
        error_set(&errand->loss, "%s", result->message);
        list_append(&run->in_doubt, &errand->node);
        timer_start(&errand->doubt, DEATH_NOTICE);
        timer_start_by(&run->proceed, 0);
    } else {
        conclude(errand, result);
    }
}

static void on_death(struct errand *errand)
{
    if (may_move(errand))
        move(errand);
    else
        conclude_lost(errand);
}

void run_on_instance(struct run *run, const struct instance *instance, bool gone)
{
    struct member *member = crew_find(&run->crew, instance);
    if (member && gone)
        member_forget_instance(member);
    if (!member || !member_died(member))
        return;
    list_for_each(errand, &run->in_doubt, struct errand, node) {
        if (member_of(errand) == member)
            on_death(errand);
    }
    /* A pod that is terminating may still answer. */
    list_for_each(errand, &run->in_flight, struct errand, node) {
        bool started = call_may_have_started(errand->call);
        if (member_of(errand) != member || (started && !gone && !instance->pod->stopped))
            continue;
        run->script.record.calls += started;
        call_abandon(errand->call);
        errand->call = NULL;
        member->in_flight--;
        error_set(&errand->loss, "the instance stopped or was deleted");
        on_death(errand);
    }
}

static void send_errand(struct errand *errand, struct member *member)
{
    struct run *run = errand->run;
    const struct cycle_job *job = run->request.job;
    const struct handler *handler = pool_task_handler(run->pool, script_handler(&run->script));
    struct call_request request = {
        .pod = member->instance->pod,
        .handler = handler,
        .facts = {.call = "cycle",
                  .key = job->order.key,
                  .epoch = run->request.epoch,
                  .job = job->object.name,
                  .serial = run->request.serial},
        .timeout = cycle_call_timeout(job, handler),
        .patience = member->instance->pod->readiness_changed_at + START_PATIENCE - clock_wall(run->runtime->process),
        .keep_connection = true,
    };
    request.patience = MIN(request.patience, START_PATIENCE);
    script_prepare(&run->script, errand->index, &request);
    member->in_flight++;
    list_append(&run->in_flight, &errand->node);
    errand->call = handler_call(run->handlers, &request, on_result, errand);
}

static struct errand *next_errand(struct run *run)
{
    struct errand *errand = list_first(&run->to_repeat, struct errand, node);
    if (errand)
        return errand;
    errand = memory_new(struct errand);
    errand->run = run;
    errand->index = run->next_index++;
    timer_init(&errand->doubt, run->runtime->process, on_doubt_over);
    return errand;
}

static void fail_for_want_of_workers(struct run *run)
{
    struct errand *errand = next_errand(run);
    struct call_result result = {.outcome = CALL_NOT_STARTED,
                                 .message = errand->moves ? errand->loss.message : "no ready instance is left"};
    script_note(&run->script, errand->index, NULL, &result, "NoWorker");
    errand_free(errand);
}

/* NULL if every fit member is busy, or if there is none. */
static struct member *choose_member(struct run *run)
{
    if (is_tied_to_instance(run))
        return &run->crew.members[run->request.job->order.key ? 0 : run->next_index];
    const struct group *group = crew_has_fit_member(&run->crew) ? NULL : group_of(run);
    if (group)
        crew_recruit(&run->crew, group, run->script.call_count, run->request.offset);
    return crew_next(&run->crew, CALLS_PER_INSTANCE);
}

static void send_errands(struct run *run)
{
    while (run->in_flight.length < CALLS_PER_RUN &&
           (run->to_repeat.length || run->next_index < run->script.call_count)) {
        struct member *member = choose_member(run);
        if (!member && crew_has_fit_member(&run->crew))
            return;
        if (!member) {
            fail_for_want_of_workers(run);
            continue;
        }
        struct errand *errand = next_errand(run);
        errand->member = (size_t)(member - run->crew.members);
        if (member->instance)
            send_errand(errand, member);
        else
            conclude(errand, &(struct call_result){.outcome = CALL_NOT_STARTED, .message = "the instance has gone"});
    }
}

void run_abandon(struct run *run)
{
    if (!run)
        return;
    struct list *lists[] = {&run->to_repeat, &run->in_flight, &run->in_doubt};
    for (size_t i = 0; i < ARRAY_LENGTH(lists); i++) {
        list_for_each(errand, lists[i], struct errand, node)
            errand_free(errand);
    }
    timer_stop(&run->proceed);
    timer_stop(&run->stop);
    crew_dismiss(&run->crew);
    script_destroy(&run->script);
    object_release(run->request.job);
    object_release(run->pool);
    free(run);
}

static void finish(struct run *run)
{
    struct cycle_record record = run->script.record;
    run->script.record = (struct cycle_record){0};
    record.length = clock_monotonic(run->runtime->process) - run->began;
    crew_describe(&run->crew, &record);
    run->request.ended(run->request.context, record);
    run_abandon(run);
}

static void proceed(struct timer *timer)
{
    struct run *run = container_of(timer, struct run, proceed);
    while (!run->stopped && run->script.step < STEP_COUNT) {
        send_errands(run);
        if (run->script.step_calls_done < run->script.call_count)
            return;
        script_advance(&run->script);
        run->next_index = 0;
    }
    if (run->in_flight.length)
        return;
    if (script_calls_to_do(&run->script))
        script_fail(&run->script, call_outcome_reason(CALL_CANCELLED), "the job was suspended during the cycle");
    finish(run);
}

static void stop_now(struct timer *timer)
{
    struct run *run = container_of(timer, struct run, stop);
    run->stopped = true;
    list_for_each(errand, &run->in_flight, struct errand, node)
        call_cancel(errand->call);
    list_for_each(errand, &run->in_doubt, struct errand, node)
        conclude_lost(errand);
    timer_start_by(&run->proceed, 0);
}

void run_stop(struct run *run)
{
    if (!run->stopped)
        timer_start_by(&run->stop, STOP_GRACE);
}

void run_check_key(struct run *run, const struct instance *instance, int64_t epoch)
{
    if (run->stopped || (instance == run->request.key_instance && epoch == run->request.epoch))
        return;
    script_fail(&run->script, "KeyClosed", "the key was closed or constructed anew during the cycle");
    timer_stop(&run->stop);
    stop_now(&run->stop);
}

struct run *run_start(const struct runtime *runtime, struct fleet *fleet, struct handler_client *handlers,
                      const struct run_request *request)
{
    const struct cycle_job *job = object_retain(request->job);
    struct run *run = memory_new(struct run);
    *run = (struct run){.runtime = runtime,
                        .fleet = fleet,
                        .handlers = handlers,
                        .request = *request,
                        .pool = object_retain(request->group->pool),
                        .began = clock_monotonic(runtime->process)};
    timer_init(&run->proceed, runtime->process, proceed);
    timer_init(&run->stop, runtime->process, stop_now);
    if (request->key_instance)
        crew_add(&run->crew, request->key_instance);
    else if (job->mode == CYCLE_BROADCAST)
        crew_add_all(&run->crew, request->group);
    else
        crew_recruit(&run->crew, request->group, job->mode == CYCLE_MAP_REDUCE ? SIZE_MAX : MAX(job->shard_count, 1),
                     request->offset);
    script_begin(&run->script, job, run->crew.count);
    run->script.record.serial = request->serial;
    run->script.record.started_at = clock_wall(runtime->process);
    send_errands(run);
    if (!run->in_flight.length)
        timer_start(&run->proceed, 0);
    return run;
}

int run_calls_done(const struct run *run)
{
    return run->script.calls_done;
}

cJSON *run_progress(const struct run *run)
{
    const struct script *script = &run->script;
    cJSON *json = cJSON_CreateObject();
    json_set_integer(json, "serial", script->record.serial);
    json_set_time(json, "startedAt", script->record.started_at);
    json_set_string(json, "step", cycle_step_name(MIN(script->step, STEP_POST)));
    json_set_integer(json, "callsDone", script->calls_done);
    json_set_integer(json, "callsToDo", script_calls_to_do(script));
    return json;
}
