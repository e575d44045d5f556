#include "gateway/routing/endpoints.h"

#include "base/random.h"
#include "base/text.h"
#include "gateway/routing/crash_watch.h"
#include "gateway/routing/pod_check.h"

/* An app that is still starting is found within the longest rest. */
#define SHORTEST_REST 5
#define LONGEST_REST 50
#define LISTENS_AFTER_CONSTRUCT (5 * SECOND)
/* Chance picks the request that tries a suspect. Otherwise a bad request that comes at intervals could be it each time.
 */
#define TRIAL_ODDS 4

struct endpoints {
    const struct pool_context *context;
    struct endpoints_listener listener;
    struct map by_uid;
    struct list troubled; /* those that are leaving or are suspects */
    struct list suspects;
    struct heap available; /* in a pool without keys: the least loaded first, and suspects last */
    struct pool_health health;
    uint64_t last_serial;
};

struct endpoint {
    struct endpoint_state state;
    struct endpoints *endpoints;
    struct map_node node;
    struct list_node in_troubled, in_suspects;
    struct heap_node in_available;
    uint64_t last_request;
    int long_lived;

    unsigned refusals; /* connections in a row that could not be made */
    struct timer rest;
    uint64_t trial; /* the request that tries it after a rest, or 0 */
    struct pod_check *check;
    bool outdated; /* the API server's Pod is no longer the one in the cache */

    /* About the present run of its app. */
    bool listened;
    struct crash_watch *crash_watch; /* or NULL */
    struct health health;
    struct timer passed_over; /* a suspect gets no trial while this runs */
    char id[];
};

static const struct pool_context *context_of(const struct endpoint *endpoint)
{
    return endpoint->endpoints->context;
}

static bool has_keys(const struct endpoint *endpoint)
{
    return context_of(endpoint)->pool->keys.present;
}

static void report_soon(const struct endpoint *endpoint)
{
    reporter_note(context_of(endpoint)->routing->reporter, REPORT_SOON);
}

static void disconnect(const struct endpoint *endpoint)
{
    struct instance_link *link = context_of(endpoint)->routing->link;
    link->disconnect(link, endpoint->id);
}

static void close_idle(const struct endpoint *endpoint)
{
    struct instance_link *link = context_of(endpoint)->routing->link;
    link->close_idle(link, endpoint->id);
}

const struct endpoint_state *endpoint_state(const struct endpoint *endpoint)
{
    return &endpoint->state;
}

bool endpoint_exists(const struct endpoint *endpoint)
{
    return endpoint->state.pod->ip && !endpoint->state.pod->stopped && !endpoint->outdated;
}

bool endpoint_is_reachable(const struct endpoint *endpoint)
{
    return endpoint_exists(endpoint) && !endpoint->trial && !timer_active(&endpoint->rest) &&
           !crash_watch_in_doubt(endpoint->crash_watch);
}

bool endpoint_has_room(const struct endpoint *endpoint)
{
    int limit = context_of(endpoint)->pool->gateway.max_concurrency;
    return endpoint_is_reachable(endpoint) && (!limit || endpoint->state.load < limit);
}

bool endpoint_admits(const struct endpoint *endpoint, uint64_t request)
{
    return endpoint_exists(endpoint) && (!endpoint->refusals || endpoint->trial == request) &&
           !crash_watch_in_doubt(endpoint->crash_watch);
}

bool endpoint_admits_elsewhere(const struct endpoint *endpoint)
{
    return endpoint_exists(endpoint) && !crash_watch_in_doubt(endpoint->crash_watch);
}

bool endpoint_end_trial(struct endpoint *endpoint, uint64_t request)
{
    if (endpoint->trial != request)
        return false;
    endpoint->trial = 0;
    return true;
}

bool endpoint_is_failing(const struct endpoint *endpoint)
{
    return endpoint->health.failing;
}

/* Equally loaded instances take turns. */
static bool less_loaded(const struct heap_node *a, const struct heap_node *b)
{
    const struct endpoint *first = container_of(a, struct endpoint, in_available);
    const struct endpoint *second = container_of(b, struct endpoint, in_available);
    if (first->in_suspects.list != second->in_suspects.list)
        return !first->in_suspects.list;
    return first->state.load != second->state.load ? first->state.load < second->state.load
                                                   : first->last_request < second->last_request;
}

static void rank(struct endpoint *endpoint)
{
    if (!has_keys(endpoint) && endpoint_is_reachable(endpoint) && pod_takes_requests(endpoint->state.pod))
        heap_put(&endpoint->endpoints->available, &endpoint->in_available);
    else
        heap_remove(&endpoint->endpoints->available, &endpoint->in_available);
}

