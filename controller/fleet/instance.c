/* Works out each instance's phase, room and health from its Pod and from what the leader intends for it. */
#include "controller/fleet/instance.h"

#include "base/random.h"
#include "base/text.h"

#include <limits.h>

/* A pod that has been ready for this long has started well, whatever happens to it later. */
#define STARTED_AFTER (10 * SECOND)
/* Longer than the longest pause between a key's tries. */
#define DOUBT_LASTS (2 * MINUTE)

struct instance_table {
    char secret_id[REVISION_SIZE]; /* of the install's Secret for sandboxes, or "" until it has been read */
    struct process *process;
    struct notifier *notifier;
    struct pool_table *pools;
    const struct cordons *cordons;
    struct map by_uid;
    struct list draining, strays;
};

/* Instants are monotonic, unless they say otherwise. */
struct instance {
    struct map_node node;
    struct list_node draining_node, stray_node;
    struct notice notice;
    struct instance_table *table;
    struct pool_state *state;   /* NULL for a stray */
    struct pool_member *member; /* likewise */

    /* What has been seen. */
    const struct pod *pod;
    char *leaving_version;
    instant seen_at, ready_at, unready_since;
    instant deletion_seen_at; /* wall */
    int in_flight;
    struct cause *volume_trouble;
    bool missing, was_ready, knows_gateways, volume_is_fresh;

    /* What the leader intends. */
    instant probed, cordoned_since; /* as in the ledger */
    instant drain_decided_at;       /* wall */
    struct claim_counts claims;
    int task_slots, pins;
    int slots_sent; /* by the write in flight; INT_MAX without one */
    bool used, draining, discarding;

    /* What has failed. */
    struct track_record record;
    char *refusal;
    instant refused_at, refused_until;
    unsigned refusals;
    bool failing;

    /* What instance_refresh makes of all that. */
    enum revision_age age;
    enum instance_phase phase;
    bool app_stopped, resting, doubted;

    bool health_changed; /* since listeners were last told */
    bool removed;
    char uid[];
};

static instant now_of(const struct instance *instance)
{
    return clock_monotonic(instance->table->process);
}

const struct pod *instance_pod(const struct instance *instance)
{
    return instance->pod;
}

const char *instance_uid(const struct instance *instance)
{
    return instance->uid;
}

struct pool_state *instance_pool_state(const struct instance *instance)
{
    return instance->state;
}

const struct pool *instance_pool(const struct instance *instance)
{
    return pool_state_pool(instance->state);
}

const struct pool *instance_handler_pool(const struct instance *instance)
{
    return pool_state_pool(instance->state ? instance->state
                                           : pool_table_named(instance->table->pools, instance->pod->pool_key));
}

enum instance_phase instance_phase(const struct instance *instance)
{
    return instance->phase;
}

enum revision_age instance_age(const struct instance *instance)
{
    return instance->age;
}

struct instance *instance_next(const struct instance *instance)
{
    return pool_member_next(instance->member);
}

struct instance *instance_next_in(const struct instance *instance, enum instance_set set)
{
    return pool_member_next_in(instance->member, set);
}

bool instance_is_in(const struct instance *instance, enum instance_set set)
{
    return instance->member && pool_member_is_in(instance->member, set);
}

static bool passes_probe(const struct instance *instance)
{
    const struct pod *pod = instance->pod;
    bool probed = pod->awaits_probe && instance->probed == pod->readiness_changed_at;
    return !instance->missing && !instance->app_stopped && (pod->ready || probed);
}

/* Gateways route by what the Pod shows. Until that says so too, the instance can replace no other. */
bool instance_is_ready(const struct instance *instance)
{
    const struct pod *pod = instance->pod;
    const struct pool *pool = instance_pool(instance);
    bool gateways_wait = pool && pool_serves_requests(pool) && !pod_takes_requests(pod) && !pod_is_leaving(pod);
    return passes_probe(instance) && !gateways_wait;
}

bool instance_was_ready(const struct instance *instance)
{
    return instance->was_ready;
}

