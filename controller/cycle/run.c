/* Sends a cycle's calls to its targets, and moves a call to another when its target dies. */
#include "controller/cycle/run.h"

#include "controller/cycle/decide.h"
#include "controller/cycle/script.h"
#include "controller/cycle/targets.h"

#define CALLS_PER_INSTANCE 16
#define CALLS_PER_RUN 256
/* A payload that kills whatever it is given to must not take down the whole pool. */
#define MOVE_LIMIT 3
/* A connection breaks before the API says that its pod has died. A lost call waits this long for that news. */
#define DEATH_NOTICE (3 * SECOND)
/* A suspended job's cycle gets this long to end by itself, so that most do not count as failed. */
#define STOP_GRACE 250

struct cycle_run {
    const struct runtime *runtime;
    struct fleet *fleet;
    struct handler_client *handlers;
    struct cycle_run_request request;
    const struct pool *pool;
    struct script script;
    struct targets targets;
    size_t next_index;
    struct list to_repeat, in_flight, in_doubt;
    struct timer proceed, stop;
    instant began;
    bool stopped;
};

/* One call of the current step. */
struct step_call {
    struct list_node node;
    struct cycle_run *run;
    size_t index, target;
    int moves;
    struct call *sent;
    struct timer doubt;
    struct error loss;
};

static void step_call_free(struct step_call *call)
{
    call_abandon(call->sent);
    timer_stop(&call->doubt);
    list_remove(&call->node);
    free(call);
}

static void conclude(struct step_call *call, const struct call_result *result)
{
    struct cycle_run *run = call->run;
    int failures = run->script.record.steps[run->script.step].failed;
    script_note(&run->script, call->index, target_name(&run->targets, call->target), result, NULL);
    target_count_result(&run->targets, call->target, run->script.record.steps[run->script.step].failed == failures);
    step_call_free(call);
    timer_start_by(&run->proceed, 0);
}

static void conclude_lost(struct step_call *call)
{
    conclude(call, &(struct call_result){.outcome = CALL_LOST, .message = call->loss.message});
}

static const struct pool_state *state_of(const struct cycle_run *run)
{
    return fleet_pool(run->fleet, run->request.job->pool_key);
}

static bool is_tied_to_instance(const struct cycle_run *run)
{
    return run->request.job->order.key || (run->request.job->mode == CYCLE_BROADCAST && run->script.step == STEP_RUN);
}

static bool may_move(const struct step_call *call)
{
    const struct cycle_run *run = call->run;
    const struct pool_state *state = state_of(run);
    const struct instance *instance = target_instance(&run->targets, call->target);
    bool serves_there = instance && instance_pool_state(instance) == state && instance_is_in(instance, SET_SERVING);
    int others = state ? pool_state_set_size(state, SET_SERVING) - serves_there : 0;
    return others && !run->stopped && !is_tied_to_instance(run) && call->moves < MOVE_LIMIT;
}

static void move(struct step_call *call)
{
    target_note_unreachable(&call->run->targets, call->target);
    target_count_result(&call->run->targets, call->target, false);
    call->moves++;
    timer_stop(&call->doubt);
    list_append(&call->run->to_repeat, &call->node);
    timer_start_by(&call->run->proceed, 0);
}

static void on_doubt_over(struct timer *timer)
{
    conclude_lost(container_of(timer, struct step_call, doubt));
}

static void on_result(void *context, const struct call_result *result)
{
    struct step_call *call = context;
    struct cycle_run *run = call->run;
    struct instance *instance = target_instance(&run->targets, call->target);
    bool died = target_has_died(&run->targets, call->target);
    call->sent = NULL;
    target_count_calls(&run->targets, call->target, -1);
    run->script.record.calls += result->started;
    if (result->may_still_run && instance)
        instance_discard(instance);
    if (result->outcome == CALL_SUCCEEDED || !may_move(call)) {
        conclude(call, result);
    } else if (died || result->outcome == CALL_NOT_STARTED) {
        error_set(&call->loss, "%s", result->message);
        move(call);
    } else if (result->outcome == CALL_LOST) {
        error_set(&call->loss, "%s", result->message);
        list_append(&run->in_doubt, &call->node);
        timer_start(&call->doubt, DEATH_NOTICE);
        timer_start_by(&run->proceed, 0);
    } else {
        conclude(call, result);
    }
}

