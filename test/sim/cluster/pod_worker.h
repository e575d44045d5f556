/*
 * What a kubelet does for one pod: it starts, probes, restarts and stops its containers, and reports their status late.
 * An image whose name begins with "bad" cannot be pulled.
 */
#pragma once

#include "test/sim/cluster/addresses.h"
#include "test/sim/cluster/shell.h"
#include "test/sim/net/tcp.h"

struct pod_worker;

struct pod_worker_options {
    struct world *world;
    struct history *history;
    struct lan *lan;
    struct addresses *addresses;
};

struct pod_worker *pod_worker_start(struct pod_worker_options options, struct pod_record *pod);
/* The kubelet hears that the Pod is deleted. It acts once it can. */
void pod_worker_delete(struct pod_worker *worker);
/* The containers end at once, and nothing is reported. */
void pod_worker_kill(struct pod_worker *worker);
/* The pod runs on, but neither it nor its kubelet can be reached. */
void pod_worker_cut_off(struct pod_worker *worker, bool cut_off);

/* These tell whether there was anything to do it to. */
bool pod_worker_crash_app(struct pod_worker *worker);
bool pod_worker_crash_sidecar(struct pod_worker *worker);
bool pod_worker_fail(struct pod_worker *worker);
bool pod_worker_cut_connections(struct pod_worker *worker);

/* NULL unless the app's container runs. */
struct shell *pod_worker_shell(const struct pod_worker *worker);
