/* Adds each report's figures to the fleet, and takes them away again when the report changes or falls silent. */
#include "controller/fleet/gateway_reports.h"

#include "base/text.h"
#include "controller/runtime/write.h"

/* Measured on the local clock, from when the report last changed. */
#define SILENT_AFTER (3 * REPORT_HEARTBEAT)

struct gateway_reports {
    struct fleet_parts fleet;
    struct process *process;
    struct map heard; /* by namespace/name */
    struct informer_subscription subscription;
    struct reconciler *reconciler;
};

struct heard_report {
    struct map_node node;
    const struct report *report;
    instant heard_at;
    bool silent;
};

static struct pool_state *pool_of(const struct gateway_reports *reports, const struct report_pool *entry)
{
    return pool_table_named(reports->fleet.pools, object_key(entry->namespace, entry->name).text);
}

/* Searches from `hint` on, because a gateway lists its pools in much the same order each time. */
static const struct report_pool *find_entry(const struct report *report, const char *namespace, const char *name,
                                            size_t hint)
{
    for (size_t i = 0; i < report->spec.pool_count; i++) {
        const struct report_pool *entry = &report->spec.pools[(hint + i) % report->spec.pool_count];
        if (text_equal(entry->name, name) && text_equal(entry->namespace, namespace))
            return entry;
    }
    return NULL;
}

/* Until when the requests that a silent gateway last reported for a pool are waited out. */
static instant waited_out_at(const struct heard_report *heard, const struct report_pool *entry, const struct pool *pool)
{
    return entry && entry->in_flight && pool ? heard->heard_at + SILENT_AFTER + pool->scaling.drain_timeout : 0;
}

/* An epoch of 0 stands for any binding. */
static bool lists(const struct report_spec *spec, const char *pod_uid, int64_t epoch)
{
    if (epoch && spec->lists_bindings) {
        for (size_t i = 0; i < spec->binding_count; i++) {
            if (spec->bindings[i].epoch == epoch && text_equal(spec->bindings[i].uid, pod_uid))
                return true;
        }
        return false;
    }
    for (char **uid = spec->draining; *uid; uid++) {
        if (text_equal(*uid, pod_uid))
            return true;
    }
    return false;
}

static bool has_let_go(const struct gateway_reports *reports, const struct heard_report *heard,
                       const struct instance *instance, int64_t epoch)
{
    const struct report_spec *spec = &heard->report->spec;
    const struct pool *pool = instance_pool(instance);
    if (spec->namespace && !text_equal(spec->namespace, pool->object.namespace))
        return true;
    if (version_compare(spec->pod_version, instance_leaving_version(instance)) >= 0 &&
        !lists(spec, instance_uid(instance), epoch))
        return true;
    const struct report_pool *entry = find_entry(heard->report, pool->object.namespace, pool->object.name, 0);
    return heard->silent && clock_monotonic(reports->process) >= waited_out_at(heard, entry, pool);
}

static bool all_let_go(const struct gateway_reports *reports, const struct instance *instance, int64_t epoch)
{
    if (!instance_leaving_version(instance))
        return false;
    map_for_each(heard, &reports->heard, struct heard_report, node) {
        if (!has_let_go(reports, heard, instance, epoch))
            return false;
    }
    return true;
}

bool gateway_reports_let_go(const struct gateway_reports *reports, const struct instance *instance)
{
    return all_let_go(reports, instance, 0);
}

bool gateway_reports_use(const struct gateway_reports *reports, const struct binding *binding)
{
    const struct instance *instance = binding_instance(binding);
    const struct pool *pool = instance_pool(instance);
    return pool && pool_uses_gateways(pool) &&
           !(instance_knows_gateways(instance) && all_let_go(reports, instance, binding_status(binding).claim.epoch));
}

static void count_load(const struct gateway_reports *reports, const struct report *report, int sign)
{
    const struct report_spec *spec = &report->spec;
    for (const struct report_pool *entry = spec->pools; entry < spec->pools + spec->pool_count; entry++) {
        struct pool_state *state = pool_of(reports, entry);
        if (state)
            pool_state_add_traffic(state, sign * entry->in_flight, sign * entry->held);
        for (size_t i = 0; i < entry->instance_count; i++) {
            struct instance *instance = instance_table_get(reports->fleet.instances, entry->instances[i].uid);
            if (instance)
                instance_add_requests(instance, sign * entry->instances[i].in_flight);
        }
    }
}

void gateway_reports_add_pool(const struct gateway_reports *reports, struct pool_state *state)
{
    map_for_each(heard, &reports->heard, struct heard_report, node) {
        const struct report_spec *spec = &heard->report->spec;
        for (size_t i = 0; !heard->silent && i < spec->pool_count; i++) {
            if (pool_of(reports, &spec->pools[i]) == state)
                pool_state_add_traffic(state, spec->pools[i].in_flight, spec->pools[i].held);
        }
    }
}

static void count_finished(const struct gateway_reports *reports, const struct report *before,
                           const struct report *after)
{
    for (size_t i = 0; i < after->spec.pool_count; i++) {
        const struct report_pool *entry = &after->spec.pools[i];
        const struct report_pool *earlier = find_entry(before, entry->namespace, entry->name, i);
        struct request_totals base =
            earlier && earlier->since == entry->since ? earlier->totals : (struct request_totals){0};
        struct pool_state *state = pool_of(reports, entry);
        if (state && entry->totals.finished > base.finished)
            pool_state_add_requests(state, request_totals_since(entry->totals, base));
    }
}

