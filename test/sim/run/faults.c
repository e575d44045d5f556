#include "test/sim/run/faults.h"

#include "base/text.h"
#include "test/sim/core/trouble.h"
#include "test/sim/users/tasks.h"
#include "test/sim/users/visitors.h"
#include "test/sim/users/volumes.h"

#define FIRST_FAULT (3 * SECOND)
/* These are on or off for a whole run. */
#define WHOLE_RUN_KINDS (KIND(SKEW) | KIND(REUSED_ADDRESS) | KIND(FLOOD))

struct faults {
    struct cast *cast;
    struct world *world;
    enum trouble_kind kinds[TROUBLE_COUNT];
    int kind_count;
    duration mean_pause;
};

static struct replica *pick_replica(const struct faults *faults)
{
    const struct cast *cast = faults->cast;
    bool leader = chance(faults->world, 45);
    for (int i = 0; leader && i < CONTROLLER_COUNT; i++) {
        if (replica_host(cast->replicas[i]) == cast->users.records->leader)
            return cast->replicas[i];
    }
    return cast->replicas[roll(faults->world, 0, cast->replica_count - 1)];
}

static void trouble_api(const struct faults *faults, enum trouble_kind kind)
{
    static const char *const plurals[] = {"pods",  "pods",   "keyedresources", "keyedresources",  "tasks",
                                          "pools", "leases", "gatewayreports", "activityrecords", "activityrecords",
                                          CLAIMS};
    struct world *world = faults->world;
    bool momentary = kind == TROUBLE_SILENT_WATCH || kind == TROUBLE_COMPACTION;
    bool selective = kind != TROUBLE_OUTAGE && kind != TROUBLE_ADMISSION && kind != TROUBLE_COMPACTION;
    const char *subject = kind != TROUBLE_ADMISSION && chance(world, 70) ? replica_name(pick_replica(faults)) : NULL;
    const char *plural = selective && chance(world, 55) ? pick(world, plurals) : NULL;
    trouble_begin(world, kind, subject, plural, momentary ? 1 : roll_low(world, SECOND, MINUTE));
    if (kind == TROUBLE_COMPACTION)
        api_server_compact(world->api);
    for (int i = 0; i < faults->cast->replica_count; i++)
        replica_disturb_watches(faults->cast->replicas[i]);
}

static bool harm(struct cluster *cluster, const struct placement *victim, enum trouble_kind kind)
{
    switch (kind) {
    case TROUBLE_APP_CRASH:
        return pod_worker_crash_app(victim->worker);
    case TROUBLE_SIDECAR_CRASH:
        return pod_worker_crash_sidecar(victim->worker);
    case TROUBLE_POD_FAILURE:
        return pod_worker_fail(victim->worker);
    case TROUBLE_CUT_CONNECTION:
        return pod_worker_cut_connections(victim->worker);
    default:
        return cluster_evict(cluster, victim);
    }
}

static void trouble_pod(const struct faults *faults, enum trouble_kind kind)
{
    struct world *world = faults->world;
    const struct placement *victim = cluster_pick(faults->cast->cluster);
    if (!victim)
        return;
    if (kind == TROUBLE_SLOW_HANDLER || kind == TROUBLE_FAILING_HANDLER) {
        const char *subject = chance(world, 50) ? victim->pod->name : NULL;
        trouble_begin(world, kind, subject, NULL, roll(world, SECOND, 40 * SECOND));
    } else if (cluster_reaches(victim) && harm(faults->cast->cluster, victim, kind)) {
        trouble_note(world, kind, victim->pod->name, 0);
        for (int i = 0; i < faults->cast->pool_count; i++) {
            if (text_equal(faults->cast->pools[i]->name, victim->pod->pool->node.key))
                visitors_retry(&faults->cast->users, faults->cast->pools[i], victim->pod);
        }
    }
}

