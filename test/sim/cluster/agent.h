/*
 * The agent of a sandbox, which the app's server runs on a third port. It knows only /files?path=/ID/SCRIPT: a POST
 * stores a file under the script's number, and both methods answer with the epoch and all the files that are there.
 */
#pragma once

#include "test/sim/history/records.h"
#include "test/sim/net/peer.h"

#define AGENT_PORT 49983

bool agent_runs_in(const struct pod_record *pod);
/* Whether the call has this pod's credential. One that is meant for this pod must, and may have no user's secret. */
bool agent_admits(struct world *world, const struct pod_record *pod, const struct peer_message *call);
/* Names the sandbox in the work, does it, and returns the answer's body. */
const char *agent_serve(struct world *world, struct work *work, const struct peer_message *call);
