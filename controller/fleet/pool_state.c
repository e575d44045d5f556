/* Files each instance of a pool in lists and heaps, and keeps the sums over them. */
#include "controller/fleet/pool_state.h"

#include "api/resource.h"
#include "base/text.h"

#define LONGEST_START_BACKOFF (5 * MINUTE)
/* Failed starts are forgotten this long after their backoff has ended, unless a pod is still starting. */
#define FAILURES_FORGOTTEN_AFTER (30 * SECOND)

struct pool_table {
    struct process *process;
    struct notifier *notifier;
    struct map by_uid, by_name;
};

struct pool_state {
    struct map_node uid_node, name_node;
    struct pool_table *table;
    char *uid, *key;
    const struct pool *pool;
    char ready_revision[REVISION_SIZE];
    bool deleted, overflowing;

    int member_count;
    struct list phases[AGE_COUNT][PHASE_COUNT];
    struct list sets[SET_COUNT];
    struct heap open, overflow; /* of members with room, by their offer */

    struct pool_figures figures;
    duration time_in[PHASE_COUNT]; /* up to `timed_at` */
    instant timed_at;              /* monotonic */
    struct start_failures starts[AGE_COUNT];
    struct timer forget_failures;
    struct cause *obstacle;
    int64_t last_epoch;
    instant idle_grace_until;

    struct notice notice;
    bool spec_changed, counts_changed, obstacle_changed;
};

struct pool_member {
    struct list_node set_nodes[SET_COUNT];
    struct list_node phase_node;
    struct heap_node heap_node;
    struct pool_state *state;
    struct instance *instance;
    struct member_facts facts;
};

static void announce(struct notice *notice)
{
    struct pool_state *state = container_of(notice, struct pool_state, notice);
    struct notifier *notifier = state->table->notifier;
    bool spec = state->spec_changed, counts = state->counts_changed, obstacle = state->obstacle_changed;
    state->spec_changed = state->counts_changed = state->obstacle_changed = false;
    if (spec)
        notifier_tell(notifier, pool_changed, state);
    if (counts)
        notifier_tell(notifier, pool_counts_changed, state);
    if (obstacle)
        notifier_tell(notifier, pool_obstacle_changed, state);
}

static void mark_dirty(struct pool_state *state, bool *what)
{
    *what = true;
    notifier_post(state->table->notifier, &state->notice);
}

static void forget_old_failures(struct timer *timer)
{
    struct pool_state *state = container_of(timer, struct pool_state, forget_failures);
    for (enum revision_age age = 0; age < AGE_COUNT; age++) {
        struct start_failures *starts = &state->starts[age];
        if (!starts->count)
            continue;
        duration left = starts->retry_at + FAILURES_FORGOTTEN_AFTER - clock_monotonic(state->table->process);
        if (left > 0) {
            timer_start_by(timer, left);
        } else if (!pool_state_count(state, age, PHASE_STARTING)) {
            starts->count = 0;
            mark_dirty(state, &state->counts_changed);
        }
    }
}

/* Packing keys tightly lets the other instances empty. Among equals the oldest goes first, so spares stay fresh. */
static bool picked_before(const struct heap_node *a, const struct heap_node *b)
{
    const struct member_facts *first = &container_of(a, struct pool_member, heap_node)->facts;
    const struct member_facts *second = &container_of(b, struct pool_member, heap_node)->facts;
    if (first->rank != second->rank)
        return first->rank < second->rank;
    if (first->tenants != second->tenants)
        return first->tenants > second->tenants;
    return first->seen_at < second->seen_at;
}

struct pool_table *pool_table_new(struct process *process, struct notifier *notifier)
{
    struct pool_table *table = memory_new(struct pool_table);
    *table = (struct pool_table){process, notifier};
    map_init(&table->by_uid, &process->hash_seed);
    map_init(&table->by_name, &process->hash_seed);
    return table;
}

struct pool_state *pool_table_add(struct pool_table *table, const struct pool *pool)
{
    struct pool_state *state = memory_new(struct pool_state);
    *state = (struct pool_state){
        .table = table,
        .uid = text_copy(pool->object.uid),
        .key = text_copy(pool->object.key),
        .open.before = picked_before,
        .overflow.before = picked_before,
        .notice.announce = announce,
        /* The time of the last work is not stored. So a new term errs on the side of keeping the last instance. */
        .figures.worked_at = clock_monotonic(table->process),
    };
    memcpy(state->ready_revision, pool->status.ready_revision, REVISION_SIZE);
    timer_init(&state->forget_failures, table->process, forget_old_failures);
    map_insert(&table->by_uid, &state->uid_node, state->uid);
    map_insert(&table->by_name, &state->name_node, state->key);
    return state;
}

