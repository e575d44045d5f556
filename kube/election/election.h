/*
 * Leader election on a Lease. Callbacks run from the loop.
 *
 * Leaders hand one number on, through an annotation of the Lease.
 */
#pragma once

#include "kube/client.h"

struct election;

struct election_options {
    const char *namespace, *name;
    void *context;
    /* `handed_on` is what the last leader left, or 0. */
    void (*elected)(void *context, int64_t handed_on);
    /* The Lease was not renewed in time, or someone else holds it. The election goes on. */
    void (*deposed)(void *context);
    /* The number to store, asked for each write. `releasing` is set for the last one. */
    int64_t (*hand_on)(void *context, int64_t stored, bool releasing);
    const char *host_name; /* the start of this process's identity; a random number follows it */
};

struct election *election_start(struct kube_client *client, const struct election_options *options);
/* Reads the clock, so it is false in a process that was frozen past its deadline, even before `deposed` runs. */
bool election_leading(const struct election *election);
/* Leaves the election and gives the Lease up if it is held. Calls `done` within a few seconds, whatever happens. */
void election_resign(struct election *election, void (*done)(void *context));
void election_free(struct election *election);
