/* Serves the controller's requests about exec handlers. api/agent_run.h has the protocol. */
#pragma once

#include "agent/system/child.h"
#include "http/stream.h"

struct runs;

/* All is borrowed. `restarted` says that an earlier agent in this container may have started runs. */
struct runs *runs_new(struct process *process, struct children *children, const struct container *container,
                      bool restarted);
/* Closes its streams, and kills the commands that still run. */
void runs_free(struct runs *runs);
/* Takes the stream, unless the request's path is not below AGENT_RUNS_PATH. */
bool runs_handle(struct runs *runs, struct http_stream *stream, const struct http_head *request);