static void pool_state_free(struct pool_state *state)
{
    notice_withdraw(&state->notice);
    timer_stop(&state->forget_failures);
    object_release(state->pool);
    for (enum revision_age age = 0; age < AGE_COUNT; age++)
        free(state->starts[age].cause);
    free(state->obstacle);
    free(state->uid);
    free(state->key);
    free(state);
}

void pool_table_free(struct pool_table *table)
{
    map_clear(&table->by_name);
    map_for_each(state, &table->by_uid, struct pool_state, uid_node) {
        map_remove(&table->by_uid, &state->uid_node);
        pool_state_free(state);
    }
    free(table);
}

struct pool_state *pool_table_named(const struct pool_table *table, const char *key)
{
    return map_get(&table->by_name, key, struct pool_state, name_node);
}

struct pool_state *pool_table_get(const struct pool_table *table, const char *uid)
{
    return map_get(&table->by_uid, uid, struct pool_state, uid_node);
}

void pool_table_mark_dirty(struct pool_table *table)
{
    map_for_each(state, &table->by_uid, struct pool_state, uid_node)
        mark_dirty(state, &state->counts_changed);
}

static bool may_have_lowered_idle_timeout(const struct pool *old, const struct pool *pool)
{
    if (old)
        return pool->keys.idle_timeout < old->keys.idle_timeout;
    /* Nothing tells what an edit has changed that no leader has seen. */
    return pool->status.observed_generation && pool->status.observed_generation != pool->object.generation;
}

bool pool_state_update(struct pool_state *state, const struct pool *pool)
{
    const struct pool *old = state->pool;
    bool changed = !old || old->object.generation != pool->object.generation;
    if (may_have_lowered_idle_timeout(old, pool))
        state->idle_grace_until =
            clock_wall(state->table->process) + MIN(pool->keys.idle_timeout, IDLE_EDIT_GRACE_LIMIT);
    if (old && (!text_equal(old->revision, pool->revision) ||
                !text_equal(old->keys.volume.spec_hash, pool->keys.volume.spec_hash)))
        state->starts[AGE_CURRENT].count = state->starts[AGE_OLD].count = 0;
    state->pool = object_retain(pool);
    object_release(old);
    if (changed)
        mark_dirty(state, &state->spec_changed);
    return changed;
}

void pool_state_mark_deleted(struct pool_state *state)
{
    state->deleted = true;
    map_remove(&state->table->by_name, &state->name_node);
    mark_dirty(state, &state->spec_changed);
}

void pool_state_collect(struct pool_state *state)
{
    if (!state->deleted || state->member_count)
        return;
    notifier_flush(state->table->notifier);
    map_remove(&state->table->by_uid, &state->uid_node);
    notifier_tell(state->table->notifier, pool_gone, state);
    pool_state_free(state);
}

const struct pool *pool_state_pool(const struct pool_state *state)
{
    return state ? state->pool : NULL;
}

const char *pool_state_key(const struct pool_state *state)
{
    return state->key;
}

const char *pool_state_uid(const struct pool_state *state)
{
    return state->uid;
}

bool pool_state_is_deleted(const struct pool_state *state)
{
    return state->deleted;
}

const char *pool_state_ready_revision(const struct pool_state *state)
{
    return state->ready_revision;
}

bool pool_state_is_proven(const struct pool_state *state)
{
    return state->pool && text_equal(state->ready_revision, state->pool->revision);
}

void pool_state_prove(struct pool_state *state)
{
    memcpy(state->ready_revision, state->pool->revision, REVISION_SIZE);
}

instant pool_state_idle_grace_until(const struct pool_state *state)
{
    return state->idle_grace_until;
}

const struct pool_figures *pool_state_figures(const struct pool_state *state)
{
    return &state->figures;
}

const struct start_failures *pool_state_start_failures(const struct pool_state *state, enum revision_age age)
{
    return &state->starts[age];
}

int pool_state_count(const struct pool_state *state, enum revision_age age, enum instance_phase phase)
{
    return (int)state->phases[age][phase].length;
}

int pool_state_total(const struct pool_state *state, enum instance_phase phase)
{
    return pool_state_count(state, AGE_CURRENT, phase) + pool_state_count(state, AGE_OLD, phase);
}

duration pool_state_time_in(const struct pool_state *state, enum instance_phase phase)
{
    duration since = clock_monotonic(state->table->process) - state->timed_at;
    return state->time_in[phase] + pool_state_total(state, phase) * since;
}

/* Call it before an instance changes its phase. */
static void add_up_times(struct pool_state *state)
{
    instant now = clock_monotonic(state->table->process);
    for (enum instance_phase phase = 0; phase < PHASE_COUNT; phase++)
        state->time_in[phase] += pool_state_total(state, phase) * (now - state->timed_at);
    state->timed_at = now;
}