static void set_member(struct list *list, struct list_node *node, bool member)
{
    if (!member)
        list_remove(node);
    else if (!node->list)
        list_append(list, node);
}

/* After any change to its health, or to whether it is leaving. */
static void follow_health(struct endpoint *endpoint, bool was_failing)
{
    bool suspect = health_is_suspect(&endpoint->health);
    set_member(&endpoint->endpoints->suspects, &endpoint->in_suspects, suspect);
    set_member(&endpoint->endpoints->troubled, &endpoint->in_troubled, suspect || endpoint->state.leaving);
    if (!suspect)
        timer_stop(&endpoint->passed_over);
    if (endpoint->health.failing != was_failing)
        report_soon(endpoint);
    if (endpoint->health.failing && !was_failing)
        log_warn(context_of(endpoint)->process, "an instance fails where others succeed", "pod",
                 endpoint->state.pod->object.key);
    rank(endpoint);
}

/* What is known about its app no longer holds. */
static void forget_app(struct endpoint *endpoint)
{
    bool was_failing = endpoint->health.failing;
    crash_watch_free(endpoint->crash_watch);
    endpoint->crash_watch = NULL;
    endpoint->listened = false;
    endpoint->health = (struct health){0};
    follow_health(endpoint, was_failing);
    disconnect(endpoint);
}

static void announce_recovery(struct endpoint *endpoint)
{
    const struct endpoints_listener *listener = &endpoint->endpoints->listener;
    rank(endpoint);
    listener->recovered(listener->context, endpoint);
}

static void on_rested(struct timer *timer)
{
    announce_recovery(container_of(timer, struct endpoint, rest));
}

static void on_trial_due(struct timer *timer)
{
    announce_recovery(container_of(timer, struct endpoint, passed_over));
}

struct endpoints *endpoints_new(const struct pool_context *context, struct endpoints_listener listener)
{
    struct endpoints *endpoints = memory_new(struct endpoints);
    *endpoints = (struct endpoints){context, listener, .available.before = less_loaded};
    map_init(&endpoints->by_uid, &context->process->hash_seed);
    return endpoints;
}

void endpoints_free(struct endpoints *endpoints)
{
    map_for_each(endpoint, &endpoints->by_uid, struct endpoint, node) {
        endpoint_remove(endpoint);
        endpoint_free(endpoint);
    }
    free(endpoints);
}

struct endpoint *endpoints_find(const struct endpoints *endpoints, const char *pod_uid)
{
    return map_get(&endpoints->by_uid, pod_uid, struct endpoint, node);
}

struct endpoint *endpoints_next(const struct endpoints *endpoints, const struct endpoint *endpoint)
{
    return map_entry(map_next(&endpoints->by_uid, endpoint ? &endpoint->node : NULL), struct endpoint, node);
}

struct endpoint *endpoints_next_troubled(const struct endpoints *endpoints, const struct endpoint *endpoint)
{
    return list_entry(endpoint ? endpoint->in_troubled.next : endpoints->troubled.first, struct endpoint, in_troubled);
}

size_t endpoints_count(const struct endpoints *endpoints)
{
    return endpoints->by_uid.count;
}

static struct endpoint *endpoint_new(struct endpoints *endpoints, const struct pod *pod)
{
    const char *pool_key = endpoints->context->pool->object.key;
    struct endpoint *endpoint = memory_zeroed(sizeof *endpoint + strlen(pool_key) + strlen(pod->object.uid) + 2);
    char *uid = stpcpy(stpcpy(endpoint->id, pool_key), " ");
    stpcpy(uid, pod->object.uid);
    endpoint->state = (struct endpoint_state){.id = endpoint->id, .uid = uid, .serial = ++endpoints->last_serial};
    endpoint->endpoints = endpoints;
    timer_init(&endpoint->rest, endpoints->context->process, on_rested);
    timer_init(&endpoint->passed_over, endpoints->context->process, on_trial_due);
    map_insert(&endpoints->by_uid, &endpoint->node, uid);
    return endpoint;
}

