#include "gateway/reporter.h"

#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "gateway/tenant.h"

#include <ctype.h>
#include <inttypes.h>
#include <unistd.h>

#define WRITES_PER_SECOND 4
#define ROUTINE_GAP (SECOND / (WRITES_PER_SECOND - 1) + 1)
#define PATIENCE (5 * SECOND)

struct reporter {
    struct router *router;
    char *name;
    struct timer timer;
    struct kube_call *call;
    instant written_at[WRITES_PER_SECOND]; /* monotonic, the latest first */
    instant due;                           /* of the next write, leaving aside the heartbeat and the rate */
    unsigned failures;
    bool running, registered;
};

static char *choose_name(const struct process *process)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    const char *pod = getenv("POD_NAME");
    char *name = text_format("%.200s-%08" PRIx64,
                             pod && *pod ? pod
                             : *host     ? host
                                         : "gateway",
                             random_number(process) >> 32);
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
                           random_backoff(reporter->router->process, reporter->failures, ROUTINE_GAP, 2 * SECOND));
    timer_start(&reporter->timer, due - clock_monotonic(reporter->router->process));
}

void reporter_note(struct reporter *reporter, enum report_urgency urgency)
{
    instant now = clock_cached(reporter->router->process);
    instant due = urgency == REPORT_AT_ONCE ? now
                  : urgency == REPORT_SOON  ? MAX(now, reporter->written_at[0] + ROUTINE_GAP)
                                            : now + SECOND;
    if (due >= reporter->due)
        return;
    reporter->due = due;
    schedule(reporter);
}

static struct report_pool describe_site(const struct site *site)
{
    struct report_pool pool = {
        .namespace = site->meter.namespace,
        .name = site->meter.pool,
        .since = site->since,
        .totals = site->totals,
        .in_flight = site->in_flight,
        .held = site->held,
    };
    if (!site->pool->keys.present || !site->pool->scaling.max_instance_load || !site->in_flight)
        return pool;
    pool.instances = memory_new_array(struct report_instance, site->backends.length);
    list_for_each(backend, &site->backends, struct backend, in_site) {
        if (backend->load)
            pool.instances[pool.instance_count++] = (struct report_instance){backend->uid, backend->load};
    }
    return pool;
}

/* A pool leaves the report once its last totals have stood there for a heartbeat. */
static void age_listing(struct site *site, instant now, bool delivered)
{
    if (site->unreported || site->in_flight || site->held || !delivered) {
        site->changed_at = now;
    } else if (now - site->changed_at >= REPORT_HEARTBEAT) {
        site->since = 0;
        site->totals = (struct request_totals){0};
    }
    site->unreported = false;
}

/* The arrays belong to the caller, and the UIDs in them to the backends. */
static void list_leaving(const struct router *router, struct report_spec *spec)
{
    size_t draining_count = 0, tenant_count = 0;
    list_for_each(backend, &router->leaving, struct backend, in_leaving)
        tenant_count += backend->tenants.length;
    spec->draining = memory_new_array(char *, router->leaving.length + 1);
    spec->bindings = memory_new_array(struct report_binding, tenant_count + 1);
    spec->lists_bindings = true;
    list_for_each(backend, &router->leaving, struct backend, in_leaving) {
        if (backend->load && backend->pod->ledger.state == INSTANCE_DRAINING)
            spec->draining[draining_count++] = backend->uid;
        list_for_each(tenant, &backend->tenants, struct tenant, in_place) {
            if (tenant->open)
                spec->bindings[spec->binding_count++] = (struct report_binding){backend->uid, tenant->epoch};
        }
    }
}

/* The same goes for this array. */
static char **list_failing(const struct router *router)
{
    size_t suspect_count = 0, count = 0;
    map_for_each(site, &router->sites, struct site, node)
        suspect_count += site->suspects.length;
    char **failing = memory_new_array(char *, suspect_count + 1);
    map_for_each(site, &router->sites, struct site, node) {
        list_for_each(backend, &site->suspects, struct backend, in_suspects) {
            if (backend->health.failing)
                failing[count++] = backend->uid;
        }
    }
    return failing;
}

/* `delivered` tells whether the last write went through. */
static cJSON *describe(struct router *router, instant now, bool delivered)
{
    AUTO_FREE struct report_pool *pools = memory_new_array(struct report_pool, router->sites.count + 1);
    AUTO_FREE char *namespace = text_copy(router->options.namespace);
    AUTO_FREE char *pod_version = text_copy(informer_version(router->options.pods));
    AUTO_FREE char **failing = list_failing(router);
    struct report_spec spec = {namespace, pod_version, clock_wall(router->process), .pools = pools, .failing = failing};
    list_leaving(router, &spec);
    map_for_each(site, &router->sites, struct site, node) {
        age_listing(site, now, delivered);
        if (site->since)
            pools[spec.pool_count++] = describe_site(site);
    }
    cJSON *json = report_spec_json(&spec);
    for (size_t i = 0; i < spec.pool_count; i++)
        free(pools[i].instances);
    free(spec.draining);
    free(spec.bindings);
    return json;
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
            log_warn(reporter->router->process, "cannot write the GatewayReport; retrying", "namespace",
                     reporter->router->options.system_namespace, "error", response->message);
        reporter->due = 0;
    }
    schedule(reporter);
}

static void set_owner(cJSON *body)
{
    const char *name = getenv("POD_NAME");
    const char *uid = getenv("POD_UID");
    if (name && *name && uid && *uid)
        object_set_owner(body, &(struct object){.type = &pod_type, .name = name, .uid = uid});
}

static void send_call(struct reporter *reporter, enum kube_verb verb, const cJSON *body, kube_callback *callback)
{
    const struct gateway_options *options = &reporter->router->options;
    const struct kube_request request = {
        .verb = verb,
        .type = &report_type,
        .namespace = options->system_namespace,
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
        create ? object_new_json(&report_type, reporter->router->options.system_namespace, reporter->name)
               : cJSON_CreateObject();
    if (create)
        set_owner(body);
    memmove(reporter->written_at + 1, reporter->written_at, sizeof reporter->written_at - sizeof(instant));
    reporter->written_at[0] = clock_monotonic(reporter->router->process);
    reporter->due = NEVER;
    json_set(body, "spec", describe(reporter->router, reporter->written_at[0], !create && !reporter->failures));
    send_call(reporter, create ? KUBE_CREATE : KUBE_MERGE_PATCH, body, on_written);
}

struct reporter *reporter_new(struct router *router)
{
    struct reporter *reporter = memory_new(struct reporter);
    reporter->router = router;
    reporter->name = choose_name(router->process);
    timer_init(&reporter->timer, router->process, on_due);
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
        log_warn(reporter->router->process, "cannot delete the GatewayReport", "error", response->message);
}

void reporter_withdraw(struct reporter *reporter)
{
    /* A create that is in flight may yet commit. */
    reporter->registered |= reporter->call != NULL;
    stop(reporter);
    if (reporter->registered)
        send_call(reporter, KUBE_DELETE, NULL, on_withdrawn);
}