static void on_death(struct step_call *call)
{
    if (may_move(call))
        move(call);
    else
        conclude_lost(call);
}

void cycle_run_on_instance(struct cycle_run *run, const struct instance *instance, bool gone)
{
    size_t target = targets_find(&run->targets, instance);
    if (target != NO_TARGET && gone)
        target_note_gone(&run->targets, target);
    if (target == NO_TARGET || !target_has_died(&run->targets, target))
        return;
    list_for_each(call, &run->in_doubt, struct step_call, node) {
        if (call->target == target)
            on_death(call);
    }
    /* A pod that is terminating may still answer. */
    list_for_each(call, &run->in_flight, struct step_call, node) {
        bool started = call_may_have_started(call->sent);
        if (call->target != target || (started && !gone && !instance_pod(instance)->stopped))
            continue;
        run->script.record.calls += started;
        call_abandon(call->sent);
        call->sent = NULL;
        target_count_calls(&run->targets, call->target, -1);
        error_set(&call->loss, "the instance stopped or was deleted");
        on_death(call);
    }
}

static void send_call(struct step_call *call, const struct pod *pod)
{
    struct cycle_run *run = call->run;
    const struct cycle_job *job = run->request.job;
    const struct handler *handler = pool_task_handler(run->pool, script_handler(&run->script));
    struct call_request request = {
        .pod = pod,
        .handler = handler,
        .facts = {.call = "cycle",
                  .key = job->order.key,
                  .epoch = run->request.epoch,
                  .job = job->object.name,
                  .serial = run->request.serial},
        .timeout = cycle_call_timeout(job, handler),
        /* The patience counts from when the pod became ready, so most pods get none. */
        .patience = pod->readiness_changed_at + CALL_START_PATIENCE - clock_wall(run->runtime->process),
        .keep_connection = true,
    };
    request.patience = MIN(request.patience, CALL_START_PATIENCE);
    script_prepare(&run->script, call->index, &request);
    target_count_calls(&run->targets, call->target, +1);
    list_append(&run->in_flight, &call->node);
    call->sent = handler_call(run->handlers, &request, on_result, call);
}

static struct step_call *next_call(struct cycle_run *run)
{
    struct step_call *call = list_first(&run->to_repeat, struct step_call, node);
    if (call)
        return call;
    call = memory_new(struct step_call);
    call->run = run;
    call->index = run->next_index++;
    timer_init(&call->doubt, run->runtime->process, on_doubt_over);
    return call;
}

static void fail_without_target(struct cycle_run *run)
{
    struct step_call *call = next_call(run);
    struct call_result result = {.outcome = CALL_NOT_STARTED,
                                 .message = call->moves ? call->loss.message : "no ready instance is left"};
    script_note(&run->script, call->index, NULL, &result, "NoWorker");
    step_call_free(call);
}

/* NO_TARGET if every fit target is busy, or if there is none. */
static size_t choose_target(struct cycle_run *run)
{
    if (is_tied_to_instance(run))
        return run->request.job->order.key ? 0 : run->next_index;
    const struct pool_state *state = targets_any_fit(&run->targets) ? NULL : state_of(run);
    if (state)
        targets_add_some(&run->targets, state, run->script.call_count, run->request.offset);
    return targets_next(&run->targets, CALLS_PER_INSTANCE);
}

