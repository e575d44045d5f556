/*
 * Runs a process for real: on libuv, with the kernel's clocks and randomness, and with its log on standard error.
 *
 * Only code that talks to the kernel or to a library needs the loop. Everything else takes the process.
 */
#pragma once

#include "base/process.h"

#include <uv.h>

struct loop;

struct loop *loop_new(void);
/* Every other handle must have been closed. Frees the process too. */
void loop_free(struct loop *loop);
struct process *loop_process(const struct loop *loop);
uv_loop_t *loop_uv(struct loop *loop);
/* Returns after loop_stop, and may be called again. */
void loop_run(struct loop *loop);
void loop_stop(struct loop *loop);
/* Runs the callbacks of handles that are closing. */
void loop_flush(struct loop *loop);
/* The longest time between two polls. */
duration loop_longest_stall(const struct loop *loop);
