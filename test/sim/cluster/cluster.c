#include "test/sim/cluster/cluster.h"

#include "base/text.h"
#include "test/sim/cluster/collector.h"
#include "test/sim/cluster/pod_status.h"
#include "test/sim/cluster/provisioner.h"

#define NODE_COUNT 3
#define EVICTION_PAUSE (5 * SECOND)
#define NODE_GRACE (40 * SECOND)

struct cluster_node {
    struct cluster *cluster;
    const char *name;
    instant cordoned_until, lost_until; /* 0 when it is neither */
};

struct cluster {
    struct pod_worker_options options;
    struct world *world;
    struct api_observer observer;
    struct cluster_node nodes[NODE_COUNT];
    struct list placements;
};

/* A change that the scheduler or a kubelet has yet to hear of. */
struct news {
    struct cluster *cluster;
    struct pod_record *pod;
};

static bool is_well(const struct cluster_node *node)
{
    return !node->cordoned_until && !node->lost_until;
}

static struct placement *placement_of(const struct cluster *cluster, const struct pod_record *pod)
{
    list_for_each(placement, &cluster->placements, struct placement, node) {
        if (placement->pod == pod)
            return placement;
    }
    return NULL;
}

static void schedule(void *context)
{
    struct news *news = context;
    struct cluster *cluster = news->cluster;
    struct cluster_node *node = &pick(cluster->world, cluster->nodes);
    if (news->pod->deleted_at)
        return;
    const char *obstacle = provisioner_obstacle(cluster->world, news->pod);
    if (obstacle) {
        pod_status_write_unschedulable(cluster->world, news->pod, obstacle);
        later(cluster->world->host, roll(cluster->world, 50, SECOND), schedule, news);
        return;
    }
    if (!is_well(node)) {
        later(cluster->world->host, 10, schedule, news);
        return;
    }
    AUTO_FREE char *binding = text_format("%s/binding", news->pod->name);
    store_send(cluster->world, "POST", "pods", news->pod->object->namespace, binding,
               "{'metadata':{'name':'%s'},'target':{'name':'%s'}}", news->pod->name, node->name);
    struct placement *placement = world_new(cluster->world, struct placement);
    *placement = (struct placement){{0}, node, news->pod, pod_worker_start(cluster->options, news->pod)};
    list_append(&cluster->placements, &placement->node);
}

static void tell_of_deletion(void *worker)
{
    pod_worker_delete(worker);
}

static void tell_of_removal(void *worker)
{
    pod_worker_kill(worker);
}

static void on_change(struct api_observer *observer, const struct api_change *change)
{
    struct cluster *cluster = container_of(observer, struct cluster, observer);
    struct world *world = cluster->world;
    const struct api_object *object = api_change_object(change);
    if (!change->kind->is_pod)
        return;
    struct pod_record *pod = records_pod(history_records(cluster->options.history), object->uid);
    struct placement *placement = placement_of(cluster, pod);
    if (!change->before) {
        struct news *news = world_new(world, struct news);
        *news = (struct news){cluster, pod};
        later(world->host, roll(world, 5, 50), schedule, news);
    } else if (placement && !change->after) {
        list_remove(&placement->node);
        later(world->host, roll(world, 5, 50), tell_of_removal, placement->worker);
    } else if (placement && stored_deleting(object) && !stored_deleting(change->before)) {
        later(world->host, roll(world, 5, 50), tell_of_deletion, placement->worker);
    }
}

static void register_node(const struct cluster_node *node)
{
    store_send(node->cluster->world, "POST", "nodes", NULL, NULL, "{'metadata':{'name':'%s'}}", node->name);
}

struct cluster *cluster_new(struct world *world, struct history *history, struct lan *lan)
{
    struct cluster *cluster = world_new(world, struct cluster);
    *cluster = (struct cluster){{world, history, lan, addresses_new(world)}, world, {.changed = on_change}};
    for (int i = 0; i < NODE_COUNT; i++) {
        cluster->nodes[i] = (struct cluster_node){cluster, world_format(world, "node-%d", i)};
        register_node(&cluster->nodes[i]);
    }
    api_server_observe(world->api, &cluster->observer);
    collector_start(world);
    provisioner_start(history_records(history));
    return cluster;
}

