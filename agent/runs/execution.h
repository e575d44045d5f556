/*
 * Runs one handler's command: collects its output, enforces its timeout, and stops it together with its children. What
 * a command that ended by itself has left in the background is left alone, as child.h describes.
 */
#pragma once

#include "agent/runs/spool.h"
#include "agent/system/child.h"
#include "api/agent_run.h"

struct execution;

struct execution_host {
    struct process *process;
    struct children *children;
    const struct user *user; /* the container's own */
};

/* Runs once, from the loop, and may free the execution. */
typedef void execution_callback(void *context, enum agent_verdict verdict, int exit_code);

struct execution_request {
    const char *id;
    const struct agent_order *order;
    const struct spool *payload;
    struct spool *streams; /* AGENT_STREAM_COUNT of them. Only these are borrowed beyond the start */
    execution_callback *ended;
    void *context;
};

/*
 * NULL if the container lacks the descriptors, memory or processes for it, and then nothing has run. A program that is
 * missing or cannot be run ends with the code that a shell would give.
 */
struct execution *execution_start(const struct execution_host *host, const struct execution_request *request,
                                  struct error *error);
/* Sends SIGTERM once, and SIGKILL after the grace. Does nothing once the command has exited. */
void execution_stop(struct execution *execution);
/* Kills the command if it still runs. Takes NULL. */
void execution_free(struct execution *execution);
