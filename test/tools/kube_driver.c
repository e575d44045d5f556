/*
 * Lets a test use kube/ and informer/ directly: one JSON command per line of standard input, and one JSON line for each
 * answer, with the command's "id". It ends with its input. test/e2e/harness/driver.py is the other side.
 *
 *     kube_driver [KUBECONFIG [CONTEXT]]
 */
#include "base/log.h"
#include "base/metrics.h"
#include "base/text.h"
#include "informer/freshness.h"
#include "kube/config/load.h"
#include "kube/election/election.h"
#include "kube/events.h"
#include "kube/exec/exec.h"
#include "kube/transport/curl/transport.h"

#include <signal.h>
#include <stdio.h>

struct job {
    struct list_node node;
    int64_t id;
    struct kube_call *call;
    struct freshness_wait *wait;
    struct kube_exec *exec;
    struct buffer output[2];
    size_t printed;
};

static struct object_type watched = {"v1", "ConfigMap", "configmaps", sizeof(struct object)};
static struct loop *loop;
static struct kube_client *client;
static struct informer *informer;
static struct kube_events *events;
static struct election *election;
static struct informer_subscription subscription;
static struct list jobs;
static struct buffer input;
static cJSON *heard, *terms;
static bool fence_open = true;

static bool ask_fence(UNUSED const struct kube_fence *fence)
{
    return fence_open;
}

static const struct kube_fence fence = {ask_fence};

static void drop(struct job *job)
{
    kube_call_cancel(job->call);
    freshness_cancel(job->wait);
    kube_exec_cancel(job->exec);
    buffer_free(&job->output[0]);
    buffer_free(&job->output[1]);
    list_remove(&job->node);
    free(job);
}

static void reply(struct job *job, cJSON *answer)
{
    json_set_integer(answer, "id", job->id);
    AUTO_FREE char *line = json_print(answer);
    puts(line);
    fflush(stdout);
    cJSON_Delete(answer);
    job->call = NULL;
    job->wait = NULL;
    job->exec = NULL;
    drop(job);
}

static const char *text_at(const cJSON *command, const char *name)
{
    return json_string(json_at(command, name), NULL);
}

static void on_response(void *context, const struct kube_response *response)
{
    static const char *const outcomes[] = {"ok",        "not found", "already exists", "conflict", "expired",
                                           "forbidden", "invalid",   "unavailable",    "fenced"};
    cJSON *answer = cJSON_CreateObject();
    json_set_string(answer, "outcome", outcomes[response->outcome]);
    json_set_string(answer, "message", response->message);
    json_set(answer, "repeated", cJSON_CreateBool(response->repeated));
    json_set(answer, "body", json_parse(response->body));
    reply(context, answer);
}

static void send_call(struct job *job, const cJSON *command)
{
    struct object_type type = {json_string(json_at(command, "apiVersion"), "v1"), "",
                               json_string(json_at(command, "plural"), "configmaps")};
    struct kube_request request = {(enum kube_verb)json_int(json_at(command, "verb"), KUBE_GET),
                                   &type,
                                   text_at(command, "namespace"),
                                   text_at(command, "name"),
                                   .body = json_at(command, "body"),
                                   .urgent = json_is_true(json_at(command, "urgent")),
                                   .patience = json_integer(json_at(command, "patience"), 0),
                                   .fence = &fence,
                                   .pool = text_at(command, "pool"),
                                   .priority = json_is_true(json_at(command, "background")) ? KUBE_BACKGROUND
                                                                                            : KUBE_FOREGROUND};
    job->call = kube_send(client, &request, on_response, job);
}

/* Keeps the subscriber's own picture of the store, and insists that each notification fits it. */
static void on_change(UNUSED void *context, const void *before_object, const void *after_object)
{
    const struct object *before = before_object;
    const struct object *after = after_object;
    const struct object *either = after ? after : before;
    if (!text_equal(text_at(heard, either->name), before ? before->version : NULL) ||
        informer_get(informer, either->key) != after || (before && after && !text_equal(before->uid, after->uid)))
        abort();
    cJSON_DeleteItemFromObjectCaseSensitive(heard, either->name);
    if (after)
        cJSON_AddStringToObject(heard, after->name, after->version);
}