const struct placement *cluster_find(const struct cluster *cluster, const char *namespace, const char *name)
{
    const struct api_object *object = api_server_get(cluster->world->api, "pods", namespace, name);
    return object ? placement_of(cluster, records_pod(history_records(cluster->options.history), object->uid)) : NULL;
}

const struct placement *cluster_pick(const struct cluster *cluster)
{
    const struct placement *picked = NULL;
    int64_t total = 0;
    list_for_each(placement, &cluster->placements, struct placement, node) {
        int64_t weight = placement->pod->open.length ? 4 : 1;
        total += weight;
        if (roll(cluster->world, 1, total) <= weight)
            picked = placement;
    }
    return picked;
}

bool cluster_reaches(const struct placement *placement)
{
    return !placement->host->lost_until;
}

bool cluster_evict(struct cluster *cluster, const struct placement *placement)
{
    const struct pod_record *pod = placement->pod;
    AUTO_FREE char *budget = text_format("berth-%s", pod->pool->node.key);
    if (json_at(pod->object->labels, "berth.dev/protected") && !pod->deleted_at &&
        api_server_get(cluster->world->api, "poddisruptionbudgets", pod->object->namespace, budget)) {
        tally(cluster->world, REFUSED_EVICTIONS);
        return false;
    }
    store_delete(cluster->world, pod->object, "");
    return true;
}

#define placement_for_each(placement, on) \
    list_for_each(placement, &(on)->cluster->placements, struct placement, node) \
        if ((placement)->host == (on))

static void cordon(const struct cluster_node *node, bool on)
{
    store_send(node->cluster->world, "PATCH", "nodes", NULL, node->name, "{'spec':{'unschedulable':%s}}",
               on ? "true" : "null");
}

static void go_on_draining(void *context)
{
    struct cluster_node *node = context;
    struct world *world = node->cluster->world;
    if (world->now >= node->cordoned_until) {
        node->cordoned_until = 0;
        cordon(node, false);
        return;
    }
    placement_for_each(placement, node)
        cluster_evict(node->cluster, placement);
    later(world->host, MIN(EVICTION_PAUSE, node->cordoned_until - world->now), go_on_draining, node);
}

/* The first node is spared, so that pods always have a place. */
static struct cluster_node *pick_victim(struct cluster *cluster)
{
    struct cluster_node *node = &cluster->nodes[roll(cluster->world, 1, NODE_COUNT - 1)];
    return is_well(node) ? node : NULL;
}

bool cluster_drain(struct cluster *cluster, duration length)
{
    struct cluster_node *node = pick_victim(cluster);
    if (!node)
        return false;
    node->cordoned_until = cluster->world->now + length;
    cordon(node, true);
    later(cluster->world->host, roll_low(cluster->world, 10, length), go_on_draining, node);
    return true;
}

static void notice_silence(void *context)
{
    struct cluster_node *node = context;
    placement_for_each(placement, node)
        pod_status_write_unready(node->cluster->world, placement->pod);
}

static void end_loss(void *context)
{
    struct cluster_node *node = context;
    struct world *world = node->cluster->world;
    bool dead = chance(world, 40);
    trace(world, node->name, "%s", dead ? "is dead, and is replaced" : "is back");
    node->lost_until = 0;
    placement_for_each(placement, node) {
        if (dead) {
            pod_worker_kill(placement->worker);
            store_delete(world, placement->pod->object, "'gracePeriodSeconds':0,");
        } else {
            pod_worker_cut_off(placement->worker, false);
        }
    }
}

bool cluster_lose_node(struct cluster *cluster, duration length)
{
    struct cluster_node *node = pick_victim(cluster);
    if (!node)
        return false;
    trace(cluster->world, node->name, "is cut off");
    node->lost_until = cluster->world->now + length;
    placement_for_each(placement, node)
        pod_worker_cut_off(placement->worker, true);
    if (length > NODE_GRACE)
        later(cluster->world->host, NODE_GRACE, notice_silence, node);
    later(cluster->world->host, length, end_loss, node);
    return true;
}
