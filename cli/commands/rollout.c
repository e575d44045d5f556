/* `rollout`: waits for a Pool's template, lists the kept ones, goes back to one, or starts the same one anew. */
#include "api/revision.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/lookup.h"
#include "cli/commands/rows.h"
#include "cli/decide/pool_verdict.h"
#include "cli/session/console.h"
#include "cli/session/follow.h"

/* kubectl's own, so that tools which ignore it on a Deployment can do the same here. */
#define RESTARTED_AT "kubectl.kubernetes.io/restartedAt"

struct rollout_wait {
    struct session *session;
    const struct pool *pool;
    struct error *words;
    bool failed;
};

struct revision_listing {
    const struct pool *pool;
    cJSON *rows;
};

struct rollback {
    struct session *session;
    const cJSON *target; /* a row of the history */
};

static void check_pod(void *context, const void *pod, UNUSED const cJSON *json)
{
    struct rollout_wait *wait = context;
    wait->failed |= rollout_fails_in(wait->pool, pod, wait->words);
}

static enum follow_verdict judge_rollout(void *context, const void *object, UNUSED const cJSON *json,
                                         struct error *words)
{
    const struct pool *pool = object;
    if (!pool) {
        error_set(words, "the Pool has been deleted");
        return FOLLOW_FAILED;
    }
    enum rollout_verdict verdict = rollout_verdict(pool, words);
    if (verdict != ROLLOUT_UNDER_WAY)
        return verdict == ROLLOUT_COMPLETE ? FOLLOW_DONE : FOLLOW_FAILED;
    /* The Pool's condition may speak of an older pod. Whoever may not list pods waits for the progress deadline. */
    struct rollout_wait wait = {context, pool, words};
    if (!pool->status.ready.holds)
        session_list(wait.session, &pod_type, pool->object.name, check_pod, &wait, &(struct error){0});
    return wait.failed ? FOLLOW_FAILED : FOLLOW_WAIT;
}

int command_rollout_status(struct session *session, const struct command_line *line)
{
    struct error words;
    AUTO_OBJECT const struct pool *pool = lookup_pool(session, line->pool, &words);
    if (!pool)
        return console_fail(&words);
    if (!follow_object(session, &(struct follow){&pool_type, line->pool, 0, judge_rollout, session}, &words)) {
        error_set(&words, "%s has not rolled out: %s", line->pool, words.message);
        return console_fail(&words);
    }
    console_result("%s has rolled out: %s", line->pool, words.message);
    return EXIT_SUCCESS;
}

static void add_revision(void *context, const void *object, const cJSON *json)
{
    const struct revision_listing *listing = context;
    const struct revision *revision = object;
    const struct pool *pool = listing->pool;
    if (revision->object.error)
        return;
    cJSON *row = json_append_object(listing->rows);
    json_set_integer(row, "revision", revision->number);
    json_set_string(row, "hash", revision->hash);
    json_set_string(row, "state",
                    text_equal(revision->hash, pool->revision)                ? "Current"
                    : text_equal(revision->hash, pool->status.ready_revision) ? "LastGood"
                                                                              : NULL);
    json_set_time(row, "createdAt", revision->object.created_at);
    if (revision->port)
        json_set_integer(row, "port", revision->port);
    json_set_string(row, "protocol", revision->http2 ? "H2C" : "HTTP1");
    json_for_each(container, json_at(json, "data", "spec", "containers"))
        cJSON_AddItemToArray(json_list(row, "images"),
                             cJSON_CreateString(json_string(json_at(container, "image"), "")));
    json_set(row, "template", json_parse(slice_of(revision->template)));
}

/* Oldest first. NULL with the cause. */
static cJSON *read_history(struct session *session, const char *name, struct error *error)
{
    AUTO_OBJECT const struct pool *pool = lookup_pool(session, name, error);
    struct revision_listing listing = {pool, cJSON_CreateArray()};
    if (!pool || !session_list(session, &revision_type, name, add_revision, &listing, error)) {
        cJSON_Delete(listing.rows);
        return NULL;
    }
    rows_sort(listing.rows, "revision");
    return listing.rows;
}

