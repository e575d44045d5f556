/* A sandbox pauses or ends only for a reason that docs/sandbox-api.md names, and one that has ended stays so. */
#include "test/sim/history/check.h"

static const char *state_of(const struct api_object *resource)
{
    return stored_text(resource, "spec", "sandbox", "state");
}

static bool is_due(const struct check *check, const struct sandbox_record *sandbox)
{
    return check->world->now + records_skew(check->records) >= MIN(sandbox->runs_until, sandbox->shortened_to);
}

/* The checks of G4 and G11 judge why its pod or its volume was removed. */
static bool has_lost_files(const struct check *check, const struct sandbox_record *sandbox,
                           const struct api_object *resource)
{
    if (sandbox->volume)
        return sandbox->volume->deleted_at;
    const char *uid = stored_text(resource, "status", "instanceUID");
    const struct pod_record *pod = *uid ? records_pod(check->records, uid) : NULL;
    return pod && (pod->crashed_at || pod->drained_at || pod->deleted_at);
}

static void check_end(struct check *check, const struct sandbox_record *sandbox, const struct api_object *before)
{
    /* A request that resumes it makes it pause again. */
    bool pauses = sandbox->volume && (sandbox->pauses || sandbox->resume_failed || !stored_phase_is(before, "Ready") ||
                                      json_is(stored_at(before, "spec", "sandbox", "onTimeout"), "Pause"));
    if (sandbox->kill_asked || !sandbox->runs_until || (sandbox->disowned && !sandbox->volume))
        return;
    if (has_lost_files(check, sandbox, before))
        tally(check->world, LOST_SANDBOXES);
    else if (!pauses && text_equal(state_of(before), "Running") && is_due(check, sandbox))
        tally(check->world, EXPIRED_SANDBOXES);
    else
        violate(check->world, "G6", "the sandbox %s ends without a cause", sandbox->id);
}

static void changed(struct check *check, const struct api_change *change, const struct api_object *object)
{
    struct world *world = check->world;
    if (!stored_is(object, "keyedresources") || !*state_of(object) || !change->author)
        return;
    const struct sandbox_record *sandbox = records_sandbox_of(check->records, object);
    const char *before = state_of(change->before);
    if (text_equal(before, state_of(change->after)))
        return;
    if (!change->after) {
        if (!text_equal(before, "Ended") && !sandbox->disowned)
            violate(world, "G6", "the sandbox %s is deleted although it has not ended", sandbox->id);
    } else if (text_equal(before, "Ended") || (!change->before && sandbox->gone && sandbox->runs_until)) {
        violate(world, "G6", "the sandbox %s comes back after it has ended", sandbox->id);
    } else if (text_equal(state_of(object), "Ended")) {
        check_end(check, sandbox, change->before);
    } else if (text_equal(before, "Paused")) {
        tally(world, RESUMED_SANDBOXES);
    } else if (change->before && !is_due(check, sandbox)) {
        violate(world, "G5", "the sandbox %s pauses before its timeout", sandbox->id);
    }
}

struct check *sandbox_check_new(struct records *records)
{
    struct check *check = world_new(records->world, struct check);
    check->changed = changed;
    return check;
}