bool instance_is_waking(const struct instance *instance)
{
    return instance->pod->volume && !instance->pod->volume->spec_hash && !instance->was_ready;
}

instant instance_seen_at(const struct instance *instance)
{
    return instance->seen_at;
}

instant instance_drain_decided_at(const struct instance *instance)
{
    return instance->drain_decided_at;
}

instant instance_deletion_seen_at(const struct instance *instance)
{
    return instance->deletion_seen_at;
}

bool instance_is_leaving(const struct instance *instance)
{
    return instance->phase >= PHASE_DRAINING;
}

bool instance_is_missing(const struct instance *instance)
{
    return instance->missing;
}

static bool is_superseded(const struct instance *instance)
{
    return instance->age == AGE_OLD && pool_state_is_proven(instance->state);
}

/* Before the leader has read the Secret, any agent may turn out to fit. */
static bool agent_fits(const struct instance *instance, const struct pool *pool)
{
    const struct pod_agent *agent = instance->pod->agent;
    const char *secret_id = instance->table->secret_id;
    if (!agent || !pool->sandbox.present)
        return !agent && !pool->sandbox.present;
    return text_equal(agent->container, pool->sandbox.container) &&
           (!*secret_id || text_equal(agent->secret_id, secret_id));
}

static bool is_usable(const struct instance *instance)
{
    const struct pool *pool = instance_pool(instance);
    /* Not even while the new template is unproven may a key start without its volume. */
    if (!pool || pool_has_volumes(pool) != (instance->pod->volume != NULL))
        return false;
    if (pool->sandbox.present && (!*instance->table->secret_id || !agent_fits(instance, pool)))
        return false;
    return !pool_state_is_deleted(instance->state) && !instance_is_leaving(instance) && instance_is_ready(instance) &&
           !instance->cordoned_since && !instance->resting && !instance->failing;
}

bool instance_takes_work(const struct instance *instance)
{
    return is_usable(instance) && !is_superseded(instance);
}

bool instance_is_copy(const struct instance *instance)
{
    const struct pool *named = instance->state ? NULL : instance_handler_pool(instance);
    return named && pod_is_copy(instance->pod, named);
}

bool instance_is_suspect(const struct instance *instance)
{
    return instance->record.first_try_failed || instance->record.retry_failed;
}

bool instance_is_failing(const struct instance *instance)
{
    return instance->failing;
}

const char *instance_write_refusal(const struct instance *instance)
{
    return instance->refusal;
}

struct cause *instance_describe_trouble(const struct instance *instance)
{
    const struct pod *pod = instance->pod;
    struct cause cause = {"InstanceFailing", "it fails calls that succeed on other instances"};
    if (instance->volume_trouble)
        cause = *instance->volume_trouble;
    else if (pod->problem)
        cause = *pod->problem;
    else if (instance->refusal)
        cause = (struct cause){REASON_POD_UPDATE_REFUSED, instance->refusal};
    AUTO_FREE char *message = text_format("pod %s: %s", pod->object.name, cause.message);
    return cause_new(cause.reason, message);
}

static int tenants_of(const struct instance *instance)
{
    return instance->claims.all + instance->task_slots;
}

static int capacity_of(const struct pool *pool)
{
    return pool->keys.present ? pool->keys.per_instance : pool->tasks.per_instance;
}

/* Whether or not it takes work. */
static int room_of(const struct instance *instance)
{
    const struct pool *pool = instance_pool(instance);
    if (!pool || (instance->used && !pool->reuse) || instance->claims.bytes >= LEDGER_CLAIMS_LIMIT)
        return 0;
    if (instance->pod->volume && !instance->volume_is_fresh)
        return 0;
    int load_limit = pool->scaling.max_instance_load;
    if (pool->keys.present && load_limit && instance->in_flight > load_limit)
        return 0;
    return MAX(capacity_of(pool) - tenants_of(instance), 0);
}

