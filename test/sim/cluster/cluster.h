/* Three nodes, the scheduler, and what people and failures do to nodes and pods. */
#pragma once

#include "test/sim/cluster/pod_worker.h"

struct cluster;

struct cluster *cluster_new(struct world *world, struct history *history, struct lan *lan);

/* A pod on a node, until it is removed from the API. */
struct placement {
    struct list_node node;
    struct cluster_node *host;
    struct pod_record *pod;
    struct pod_worker *worker;
};

/* Both may give NULL. The second prefers pods that are at work. */
const struct placement *cluster_find(const struct cluster *cluster, const char *namespace, const char *name);
const struct placement *cluster_pick(const struct cluster *cluster);
bool cluster_reaches(const struct placement *placement);

/* False if a budget refuses it. */
bool cluster_evict(struct cluster *cluster, const struct placement *placement);
/* These choose a node, and tell whether one was free of other faults. A drain evicts until the node is uncordoned. */
bool cluster_drain(struct cluster *cluster, duration length);
/* Afterwards the node comes back, or turns out to be dead and is replaced. */
bool cluster_lose_node(struct cluster *cluster, duration length);
