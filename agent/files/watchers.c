#include "agent/files/watchers.h"

#include "agent/files/protocol.h"
#include "agent/files/watch.h"
#include "base/random.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

#define MAX_HELD_EVENTS_SIZE ((size_t)32 * 1024)

struct watchers {
    struct files_context *context;
    struct list all;
};

struct watcher {
    struct list_node node;
    struct files_context *context;
    struct user user;
    struct watch *watch;
    struct failure failure;
    struct buffer events;
    struct rpc_call *call; /* WatchDir, or CreateWatcher until the watch has started */
    bool polled, announced;
    char id[24];
    uv_poll_t poll;
    struct timer next_turn, abandonment;
};

static void on_closed(uv_handle_t *handle)
{
    free(container_of(handle, struct watcher, poll));
}

static void destroy(void *context)
{
    struct watcher *watcher = context;
    list_remove(&watcher->node);
    timer_stop(&watcher->next_turn);
    timer_stop(&watcher->abandonment);
    uv_close((uv_handle_t *)&watcher->poll, on_closed);
    watch_free(watcher->watch);
    buffer_free(&watcher->events);
    user_free(&watcher->user);
}

static void on_readable(uv_poll_t *handle, UNUSED int status, UNUSED int events)
{
    uv_poll_stop(handle);
    timer_start(&container_of(handle, struct watcher, poll)->next_turn, 0);
}

/* Reads events while there is room, and arranges for the next turn. */
static void collect(struct watcher *watcher)
{
    instant end = files_end_of_turn(watcher->context);
    enum watch_result result = watcher->failure.number ? WATCH_FAILED : WATCH_BUSY;
    user_enter(&watcher->user);
    while (result == WATCH_BUSY && watcher->events.length < MAX_HELD_EVENTS_SIZE) {
        result = watch_step(watcher->watch, &watcher->events, &watcher->failure);
        if (!files_turn_lasts(watcher->context, end))
            break;
    }
    user_leave(&watcher->user);
    if (result == WATCH_IDLE)
        uv_poll_start(&watcher->poll, UV_READABLE, on_readable);
    if (result != WATCH_FAILED && watcher->events.length < MAX_HELD_EVENTS_SIZE)
        timer_start(&watcher->next_turn, result == WATCH_IDLE ? WATCH_RECHECK : 0);
}

/* The events have been taken. */
static void make_room(struct watcher *watcher)
{
    if (watcher->events.length >= MAX_HELD_EVENTS_SIZE)
        timer_start(&watcher->next_turn, 0);
    buffer_free(&watcher->events);
}

static void announce(struct watcher *watcher)
{
    watcher->announced = true;
    if (!watcher->polled) {
        rpc_send_text(watcher->call, SLICE("{\"start\":{}}"));
        return;
    }
    AUTO_FREE char *answer = text_format("{\"watcherId\":\"%s\"}", watcher->id);
    rpc_answer_text(watcher->call, slice_of(answer), true);
    watcher->call = NULL;
    timer_start(&watcher->abandonment, WATCHERS_ABANDONED_AFTER);
}

static void send_events(struct watcher *watcher)
{
    for (struct slice lines = buffer_slice(&watcher->events); lines.length;) {
        struct slice line = slice_take(&lines, '\n');
        AUTO_FREE char *message = text_format("{\"filesystem\":%.*s}", (int)line.length, line.data);
        rpc_send_text(watcher->call, slice_of(message));
    }
    make_room(watcher);
}

static void take_turn(void *context)
{
    struct watcher *watcher = context;
    collect(watcher);
    if (!watcher->announced && watch_started(watcher->watch))
        announce(watcher);
    if (!watcher->call || !rpc_writable(watcher->call))
        return;
    send_events(watcher);
    if (watcher->failure.number) {
        protocol_fail_call(watcher->call, &watcher->failure);
        destroy(watcher);
    }
}

static void on_next_turn(struct timer *timer)
{
    take_turn(container_of(timer, struct watcher, next_turn));
}

static void on_abandoned(struct timer *timer)
{
    destroy(container_of(timer, struct watcher, abandonment));
}

/* A field has its name in JSON, and also the one in the .proto file. */
static const cJSON *field_of(const cJSON *request, const char *name, const char *original_name)
{
    return json_at(request, name) ? json_at(request, name) : json_at(request, original_name);
}