struct endpoint *endpoints_put(struct endpoints *endpoints, const struct pod *pod, bool *concerns_keys)
{
    const struct pool *pool = endpoints->context->pool;
    struct endpoint *endpoint = endpoints_find(endpoints, pod->object.uid);
    if (!endpoint)
        endpoint = endpoint_new(endpoints, pod);
    struct endpoint_state *state = &endpoint->state;
    const struct pod *before = state->pod;
    bool moved = !before || pod_has_moved(before, pod, pool);
    bool port_changed = state->port != pod_port(pod, pool);
    /* A key goes by the containers that it was constructed in, which need not be the app as the Pool has it now. */
    *concerns_keys = moved || pod_is_leaving(pod) != state->leaving || pod->restarts != before->restarts;
    state->pod = object_retain(pod);
    object_release(before);
    state->port = pod_port(pod, pool);
    state->http2 = pod_speaks_http2(pod, pool);
    state->leaving = pod_is_leaving(pod);
    endpoint->outdated &= !moved;
    if (moved || port_changed)
        forget_app(endpoint);
    else if (state->leaving)
        close_idle(endpoint);
    follow_health(endpoint, endpoint->health.failing);
    return endpoint;
}

void endpoint_remove(struct endpoint *endpoint)
{
    map_remove(&endpoint->endpoints->by_uid, &endpoint->node);
    endpoint->outdated = true;
    forget_app(endpoint);
}

void endpoint_free(struct endpoint *endpoint)
{
    list_remove(&endpoint->in_troubled);
    timer_stop(&endpoint->rest);
    pod_check_free(endpoint->check);
    object_release(endpoint->state.pod);
    free(endpoint);
}

static void pass_over(struct endpoint *endpoint)
{
    timer_start(&endpoint->passed_over, health_rest(&endpoint->health));
}

static struct endpoint *least_loaded(const struct endpoints *endpoints)
{
    return heap_first(&endpoints->available, struct endpoint, in_available);
}

static struct endpoint *second_least_loaded(struct endpoints *endpoints, struct endpoint *first)
{
    heap_remove(&endpoints->available, &first->in_available);
    struct endpoint *second = least_loaded(endpoints);
    heap_put(&endpoints->available, &first->in_available);
    return second;
}

static struct endpoint *take_trial(const struct endpoints *endpoints, bool needed)
{
    list_for_each(suspect, &endpoints->suspects, struct endpoint, in_suspects) {
        if (timer_active(&suspect->passed_over) || !suspect->in_available.position || !endpoint_has_room(suspect))
            continue;
        if (!needed && random_number(endpoints->context->process) % TRIAL_ODDS)
            return NULL;
        pass_over(suspect);
        return suspect;
    }
    return NULL;
}

struct endpoint *endpoints_choose(struct endpoints *endpoints, bool passive, uint64_t avoid)
{
    struct endpoint *best = least_loaded(endpoints);
    if (!best)
        return NULL;
    struct endpoint *other = avoid == best->state.serial ? second_least_loaded(endpoints, best) : NULL;
    if (passive)
        return other ? other : best;
    if (endpoints->suspects.length && !best->in_suspects.list && !avoid)
        other = take_trial(endpoints, !endpoint_has_room(best));
    return other && endpoint_has_room(other) ? other : endpoint_has_room(best) ? best : NULL;
}

bool endpoint_has_alternative(const struct endpoint *endpoint)
{
    return endpoint->endpoints->available.count > (endpoint->in_available.position ? 1U : 0U);
}

const char *endpoint_describe_wait(const struct endpoint *endpoint)
{
    if (crash_watch_in_doubt(endpoint->crash_watch))
        return "the instance stopped accepting connections, and its app may have restarted";
    if (endpoint->refusals)
        return "the instance does not accept connections on the pool's port";
    return endpoint_is_reachable(endpoint) ? "the instance is at maxConcurrency" : NULL;
}

const char *endpoints_describe_wait(const struct endpoints *endpoints)
{
    if (endpoints->available.count)
        return endpoints->suspects.length ? "every instance is at maxConcurrency or fails its connections"
                                          : "every instance is at maxConcurrency";
    map_for_each(endpoint, &endpoints->by_uid, struct endpoint, node) {
        if (endpoint->refusals && pod_takes_requests(endpoint->state.pod))
            return endpoint_describe_wait(endpoint);
    }
    return NULL;
}

void endpoint_enter(struct endpoint *endpoint, uint64_t request, bool passive)
{
    if (endpoint->refusals)
        endpoint->trial = request;
    endpoint->last_request = request;
    if (!passive && ++endpoint->state.load == 1 && endpoint->state.leaving)
        report_soon(endpoint);
    rank(endpoint);
}

void endpoint_leave(struct endpoint *endpoint, uint64_t request, bool passive)
{
    if (endpoint->trial == request)
        endpoint->trial = 0;
    if (!passive && --endpoint->state.load == 0 && endpoint->state.leaving)
        report_soon(endpoint);
    rank(endpoint);
}

