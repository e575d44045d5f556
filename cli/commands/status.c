/* `status`: a line for each pool, or one pool with its waiting work grouped by cause. */
#include "api/task.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/lookup.h"
#include "cli/decide/key_steps.h"
#include "cli/session/console.h"

#define EXAMPLES 3
/* Past this many causes, further work is counted together. */
#define CAUSES_LIMIT 30

struct waiting_work {
    const struct pool *pool;
    cJSON *causes;
};

static void describe_pool(cJSON *row, const struct pool *pool)
{
    const struct pool_status *status = &pool->status;
    json_set_string(row, "name", pool->object.name);
    json_set_integer(row, "instances", status->counts.instances);
    if (!pool->object.error)
        json_set_integer(row, "maxInstances", pool->scaling.max_instances);
    json_set_integer(row, "ready", status->counts.ready);
    json_set_integer(row, "busy", status->counts.busy);
    json_set_integer(row, "idle", status->counts.idle);
    json_set_integer(row, "draining", status->counts.draining);
    json_set_integer(row, "keys", status->counts.resources);
    if (!pool->object.error && pool->keys.present)
        json_set_integer(row, "maxKeys", (int64_t)pool->scaling.max_instances * pool->keys.per_instance);
    json_set_integer(row, "waitingKeys", status->waiting.keys);
    json_set_integer(row, "queuedTasks", status->waiting.tasks);
    bool seen = status->ready.present && status->observed_generation == pool->object.generation;
    json_set_string(row, "reason", seen ? status->ready.reason : "NotObserved");
    json_set_string(row, "message", seen ? status->ready.message : "no controller has seen this version of the Pool");
    json_set(row, "rolledOut", cJSON_CreateBool(seen && status->rolled_out.holds));
}

static void add_pool(void *rows, const void *pool, UNUSED const cJSON *json)
{
    describe_pool(json_append_object(rows), pool);
}

static int show_all(struct session *session, const struct command_line *line)
{
    static const struct column columns[] = {
        {"NAME", "name"},
        {"INSTANCES", "instances"},
        {"MAX", "maxInstances"},
        {"BUSY", "busy"},
        {"IDLE", "idle"},
        {"KEYS", "keys"},
        {"WAITING", "waitingKeys"},
        {"QUEUED", "queuedTasks"},
        {"STATUS", "reason"},
        {"MESSAGE", "message"},
        {0},
    };
    struct error error;
    AUTO_JSON cJSON *rows = cJSON_CreateArray();
    if (!session_list(session, &pool_type, NULL, add_pool, rows, &error))
        return console_fail(&error);
    AUTO_FREE char *none = text_format("there is no Pool in the namespace %s", session_namespace(session));
    console_rows((enum output_format)line->output, columns, rows, session_now(session), none);
    return EXIT_SUCCESS;
}

static cJSON *find_cause(cJSON *causes, const char *kind, const char *reason, const char *message)
{
    for (cJSON *cause = causes->child; cause; cause = cause->next) {
        if (text_equal(json_string(json_at(cause, "kind"), ""), kind) &&
            text_equal(json_string(json_at(cause, "reason"), ""), reason) &&
            text_equal(json_string(json_at(cause, "message"), ""), message))
            return cause;
    }
    return NULL;
}

static void count_waiting(cJSON *causes, const char *kind, const char *name, const char *reason, const char *message)
{
    cJSON *cause = find_cause(causes, kind, reason, message);
    if (!cause && cJSON_GetArraySize(causes) >= CAUSES_LIMIT)
        cause = find_cause(causes, kind, reason = "Other", message = "");
    if (!cause) {
        cause = json_append_object(causes);
        json_set_string(cause, "kind", kind);
        json_set_string(cause, "reason", reason);
        json_set_string(cause, "message", message);
    }
    int64_t count = json_integer(json_at(cause, "count"), 0) + 1;
    json_set_integer(cause, "count", count);
    if (count <= EXAMPLES)
        cJSON_AddItemToArray(json_list(cause, "examples"), cJSON_CreateString(name));
}

static void add_key(void *context, const void *object, UNUSED const cJSON *json)
{
    const struct waiting_work *work = context;
    const struct resource *resource = object;
    const struct condition *ready = &resource->status.ready;
    if (text_equal(resource->pool_key, work->pool->object.key) && !ready->holds && !key_is_closed(resource))
        count_waiting(work->causes, "key", resource->key, ready->present ? ready->reason : "NotObserved",
                      ready->present ? ready->message : "no controller has seen it yet");
}

static void add_task(void *context, const void *object, UNUSED const cJSON *json)
{
    const struct waiting_work *work = context;
    const struct task *task = object;
    const struct task_status *status = &task->status;
    bool ours = text_equal(task->pool, work->pool->object.name);
    for (char *const *queue = work->pool->tasks.queues; queue && *queue; queue++)
        ours |= text_equal(task->queue, *queue);
    if (ours && status->phase == TASK_QUEUED)
        count_waiting(work->causes, "Task", task->object.name, status->reason ? status->reason : "Queued",
                      status->message ? status->message : "waiting for a free slot");
}

static void print_pool(const struct pool *pool, const cJSON *row, instant now)
{
    static const struct column columns[] = {
        {"WAITING", "kind"},  {"COUNT", "count"},     {"SUCH-AS", "examples", COLUMN_WORD},
        {"REASON", "reason"}, {"MESSAGE", "message"}, {0},
    };
    const struct pool_status *status = &pool->status;
    const struct pool_counts *counts = &status->counts;
    const char *message = json_string(json_at(row, "message"), "");
    console_result("Pool:       %s", pool->object.key);
    console_result("Status:     %s%s%s", json_string(json_at(row, "reason"), ""), *message ? ": " : "", message);
    if (!pool->object.error)
        console_result("Instances:  %d of at most %d (%d ready, %d busy, %d idle, %d draining)", counts->instances,
                       pool->scaling.max_instances, counts->ready, counts->busy, counts->idle, counts->draining);
    if (json_at(row, "maxKeys"))
        console_result("Keys:       %d (at most %lld can be awake)", counts->resources,
                       (long long)json_integer(json_at(row, "maxKeys"), 0));
    if (!pool->object.error && pool_serves_requests(pool))
        console_result("Load:       %g requests in flight, and %d fit on an instance", status->load,
                       pool->scaling.max_instance_load);
    if (status->rolled_out.present)
        console_result("Rollout:    %s: %s", status->rolled_out.reason, status->rolled_out.message);
    if (json_first(json_at(row, "waiting"))) {
        putchar('\n');
        console_rows(OUTPUT_TABLE, columns, json_at(row, "waiting"), now, "");
    } else {
        console_result("Waiting:    no key and no Task");
    }
}

int command_status(struct session *session, const struct command_line *line)
{
    if (!line->pool)
        return show_all(session, line);
    struct error error;
    AUTO_OBJECT const struct pool *pool = lookup_pool(session, line->pool, &error);
    if (!pool)
        return console_fail(&error);
    AUTO_JSON cJSON *row = cJSON_CreateObject();
    describe_pool(row, pool);
    struct waiting_work work = {pool, json_list(row, "waiting")};
    if (!session_list(session, &resource_type, NULL, add_key, &work, &error) ||
        !session_list(session, &task_type, NULL, add_task, &work, &error))
        return console_fail(&error);
    if (line->output == OUTPUT_JSON)
        console_json(row);
    else
        print_pool(pool, row, session_now(session));
    return EXIT_SUCCESS;
}