/* Whether it should drain now: it is spent (G2), or it was due to be replaced and its last tenant has left. */
static bool is_finished(const struct instance *instance)
{
    const struct pool *pool = instance_pool(instance);
    int parked = instance->claims.parked;
    /* A parked key can neither use a failing instance nor leave it. So it does not wait for the other keys there. */
    if (pool && parked && instance->failing)
        return true;
    if (!pool || tenants_of(instance) > parked)
        return false;
    if (parked || instance->failing || (instance->pod->ledger.used && (!pool->reuse || instance->pod->volume)))
        return true;
    /* The pool reconciler drains an instance that serves requests, once it has a replacement. */
    if (pool_serves_requests(pool) && instance_is_ready(instance))
        return false;
    return instance->cordoned_since || (instance->phase == PHASE_BUSY && is_superseded(instance));
}

static enum instance_phase decide_phase(const struct instance *instance)
{
    if (instance->missing || instance->pod->object.deleting || instance->pod->stopped)
        return PHASE_TERMINATING;
    if (instance->draining)
        return PHASE_DRAINING;
    if (tenants_of(instance))
        return PHASE_BUSY;
    return instance_is_ready(instance) ? PHASE_FREE : PHASE_STARTING;
}

/*
 * After a failed `construct` the instance is picked first, so that the next key shows whether it is at fault. That key
 * loses little, because a failed first try goes elsewhere at once. But if keys get stuck there, it is picked last.
 */
static enum pick_rank rank_of(const struct instance *instance, bool has_keys)
{
    if (!has_keys || !instance->record.first_try_failed)
        return PICK_USUAL;
    return instance->claims.sticky ? PICK_LAST : PICK_FIRST;
}

/* A waking pod that no node can take has a problem of its key's disk, such as its zone. The key reports that. */
static bool troubles_pool(const struct instance *instance)
{
    bool keys_own = instance_is_waking(instance) && !instance->pod->node;
    return (instance->pod->problem && !keys_own) || instance->volume_trouble || instance->refusal || instance->failing;
}

static struct member_facts facts_of(const struct instance *instance)
{
    const struct pool *pool = instance_pool(instance);
    bool has_keys = pool && pool->keys.present;
    bool staying = !instance_is_leaving(instance);
    bool open = instance_takes_work(instance);
    /* A rest or a moment of unreadiness passes by itself, so neither closes its room. */
    bool closed = is_superseded(instance) || instance->cordoned_since || instance->failing;
    int room = room_of(instance);
    int busy_room = instance->phase == PHASE_BUSY ? room : 0;
    return (struct member_facts){
        .age = instance->age,
        .phase = instance->phase,
        .offer = open && room                                   ? OFFER_OPEN
                 : has_keys && busy_room && is_usable(instance) ? OFFER_WHEN_OVERFLOWING
                                                                : OFFER_NONE,
        .rank = rank_of(instance, has_keys),
        .tenants = tenants_of(instance),
        .room = open ? busy_room : 0,
        .closed_room = closed ? busy_room : 0,
        .sets = {[SET_SERVING] = staying && instance_is_ready(instance),
                 [SET_TROUBLED] = staying && troubles_pool(instance),
                 [SET_DOUBTED] = staying && instance->doubted,
                 [SET_EVACUATING] = instance->phase == PHASE_FREE && instance->cordoned_since},
        .suspect = instance_is_suspect(instance),
        .seen_at = instance->seen_at,
    };
}

static bool has_started_well(const struct instance *instance)
{
    instant until = instance->unready_since ? instance->unready_since : now_of(instance);
    return instance->was_ready && until - instance->ready_at >= STARTED_AFTER;
}

static void instance_note_end(struct instance *instance, struct cause cause)
{
    const struct pod *pod = instance->pod;
    /* A used pod may well end with its work. */
    if (!instance->member || instance->used || instance->draining || pod->object.deleting)
        return;
    bool timed_out = pod->problem && text_equal(pod->problem->reason, "DeadlineExceeded");
    if (has_started_well(instance) || (instance->was_ready && timed_out))
        pool_member_note_good_start(instance->member);
    else
        pool_member_note_failed_start(instance->member, pod->problem ? pod->problem : &cause);
}

