/*
 * WatchDir, which streams a watch's events, and the three calls with which a client polls for them instead.
 *
 * A watcher holds only a few events itself. While its client does not take them, the rest wait in the kernel. When a
 * watch fails, the client first gets the events that came before, and then the error.
 */
#pragma once

#include "agent/files/context.h"
#include "agent/rpc/call.h"

/* Each takes one of the node's inotify instances. */
#define WATCHERS_LIMIT 32
/* A watcher that nobody has polled for this long is removed. */
#define WATCHERS_ABANDONED_AFTER HOUR

struct watchers;

struct watchers *watchers_new(struct rpc_server *rpc, struct files_context *context);
/* After the calls have been ended. */
void watchers_free(struct watchers *watchers);
