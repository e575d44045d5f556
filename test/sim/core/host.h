/*
 * A host is one life of a process: its timers, its clock and its dice. Everything that happens in a run is a timer of
 * some host, and `hosts_run` fires them in the order of true time. Computing takes no time.
 */
#pragma once

#include "base/process.h"
#include "test/sim/core/world.h"

struct host;

/* Its wall clock is ahead by `skew`. Its log goes to the trace. */
struct host *host_new(struct world *world, const char *name, duration skew);
/* Drops what `later` still holds, and frees the process. Returns how many other timers were left running. */
size_t host_end(struct host *host);

struct process *host_process(const struct host *host);
/* The same for each life of one replica. */
const char *host_name(const struct host *host);

/* Its timers wait until then, and the clocks go on. */
void host_freeze(struct host *host, duration length);
/* No timer fires any more. Whoever carries its traffic must drop what it still sends. */
void host_halt(struct host *host);
bool host_halted(const struct host *host);

/* Calls with equal due times keep their order. Does nothing on a host that has halted. */
void later(struct host *host, duration delay, void (*call)(void *context), void *context);

/* Stops early at a violation. */
void hosts_run(struct world *world, duration length);