static struct watch *open_watch(struct watchers *watchers, const cJSON *request, const char *path,
                                struct failure *failure)
{
    const cJSON *recursive = json_at(request, "recursive");
    if (recursive && !cJSON_IsBool(recursive))
        failure_set(failure, EINVAL, "recursive must be true or false");
    else if (json_is_true(field_of(request, "includeEntry", "include_entry")))
        failure_set(failure, EPROTONOSUPPORT, "events cannot include entries");
    else if (watchers->all.length == WATCHERS_LIMIT)
        failure_set(failure, FAILURE_LIMIT, "a sandbox may have at most %d watches", WATCHERS_LIMIT);
    else
        return watch_new(path, json_is_true(recursive), &watchers->context->names, failure);
    return NULL;
}

static void start(struct watchers *watchers, struct rpc_call *call, const cJSON *request, bool polled)
{
    struct files_context *context = watchers->context;
    AUTO_USER struct user user = {0};
    AUTO_FREE char *path = protocol_begin(context, call, request, "path", false, &user);
    if (!path)
        return;
    struct failure failure;
    user_enter(&user);
    struct watch *watch = open_watch(watchers, request, path, &failure);
    user_leave(&user);
    if (!watch) {
        protocol_fail_call(call, &failure);
        return;
    }
    struct watcher *watcher = memory_new(struct watcher);
    *watcher = (struct watcher){.context = context, .user = user, .watch = watch, .call = call, .polled = polled};
    user = (struct user){0};
    if (uv_poll_init(loop_uv(context->loop), &watcher->poll, watch_descriptor(watch)) != 0)
        abort(); /* only for want of memory */
    snprintf(watcher->id, sizeof watcher->id, "w%016" PRIx64, random_number(context->process));
    timer_init(&watcher->next_turn, context->process, on_next_turn);
    timer_init(&watcher->abandonment, context->process, on_abandoned);
    list_append(&watchers->all, &watcher->node);
    rpc_set_owner(call, (struct rpc_owner){destroy, take_turn, watcher});
    take_turn(watcher);
}

static void on_watch(void *context, struct rpc_call *call, const cJSON *request)
{
    start(context, call, request, false);
}

static void on_create(void *context, struct rpc_call *call, const cJSON *request)
{
    start(context, call, request, true);
}

/* NULL if it has failed the call. */
static struct watcher *find(struct watchers *watchers, struct rpc_call *call, const cJSON *request)
{
    const char *id = json_string(field_of(request, "watcherId", "watcher_id"), "");
    list_for_each(watcher, &watchers->all, struct watcher, node) {
        if (!watcher->call && text_equal(watcher->id, id))
            return watcher;
    }
    rpc_fail(call, RPC_NOT_FOUND, "there is no watcher \"%.100s\"", id);
    return NULL;
}

static void on_get_events(void *context, struct rpc_call *call, const cJSON *request)
{
    struct watcher *watcher = find(context, call, request);
    if (!watcher)
        return;
    timer_start(&watcher->abandonment, WATCHERS_ABANDONED_AFTER);
    collect(watcher);
    if (watcher->failure.number && !watcher->events.length) {
        protocol_fail_call(call, &watcher->failure);
        return;
    }
    AUTO_BUFFER struct buffer answer = {0};
    buffer_append_text(&answer, "{\"events\":[");
    for (struct slice lines = buffer_slice(&watcher->events); lines.length;) {
        buffer_append_slice(&answer, slice_take(&lines, '\n'));
        buffer_append_text(&answer, lines.length ? "," : "");
    }
    buffer_append_text(&answer, "]}");
    make_room(watcher);
    rpc_answer_text(call, buffer_slice(&answer), true);
}

static void on_remove(void *context, struct rpc_call *call, const cJSON *request)
{
    struct watcher *watcher = find(context, call, request);
    if (!watcher)
        return;
    destroy(watcher);
    rpc_answer(call, NULL);
}

struct watchers *watchers_new(struct rpc_server *rpc, struct files_context *context)
{
    static const struct rpc_method methods[] = {
        {"/filesystem.Filesystem/WatchDir", RPC_SERVER_STREAM, on_watch, "{\"keepalive\":{}}"},
        {"/filesystem.Filesystem/CreateWatcher", RPC_UNARY, on_create},
        {"/filesystem.Filesystem/GetWatcherEvents", RPC_UNARY, on_get_events},
        {"/filesystem.Filesystem/RemoveWatcher", RPC_UNARY, on_remove},
    };
    struct watchers *watchers = memory_new(struct watchers);
    watchers->context = context;
    rpc_server_add(rpc, methods, ARRAY_LENGTH(methods), watchers);
    return watchers;
}

void watchers_free(struct watchers *watchers)
{
    list_for_each(watcher, &watchers->all, struct watcher, node)
        destroy(watcher);
    free(watchers);
}