static void follow_revision(struct instance *instance)
{
    const struct pool *pool = instance_pool(instance);
    const struct pod *pod = instance->pod;
    /* A new `claim` or agent is for new keys only, so it outdates spares and no other instance. */
    bool is_old_spare = pool && !instance->used &&
                        ((pod->volume && !text_equal(pod->volume->spec_hash, pool->keys.volume.spec_hash)) ||
                         !agent_fits(instance, pool));
    instance->age = is_old_spare || (pool && !text_equal(pod->revision, pool->revision)) ? AGE_OLD : AGE_CURRENT;
}

/* A pod stays Running while any container runs. So its phase does not show that the app has ended for good. */
static void follow_app(struct instance *instance)
{
    const struct pod *pod = instance->pod;
    const struct pool *pool = instance_pool(instance);
    struct app_census app = pool ? app_census(pod, pool) : (struct app_census){0};
    instance->app_stopped = app.stopped > 0;
    if (!app.ended || pod->stopped || pod->object.deleting || instance->discarding)
        return;
    instance_note_end(instance, (struct cause){"ContainerExited", "the app has ended"});
    instance->discarding = instance->draining = true;
}

static void follow_node(struct instance *instance)
{
    instance->cordoned_since =
        cordons_since(instance->table->cordons, instance->pod, instance_pool(instance), instance->cordoned_since);
    /* A template that tolerates the cordon must not be started there again and again without a pause. */
    if (instance->cordoned_since && !instance->was_ready)
        instance_note_end(
            instance, (struct cause){"NodeCordoned", "the pod was placed on a node that is cordoned or being removed"});
}

static instant rest_end(const struct instance *instance)
{
    return MAX(instance->record.rests_until, instance->refused_until);
}

static instant doubt_end(const struct instance *instance)
{
    bool grounds = instance->refusal || instance->record.retries_keep_failing;
    return grounds ? MAX(instance->record.failed_at, instance->refused_at) + DOUBT_LASTS : 0;
}

/* Returns whether a rest or a doubt has begun or ended. */
static bool follow_failures(struct instance *instance)
{
    instant now = instance->record.failed_at || instance->refused_at ? now_of(instance) : 0;
    bool resting = now < rest_end(instance);
    bool doubted = now < doubt_end(instance);
    bool changed = resting != instance->resting || doubted != instance->doubted;
    instance->resting = resting;
    instance->doubted = doubted;
    if (!doubted)
        text_replace(&instance->refusal, NULL);
    return changed;
}

static void follow_readiness(struct instance *instance)
{
    if (instance_is_ready(instance))
        instance->unready_since = 0;
    else if (instance->was_ready && !instance->unready_since)
        instance->unready_since = now_of(instance);
    if (instance->was_ready || !instance_is_ready(instance))
        return;
    instance->health_changed |= instance_is_waking(instance);
    if (instance_is_waking(instance))
        pool_member_count_start(instance->member, WORK_KEY, START_WAKE);
    instance->was_ready = true;
    instance->ready_at = now_of(instance);
    pool_member_note_ready(instance->member);
}

static void announce(struct notice *notice)
{
    struct instance *instance = container_of(notice, struct instance, notice);
    bool health_changed = instance->health_changed;
    instance->health_changed = false;
    if (health_changed)
        notifier_tell(instance->table->notifier, instance_health_changed, instance);
    notifier_tell(instance->table->notifier, instance_changed, instance);
}

void instance_mark_dirty(struct instance *instance)
{
    if (!instance->removed)
        notifier_post(instance->table->notifier, &instance->notice);
}

