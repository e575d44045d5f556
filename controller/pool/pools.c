/* Observes one pool and plans. Then it drains instances, or creates pods, or reports, in that order. */
#include "controller/pool/pools.h"

#include "base/metrics.h"
#include "controller/pool/autoscaler.h"
#include "controller/pool/pod_creator.h"
#include "controller/pool/policies.h"
#include "controller/pool/pool_metrics.h"
#include "controller/pool/revisions.h"
#include "controller/pool/status_writer.h"
#include "controller/runtime/sandbox_setup.h"

/* Refilling and status writes would slow the writes that new keys wait for. So they wait for a lull, but not long. */
#define LULL 250
#define LONGEST_YIELD SECOND
/* A pool that never stops growing still reports this often. */
#define LONGEST_SILENCE (2 * SECOND)

struct pools {
    const struct runtime *runtime;
    struct fleet *fleet;
    struct reconciler *reconciler;
    struct pod_creator *creator;
    struct policies *network_policies, *budgets;
    struct revisions *revisions;
    struct map managed; /* by the Pool's UID, which they borrow from the fleet */
    struct informer_index *resources_by_pool;
    struct informer_subscription pool_events, resource_events;
    struct fleet_listener listener;
    struct metrics_collector collector;
};

/* What the reconciler remembers of one pool. Instants are monotonic. */
struct managed_pool {
    struct map_node node;
    struct pools *pools;
    struct pool_state *state;
    struct autoscaler *autoscaler;
    struct rollout *rollout;
    struct status_writer *status;
    int desired;
    bool falls_back;
    unsigned taken_seen;    /* the fleet's count when `claimed_at` was last set from it */
    instant claimed_at;     /* when a key last arrived or was bound, or a spare was taken */
    instant yielding_since; /* to keys that are being bound */
    instant growing_since;  /* without a look at the status */
};

/* One reconcile. */
struct pool_pass {
    struct managed_pool *managed;
    struct work *work;
    struct pool_view view;
    struct plan plan;
    const struct revision *fallback; /* the last good template, while that makes the pool's pods; else NULL */
    instant now;
};

static struct managed_pool *find_managed(const struct pools *pools, const struct pool_state *state)
{
    return state ? map_get(&pools->managed, pool_state_uid(state), struct managed_pool, node) : NULL;
}

static struct managed_pool *managed_for(struct pools *pools, struct pool_state *state)
{
    struct managed_pool *managed = find_managed(pools, state);
    if (managed)
        return managed;
    managed = memory_new(struct managed_pool);
    *managed = (struct managed_pool){.pools = pools,
                                     .state = state,
                                     .autoscaler = autoscaler_new(pools->runtime, state),
                                     .rollout = rollout_new(pools->runtime, state),
                                     .status = status_writer_new(pools->runtime, state)};
    map_insert(&pools->managed, &managed->node, pool_state_uid(state));
    return managed;
}

static void managed_free(struct managed_pool *managed)
{
    if (!managed)
        return;
    map_remove(&managed->pools->managed, &managed->node);
    autoscaler_free(managed->autoscaler);
    rollout_free(managed->rollout);
    status_writer_free(managed->status);
    free(managed);
}

static struct headcount headcount_of(const struct pool_state *state, enum revision_age age)
{
    return (struct headcount){pool_state_count(state, age, PHASE_STARTING), pool_state_count(state, age, PHASE_FREE),
                              pool_state_count(state, age, PHASE_BUSY)};
}