static void inject(struct faults *faults, enum trouble_kind kind)
{
    struct world *world = faults->world;
    struct cast *cast = faults->cast;
    struct pool_plan *pool = cast->pools[roll(world, 0, cast->pool_count - 1)];
    struct replica *replica = pick_replica(faults);
    duration length = roll(world, SECOND, 90 * SECOND);
    switch (kind) {
    case TROUBLE_CRASH_BEFORE_WRITE:
    case TROUBLE_CRASH_AFTER_WRITE:
        trouble_begin(world, kind, replica_name(replica), NULL, 30 * SECOND);
        break;
    case TROUBLE_CRASH:
        replica_crash(replica);
        break;
    case TROUBLE_SIGTERM:
        replica_terminate(replica);
        break;
    case TROUBLE_FREEZE:
        replica_freeze(replica, length / 3);
        break;
    case TROUBLE_DEAF_KUBELET:
    case TROUBLE_CUT_EXEC:
    case TROUBLE_SLOW_START:
        trouble_begin(world, kind, NULL, NULL, length / 3);
        break;
    case TROUBLE_DRAIN:
    case TROUBLE_LOST_NODE:
        if ((kind == TROUBLE_DRAIN ? cluster_drain : cluster_lose_node)(cast->cluster, length))
            trouble_note(world, kind, NULL, length);
        break;
    case TROUBLE_ROLLOUT:
        pools_roll_out(pool);
        break;
    case TROUBLE_BAD_TEMPLATE:
        pools_spoil(pool, length);
        break;
    case TROUBLE_POOL_EDIT:
        pools_edit(pool);
        break;
    case TROUBLE_POOL_DELETION:
        if (chance(world, 25))
            trouble_begin(world, TROUBLE_LATE_WATCH, replica_name(replica), "pools", length);
        pools_recreate(pool);
        break;
    case TROUBLE_KEY_DELETION:
        pools_delete_key(pool);
        break;
    case TROUBLE_VOLUME_DELETION:
        volumes_erase(pool);
        break;
    case TROUBLE_VOLUME_IMPORT:
        volumes_import(&cast->users, pool, length);
        break;
    case TROUBLE_TASK_DELETION:
        if (chance(world, 25))
            trouble_begin(world, TROUBLE_LATE_WATCH, NULL, "tasks", length / 10);
        tasks_interfere(&cast->users);
        break;
    case TROUBLE_CYCLE_DELETION:
        if (cast->cycle_count)
            cycles_interfere(cast->cycles[roll(world, 0, cast->cycle_count - 1)]);
        break;
    default:
        ((KINDS_API | KIND(ADMISSION)) >> kind & 1 ? trouble_api : trouble_pod)(faults, kind);
    }
}

static void strike(void *context)
{
    struct faults *faults = context;
    struct world *world = faults->world;
    if (world->now >= faults->cast->users.until)
        return;
    inject(faults, faults->kinds[roll(world, 0, faults->kind_count - 1)]);
    /* The rare states need two faults at once. */
    duration pause = chance(world, 30) ? roll_low(world, 0, 2 * SECOND) : roll(world, 0, 2 * faults->mean_pause);
    later(world->host, pause, strike, faults);
}

void faults_start(struct cast *cast)
{
    static const int densities[] = {10, 20, 35, 60};
    struct world *world = cast->world;
    struct faults *faults = world_new(world, struct faults);
    *faults = (struct faults){cast, world, .mean_pause = roll(world, 5 * SECOND, 30 * SECOND)};
    int density = pick(world, densities);
    for (int kind = 0; kind < TROUBLE_COUNT; kind++) {
        if (!(WHOLE_RUN_KINDS >> kind & 1) && chance(world, density))
            faults->kinds[faults->kind_count++] = (enum trouble_kind)kind;
    }
    if (chance(world, 50))
        trouble_begin(world, TROUBLE_REUSED_ADDRESS, NULL, NULL, cast->users.until - world->now);
    if (faults->kind_count)
        later(world->host, FIRST_FAULT + roll(world, 0, faults->mean_pause), strike, faults);
}
