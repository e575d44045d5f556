#include "test/unit/support/stub_api.h"

#include "base/text.h"
#include "kube/transport/exec_transport.h"
#include "kube/transport/transport.h"

#include <assert.h>

struct stub_api {
    struct kube_transport transport;
    struct kube_exec_transport exec_transport;
    struct process *process;
    struct kube_client *client;
    cJSON *objects; /* by plural, then by key */
    cJSON *changes; /* each with its plural, version, and the object before and after */
    int64_t version, compacted;
    bool paused;
    struct list transfers, execs;
};

enum stub_state { STUB_UNSENT, STUB_HELD, STUB_ANSWERED, STUB_WATCHING, STUB_ENDED };

struct stub_transfer {
    struct kube_transfer base;
    struct stub_request shown;
    struct stub_api *api;
    struct list_node node;
    struct kube_transfer_request request;
    char *plural, *namespace, *name;
    struct timer timer;
    enum stub_state state;
    int status;
    bool head_told;
    struct buffer answer;
    char *failure;
    int64_t delivered; /* a watch's version */
    instant ends_at;
};

struct stub_channels {
    struct kube_channels base;
    struct stub_exec shown;
    struct list_node node;
    const struct kube_channels_callbacks *callbacks;
    void *context;
    struct timer timer;
    enum stub_state state;
    char *output, *status, *failure;
};

static char *requote(char *text)
{
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    return text;
}

__attribute__((format(printf, 1, 0))) static cJSON *parse(const char *format, va_list arguments)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_vprintf(&text, format, arguments);
    cJSON *json = json_parse(slice_of(requote(text.data)));
    assert(json);
    return json;
}

static const char *metadata(const cJSON *object, const char *name)
{
    return json_string(json_at(object, "metadata", name), "");
}

static void wake_watches(struct stub_api *api)
{
    list_for_each(transfer, &api->transfers, struct stub_transfer, node) {
        if (transfer->state == STUB_WATCHING)
            timer_start(&transfer->timer, 0);
    }
}