static struct pool_view view_of(const struct pool_state *state, instant now)
{
    const struct pool_figures *figures = pool_state_figures(state);
    const struct instance *doubted = pool_state_first_in(state, SET_DOUBTED);
    int waiting = figures->demand[DEMAND_KEYS] + figures->demand[DEMAND_TASKS];
    int waking = figures->demand[DEMAND_WAKES];
    bool working = waiting || waking || pool_state_total(state, PHASE_BUSY) || figures->demand[DEMAND_CYCLES] ||
                   figures->in_flight || figures->held;
    struct pool_view view = {
        .pool = pool_state_pool(state),
        .current = headcount_of(state, AGE_CURRENT),
        .old = headcount_of(state, AGE_OLD),
        .draining = pool_state_total(state, PHASE_DRAINING),
        .evacuating = pool_state_set_size(state, SET_EVACUATING),
        .room = figures->room,
        .closed_room = figures->closed_room,
        .waiting = waiting,
        .waking = waking,
        .closing = figures->closing,
        .cycles = figures->demand[DEMAND_CYCLES] > 0,
        .doubted = doubted != NULL,
        .doubted_is_free = doubted && instance_phase(doubted) == PHASE_FREE,
        .since_work = working ? 0 : now - figures->worked_at,
    };
    view.old.free += view.old.starting;
    instance_for_each_in(instance, state, SET_EVACUATING)
        (instance_age(instance) == AGE_OLD ? &view.old : &view.current)->free--;
    return view;
}

static void observe(struct pool_pass *pass)
{
    struct managed_pool *managed = pass->managed;
    const struct pools *pools = managed->pools;
    const struct pool_state *state = managed->state;
    rollout_follow(managed->rollout);
    pass->view = view_of(state, pass->now);
    rollout_observe(managed->rollout, &pass->view);
    if (rollout_falls_back(managed->rollout, pod_creator_refusal(pools->creator, state, AGE_CURRENT), pass->work))
        pass->fallback = pools_last_good_template(pools, state);
    pass->view.falling_back = managed->falls_back = pass->fallback != NULL;
    (pass->fallback ? &pass->view.old : &pass->view.current)->busy += pass->view.waking;
    autoscaler_observe(managed->autoscaler, &pass->view, pass->work);
}

static bool evacuate(const struct pool_pass *pass)
{
    for (int i = 0; i < pass->plan.evacuate; i++)
        instance_drain(pool_state_first_in(pass->managed->state, SET_EVACUATING));
    return pass->plan.evacuate > 0;
}

/* Those that are of least use go first. */
static bool make_room(const struct pool_pass *pass)
{
    struct pool_state *state = pass->managed->state;
    int left = pass->plan.make_room;
    left -= instances_drain_newest(state, AGE_OLD, PHASE_STARTING, left);
    left -= instances_drain_newest(state, AGE_OLD, PHASE_FREE, pass->view.proven ? left : 0);
    left -= instances_drain_newest(state, AGE_CURRENT, PHASE_STARTING, left);
    left -= instances_drain_newest(state, AGE_OLD, PHASE_FREE, left);
    instances_drain_newest(state, AGE_CURRENT, PHASE_FREE, left);
    return pass->plan.make_room > 0;
}

/* Whether pods of this age are wanted and may be made now. */
static bool creates_are_due(const struct pool_pass *pass, enum revision_age age, int count)
{
    const struct pools *pools = pass->managed->pools;
    const struct pool_state *state = pass->managed->state;
    const struct start_failures *starts = pool_state_start_failures(state, age);
    if (!count)
        pod_creator_clear_refusal(pools->creator, state, age);
    instant create_at = MAX(starts->count ? starts->retry_at : 0, pod_creator_retry_at(pools->creator, state, age));
    work_after(pass->work, age == AGE_OLD ? "backoff-old" : "backoff",
               count && pass->now < create_at ? create_at - pass->now : NEVER);
    return count && pass->now >= create_at && !pools->runtime->settled &&
           !sandbox_setup_obstacle(pools->runtime, pass->view.pool);
}

/* Returns whether it has taken the work over. */
static bool create_pods(const struct pool_pass *pass)
{
    struct managed_pool *managed = pass->managed;
    bool old = creates_are_due(pass, AGE_OLD, pass->plan.create_old);
    if (!creates_are_due(pass, AGE_CURRENT, pass->plan.create) && !old)
        return false;
    struct pod_order order = {
        .earlier = old ? pass->fallback : NULL,
        .count = old ? pass->plan.create_old : pass->plan.create,
        .noteworthy =
            !pool_state_instance_count(managed->state) || plan_load_instances(pass->view.pool, pass->view.load) > 1,
    };
    if (!managed->growing_since)
        managed->growing_since = pass->now;
    pod_creator_start(managed->pools->creator, managed->state, order, pass->work);
    return true;
}