static void send_calls(struct cycle_run *run)
{
    while (run->in_flight.length < CALLS_PER_RUN &&
           (run->to_repeat.length || run->next_index < run->script.call_count)) {
        size_t target = choose_target(run);
        if (target == NO_TARGET && targets_any_fit(&run->targets))
            return;
        if (target == NO_TARGET) {
            fail_without_target(run);
            continue;
        }
        struct step_call *call = next_call(run);
        call->target = target;
        const struct instance *instance = target_instance(&run->targets, target);
        if (instance)
            send_call(call, instance_pod(instance));
        else
            conclude(call, &(struct call_result){.outcome = CALL_NOT_STARTED, .message = "the instance has gone"});
    }
}

void cycle_run_abandon(struct cycle_run *run)
{
    if (!run)
        return;
    struct list *lists[] = {&run->to_repeat, &run->in_flight, &run->in_doubt};
    for (size_t i = 0; i < ARRAY_LENGTH(lists); i++) {
        list_for_each(call, lists[i], struct step_call, node)
            step_call_free(call);
    }
    timer_stop(&run->proceed);
    timer_stop(&run->stop);
    targets_clear(&run->targets);
    script_destroy(&run->script);
    object_release(run->request.job);
    object_release(run->pool);
    free(run);
}

static void finish(struct cycle_run *run)
{
    struct cycle_record record = run->script.record;
    run->script.record = (struct cycle_record){0};
    record.length = clock_monotonic(run->runtime->process) - run->began;
    targets_describe(&run->targets, &record);
    run->request.ended(run->request.context, record);
    cycle_run_abandon(run);
}

static void proceed(struct timer *timer)
{
    struct cycle_run *run = container_of(timer, struct cycle_run, proceed);
    while (!run->stopped && run->script.step < STEP_COUNT) {
        send_calls(run);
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
    struct cycle_run *run = container_of(timer, struct cycle_run, stop);
    run->stopped = true;
    list_for_each(call, &run->in_flight, struct step_call, node)
        call_cancel(call->sent);
    list_for_each(call, &run->in_doubt, struct step_call, node)
        conclude_lost(call);
    timer_start_by(&run->proceed, 0);
}

void cycle_run_stop(struct cycle_run *run)
{
    if (!run->stopped)
        timer_start_by(&run->stop, STOP_GRACE);
}

void cycle_run_check_key(struct cycle_run *run, const struct instance *instance, int64_t epoch)
{
    if (run->stopped || (instance == run->request.key_instance && epoch == run->request.epoch))
        return;
    script_fail(&run->script, "KeyClosed", "the key was closed or constructed anew during the cycle");
    timer_stop(&run->stop);
    stop_now(&run->stop);
}

struct cycle_run *cycle_run_start(const struct runtime *runtime, struct fleet *fleet, struct handler_client *handlers,
                                  const struct cycle_run_request *request)
{
    const struct cycle_job *job = object_retain(request->job);
    struct cycle_run *run = memory_new(struct cycle_run);
    *run = (struct cycle_run){.runtime = runtime,
                              .fleet = fleet,
                              .handlers = handlers,
                              .request = *request,
                              .pool = object_retain(pool_state_pool(request->state)),
                              .began = clock_monotonic(runtime->process)};
    timer_init(&run->proceed, runtime->process, proceed);
    timer_init(&run->stop, runtime->process, stop_now);
    if (request->key_instance)
        targets_add(&run->targets, request->key_instance);
    else if (job->mode == CYCLE_BROADCAST)
        targets_add_all(&run->targets, request->state);
    else
        targets_add_some(&run->targets, request->state,
                         job->mode == CYCLE_MAP_REDUCE ? SIZE_MAX : MAX(job->shard_count, 1), request->offset);
    script_begin(&run->script, job, run->targets.count);
    run->script.record.serial = request->serial;
    run->script.record.started_at = clock_wall(runtime->process);
    send_calls(run);
    if (!run->in_flight.length)
        timer_start(&run->proceed, 0);
    return run;
}

int cycle_run_calls_done(const struct cycle_run *run)
{
    return run->script.calls_done;
}

cJSON *cycle_run_progress(const struct cycle_run *run)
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