static void refile(struct instance *instance)
{
    enum instance_phase before = instance->phase;
    follow_revision(instance);
    follow_app(instance);
    follow_node(instance);
    follow_failures(instance);
    instance->draining |= is_finished(instance);
    if (instance->draining && !instance->drain_decided_at)
        instance->drain_decided_at = clock_wall(instance->table->process);
    instance->phase = decide_phase(instance);
    instance->health_changed |= before != instance->phase && MAX(before, instance->phase) >= PHASE_DRAINING;
    if (instance->phase != PHASE_DRAINING && !(instance->pod->object.deleting && instance->claims.all))
        list_remove(&instance->draining_node);
    else if (!instance->draining_node.list)
        list_append(&instance->table->draining, &instance->draining_node);
    if (instance->member) {
        struct member_facts facts = facts_of(instance);
        pool_member_update(instance->member, &facts);
        follow_readiness(instance);
    }
    instance_mark_dirty(instance);
}

static void refile_pool(const struct pool_state *state)
{
    /* Refiling moves an instance between the pool's lists, so they are copied first. */
    AUTO_FREE struct instance **instances = pool_state_copy_instances(state);
    for (struct instance **instance = instances; *instance; instance++) {
        (*instance)->health_changed = true;
        refile(*instance);
    }
}

/* The first ready instance of the current revision supersedes all old ones. */
static void prove_revision(const struct instance *instance)
{
    if (!instance_pool(instance) || instance->age != AGE_CURRENT || !instance_is_in(instance, SET_SERVING) ||
        pool_state_is_proven(instance->state))
        return;
    pool_state_prove(instance->state);
    refile_pool(instance->state);
}

void instance_refresh(struct instance *instance)
{
    if (instance->removed)
        return;
    refile(instance);
    prove_revision(instance);
}

struct instance_table *instance_table_new(struct process *process, struct notifier *notifier, struct pool_table *pools,
                                          const struct cordons *cordons)
{
    struct instance_table *table = memory_new(struct instance_table);
    *table = (struct instance_table){"", process, notifier, pools, cordons};
    map_init(&table->by_uid, &process->hash_seed);
    return table;
}

struct instance *instance_table_get(const struct instance_table *table, const char *uid)
{
    return map_get(&table->by_uid, uid, struct instance, node);
}

struct instance *instance_table_next_draining(const struct instance_table *table, const struct instance *instance)
{
    return list_entry(instance ? instance->draining_node.next : table->draining.first, struct instance, draining_node);
}

static struct instance *instance_new(struct instance_table *table, const struct pod *pod)
{
    size_t size = strlen(pod->object.uid) + 1;
    struct instance *instance = memory_zeroed(sizeof *instance + size);
    instance->table = table;
    instance->notice.announce = announce;
    instance->seen_at = now_of(instance);
    instance->task_slots = pod->ledger.task_slots;
    instance->slots_sent = INT_MAX;
    instance->probed = pod->ledger.probed;
    instance->cordoned_since = pod->ledger.cordoned_since;
    /* A pod that was ready before this term counts as well started. */
    if (pod->ready || pod->ledger.state != INSTANCE_STARTING) {
        instance->was_ready = true;
        instance->ready_at = instance->seen_at - STARTED_AFTER;
    }
    map_insert(&table->by_uid, &instance->node, memcpy(instance->uid, pod->object.uid, size));
    list_append(&table->strays, &instance->stray_node);
    return instance;
}

static struct pool_state *owner_of(const struct instance_table *table, const struct pod *pod)
{
    struct pool_state *state = pod->owner_uid ? pool_table_get(table->pools, pod->owner_uid) : NULL;
    return state && text_equal(pool_state_key(state), pod->pool_key) ? state : NULL;
}

static void join_owner(struct instance *instance)
{
    if (instance->state || !(instance->state = owner_of(instance->table, instance->pod)))
        return;
    list_remove(&instance->stray_node);
    follow_revision(instance);
    instance->member = pool_member_join(instance->state, instance);
    /* So that a start which has failed already is charged to the right revision. */
    pool_member_update(instance->member, &(struct member_facts){.age = instance->age, .seen_at = instance->seen_at});
}

static void leave_pool(struct instance *instance)
{
    if (instance->member)
        pool_member_leave(instance->member);
    instance->member = NULL;
    instance->state = NULL;
    instance->age = AGE_CURRENT;
    instance->record = (struct track_record){0};
}