static void wake_drains(const struct gateway_reports *reports)
{
    const struct fleet_parts *fleet = &reports->fleet;
    for (struct instance *instance = NULL; (instance = instance_table_next_draining(fleet->instances, instance));) {
        instance_mark_dirty(instance);
        for (struct binding *binding = binding_table_first_on(fleet->bindings, instance); binding;
             binding = binding_next_on_instance(binding)) {
            if (!gateway_reports_use(reports, binding))
                binding_note_drained(binding);
        }
    }
}

static void note_failing(const struct gateway_reports *reports, const struct report *report)
{
    for (char **uid = report->spec.failing; *uid; uid++) {
        struct instance *instance = instance_table_get(reports->fleet.instances, *uid);
        if (instance)
            outliers_note_unreachable(reports->fleet.outliers, instance);
    }
}

static struct heard_report *find_heard(const struct gateway_reports *reports, const char *key)
{
    return map_get(&reports->heard, key, struct heard_report, node);
}

static void heard_free(struct gateway_reports *reports, struct heard_report *heard)
{
    map_remove(&reports->heard, &heard->node);
    object_release(heard->report);
    free(heard);
}

static void hear(struct gateway_reports *reports, const struct report *report)
{
    struct heard_report *heard = memory_new(struct heard_report);
    *heard = (struct heard_report){.report = object_retain(report), .heard_at = clock_monotonic(reports->process)};
    map_insert(&reports->heard, &heard->node, report->object.key);
    count_load(reports, report, +1);
    reconciler_after(reports->reconciler, report->object.key, "silent", SILENT_AFTER);
}

static void on_report(void *context, const void *before, const void *after)
{
    struct gateway_reports *reports = context;
    const struct report *report = after ? after : before;
    struct heard_report *heard = find_heard(reports, report->object.key);
    if (heard && !heard->silent)
        count_load(reports, heard->report, -1);
    if (heard)
        heard_free(reports, heard);
    /* A gateway's first report is empty. One that it had to create again has totals of an unknown age. */
    if (before && after)
        count_finished(reports, before, after);
    if (after) {
        hear(reports, after);
        note_failing(reports, after);
    } else {
        reconciler_forget(reports->reconciler, report->object.key);
    }
    wake_drains(reports);
    notifier_flush(reports->fleet.notifier);
}

static bool is_overdue(const struct gateway_reports *reports, const struct heard_report *heard)
{
    return heard && clock_monotonic(reports->process) >= heard->heard_at + SILENT_AFTER;
}

static void on_reports_fresh(void *context, const char *key)
{
    struct gateway_reports *reports = context;
    struct heard_report *heard = find_heard(reports, key);
    if (!is_overdue(reports, heard))
        return;
    log_warn(reports->process, "a gateway has gone silent", "report", key);
    heard->silent = true;
    count_load(reports, heard->report, -1);
    wake_drains(reports);
}

static void remove_when_waited_out(const struct gateway_reports *reports, const struct heard_report *heard,
                                   struct work *work)
{
    const struct runtime *runtime = reports->fleet.runtime;
    const struct report_spec *spec = &heard->report->spec;
    instant until = 0;
    for (size_t i = 0; i < spec->pool_count; i++) {
        instant at = waited_out_at(heard, &spec->pools[i], pool_state_pool(pool_of(reports, &spec->pools[i])));
        until = MAX(until, at);
    }
    duration left = until - clock_monotonic(reports->process);
    if (left <= 0) {
        write_and_finish(runtime, (struct write){WRITE_DELETE, runtime->caches.reports, heard->report}, work);
        return;
    }
    work_after(work, "silent", left);
    work_done(work);
}

static void reconcile(void *context, const char *key, struct work *work)
{
    struct gateway_reports *reports = context;
    const struct heard_report *heard = find_heard(reports, key);
    if (!is_overdue(reports, heard) || heard->report->object.deleting)
        work_done(work);
    else if (heard->silent)
        remove_when_waited_out(reports, heard, work);
    else /* It may be the watch that is silent, and not the gateway. */
        work_again_when_fresh(work, reports->fleet.runtime->caches.reports, on_reports_fresh);
}

struct gateway_reports *gateway_reports_start(struct fleet_parts fleet)
{
    const struct runtime *runtime = fleet.runtime;
    struct gateway_reports *reports = memory_new(struct gateway_reports);
    *reports = (struct gateway_reports){fleet, runtime->process};
    map_init(&reports->heard, &runtime->process->hash_seed);
    reports->reconciler = reconciler_new(runtime, "gatewayreport", reconcile, reports);
    informer_for_each(report, runtime->caches.reports, struct report)
        hear(reports, report);
    informer_subscribe(runtime->caches.reports, &reports->subscription, on_report, reports);
    return reports;
}

void gateway_reports_stop(struct gateway_reports *reports)
{
    informer_unsubscribe(&reports->subscription);
    map_for_each(heard, &reports->heard, struct heard_report, node)
        heard_free(reports, heard);
    reconciler_free(reports->reconciler);
    free(reports);
}