int pool_state_instance_count(const struct pool_state *state)
{
    return state->member_count;
}

int pool_state_set_size(const struct pool_state *state, enum instance_set set)
{
    return (int)state->sets[set].length;
}

static struct instance *instance_in_phase(struct list_node *node)
{
    return node ? container_of(node, struct pool_member, phase_node)->instance : NULL;
}

static struct instance *instance_in_set(struct list_node *node, enum instance_set set)
{
    return node ? container_of(node - set, struct pool_member, set_nodes)->instance : NULL;
}

struct instance *pool_state_first(const struct pool_state *state, enum revision_age age, enum instance_phase phase)
{
    return instance_in_phase(state->phases[age][phase].first);
}

struct instance *pool_state_last(const struct pool_state *state, enum revision_age age, enum instance_phase phase)
{
    return instance_in_phase(state->phases[age][phase].last);
}

struct instance *pool_state_first_in(const struct pool_state *state, enum instance_set set)
{
    return instance_in_set(state->sets[set].first, set);
}

struct instance **pool_state_copy_instances(const struct pool_state *state)
{
    struct instance **instances = memory_new_array(struct instance *, (size_t)state->member_count + 1);
    size_t count = 0;
    for (enum revision_age age = 0; age < AGE_COUNT; age++) {
        for (enum instance_phase phase = 0; phase < PHASE_COUNT; phase++) {
            list_for_each(member, &state->phases[age][phase], struct pool_member, phase_node)
                instances[count++] = member->instance;
        }
    }
    return instances;
}

struct instance *pool_state_pick(const struct pool_state *state)
{
    const struct heap *heap = state->overflowing && !state->open.count ? &state->overflow : &state->open;
    const struct pool_member *member = heap_first(heap, struct pool_member, heap_node);
    return member ? member->instance : NULL;
}

struct instance *pool_state_pick_other(const struct pool_state *state, const struct instance *avoided)
{
    struct instance *suspect = NULL;
    /* The heap's array is close enough to its order. The search ends soon, because few instances are suspect. */
    for (size_t i = 0; i < state->open.count; i++) {
        const struct pool_member *member = container_of(state->open.nodes[i], struct pool_member, heap_node);
        if (member->instance == avoided)
            continue;
        if (!member->facts.suspect)
            return member->instance;
        suspect = suspect ? suspect : member->instance;
    }
    return suspect;
}

void pool_state_set_demand(struct pool_state *state, enum demand_kind kind, int count)
{
    int before = state->figures.demand[kind];
    if (count == before)
        return;
    state->figures.demand[kind] = count;
    /* A key that stops waiting has either given up, or has made an instance busy, which is noted by itself. */
    if (kind != DEMAND_KEYS || count > before)
        pool_state_note_work(state);
    mark_dirty(state, &state->counts_changed);
}

void pool_state_set_queued_tasks(struct pool_state *state, int count)
{
    if (count != state->figures.queued_tasks)
        mark_dirty(state, &state->counts_changed);
    state->figures.queued_tasks = count;
}

void pool_state_set_creating(struct pool_state *state, int count)
{
    if (count < state->figures.creating && state->figures.demand[DEMAND_WAKES])
        mark_dirty(state, &state->counts_changed);
    state->figures.creating = count;
}

void pool_state_set_overflowing(struct pool_state *state, bool overflowing)
{
    if (state->overflowing != overflowing && state->overflow.count)
        mark_dirty(state, &state->counts_changed);
    state->overflowing = overflowing;
}

void pool_state_set_obstacle(struct pool_state *state, const struct cause *obstacle)
{
    if (cause_equal(state->obstacle, obstacle))
        return;
    cause_replace(&state->obstacle, obstacle);
    mark_dirty(state, &state->obstacle_changed);
}

const struct cause *pool_state_obstacle(const struct pool_state *state)
{
    return state->obstacle;
}

bool pool_state_is_troubled(const struct pool_state *state)
{
    return state->obstacle && !text_equal(state->obstacle->reason, REASON_POOL_FULL);
}

void pool_state_note_work(struct pool_state *state)
{
    state->figures.worked_at = clock_monotonic(state->table->process);
}

void pool_state_add_traffic(struct pool_state *state, int in_flight, int held)
{
    state->figures.in_flight += in_flight;
    state->figures.held += held;
    if (in_flight || held)
        pool_state_note_work(state);
    mark_dirty(state, &state->counts_changed);
}

void pool_state_add_requests(struct pool_state *state, struct request_totals totals)
{
    struct request_totals *sum = &state->figures.requests;
    sum->finished += totals.finished;
    sum->timed += totals.timed;
    sum->duration_sum += totals.duration_sum;
    sum->duration_squares += totals.duration_squares;
    pool_state_note_work(state);
    mark_dirty(state, &state->counts_changed);
}