static void start_informer(const cJSON *command)
{
    if (text_equal(text_at(command, "plural"), "pods"))
        watched = (struct object_type){"v1", "Pod", "pods", sizeof(struct object)};
    if (text_equal(text_at(command, "plural"), "nodes"))
        watched = (struct object_type){"v1", "Node", "nodes", sizeof(struct object)};
    informer = informer_start(client, &(struct informer_options){&watched, text_at(command, "namespace"),
                                                                 text_at(command, "selector"),
                                                                 json_integer(json_at(command, "timeout"), 0),
                                                                 json_is_true(json_at(command, "optional"))});
    informer_subscribe(informer, &subscription, on_change, NULL);
}

static void stop_informer(void)
{
    informer_unsubscribe(&subscription);
    informer_free(informer);
    informer = NULL;
    cJSON_Delete(heard);
    heard = cJSON_CreateObject();
}

static cJSON *describe_state(void)
{
    cJSON *state = cJSON_CreateObject();
    json_set(state, "objects", cJSON_Duplicate(heard, true));
    json_set(state, "terms", cJSON_Duplicate(terms, true));
    json_set(state, "leading", cJSON_CreateBool(election && election_leading(election)));
    json_set(state, "synced", cJSON_CreateBool(informer && informer_synced(informer)));
    json_set_string(state, "refusal", informer ? informer_refusal(informer) : NULL);
    json_set_integer(state, "count", informer ? (int64_t)informer_count(informer) : 0);
    json_set_integer(state, "stall", loop_longest_stall(loop));
    return state;
}

static void on_fresh(void *context, const char *failure)
{
    cJSON *answer = describe_state();
    json_set_string(answer, "failure", failure);
    reply(context, answer);
}

static void start_wait(struct job *job, const cJSON *command)
{
    duration deadline = json_integer(json_at(command, "deadline"), FRESHNESS_DEADLINE);
    if (text_at(command, "version"))
        job->wait = freshness_wait_version(informer, text_at(command, "version"), deadline, on_fresh, job);
    else if (text_at(command, "change"))
        job->wait = freshness_wait_change(informer, informer_get(informer, text_at(command, "change")), deadline,
                                          on_fresh, job);
    else
        job->wait = freshness_wait_now(informer, deadline, on_fresh, job);
}

static void on_output(void *context, enum kube_exec_stream stream, struct slice bytes)
{
    struct job *job = context;
    job->printed += bytes.length;
    if (job->printed <= (size_t)1 << 20)
        buffer_append(&job->output[stream], bytes.data, bytes.length);
}

static void on_exec_done(void *context, const struct kube_exec_result *result)
{
    static const char *const outcomes[] = {"exited", "not started", "lost"};
    struct job *job = context;
    cJSON *answer = cJSON_CreateObject();
    json_set_string(answer, "outcome", outcomes[result->outcome]);
    json_set_string(answer, "message", result->message);
    json_set_integer(answer, "code", result->exit_code);
    json_set_integer(answer, "printed", (int64_t)job->printed);
    json_set_string(answer, "stdout", buffer_slice(&job->output[KUBE_EXEC_STDOUT]).data);
    json_set_string(answer, "stderr", buffer_slice(&job->output[KUBE_EXEC_STDERR]).data);
    reply(job, answer);
}

static void start_exec(struct job *job, const cJSON *command)
{
    size_t count = 0;
    AUTO_FREE const char **arguments =
        memory_new_array(const char *, (size_t)cJSON_GetArraySize(json_at(command, "command")) + 1);
    json_for_each(argument, json_at(command, "command"))
        arguments[count++] = argument->valuestring;
    job->exec = kube_exec_start(
        client, &(struct kube_exec_request){text_at(command, "namespace"), text_at(command, "pod"),
                                            text_at(command, "container"), arguments,
                                            slice_of(text_at(command, "input")), &fence, job, on_output, on_exec_done});
}

static void on_elected(UNUSED void *context, int64_t handed_on)
{
    cJSON_AddItemToArray(terms, cJSON_CreateNumber((double)handed_on));
}

static void on_deposed(UNUSED void *context)
{
    cJSON_AddItemToArray(terms, cJSON_CreateString("deposed"));
}

static int64_t hand_on(UNUSED void *context, int64_t stored, bool releasing)
{
    return releasing ? stored + 1 : stored;
}

