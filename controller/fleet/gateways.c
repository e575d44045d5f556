#include "controller/fleet/gateways.h"

#include "base/log.h"
#include "base/text.h"
#include "controller/fleet/internal.h"
#include "controller/runtime/write.h"

/* Measured on the local clock, from when the report last changed. */
#define SILENT_AFTER (3 * REPORT_HEARTBEAT)

struct gateways {
    struct fleet *fleet;
    struct map known; /* by namespace/name */
    struct informer_subscription reports;
    struct reconciler *reconciler;
};

struct gateway_state {
    struct map_node node;
    struct gateways *gateways;
    const struct report *report;
    instant heard_at;
    bool silent;
};

static struct group *group_of(const struct fleet *fleet, const struct report_pool *entry)
{
    return map_get(&fleet->groups_by_name, object_key(entry->namespace, entry->name).text, struct group, name_node);
}

static void count_entry(struct group *group, const struct report_pool *entry, int sign)
{
    group->traffic.in_flight += sign * entry->in_flight;
    group->traffic.held += sign * entry->held;
    if (entry->in_flight || entry->held)
        group_note_work(group);
    group_stir(group);
}

static void count_report(struct fleet *fleet, const struct report *report, int sign)
{
    const struct report_spec *spec = &report->spec;
    for (const struct report_pool *entry = spec->pools; entry < spec->pools + spec->pool_count; entry++) {
        struct group *group = group_of(fleet, entry);
        if (group)
            count_entry(group, entry, sign);
        for (size_t i = 0; i < entry->instance_count; i++) {
            struct instance *instance = fleet_instance(fleet, entry->instances[i].uid);
            if (instance) {
                instance->in_flight = MAX(instance->in_flight + sign * entry->instances[i].in_flight, 0);
                instance_refresh(instance);
            }
        }
    }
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

static void count_finished(struct fleet *fleet, const struct report *before, const struct report *after)
{
    for (size_t i = 0; i < after->spec.pool_count; i++) {
        const struct report_pool *entry = &after->spec.pools[i];
        const struct report_pool *earlier = find_entry(before, entry->namespace, entry->name, i);
        struct request_totals base =
            earlier && earlier->since == entry->since ? earlier->totals : (struct request_totals){0};
        struct group *group = group_of(fleet, entry);
        if (!group || entry->totals.finished <= base.finished)
            continue;
        struct request_totals *unread = &group->traffic.unread;
        unread->finished += entry->totals.finished - base.finished;
        unread->timed += MAX(entry->totals.timed - base.timed, 0);
        unread->duration_sum += MAX(entry->totals.duration_sum - base.duration_sum, 0);
        unread->duration_squares += MAX(entry->totals.duration_squares - base.duration_squares, 0);
        group_note_work(group);
    }
}

static void wake_drains(struct fleet *fleet)
{
    list_for_each(instance, &fleet->draining, struct instance, draining_node) {
        reconciler_enqueue(fleet->reconciler, instance->uid);
        list_for_each(binding, &instance->bindings, struct binding, instance_node) {
            if (!binding->ending_since && !binding_in_use(binding))
                fleet_notify(fleet, binding_changed, binding);
        }
    }
}

static void note_failing(struct fleet *fleet, const struct report *report)
{
    for (char **uid = report->spec.failing; *uid; uid++) {
        struct instance *instance = fleet_instance(fleet, *uid);
        if (instance)
            instance_note_unreachable(instance);
    }
}

static void state_free(struct gateway_state *state)
{
    map_remove(&state->gateways->known, &state->node);
    object_release(state->report);
    free(state);
}

static void forget(struct gateway_state *state)
{
    if (!state->silent)
        count_report(state->gateways->fleet, state->report, -1);
    state_free(state);
}

static void hear(struct gateways *gateways, const struct report *report)
{
    struct gateway_state *state = memory_new(struct gateway_state);
    *state = (struct gateway_state){.gateways = gateways,
                                    .report = object_retain(report),
                                    .heard_at = clock_monotonic(gateways->fleet->runtime->process)};
    map_insert(&gateways->known, &state->node, report->object.key);
    count_report(gateways->fleet, report, +1);
    reconciler_after(gateways->reconciler, report->object.key, "silent", SILENT_AFTER);
}

static void on_report(void *context, const void *before, const void *after)
{
    struct gateways *gateways = context;
    const struct report *report = after ? after : before;
    struct gateway_state *state = map_get(&gateways->known, report->object.key, struct gateway_state, node);
    if (state)
        forget(state);
    /* A first report is empty, and one that was made again brings totals of an unknown age. */
    if (before && after)
        count_finished(gateways->fleet, before, after);
    if (after) {
        hear(gateways, after);
        note_failing(gateways->fleet, after);
    } else {
        reconciler_forget(gateways->reconciler, report->object.key);
    }
    wake_drains(gateways->fleet);
}

/* Until when the requests that a silent gateway last reported for a pool are waited out. */
static instant waited_out_at(const struct gateway_state *state, const struct report_pool *entry,
                             const struct pool *pool)
{
    return entry && entry->in_flight && pool ? state->heard_at + SILENT_AFTER + pool->scaling.drain_timeout : 0;
}

static void on_silence_checked(void *context, const char *key)
{
    struct gateways *gateways = context;
    struct gateway_state *state = map_get(&gateways->known, key, struct gateway_state, node);
    if (!state || clock_monotonic(gateways->fleet->runtime->process) < state->heard_at + SILENT_AFTER)
        return;
    log_warn(state->gateways->fleet->runtime->process, "a gateway has gone silent", "report",
             state->report->object.key);
    state->silent = true;
    count_report(state->gateways->fleet, state->report, -1);
    wake_drains(state->gateways->fleet);
}

static void remove_when_waited_out(struct gateway_state *state, struct work *work)
{
    struct fleet *fleet = state->gateways->fleet;
    const struct report_spec *spec = &state->report->spec;
    instant until = 0;
    for (size_t i = 0; i < spec->pool_count; i++) {
        const struct group *group = group_of(fleet, &spec->pools[i]);
        instant at = waited_out_at(state, &spec->pools[i], group ? group->pool : NULL);
        until = MAX(until, at);
    }
    if (clock_monotonic(state->gateways->fleet->runtime->process) >= until) {
        write_and_finish(fleet->runtime, (struct write){WRITE_DELETE, fleet->runtime->caches.reports, state->report},
                         work);
        return;
    }
    reconciler_after(state->gateways->reconciler, work_key(work), "silent",
                     until - clock_monotonic(state->gateways->fleet->runtime->process));
    work_done(work);
}

static void reconcile(void *context, const char *key, struct work *work)
{
    struct gateways *gateways = context;
    struct gateway_state *state = map_get(&gateways->known, key, struct gateway_state, node);
    if (!state || state->report->object.deleting ||
        clock_monotonic(gateways->fleet->runtime->process) < state->heard_at + SILENT_AFTER) {
        work_done(work);
    } else if (state->silent) {
        remove_when_waited_out(state, work);
    } else {
        /* It may be the watch that is silent. */
        work_again_when_fresh(work, gateways->fleet->runtime->caches.reports, on_silence_checked);
    }
}

struct gateways *gateways_start(struct fleet *fleet)
{
    struct gateways *gateways = memory_new(struct gateways);
    gateways->fleet = fleet;
    map_init(&gateways->known, &fleet->runtime->process->hash_seed);
    gateways->reconciler = reconciler_new(fleet->runtime, "gatewayreport", reconcile, gateways);
    informer_for_each(report, fleet->runtime->caches.reports, struct report)
        hear(gateways, report);
    informer_subscribe(fleet->runtime->caches.reports, &gateways->reports, on_report, gateways);
    return gateways;
}

void gateways_free(struct gateways *gateways)
{
    informer_unsubscribe(&gateways->reports);
    map_for_each(state, &gateways->known, struct gateway_state, node)
        state_free(state);
    reconciler_free(gateways->reconciler);
    free(gateways);
}

void gateways_add_group(struct gateways *gateways, struct group *group)
{
    map_for_each(state, &gateways->known, struct gateway_state, node) {
        const struct report_spec *spec = &state->report->spec;
        for (size_t i = 0; !state->silent && i < spec->pool_count; i++) {
            if (text_equal(object_key(spec->pools[i].namespace, spec->pools[i].name).text, group->key))
                count_entry(group, &spec->pools[i], +1);
        }
    }
}

static bool lists(const struct report_spec *spec, const struct instance *instance, int64_t epoch)
{
    if (epoch && spec->lists_bindings) {
        for (size_t i = 0; i < spec->binding_count; i++) {
            if (spec->bindings[i].epoch == epoch && text_equal(spec->bindings[i].uid, instance->uid))
                return true;
        }
        return false;
    }
    for (char **uid = spec->draining; *uid; uid++) {
        if (text_equal(*uid, instance->uid))
            return true;
    }
    return false;
}

static bool has_let_go(const struct gateway_state *state, const struct instance *instance, int64_t epoch)
{
    const struct report_spec *spec = &state->report->spec;
    const struct pool *pool = instance->group->pool;
    if (spec->namespace && !text_equal(spec->namespace, pool->object.namespace))
        return true;
    if (version_compare(spec->pod_version, instance->leaving_version) >= 0 && !lists(spec, instance, epoch))
        return true;
    const struct report_pool *entry = find_entry(state->report, pool->object.namespace, pool->object.name, 0);
    return state->silent && clock_monotonic(instance->fleet->runtime->process) >= waited_out_at(state, entry, pool);
}

bool gateways_let_go(const struct gateways *gateways, const struct instance *instance, int64_t epoch)
{
    if (!instance->leaving_version)
        return false;
    map_for_each(state, &gateways->known, struct gateway_state, node) {
        if (!has_let_go(state, instance, epoch))
            return false;
    }
    return true;
}