static bool yields_to_claims(const struct pool_pass *pass)
{
    struct managed_pool *managed = pass->managed;
    if (!managed->yielding_since)
        managed->yielding_since = pass->now;
    instant until = MIN(managed->claimed_at + LULL, managed->yielding_since + LONGEST_YIELD);
    if (pass->now < until && !pass->view.waiting) {
        work_after(pass->work, "lull", until - pass->now);
        return true;
    }
    managed->yielding_since = 0;
    return false;
}

static void report(const struct pool_pass *pass)
{
    struct managed_pool *managed = pass->managed;
    const struct pools *pools = managed->pools;
    const struct cause *refusal = sandbox_setup_obstacle(pools->runtime, pass->view.pool);
    if (!refusal)
        refusal = pod_creator_refusal(pools->creator, managed->state, AGE_CURRENT);
    struct pool_findings findings = {
        .view = &pass->view,
        .plan = &pass->plan,
        .rollout = rollout_times(managed->rollout),
        .create_refusal = refusal ? refusal : pod_creator_refusal(pools->creator, managed->state, AGE_OLD),
        .node_access = fleet_node_access(pools->fleet),
        .has_budget = pass->view.pool->disruption.protect_busy && policies_cover(pools->budgets, pass->view.pool),
        .resources = (int)informer_index_count(pools->resources_by_pool, pool_state_key(managed->state)),
    };
    managed->growing_since = 0;
    status_writer_report(managed->status, &findings, pass->work);
}

static void act(const struct pool_pass *pass)
{
    struct managed_pool *managed = pass->managed;
    if (evacuate(pass) || make_room(pass) || rollout_step(managed->rollout, &pass->plan, pass->work) ||
        autoscaler_scale_down(managed->autoscaler, &pass->plan, pass->work)) {
        work_again(pass->work);
    } else if (managed->growing_since && pass->now >= managed->growing_since + LONGEST_SILENCE) {
        reconciler_enqueue(managed->pools->reconciler, work_key(pass->work));
        report(pass);
    } else if (yields_to_claims(pass)) {
        work_done(pass->work);
    } else if (!create_pods(pass)) {
        report(pass);
    }
}

static void reconcile(void *context, const char *key, struct work *work)
{
    struct pools *pools = context;
    const struct pool *pool = informer_get(pools->runtime->caches.pools, key);
    struct pool_state *state = fleet_pool(pools->fleet, key);
    if (!pool || pool->object.error || !state) {
        reconciler_forget(pools->reconciler, key);
        if (pool && pool->object.error)
            status_report_invalid(pools->runtime, pool, work);
        else
            work_done(work);
        return;
    }
    struct pool_pass pass = {managed_for(pools, state), work, .now = clock_monotonic(pools->runtime->process)};
    observe(&pass);
    pass.plan = plan_pool(&pass.view);
    pass.managed->desired = pass.plan.desired;
    act(&pass);
}

static void collect(struct metrics_collector *collector)
{
    const struct pools *pools = container_of(collector, struct pools, collector);
    struct process *process = pools->runtime->process;
    pool_metrics_reset(process);
    informer_for_each(pool, pools->runtime->caches.pools, struct pool) {
        const struct managed_pool *managed = find_managed(pools, fleet_pool(pools->fleet, pool->object.key));
        pool_metrics_set_ready(process, pool);
        if (!managed)
            continue;
        pool_metrics_set_size(process, managed->state, managed->desired, autoscaler_load(managed->autoscaler));
        pool_metrics_set_cost(process, managed->state);
    }
}

static void on_pool(void *context, const void *before, const void *after)
{
    const struct object *pool = after ? after : before;
    reconciler_enqueue(((struct pools *)context)->reconciler, pool->key);
}