int64_t pool_state_last_epoch(const struct pool_state *state)
{
    return state->last_epoch;
}

void pool_state_raise_epoch(struct pool_state *state, int64_t epoch)
{
    state->last_epoch = MAX(state->last_epoch, epoch);
}

struct pool_member *pool_member_join(struct pool_state *state, struct instance *instance)
{
    struct pool_member *member = memory_new(struct pool_member);
    *member = (struct pool_member){.state = state, .instance = instance};
    state->member_count++;
    return member;
}

static void keep_in_list(struct list *list, struct list_node *node, bool wanted)
{
    if (!wanted)
        list_remove(node);
    else if (node->list != list)
        list_append(list, node);
}

static struct heap *heap_for(struct pool_state *state, enum pick_offer offer)
{
    return offer == OFFER_OPEN ? &state->open : &state->overflow;
}

static int is_closing(const struct member_facts *facts)
{
    return facts->phase == PHASE_DRAINING && facts->tenants;
}

void pool_member_update(struct pool_member *member, const struct member_facts *facts)
{
    struct pool_state *state = member->state;
    struct member_facts before = member->facts;
    if (before.offer != OFFER_NONE && before.offer != facts->offer)
        heap_remove(heap_for(state, before.offer), &member->heap_node);
    member->facts = *facts;
    if (facts->offer != OFFER_NONE)
        heap_put(heap_for(state, facts->offer), &member->heap_node);
    add_up_times(state);
    keep_in_list(&state->phases[facts->age][facts->phase], &member->phase_node, true);
    for (enum instance_set set = 0; set < SET_COUNT; set++)
        keep_in_list(&state->sets[set], &member->set_nodes[set], facts->sets[set]);

    state->figures.room += facts->room - before.room;
    state->figures.closed_room += facts->closed_room - before.closed_room;
    state->figures.closing += is_closing(facts) - is_closing(&before);
    if (facts->phase == PHASE_BUSY || before.phase == PHASE_BUSY)
        pool_state_note_work(state);
    if (facts->phase == PHASE_BUSY && before.phase == PHASE_FREE) {
        state->figures.taken++;
        pool_member_note_good_start(member);
    }
    if (state->starts[before.age].count && before.phase == PHASE_STARTING)
        timer_start_by(&state->forget_failures, 0);
    mark_dirty(state, &state->counts_changed);
}

void pool_member_leave(struct pool_member *member)
{
    pool_member_update(member, &(struct member_facts){.phase = PHASE_TERMINATING});
    list_remove(&member->phase_node);
    member->state->member_count--;
    free(member);
}

struct instance *pool_member_next(const struct pool_member *member)
{
    return instance_in_phase(member->phase_node.next);
}

struct instance *pool_member_next_in(const struct pool_member *member, enum instance_set set)
{
    return instance_in_set(member->set_nodes[set].next, set);
}

bool pool_member_is_in(const struct pool_member *member, enum instance_set set)
{
    return member->facts.sets[set];
}

void pool_member_note_ready(const struct pool_member *member)
{
    struct pool_figures *figures = &member->state->figures;
    duration took = clock_monotonic(member->state->table->process) - member->facts.seen_at;
    figures->start_time = figures->start_time ? (3 * figures->start_time + took) / 4 : took;
    figures->readied += member->facts.age == AGE_CURRENT;
}

void pool_member_count_start(const struct pool_member *member, enum work_kind work, enum start_kind start)
{
    member->state->figures.starts[work][start]++;
}

void pool_member_note_good_start(const struct pool_member *member)
{
    struct start_failures *starts = &member->state->starts[member->facts.age];
    if (starts->count && member->facts.seen_at >= starts->failed_at) {
        starts->count = 0;
        mark_dirty(member->state, &member->state->counts_changed);
    }
}

void pool_member_note_failed_start(const struct pool_member *member, const struct cause *cause)
{
    struct pool_state *state = member->state;
    struct start_failures *starts = &state->starts[member->facts.age];
    /* Pods that were started together count as one failure. */
    if (starts->count && member->facts.seen_at < starts->failed_at)
        return;
    starts->count++;
    /* The first pod that fails is replaced at once. */
    duration backoff = starts->count < 2 ? 0 : MIN(SECOND << MIN(starts->count - 2, 10), LONGEST_START_BACKOFF);
    starts->failed_at = clock_monotonic(state->table->process);
    starts->retry_at = starts->failed_at + backoff;
    cause_replace(&starts->cause, cause);
    timer_start_by(&state->forget_failures, backoff + FAILURES_FORGOTTEN_AFTER);
    mark_dirty(state, &state->counts_changed);
}