void endpoint_add_long_lived(struct endpoint *endpoint, int change)
{
    endpoint->long_lived += change;
}

bool endpoint_note_connected(struct endpoint *endpoint)
{
    endpoint->listened = true;
    if (!endpoint->refusals)
        return false;
    endpoint->refusals = 0;
    endpoint->trial = 0;
    timer_stop(&endpoint->rest);
    rank(endpoint);
    return true;
}

void endpoint_note_answer(struct endpoint *endpoint, const struct fingerprint *request)
{
    bool was_failing = endpoint->health.failing;
    health_note_answer(&endpoint->health, &endpoint->endpoints->health, request);
    if (!endpoint->in_suspects.list)
        return;
    follow_health(endpoint, was_failing);
    timer_start(&endpoint->passed_over, 0);
}

void endpoint_note_failure(struct endpoint *endpoint, const char *key, const struct fingerprint *request)
{
    bool was_failing = endpoint->health.failing;
    health_note_failure(&endpoint->health, &endpoint->endpoints->health,
                        (struct health_failure){key, request, endpoint->long_lived > 0},
                        clock_cached(context_of(endpoint)->process));
    if (health_is_suspect(&endpoint->health) && !has_keys(endpoint))
        pass_over(endpoint);
    follow_health(endpoint, was_failing);
}

/* Since its container started. */
static bool has_listened(const struct endpoint *endpoint)
{
    return endpoint->listened ||
           (endpoint->state.pod->ready && context_of(endpoint)->pool->probe.port == endpoint->state.port);
}

/* Without a readiness probe a pod is ready before its app listens, and replacing it would only start that over. */
static bool may_be_starting(const struct endpoint *endpoint)
{
    const struct pool_context *context = context_of(endpoint);
    return !has_listened(endpoint) && clock_wall(context->process) - endpoint->state.pod->readiness_changed_at <
                                          context->pool->rollout.progress_deadline;
}

static void on_crash_news(void *context, enum crash_news news)
{
    struct endpoint *endpoint = context;
    const struct endpoints_listener *listener = &endpoint->endpoints->listener;
    if (news == CRASH_RULED_OUT)
        announce_recovery(endpoint);
    else if (!may_be_starting(endpoint))
        listener->still_refuses(listener->context, endpoint);
}

static struct crash_watch *crash_watch_of(struct endpoint *endpoint)
{
    if (!endpoint->crash_watch)
        endpoint->crash_watch = crash_watch_new(context_of(endpoint)->routing, endpoint->state.pod->ip,
                                                endpoint->state.port, on_crash_news, endpoint);
    return endpoint->crash_watch;
}

void endpoint_note_drop(struct endpoint *endpoint)
{
    if (has_keys(endpoint) && endpoint->listened && endpoint_exists(endpoint))
        crash_watch_note_drop(crash_watch_of(endpoint));
}

/* For a gateway that has not used the instance: an app that constructed a key some time ago was listening by now. */
static bool has_constructed_long_ago(const struct endpoint *endpoint, instant constructed_at)
{
    const struct pool_context *context = context_of(endpoint);
    return !endpoint->refusals && context->pool->keys.construct.kind != HANDLER_NONE &&
           clock_wall(context->process) - constructed_at > LISTENS_AFTER_CONSTRUCT;
}

bool endpoint_note_refusal(struct endpoint *endpoint, const char *key, instant constructed_at)
{
    if (key && endpoint_exists(endpoint) &&
        (has_listened(endpoint) || has_constructed_long_ago(endpoint, constructed_at)))
        crash_watch_note_refusal(crash_watch_of(endpoint));
    return !may_be_starting(endpoint);
}

/* The address may be another pod's by now, so it is not even probed. */
static void on_pod_moved(void *owner)
{
    struct endpoint *endpoint = owner;
    endpoint->outdated = true;
    forget_app(endpoint);
}

void endpoint_rest(struct endpoint *endpoint)
{
    if (timer_active(&endpoint->rest))
        return;
    const struct pool_context *context = context_of(endpoint);
    timer_start(&endpoint->rest, random_backoff(context->process, ++endpoint->refusals, SHORTEST_REST, LONGEST_REST));
    disconnect(endpoint);
    rank(endpoint);
    if (endpoint->refusals > 1)
        return;
    if (!endpoint->check)
        endpoint->check = pod_check_new(context, endpoint->state.pod, on_pod_moved, endpoint);
    pod_check_ask(endpoint->check);
}
