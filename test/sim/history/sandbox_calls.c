#include "test/sim/history/sandbox_calls.h"

#include "base/text.h"
#include "test/sim/core/trouble.h"

/* Without a fault, a stop is written and reaches every gateway within this. */
#define STOP_TRAVELS SECOND

void sandbox_calls_note(const struct user_call *call)
{
    struct sandbox_record *sandbox = call->sandbox;
    if (call->kind == CALL_SET_TIMEOUT || call->kind == CALL_PAUSE)
        sandbox->shortened_to = MIN(sandbox->shortened_to, call->answer.asked_at + call->timeout);
    sandbox->kill_asked |= call->kind == CALL_KILL;
    sandbox->resume_failed &= call->kind != CALL_CONNECT;
}

static bool is_resume(const struct user_call *call)
{
    const struct sandbox_record *sandbox = call->sandbox;
    return call->kind == CALL_CONNECT && sandbox->paused_at && sandbox->paused_at < call->answer.asked_at &&
           sandbox->paused_until > call->answer.asked_at;
}

static void note_promise(struct records *records, const struct user_call *call)
{
    struct sandbox_record *sandbox = call->sandbox;
    instant until = call->answer.asked_at + call->timeout;
    if (sandbox->killed_at)
        violate(records->world, "G6", "the call %d succeeds on the killed sandbox %s", call->answer.script.id,
                sandbox->id);
    if (call->kind == CALL_KILL) {
        sandbox->killed_at = records->world->now;
    } else if (call->kind == CALL_CONNECT) {
        sandbox->runs_until = is_resume(call) ? until : MAX(sandbox->runs_until, until);
        /* A resume is a write, which bars all earlier ones. */
        sandbox->shortened_to = is_resume(call) ? NEVER : sandbox->shortened_to;
    } else {
        sandbox->runs_until = until;
        sandbox->stops_by = records->world->now + call->timeout;
        /* A pause may find its work done, and then bars no earlier write. */
        sandbox->shortened_to = call->kind == CALL_PAUSE ? sandbox->shortened_to : NEVER;
    }
}

static void check_time(struct records *records, const struct user_call *call)
{
    const struct sandbox_record *sandbox = call->sandbox;
    const struct answer *answer = &call->answer;
    struct world *world = records->world;
    /* The edge in G1: a gateway whose caches are stuck. */
    if (sandbox->killed_at && answer->asked_at > sandbox->killed_at + STOP_TRAVELS &&
        !troubled(world, KINDS_CONTROL, answer->gateway, sandbox->killed_at - AFTERMATH))
        violate(world, "G6", "the sandbox %s is served after it was killed", sandbox->id);
    /* Without a controller, no sandbox stops (G6). */
    if (!(sandbox->volume && sandbox->resumes) &&
        answer->asked_at > sandbox->stops_by + STOP_TRAVELS + records_skew(records) &&
        !troubled(world, KINDS_CONTROL, NULL, sandbox->stops_by - AFTERMATH))
        violate(world, "G5", "the sandbox %s is served %s after its timeout", sandbox->id,
                duration_format(answer->asked_at - sandbox->stops_by).text);
}

static void check_files(struct world *world, const struct user_call *call)
{
    struct sandbox_record *sandbox = call->sandbox;
    int64_t epoch = strtoll(call->answer.body, NULL, 10);
    /* The edge in G1: a call reaches a restarted container under the old epoch. */
    bool may_lack = !sandbox->volume && epoch == sandbox->epoch;
    for (struct slice rest = slice_of(sandbox->files); rest.length && !may_lack;) {
        AUTO_FREE char *file = text_from_slice(slice_take(&rest, ','));
        if (!text_list_has(call->answer.body, file))
            violate(world, "G11", "the sandbox %s goes on without its file %s", sandbox->id, file);
    }
    if (sandbox->files && epoch != sandbox->epoch)
        tally(world, KEPT_FILES);
    sandbox->epoch = epoch;
    if (call->kind == CALL_WRITE)
        sandbox->files = world_format(world, "%s%d,", sandbox->files ? sandbox->files : "", call->answer.script.id);
}

static bool has_cause(struct records *records, const struct user_call *call)
{
    const struct sandbox_record *sandbox = call->sandbox;
    const struct answer *answer = &call->answer;
    const struct pool_record *pool = records_pool(records, answer->pool);
    bool was_paused = sandbox->paused_until >= answer->asked_at;
    bool is_data = call->kind >= CALL_WRITE;
    if (answer->status == 400 || answer->status == 500)
        return answers_have_cause(records, answer);
    if (sandbox->gone || !pool->present || pool->created_at >= answer->asked_at)
        return true;
    if (answer->status == 404)
        return false;
    if (was_paused && (is_data ? !sandbox->resumes || sandbox->paused_at >= answer->asked_at - STOP_TRAVELS
                               : answer->status == 409 || sandbox->paused_at >= answer->asked_at))
        return true;
    /* An agent says 401 where an app says 421. */
    struct answer plain = *answer;
    plain.status = is_data && answer->status == 401 ? 421 : answer->status;
    return answers_have_cause(records, &plain);
}

bool sandbox_calls_judge(struct records *records, const struct user_call *call)
{
    struct world *world = records->world;
    const struct answer *answer = &call->answer;
    bool acknowledged = answer->whole && answer->status / 100 == 2;
    tally(world, SANDBOX_CALLS);
    if (call->kind <= CALL_SET_TIMEOUT)
        call->sandbox->stops_by = MAX(call->sandbox->stops_by, world->now + call->timeout);
    call->sandbox->resume_failed |= is_resume(call) && answer->status == 504;
    if (!acknowledged) {
        if (!has_cause(records, call))
            violate(world, "G9", "the sandbox call %d got %s%d without a cause: %s", answer->script.id,
                    answer->whole ? "" : "a cut ", answer->status, answer->body);
    } else if (call->kind < CALL_WRITE) {
        note_promise(records, call);
    } else {
        check_time(records, call);
        check_files(world, call);
    }
    return acknowledged;
}