static void announce_gone(struct instance *instance, struct pool_state *former)
{
    notifier_flush(instance->table->notifier);
    notifier_tell(instance->table->notifier, instance_gone, instance, former);
    if (former)
        pool_state_collect(former);
}

static bool health_differs(const struct instance *instance, const struct pod *pod)
{
    const struct pod *before = instance->pod;
    const struct pool *pool = instance_pool(instance);
    /* Its key reports each step of its start. */
    if (instance_is_waking(instance))
        return true;
    return before->ready != pod->ready || before->running != pod->running || before->restarts != pod->restarts ||
           pod_is_leaving(before) != pod_is_leaving(pod) || before->deleted_at != pod->deleted_at ||
           before->grace_seconds != pod->grace_seconds || instance->missing ||
           !text_equal(before->owner_uid, pod->owner_uid) || (pool && app_differs(before, pod, pool));
}

struct instance *instance_table_observe(struct instance_table *table, const struct pod *pod)
{
    struct instance *instance = instance_table_get(table, pod->object.uid);
    if (!instance)
        instance = instance_new(table, pod);
    /* To listeners, a pod that changes hands is one instance going and another coming. */
    struct pool_state *former = instance->state;
    if (former && former != owner_of(table, pod)) {
        leave_pool(instance);
        list_append(&table->strays, &instance->stray_node);
        announce_gone(instance, former);
    }

    const struct pod *before = instance->pod;
    bool has_stopped = pod->stopped && !(before && before->stopped);
    instance->health_changed |= before && health_differs(instance, pod);
    if (pod->object.deleting && !instance->deletion_seen_at)
        instance->deletion_seen_at = clock_wall(table->process);
    if (pod_is_leaving(pod) && !instance->leaving_version)
        instance->leaving_version = text_copy(pod->object.version);
    instance->pod = object_retain(pod);
    object_release(before);
    instance->missing = false;
    instance->used |= pod->ledger.used;
    /* Nobody knows which keys are on a pod whose claims cannot be read, so it takes no others. */
    instance->draining |= pod->ledger.state == INSTANCE_DRAINING || pod->object.error;
    join_owner(instance);
    if (has_stopped)
        instance_note_end(instance, (struct cause){"PodFailed", "the pod ended by itself"});
    return instance;
}

void instance_table_set_secret_id(struct instance_table *table, const char *id)
{
    memcpy(table->secret_id, id, sizeof table->secret_id);
}

void instance_table_refresh_pool(struct instance_table *table, struct pool_state *state)
{
    list_for_each(stray, &table->strays, struct instance, stray_node) {
        if (!text_equal(stray->pod->pool_key, pool_state_key(state)))
            continue;
        join_owner(stray);
        stray->health_changed = true;
        refile(stray);
    }
    refile_pool(state);
    instance_for_each_in(instance, state, SET_SERVING) {
        if (instance->age == AGE_CURRENT) {
            prove_revision(instance);
            break;
        }
    }
}

void instance_table_refresh_node(struct instance_table *table, const char *node)
{
    map_for_each(instance, &table->by_uid, struct instance, node) {
        const struct pool *pool = instance_pool(instance);
        if (pool && pool->disruption.present && (!node || text_equal(instance->pod->node, node)))
            instance_refresh(instance);
    }
}

static void detach(struct instance *instance)
{
    instance->removed = true;
    notice_withdraw(&instance->notice);
    list_remove(&instance->draining_node);
    list_remove(&instance->stray_node);
    map_remove(&instance->table->by_uid, &instance->node);
    leave_pool(instance);
}

static void instance_free(struct instance *instance)
{
    object_release(instance->pod);
    free(instance->leaving_version);
    free(instance->refusal);
    free(instance->volume_trouble);
    free(instance);
}

void instance_remove(struct instance *instance)
{
    struct pool_state *former = instance->state;
    detach(instance);
    announce_gone(instance, former);
    instance_free(instance);
}

