#include "gateway/routing/reporter.h"

#include "api/pod.h"
#include "api/report.h"
#include "base/process.h"
#include "base/random.h"
#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>

#define WRITES_PER_SECOND 4
#define ROUTINE_GAP (SECOND / (WRITES_PER_SECOND - 1) + 1)
#define PATIENCE (5 * SECOND)

struct reporter {
    struct reporter_options options;
    struct process *process;
    char *name;
    struct timer timer;
    struct kube_call *call;
    instant written_at[WRITES_PER_SECOND]; /* monotonic, the latest first */
    instant due;                           /* of the next write, leaving aside the heartbeat and the rate */
    unsigned failures;
    bool running, registered;
};

static char *choose_name(const struct reporter *reporter)
{
    const struct reporter_options *options = &reporter->options;
    const char *base = options->pod_name ? options->pod_name : *options->host_name ? options->host_name : "gateway";
    char *name = text_format("%.200s-%08" PRIx64, base, random_number(reporter->process) >> 32);
    for (char *at = name; *at; at++)
        *at = (char)(isalnum((unsigned char)*at) ? tolower(*at) : at == name ? 'x' : '-');
    return name;
}

static void schedule(struct reporter *reporter)
{
    if (!reporter->running || reporter->call)
        return;
    instant due = MIN(reporter->due, reporter->written_at[0] + REPORT_HEARTBEAT);
    due = MAX(due, reporter->written_at[WRITES_PER_SECOND - 1] + SECOND);
    if (reporter->failures)
        due = MAX(due, reporter->written_at[0] +
                           random_backoff(reporter->process, reporter->failures, ROUTINE_GAP, 2 * SECOND));
    timer_start(&reporter->timer, due - clock_monotonic(reporter->process));
}

void reporter_note(struct reporter *reporter, enum report_urgency urgency)
{
    instant now = clock_cached(reporter->process);
    instant due = urgency == REPORT_AT_ONCE ? now
                  : urgency == REPORT_SOON  ? MAX(now, reporter->written_at[0] + ROUTINE_GAP)
                                            : now + SECOND;
    if (due >= reporter->due)
        return;
    reporter->due = due;
    schedule(reporter);
}

static void on_written(void *context, const struct kube_response *response)
{
    struct reporter *reporter = context;
    reporter->call = NULL;
    enum kube_outcome outcome = response->outcome;
    if (outcome == KUBE_OK) {
        reporter->registered = true;
        reporter->failures = 0;
    } else if (outcome == (reporter->registered ? KUBE_NOT_FOUND : KUBE_ALREADY_EXISTS)) {
        reporter->registered = !reporter->registered;
        reporter->due = 0;
    } else {
        if (!reporter->failures++)
            log_warn(reporter->process, "cannot write the GatewayReport; retrying", "namespace",
                     reporter->options.namespace, "error", response->message);
        reporter->due = 0;
    }
    schedule(reporter);
}

static void set_owner(cJSON *body, const struct reporter_options *options)
{
    if (options->pod_name && options->pod_uid)
        object_set_owner(body, &(struct object){.type = &pod_type, .name = options->pod_name, .uid = options->pod_uid});
}

static void send_call(struct reporter *reporter, enum kube_verb verb, const cJSON *body, kube_callback *callback)
{
    const struct reporter_options *options = &reporter->options;
    const struct kube_request request = {
        .verb = verb,
        .type = &report_type,
        .namespace = options->namespace,
        .name = verb == KUBE_CREATE ? NULL : reporter->name,
        .body = body,
        .metadata_only = verb != KUBE_DELETE,
        .urgent = true,
        .patience = PATIENCE,
    };
    reporter->call = kube_send(options->client, &request, callback, reporter);
}

static void on_due(struct timer *timer)
{
    struct reporter *reporter = container_of(timer, struct reporter, timer);
    bool create = !reporter->registered;
    AUTO_JSON cJSON *body =
        create ? object_new_json(&report_type, reporter->options.namespace, reporter->name) : cJSON_CreateObject();
    if (create)
        set_owner(body, &reporter->options);
    memmove(reporter->written_at + 1, reporter->written_at, sizeof reporter->written_at - sizeof(instant));
    reporter->written_at[0] = clock_monotonic(reporter->process);
    reporter->due = NEVER;
    json_set(body, "spec", reporter->options.describe(reporter->options.context, !create && !reporter->failures));
    send_call(reporter, create ? KUBE_CREATE : KUBE_MERGE_PATCH, body, on_written);
}

struct reporter *reporter_new(const struct reporter_options *options)
{
    struct reporter *reporter = memory_new(struct reporter);
    reporter->options = *options;
    reporter->process = kube_client_process(options->client);
    reporter->name = choose_name(reporter);
    timer_init(&reporter->timer, reporter->process, on_due);
    return reporter;
}

static void stop(struct reporter *reporter)
{
    reporter->running = false;
    timer_stop(&reporter->timer);
    kube_call_cancel(reporter->call);
    reporter->call = NULL;
}

void reporter_free(struct reporter *reporter)
{
    stop(reporter);
    free(reporter->name);
    free(reporter);
}

void reporter_start(struct reporter *reporter)
{
    if (reporter->running)
        return;
    reporter->running = true;
    schedule(reporter);
}

bool reporter_registered(const struct reporter *reporter)
{
    return reporter->registered;
}

static void on_withdrawn(void *context, const struct kube_response *response)
{
    struct reporter *reporter = context;
    reporter->call = NULL;
    reporter->registered = false;
    if (response->outcome != KUBE_OK && response->outcome != KUBE_NOT_FOUND)
        log_warn(reporter->process, "cannot delete the GatewayReport", "error", response->message);
}

void reporter_withdraw(struct reporter *reporter)
{
    /* A create that is in flight may yet commit. */
    reporter->registered |= reporter->call != NULL;
    stop(reporter);
    if (reporter->registered)
        send_call(reporter, KUBE_DELETE, NULL, on_withdrawn);
}