static void on_resigned(UNUSED void *context)
{
    cJSON_AddItemToArray(terms, cJSON_CreateString("resigned"));
}

static void record_event(const cJSON *command)
{
    struct object *about = object_decode(&watched, json_at(command, "about"));
    kube_event(events, about, EVENT_NORMAL, "Tested", "%s", text_at(command, "message"));
    object_release(about);
}

/* Commands that are answered at once. */
static cJSON *perform(const char *verb, const cJSON *command)
{
    if (text_equal(verb, "inform"))
        start_informer(command);
    else if (text_equal(verb, "uninform"))
        stop_informer();
    else if (text_equal(verb, "fence"))
        fence_open = json_is_true(json_at(command, "open"));
    else if (text_equal(verb, "event"))
        record_event(command);
    else if (text_equal(verb, "elect"))
        election = election_start(client, &(struct election_options){text_at(command, "namespace"), "test", NULL,
                                                                     on_elected, on_deposed, hand_on, "driver"});
    else if (text_equal(verb, "resign"))
        election_resign(election, on_resigned);
    list_for_each(job, &jobs, struct job, node) {
        if (job->id == json_integer(json_at(command, "cancel"), -1))
            drop(job);
    }
    cJSON *answer = describe_state();
    AUTO_BUFFER struct buffer metrics = {0};
    if (text_equal(verb, "metrics"))
        metrics_render(loop_process(loop), &metrics);
    json_set_string(answer, "metrics", buffer_slice(&metrics).data);
    return answer;
}

static void obey(struct slice line)
{
    AUTO_JSON cJSON *command = json_parse(line);
    const char *verb = text_at(command, "do");
    struct job *job = memory_new(struct job);
    job->id = json_integer(json_at(command, "id"), 0);
    list_append(&jobs, &job->node);
    if (text_equal(verb, "send"))
        send_call(job, command);
    else if (text_equal(verb, "wait"))
        start_wait(job, command);
    else if (text_equal(verb, "exec"))
        start_exec(job, command);
    else
        reply(job, perform(verb, command));
}

static void on_allocate(UNUSED uv_handle_t *handle, size_t size, uv_buf_t *space)
{
    *space = uv_buf_init(buffer_reserve(&input, size), (unsigned)size);
}

static void on_input(UNUSED uv_stream_t *stream, ssize_t count, UNUSED const uv_buf_t *space)
{
    if (count < 0)
        loop_stop(loop);
    buffer_commit(&input, (size_t)MAX(count, 0));
    size_t used = 0;
    for (const char *end; (end = strchr(input.data + used, '\n')); used = (size_t)(end + 1 - input.data))
        obey((struct slice){input.data + used, (size_t)(end - input.data) - used});
    buffer_consume(&input, used);
}

int main(int count, char **arguments)
{
    struct error error;
    signal(SIGPIPE, SIG_IGN);
    loop = loop_new();
    loop_process(loop)->log_level = LOG_LEVEL_INFO;
    loop_process(loop)->log_format = LOG_FORMAT_JSON;
    struct kube_config config = {0};
    if (!kube_config_load(&config, count > 1 ? arguments[1] : NULL, count > 2 ? arguments[2] : NULL, &error)) {
        log_error(loop_process(loop), "bad configuration", "error", error.message);
        kube_config_free(&config);
        loop_free(loop);
        return 1;
    }
    struct kube_transport *transport = kube_curl_transport_new(loop, &config);
    client = kube_client_new(loop_process(loop), transport);
    heard = cJSON_CreateObject();
    terms = cJSON_CreateArray();
    events = kube_events_new(client, "test", &fence);
    uv_pipe_t commands;
    uv_pipe_init(loop_uv(loop), &commands, 0);
    uv_pipe_open(&commands, 0);
    uv_read_start((uv_stream_t *)&commands, on_allocate, on_input);
    loop_run(loop);

    uv_close((uv_handle_t *)&commands, NULL);
    list_for_each(job, &jobs, struct job, node)
        drop(job);
    stop_informer();
    election_free(election);
    kube_events_free(events);
    kube_client_free(client);
    kube_curl_transport_free(transport);
    kube_config_free(&config);
    loop_free(loop);
    return 0;
}