/* The status counts resources. One that arrives or is bound also shows that a burst of keys is still going on. */
static void on_resource(void *context, const void *before, const void *after)
{
    struct pools *pools = context;
    const struct resource *old = before;
    const struct resource *resource = after;
    bool arriving =
        resource && (!old || (old->status.phase != RESOURCE_READY && resource->status.phase == RESOURCE_READY));
    if (old && resource && !arriving)
        return;
    struct pool_state *state = fleet_pool(pools->fleet, resource_pool_key(after ? after : before));
    if (!state)
        return;
    if (arriving)
        managed_for(pools, state)->claimed_at = clock_monotonic(pools->runtime->process);
    reconciler_enqueue(pools->reconciler, pool_state_key(state));
}

static void on_counts_changed(void *context, struct pool_state *state)
{
    struct pools *pools = context;
    struct managed_pool *managed = find_managed(pools, state);
    if (managed && managed->taken_seen != pool_state_figures(state)->taken) {
        managed->taken_seen = pool_state_figures(state)->taken;
        managed->claimed_at = clock_monotonic(pools->runtime->process);
    }
    reconciler_enqueue(pools->reconciler, pool_state_key(state));
}

static void on_pool_gone(void *context, struct pool_state *state)
{
    managed_free(find_managed(context, state));
}

struct pools *pools_start(const struct runtime *runtime, struct fleet *fleet)
{
    struct pools *pools = memory_new(struct pools);
    *pools = (struct pools){
        .runtime = runtime,
        .fleet = fleet,
        .resources_by_pool = informer_index(runtime->caches.resources, resource_pool_key),
        .listener = {.context = pools, .pool_counts_changed = on_counts_changed, .pool_gone = on_pool_gone},
    };
    map_init(&pools->managed, &runtime->process->hash_seed);
    /* This one first, so that a new Pool's policy is sent before its pods are. */
    pools->network_policies = network_policies_start(runtime);
    pools->reconciler = reconciler_new(runtime, "pool", reconcile, pools);
    pools->budgets = budgets_start(runtime, pools->reconciler);
    pools->revisions = revisions_start(runtime, fleet, pools->reconciler);
    pools->creator = pod_creator_new(runtime, fleet);
    fleet_listen(fleet, &pools->listener);
    informer_subscribe(runtime->caches.pools, &pools->pool_events, on_pool, pools);
    informer_subscribe(runtime->caches.resources, &pools->resource_events, on_resource, pools);
    metrics_add_collector(runtime->process, &pools->collector, collect);
    informer_for_each(pool, runtime->caches.pools, struct pool)
        on_pool(pools, NULL, pool);
    return pools;
}

const struct revision *pools_last_good_template(const struct pools *pools, const struct pool_state *state)
{
    const struct pool *pool = pool_state_pool(state);
    const struct revision *revision =
        pool_state_is_proven(state) ? NULL : revisions_find(pools->revisions, pool, pool_state_ready_revision(state));
    if (!revision || (!pool_has_volumes(pool) && !pool->sandbox.present))
        return revision;
    AUTO_JSON cJSON *template = json_parse(slice_of(revision->template));
    struct error error;
    bool fits = (!pool_has_volumes(pool) || template_takes_volume(template, pool->keys.volume.name, &error)) &&
                (!pool->sandbox.present || template_takes_agent(template, pool->sandbox.container, &error));
    return fits ? revision : NULL;
}

bool pools_fall_back(const struct pools *pools, const struct pool_state *state)
{
    const struct managed_pool *managed = find_managed(pools, state);
    return managed && managed->falls_back;
}

bool pools_creating(const struct pools *pools)
{
    return pod_creator_is_busy(pools->creator);
}

void pools_stop(struct pools *pools)
{
    metrics_remove_collector(&pools->collector);
    pool_metrics_reset(pools->runtime->process);
    informer_unsubscribe(&pools->pool_events);
    informer_unsubscribe(&pools->resource_events);
    fleet_unlisten(&pools->listener);
    map_for_each(managed, &pools->managed, struct managed_pool, node)
        managed_free(managed);
    pod_creator_free(pools->creator);
    revisions_free(pools->revisions);
    policies_free(pools->budgets);
    policies_free(pools->network_policies);
    reconciler_free(pools->reconciler);
    free(pools);
}
