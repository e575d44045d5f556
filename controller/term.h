/*
 * One term of leadership: starts the controller's modules, hands each what it needs, and stops them again.
 *
 * All that the modules remember is rebuilt from fresh caches when a term begins, and is dropped when it ends. So losing
 * the Lease is the same as a crash. A large fleet is rebuilt over several turns of the loop. Then all other modules
 * start at once, before the first reconcile. Stopping cancels everything in flight, without a callback.
 */
#pragma once

#include "controller/runtime/runtime.h"

struct term;

/* Has the caches index the keys as they arrive, which a term would otherwise do in one step. */
void term_prepare(const struct caches *caches);
/* Copies `settings`, and adds the Events and the writer. The caches must be fresh. Epochs begin above `last_epoch`. */
struct term *term_begin(const struct runtime *settings, int64_t last_epoch);
/* The next term's epochs must be above this. */
int64_t term_last_epoch(const struct term *term);
/* Call it again and again after SIGTERM, until it says that the Lease can go without losing anything. */
bool term_wind_down(struct term *term);
void term_end(struct term *term);
