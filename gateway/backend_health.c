/* What a backend makes of its connections' outcomes: it feeds its crash watch and its health, and acts on them. */
#include "base/log.h"
#include "gateway/reporter.h"
#include "gateway/tenant.h"

#define LISTENS_AFTER_CONSTRUCT (5 * SECOND)

static bool has_keys(const struct backend *backend)
{
    return backend->site->pool->keys.present;
}

/* Since its container started. */
static bool has_listened(const struct backend *backend)
{
    return backend->listened ||
           (backend->pod->ready && backend->site->pool->probe.port == address_port(&backend->address));
}

/* Without a readiness probe a pod is ready before its app listens, and replacing it would only start that over. */
static bool may_be_starting(const struct backend *backend)
{
    return !has_listened(backend) && clock_wall(backend->site->router->process) - backend->pod->readiness_changed_at <
                                         backend->site->pool->rollout.progress_deadline;
}

/* After any change to its health. */
static void follow_health(struct backend *backend, bool was_failing)
{
    struct site *site = backend->site;
    if (!health_is_suspect(&backend->health)) {
        list_remove(&backend->in_suspects);
        timer_stop(&backend->passed_over);
    } else if (!backend->in_suspects.list) {
        list_append(&site->suspects, &backend->in_suspects);
    }
    if (backend->health.failing != was_failing)
        reporter_note(site->router->reporter, REPORT_SOON);
    if (backend->health.failing && !was_failing)
        log_warn(site->router->process, "an instance fails where others succeed", "pod", backend->pod->object.key);
    backend_rank(backend);
}

static bool serves_streams(const struct backend *backend)
{
    list_for_each(tenant, &backend->tenants, struct tenant, in_place) {
        if (tenant->streams)
            return true;
    }
    list_for_each(ticket, &backend->tickets, struct ticket, in_holder) {
        if (ticket->stream)
            return true;
    }
    return false;
}

static void note_failure(struct backend *backend, const struct tenant *tenant, const struct fingerprint *request)
{
    struct health *health = &backend->health;
    bool was_failing = health->failing;
    instant now = clock_cached(backend->site->router->process);
    struct failure failure = {tenant ? tenant->key : NULL, request,
                              health_is_suspect(health) && serves_streams(backend)};
    health_note_failure(health, &backend->site->health, failure, now);
    if (health_is_suspect(health) && !has_keys(backend))
        backend_pass_over(backend);
    follow_health(backend, was_failing);
}

/* Keys that wait for the port to open fail with the one that tried it. */
static void note_waiting_keys(struct backend *backend)
{
    int count = 0;
    list_for_each(tenant, &backend->line, struct tenant, in_line) {
        if (count++ == HEALTH_SEVERAL)
            break;
        note_failure(backend, tenant, NULL);
    }
}

static void on_crash_news(struct crash_watch *watch, enum crash_news news)
{
    struct backend *backend = container_of(watch, struct backend, crash_watch);
    if (news == CRASH_RULED_OUT)
        backend_serve(backend);
    else if (!may_be_starting(backend))
        note_waiting_keys(backend);
}

static void on_trial_due(struct timer *timer)
{
    backend_serve(container_of(timer, struct backend, passed_over));
}

void backend_init_health(struct backend *backend)
{
    crash_watch_init(&backend->crash_watch, backend->site->router, &backend->address, on_crash_news);
    timer_init(&backend->passed_over, backend->site->router->process, on_trial_due);
}

void backend_reset_health(struct backend *backend)
{
    bool was_failing = backend->health.failing;
    crash_watch_reset(&backend->crash_watch);
    backend->listened = false;
    backend->health = (struct health){0};
    follow_health(backend, was_failing);
}

void backend_pass_over(struct backend *backend)
{
    timer_start(&backend->passed_over, health_rest(&backend->health));
}

void backend_note_answer(struct backend *backend, const struct ticket *ticket)
{
    bool was_failing = backend->health.failing;
    health_note_answer(&backend->health, &backend->site->health, &ticket->fingerprint);
    if (backend->in_suspects.list) {
        follow_health(backend, was_failing);
        timer_start(&backend->passed_over, 0);
    }
}

void backend_note_no_answer(struct backend *backend, const struct ticket *ticket)
{
    note_failure(backend, ticket->tenant, &ticket->fingerprint);
}

void backend_note_drop(struct backend *backend)
{
    if (has_keys(backend) && backend->listened && backend_exists(backend))
        crash_watch_note_drop(&backend->crash_watch);
}

/* For a gateway that has not used the instance: an app that constructed a key some time ago was listening by now. */
static bool has_constructed_long_ago(const struct backend *backend, const struct tenant *tenant)
{
    return !backend->failures && backend->site->pool->keys.construct.kind != HANDLER_NONE &&
           clock_wall(backend->site->router->process) - tenant->resource->status.ready.changed_at >
               LISTENS_AFTER_CONSTRUCT;
}

void backend_note_unreachable(struct backend *backend, const struct ticket *ticket, bool refused)
{
    if (refused && ticket->tenant && backend_exists(backend) &&
        (has_listened(backend) || has_constructed_long_ago(backend, ticket->tenant)))
        crash_watch_note_refusal(&backend->crash_watch);
    if (refused && may_be_starting(backend))
        return;
    note_failure(backend, ticket->tenant, NULL);
    note_waiting_keys(backend);
}