int command_rollout_history(struct session *session, const struct command_line *line)
{
    static const struct column columns[] = {
        {"REVISION", "revision"},
        {"HASH", "hash"},
        {"STATE", "state"},
        {"AGE", "createdAt", COLUMN_AGE},
        {"PORT", "port"},
        {"PROTOCOL", "protocol"},
        {"IMAGES", "images", COLUMN_WORD},
        {0},
    };
    struct error error;
    AUTO_JSON cJSON *rows = read_history(session, line->pool, &error);
    if (!rows)
        return console_fail(&error);
    console_rows((enum output_format)line->output, columns, rows, session_now(session),
                 "no controller has kept a template of this Pool yet");
    return EXIT_SUCCESS;
}

static bool is_current(const cJSON *row)
{
    return json_is(json_at(row, "state"), "Current");
}

static const cJSON *find_target(const cJSON *rows, const struct command_line *line, struct error *error)
{
    const cJSON *target = NULL;
    json_for_each(row, rows) {
        if (line->to_revision ? json_int(json_at(row, "revision"), 0) == line->to_revision : !is_current(row))
            target = row;
    }
    if (!target && line->to_revision)
        error_set(error, "%s has no revision %d. `kubectl berth rollout history %s` lists those that are kept",
                  line->pool, line->to_revision, line->pool);
    else if (!target)
        error_set(error, "%s has no earlier template to go back to", line->pool);
    return target;
}

/* It replaces the whole Pool, because a merge patch would keep what only the newer template has. */
static enum follow_verdict roll_back(void *context, const void *object, const cJSON *json, struct error *words)
{
    const struct rollback *rollback = context;
    const struct object *pool = object;
    if (!pool)
        return FOLLOW_FAILED;
    AUTO_JSON cJSON *body = cJSON_Duplicate(json, true);
    cJSON *spec = json_member(body, "spec");
    json_set(spec, "template", cJSON_Duplicate(json_at(rollback->target, "template"), true));
    if (json_at(rollback->target, "port"))
        json_set_integer(spec, "port", json_integer(json_at(rollback->target, "port"), 0));
    const char *protocol = json_string(json_at(rollback->target, "protocol"), NULL);
    if (json_at(spec, "gateway") && !text_equal(json_string(json_at(spec, "gateway", "protocol"), "HTTP1"), protocol))
        json_set_string(json_member(spec, "gateway"), "protocol", protocol);
    AUTO_OBJECT const struct object *result = object_decode(&pool_type, body);
    if (result->error) {
        error_set(words, "that template does not fit the rest of the Pool any more: %s", result->error);
        return FOLLOW_FAILED;
    }
    enum kube_outcome outcome =
        session_send(rollback->session,
                     (struct kube_request){KUBE_UPDATE, &pool_type, .name = pool->name, .body = body}, NULL, words);
    return outcome == KUBE_OK ? FOLLOW_DONE : follow_after_write(outcome);
}

int command_rollout_undo(struct session *session, const struct command_line *line)
{
    struct error error;
    AUTO_JSON cJSON *rows = read_history(session, line->pool, &error);
    struct rollback rollback = {session, rows ? find_target(rows, line, &error) : NULL};
    if (!rollback.target)
        return console_fail(&error);
    bool needed = !is_current(rollback.target);
    if (needed && !follow_object(session, &(struct follow){&pool_type, line->pool, 0, roll_back, &rollback}, &error))
        return console_fail(&error);
    console_result("%s %s the template of revision %d", line->pool, needed ? "is rolling back to" : "already has",
                   json_int(json_at(rollback.target, "revision"), 0));
    return EXIT_SUCCESS;
}

int command_rollout_restart(struct session *session, const struct command_line *line)
{
    struct error error;
    AUTO_OBJECT const struct pool *pool = lookup_valid_pool(session, line->pool, &error);
    AUTO_JSON cJSON *patch = cJSON_CreateObject();
    cJSON *metadata = json_member(json_member(json_member(patch, "spec"), "template"), "metadata");
    json_set_time(json_member(metadata, "annotations"), RESTARTED_AT, session_now(session));
    struct kube_request request = {KUBE_MERGE_PATCH, &pool_type, .name = line->pool, .body = patch};
    if (!pool || session_send(session, request, NULL, &error) != KUBE_OK)
        return console_fail(&error);
    console_result("%s is restarting", line->pool);
    return EXIT_SUCCESS;
}