void instance_table_free(struct instance_table *table)
{
    map_for_each(instance, &table->by_uid, struct instance, node) {
        detach(instance);
        instance_free(instance);
    }
    free(table);
}

void instance_note_missing(struct instance *instance)
{
    instance->missing = true;
    instance_refresh(instance);
}

void instance_set_slots(struct instance *instance, int count)
{
    if (instance->task_slots == count)
        return;
    instance->task_slots = count;
    instance->used |= count > 0;
    instance_refresh(instance);
}

int instance_wanted_slots(const struct instance *instance)
{
    return instance->task_slots;
}

int instance_granted_slots(const struct instance *instance)
{
    int recorded = MIN(instance->pod->ledger.task_slots, instance->slots_sent);
    return MIN(instance->task_slots, recorded);
}

void instance_set_volume(struct instance *instance, bool fresh, const struct cause *trouble)
{
    /* A refusal's words can differ at each try, as a quota's figures do. */
    const struct cause *known = instance->volume_trouble;
    if (instance->volume_is_fresh == fresh &&
        text_equal(known ? known->reason : NULL, trouble ? trouble->reason : NULL))
        return;
    instance->volume_is_fresh = fresh;
    cause_replace(&instance->volume_trouble, trouble);
    instance_refresh(instance);
}

void instance_replace(struct instance *instance, struct cause cause)
{
    instance_note_end(instance, cause);
    instance_drain(instance);
}

void instance_count_start(const struct instance *instance, enum work_kind work, duration waited)
{
    bool warm = instance->ready_at <= now_of(instance) - waited;
    if (instance->member)
        pool_member_count_start(instance->member, work, warm ? START_WARM : START_COLD);
}

void instance_pin(struct instance *instance)
{
    instance->pins++;
}

void instance_unpin(struct instance *instance)
{
    if (--instance->pins == 0 && instance->draining)
        instance_mark_dirty(instance);
}

bool instance_is_pinned(const struct instance *instance)
{
    return instance->pins > 0;
}

void instance_drain(struct instance *instance)
{
    /* The time of open requests runs from now, so the drain must not wait out the backoff of an earlier write. */
    if (!instance->draining && instance->phase == PHASE_BUSY)
        instance_note_write(instance, NULL);
    instance->draining = true;
    instance_refresh(instance);
}

int instances_drain_newest(struct pool_state *state, enum revision_age age, enum instance_phase phase, int most)
{
    int count = MIN(most, pool_state_count(state, age, phase));
    for (int i = 0; i < count; i++)
        instance_drain(pool_state_last(state, age, phase));
    return count;
}

void instance_discard(struct instance *instance)
{
    instance->discarding = true;
    instance_drain(instance);
}

void instance_count_claims(struct instance *instance, struct claim_counts counts, int sign)
{
    instance->claims.all += sign * counts.all;
    instance->claims.parked += sign * counts.parked;
    instance->claims.sticky += sign * counts.sticky;
    instance->claims.bytes += sign * counts.bytes;
    instance->used |= instance->claims.all > 0;
}

bool instance_rejects_new_claims(const struct instance *instance)
{
    const struct pool *pool = instance_pool(instance);
    return !pool || instance_is_leaving(instance) || instance_write_backs_off(instance) ||
           (!pool->reuse && instance->pod->ledger.used) || tenants_of(instance) > capacity_of(pool);
}

void instance_add_requests(struct instance *instance, int in_flight)
{
    instance->in_flight = MAX(instance->in_flight + in_flight, 0);
    instance_refresh(instance);
}

void instance_set_track_record(struct instance *instance, struct track_record record)
{
    instance->record = record;
    instance_refresh(instance);
}

void instance_mark_failing(struct instance *instance)
{
    instance->failing = instance->health_changed = true;
    instance_refresh(instance);
}

instant instance_probed(const struct instance *instance)
{
    return instance->probed;
}

void instance_set_probed(struct instance *instance, instant transition)
{
    instance->probed = transition;
    instance_refresh(instance);
}