/* Takes `object`. NULL removes. */
static void change(struct stub_api *api, const char *plural, const char *key, cJSON *object)
{
    cJSON *objects = json_member(api->objects, plural);
    cJSON *before = cJSON_DetachItemFromObjectCaseSensitive(objects, key);
    struct number_text version = log_number(++api->version);
    cJSON *entry = json_append_object(api->changes);
    json_set_string(entry, "plural", plural);
    json_set_integer(entry, "version", api->version);
    if (before) {
        json_set_string(json_member(before, "metadata"), "resourceVersion", version.text);
        json_set(entry, "before", before);
    }
    if (object) {
        AUTO_FREE char *uid = before ? text_copy(metadata(before, "uid")) : text_format("uid-%s", version.text);
        if (!*metadata(object, "uid"))
            json_set_string(json_member(object, "metadata"), "uid", uid);
        json_set_string(json_member(object, "metadata"), "resourceVersion", version.text);
        json_set(entry, "after", cJSON_Duplicate(object, true));
        json_set(objects, key, object);
    }
    wake_watches(api);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the patch
static void merge(cJSON *object, const cJSON *patch)
{
    json_for_each(member, patch) {
        if (!cJSON_IsObject(member) || !cJSON_IsObject(json_at(object, member->string)))
            cJSON_DeleteItemFromObjectCaseSensitive(object, member->string);
        if (cJSON_IsObject(member))
            merge(json_member(object, member->string), member);
        else if (!cJSON_IsNull(member))
            json_set(object, member->string, cJSON_Duplicate(member, true));
    }
}

static cJSON *patched(const cJSON *object, const cJSON *patch)
{
    assert(object);
    cJSON *copy = cJSON_Duplicate(object, true);
    merge(copy, patch);
    return copy;
}

void stub_api_put(struct stub_api *api, const struct object_type *type, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    cJSON *object = parse(format, arguments);
    va_end(arguments);
    change(api, type->plural, object_key(metadata(object, "namespace"), metadata(object, "name")).text, object);
}

void stub_api_patch(struct stub_api *api, const struct object_type *type, const char *key, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_JSON cJSON *patch = parse(format, arguments);
    va_end(arguments);
    change(api, type->plural, key, patched(stub_api_object(api, type, key), patch));
}

void stub_api_remove(struct stub_api *api, const struct object_type *type, const char *key)
{
    assert(stub_api_object(api, type, key));
    change(api, type->plural, key, NULL);
}

const cJSON *stub_api_object(const struct stub_api *api, const struct object_type *type, const char *key)
{
    return json_at(api->objects, type->plural, key);
}

void stub_api_pause_watches(struct stub_api *api, bool paused)
{
    api->paused = paused;
    wake_watches(api);
}

void stub_api_compact(struct stub_api *api)
{
    cJSON_Delete(api->changes);
    api->changes = cJSON_CreateArray();
    api->compacted = api->version;
}

/* A parameter of the query, decoded, or NULL. The caller frees it. */
static char *parameter(const struct stub_transfer *transfer, const char *name)
{
    for (const char *at = strchr(transfer->request.target, '?'); at; at = strchr(at + 1, '&')) {
        if (!text_has_prefix(at + 1, name) || at[1 + strlen(name)] != '=')
            continue;
        const char *value = at + 2 + strlen(name);
        struct buffer decoded = {0};
        percent_decode(&decoded, (struct slice){value, strcspn(value, "&")});
        return buffer_take(&decoded);
    }
    return NULL;
}

static int64_t number_parameter(const struct stub_transfer *transfer, const char *name)
{
    AUTO_FREE char *text = parameter(transfer, name);
    int64_t number = 0;
    if (text)
        text_to_integer(text, &number);
    return number;
}

/* Knows the selectors `label`, `label=value` and `metadata.name=name`. */
static bool selects(const struct stub_transfer *transfer, const cJSON *object)
{
    AUTO_FREE char *labels = parameter(transfer, "labelSelector");
    AUTO_FREE char *fields = parameter(transfer, "fieldSelector");
    if (!object || (transfer->namespace && !text_equal(transfer->namespace, metadata(object, "namespace"))) ||
        (fields && !text_equal(fields + strlen("metadata.name="), metadata(object, "name"))))
        return false;
    char *rest = labels;
    for (char *wanted; (wanted = strsep(&rest, ","));) {
        const char *label = strsep(&wanted, "=");
        const char *value = json_string(json_at(object, "metadata", "labels", label), NULL);
        if (!value || (wanted && !text_equal(value, wanted)))
            return false;
    }
    return true;
}

static void append_json(struct buffer *out, const char *before, const cJSON *json, const char *after)
{
    AUTO_FREE char *text = json_print(json);
    buffer_printf(out, "%s%s%s", before, text, after);
}

static void set_answered(struct stub_transfer *transfer, int status)
{
    transfer->state = STUB_ANSWERED;
    transfer->status = status;
    timer_start(&transfer->timer, 0);
}

/* Always on one page. */
static void answer_list(struct stub_transfer *transfer)
{
    const char *separator = "";
    buffer_printf(&transfer->answer, "{\"metadata\":{\"resourceVersion\":\"%s\"},\"items\":[",
                  log_number(transfer->api->version).text);
    json_for_each(object, json_at(transfer->api->objects, transfer->plural)) {
        if (selects(transfer, object)) {
            append_json(&transfer->answer, separator, object, "");
            separator = ",";
        }
    }
    buffer_append_text(&transfer->answer, "]}");
    set_answered(transfer, 200);
}

static void append_event(struct stub_transfer *transfer, const cJSON *before, const cJSON *after)
{
    bool was = selects(transfer, before);
    bool is = selects(transfer, after);
    if (!was && !is)
        return;
    buffer_printf(&transfer->answer, "{\"type\":\"%s\"", !is ? "DELETED" : was ? "MODIFIED" : "ADDED");
    append_json(&transfer->answer, ",\"object\":", is ? after : before, "}\n");
}

static void begin_watch(struct stub_transfer *transfer)
{
    const struct stub_api *api = transfer->api;
    set_answered(transfer, 200);
    transfer->state = STUB_WATCHING;
    transfer->ends_at = clock_monotonic(api->process) + number_parameter(transfer, "timeoutSeconds") * SECOND;
    transfer->delivered = number_parameter(transfer, "resourceVersion");
    if (transfer->delivered)
        return;
    json_for_each(object, json_at(api->objects, transfer->plural))
        append_event(transfer, NULL, object);
    transfer->delivered = api->version;
}

static void catch_up(struct stub_transfer *transfer)
{
    const struct stub_api *api = transfer->api;
    if (clock_monotonic(api->process) >= transfer->ends_at)
        transfer->state = STUB_ANSWERED;
    if (api->paused)
        return;
    if (transfer->delivered < api->compacted) {
        buffer_append_text(&transfer->answer,
                           "{\"type\":\"ERROR\",\"object\":{\"code\":410,\"message\":\"too old resource version\"}}\n");
        transfer->state = STUB_ANSWERED;
        return;
    }
    json_for_each(entry, api->changes) {
        if (json_integer(json_at(entry, "version"), 0) > transfer->delivered &&
            text_equal(json_string(json_at(entry, "plural"), ""), transfer->plural))
            append_event(transfer, json_at(entry, "before"), json_at(entry, "after"));
    }
    transfer->delivered = api->version;
}

static void receive_request(struct stub_transfer *transfer)
{
    const struct kube_transfer_request *request = &transfer->request;
    transfer->state = STUB_HELD;
    if (!request->callbacks->may_send(request->context))
        stub_api_fail(&transfer->shown, "the request was withdrawn");
    else if (text_equal(request->target, "/version"))
        stub_api_answer(&transfer->shown, 200, "{}");
    else if (strstr(request->target, "watch=true"))
        begin_watch(transfer);
    else if (text_equal(request->method, "GET") && !transfer->name)
        answer_list(transfer);
}

/* Makes one callback a turn, and as its last act, because the callback may close the transfer. */
static void step_transfer(struct timer *timer)
{
    struct stub_transfer *transfer = container_of(timer, struct stub_transfer, timer);
    const struct kube_transfer_request *request = &transfer->request;
    if (transfer->state == STUB_UNSENT) {
        receive_request(transfer);
        return;
    }
    if (transfer->state == STUB_WATCHING)
        catch_up(transfer);
    if (transfer->status && !transfer->head_told) {
        transfer->head_told = true;
        timer_start(timer, 0);
        request->callbacks->head(request->context, transfer->status, 0);
    } else if (request->streamed && transfer->status / 100 == 2 && transfer->answer.length) {
        AUTO_BUFFER struct buffer bytes = transfer->answer;
        transfer->answer = (struct buffer){0};
        timer_start(timer, 0);
        request->callbacks->data(request->context, buffer_slice(&bytes));
    } else if (transfer->state == STUB_WATCHING) {
        timer_start(timer, transfer->ends_at - clock_monotonic(transfer->api->process));
    } else {
        transfer->state = STUB_ENDED;
        request->callbacks->end(request->context,
                                &(struct kube_transfer_end){transfer->failure, buffer_slice(&transfer->answer)});
    }
}

static void parse_target(struct stub_transfer *transfer)
{
    const char *target = transfer->request.target;
    AUTO_FREE char *path = text_from_slice((struct slice){target, strcspn(target, "?")});
    char *rest = path;
    for (int skipped = text_has_prefix(target, "/apis/") ? 4 : 3; skipped; skipped--)
        strsep(&rest, "/");
    if (rest && text_has_prefix(rest, "namespaces/")) {
        strsep(&rest, "/");
        transfer->namespace = text_copy(strsep(&rest, "/"));
    }
    transfer->plural = text_copy(strsep(&rest, "/"));
    transfer->name = text_copy(strsep(&rest, "/"));
}

static struct kube_transfer *start(struct kube_transport *transport, const struct kube_transfer_request *request)
{
    struct stub_api *api = container_of(transport, struct stub_api, transport);
    struct stub_transfer *transfer = memory_new(struct stub_transfer);
    *transfer = (struct stub_transfer){
        .base = {transport},
        .shown = {request->method, request->target, request->body ? json_parse(slice_of(request->body)) : NULL},
        .api = api,
        .request = *request};
    parse_target(transfer);
    list_append(&api->transfers, &transfer->node);
    timer_init(&transfer->timer, api->process, step_transfer);
    timer_start(&transfer->timer, 0);
    return &transfer->base;
}

static void close_transfer(struct kube_transfer *base)
{
    struct stub_transfer *transfer = container_of(base, struct stub_transfer, base);
    list_remove(&transfer->node);
    timer_stop(&transfer->timer);
    cJSON_Delete((cJSON *)transfer->shown.body);
    buffer_free(&transfer->answer);
    free(transfer->failure);
    free(transfer->plural);
    free(transfer->namespace);
    free(transfer->name);
    free(transfer);
}

static void reconnect(UNUSED struct kube_transport *transport, UNUSED enum kube_lane lane)
{
}

static bool matches(const struct stub_transfer *transfer, const char *method, const char *part)
{
    return transfer->state == STUB_HELD && (!method || text_equal(method, transfer->shown.method)) &&
           (!part || strstr(transfer->shown.target, part));
}

struct stub_request *stub_api_request(const struct stub_api *api, const char *method, const char *part)
{
    list_for_each(transfer, &api->transfers, struct stub_transfer, node) {
        if (matches(transfer, method, part))
            return &transfer->shown;
    }
    return NULL;
}

size_t stub_api_request_count(const struct stub_api *api, const char *method, const char *part)
{
    size_t count = 0;
    list_for_each(transfer, &api->transfers, struct stub_transfer, node)
        count += matches(transfer, method, part);
    return count;
}

static struct stub_transfer *transfer_of(struct stub_request *request)
{
    assert(request);
    return container_of(request, struct stub_transfer, shown);
}

void stub_api_answer(struct stub_request *request, int status, const char *body)
{
    struct stub_transfer *transfer = transfer_of(request);
    AUTO_FREE char *text = requote(text_copy(body));
    buffer_append_text(&transfer->answer, text);
    set_answered(transfer, status);
}

void stub_api_fail(struct stub_request *request, const char *cause)
{
    struct stub_transfer *transfer = transfer_of(request);
    transfer->failure = text_copy(cause);
    set_answered(transfer, 0);
}

void stub_api_commit(struct stub_request *request)
{
    struct stub_transfer *transfer = transfer_of(request);
    struct stub_api *api = transfer->api;
    bool creates = text_equal(request->method, "POST");
    bool deletes = text_equal(request->method, "DELETE");
    AUTO_FREE char *name = text_copy(transfer->name ? transfer->name : metadata(request->body, "name"));
    if (!*name) {
        free(name);
        name = text_format("%s%s", metadata(request->body, "generateName"), log_number(api->version).text);
    }
    struct object_key key = object_key(transfer->namespace ? transfer->namespace : "", name);
    const cJSON *current = json_at(api->objects, transfer->plural, key.text);
    if (!current && !creates) {
        stub_api_answer(request, 404, "{'message': 'not found'}");
        return;
    }
    if (creates || text_equal(request->method, "PUT")) {
        cJSON *object = cJSON_Duplicate(request->body, true);
        json_set_string(json_member(object, "metadata"), "name", name);
        change(api, transfer->plural, key.text, object);
    } else if (text_equal(request->method, "PATCH")) {
        change(api, transfer->plural, key.text, patched(current, request->body));
    }
    append_json(&transfer->answer, "", json_at(api->objects, transfer->plural, key.text), "");
    if (deletes)
        change(api, transfer->plural, key.text, NULL);
    set_answered(transfer, creates ? 201 : 200);
}

static void deliver(struct stub_channels *channels, enum kube_channel channel, char **text)
{
    AUTO_FREE char *bytes = *text;
    *text = NULL;
    timer_start(&channels->timer, 0);
    channels->callbacks->data(channels->context, channel, slice_of(bytes), true);
}

static void step_channels(struct timer *timer)
{
    struct stub_channels *channels = container_of(timer, struct stub_channels, timer);
    const struct kube_channels_callbacks *callbacks = channels->callbacks;
    if (channels->state == STUB_UNSENT && callbacks->may_send(channels->context))
        channels->state = STUB_HELD;
    else if (channels->output)
        deliver(channels, KUBE_CHANNEL_STDOUT, &channels->output);
    else if (channels->status)
        deliver(channels, KUBE_CHANNEL_STATUS, &channels->status);
    else
        callbacks->end(channels->context, &(struct kube_channels_end){channels->failure ? channels->failure : "closed",
                                                                      channels->state != STUB_UNSENT});
}

static struct kube_channels *open_channels(struct kube_exec_transport *transport,
                                           const struct kube_channels_request *request)
{
    struct stub_api *api = container_of(transport, struct stub_api, exec_transport);
    struct buffer command = {0};
    for (const char *const *word = request->command; *word; word++)
        buffer_printf(&command, "%s%s", word == request->command ? "" : " ", *word);
    struct stub_channels *channels = memory_new(struct stub_channels);
    *channels =
        (struct stub_channels){.base = {transport},
                               .shown = {text_copy(request->pod), text_copy(request->container), buffer_take(&command)},
                               .callbacks = request->callbacks,
                               .context = request->context};
    list_append(&api->execs, &channels->node);
    timer_init(&channels->timer, api->process, step_channels);
    timer_start(&channels->timer, 0);
    return &channels->base;
}

static void write_stdin(struct kube_channels *base, struct slice bytes)
{
    buffer_append(&container_of(base, struct stub_channels, base)->shown.input, bytes.data, bytes.length);
}

static void close_stdin(UNUSED struct kube_channels *base)
{
}

static void close_channels(struct kube_channels *base)
{
    struct stub_channels *channels = container_of(base, struct stub_channels, base);
    list_remove(&channels->node);
    timer_stop(&channels->timer);
    free((char *)channels->shown.pod);
    free((char *)channels->shown.container);
    free((char *)channels->shown.command);
    buffer_free(&channels->shown.input);
    free(channels->output);
    free(channels->status);
    free(channels->failure);
    free(channels);
}

struct stub_exec *stub_api_exec(const struct stub_api *api, const char *pod)
{
    list_for_each(channels, &api->execs, struct stub_channels, node) {
        if (channels->state == STUB_HELD && (!pod || text_equal(pod, channels->shown.pod)))
            return &channels->shown;
    }
    return NULL;
}

static struct stub_channels *end_exec(struct stub_exec *exec)
{
    assert(exec);
    struct stub_channels *channels = container_of(exec, struct stub_channels, shown);
    channels->state = STUB_ANSWERED;
    timer_start(&channels->timer, 0);
    return channels;
}

void stub_api_exec_exit(struct stub_exec *exec, const char *output, int exit_code)
{
    struct stub_channels *channels = end_exec(exec);
    channels->output = text_copy(output);
    channels->status =
        requote(exit_code ? text_format("{'details': {'causes': [{'reason': 'ExitCode', 'message': '%d'}]}}", exit_code)
                          : text_copy("{'status': 'Success'}"));
}

void stub_api_exec_fail(struct stub_exec *exec, const char *cause)
{
    end_exec(exec)->failure = text_copy(cause);
}

struct stub_api *stub_api_new(struct process *process)
{
    struct stub_api *api = memory_new(struct stub_api);
    *api = (struct stub_api){
        .transport = {"stub", &api->exec_transport, start, close_transfer, reconnect},
        .exec_transport = {open_channels, write_stdin, close_stdin, close_channels},
        .process = process,
        .objects = cJSON_CreateObject(),
        .changes = cJSON_CreateArray(),
        .version = 1,
    };
    api->client = kube_client_new(process, &api->transport);
    return api;
}

void stub_api_free(struct stub_api *api)
{
    kube_client_free(api->client);
    assert(!api->transfers.length && !api->execs.length);
    cJSON_Delete(api->objects);
    cJSON_Delete(api->changes);
    free(api);
}

struct kube_client *stub_api_client(const struct stub_api *api)
{
    return api->client;
}