const char *instance_leaving_version(const struct instance *instance)
{
    return instance->leaving_version;
}

bool instance_knows_gateways(const struct instance *instance)
{
    return instance->knows_gateways;
}

void instance_note_gateways_known(struct instance *instance)
{
    instance->knows_gateways = instance->health_changed = true;
    instance_mark_dirty(instance);
}

instant instance_review(struct instance *instance)
{
    /* No write is in flight, so the Pod's own count of slots stands again. */
    int granted = instance_granted_slots(instance);
    instance->slots_sent = INT_MAX;
    /* A claim or slot that never reached the Pod has not used it up. */
    bool unused = instance->used && !tenants_of(instance) && !instance->pod->ledger.used;
    instance->used &= !unused;
    if (follow_failures(instance) || unused || instance_granted_slots(instance) != granted)
        instance_refresh(instance);

    instant next = instance->resting ? rest_end(instance) : instance->doubted ? doubt_end(instance) : NEVER;
    if (!instance->member || !pool_state_start_failures(instance->state, instance->age)->count)
        return next;
    if (has_started_well(instance))
        pool_member_note_good_start(instance->member);
    else if (instance_is_ready(instance))
        next = MIN(next, instance->ready_at + STARTED_AFTER);
    return next;
}

/* A pod that has never run for long and now shows a problem is in a crash loop, which a new one would only repeat. */
static duration unready_for(const struct instance *instance)
{
    bool replaceable = instance->unready_since && (has_started_well(instance) || !instance->pod->problem);
    return replaceable ? MAX(now_of(instance) - instance->unready_since, 1) : 0;
}

struct instance_view instance_describe(const struct instance *instance)
{
    const struct pod *pod = instance->pod;
    const struct pool_state *state = instance->state;
    const struct pool_figures *figures = state ? pool_state_figures(state) : NULL;
    return (struct instance_view){
        .pod = pod,
        .pool = instance_pool(instance),
        .pool_deleted = state && pool_state_is_deleted(state),
        .missing = instance->missing,
        .copy = instance_is_copy(instance),
        .ready = passes_probe(instance),
        .waking = instance_is_waking(instance),
        .unready_for = unready_for(instance),
        .work_waits = figures && (figures->demand[DEMAND_KEYS] || figures->demand[DEMAND_TASKS] || figures->held),
        .cordoned_since = instance->cordoned_since,
        .node_access = cordons_access(instance->table->cordons),
        .refused = instance->refusal != NULL,
        .draining = instance->draining,
        .discarding = instance->discarding,
        .tenants = tenants_of(instance),
        .open_tenants = instance->task_slots,
        .pins = instance->pins,
        .ledger_outdated = state && !pod->object.deleting &&
                           (instance->task_slots != pod->ledger.task_slots || instance->used != pod->ledger.used ||
                            (pod->awaits_probe && instance->probed != pod->ledger.probed)),
        .gateways_listed = instance->knows_gateways,
    };
}

struct ledger instance_begin_write(struct instance *instance, instant wall)
{
    instant draining_since = instance->pod->ledger.draining_since;
    instance->slots_sent = instance->task_slots;
    return (struct ledger){
        .task_slots = instance->task_slots,
        .draining_since = instance->draining && !draining_since ? wall : draining_since,
        .cordoned_since = instance->cordoned_since,
        .probed = instance->probed,
        .used = instance->used,
    };
}

void instance_note_write(struct instance *instance, const char *refusal)
{
    if (!refusal && !instance->refusal)
        return;
    text_replace(&instance->refusal, refusal);
    instance->refusals = refusal ? instance->refusals + 1 : 0;
    instance->refused_at = now_of(instance);
    instance->refused_until = refusal ? instance->refused_at + random_backoff(instance->table->process,
                                                                              instance->refusals, SECOND, 30 * SECOND)
                                      : 0;
    instance->health_changed = true;
    instance_refresh(instance);
}

bool instance_write_backs_off(const struct instance *instance)
{
    return instance->refused_until && now_of(instance) < instance->refused_until;
}
