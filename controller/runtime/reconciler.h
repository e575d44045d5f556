/*
 * Runs a reconcile function on the loop for the keys of a work queue and a triggerer.
 *
 * Each run gets a `struct work` and must end it, at once or later, with one of the work_ functions below or with
 * write_and_finish. Until then that key does not run again; other keys do. Nothing runs from inside these calls.
 */
#pragma once

#include "controller/runtime/runtime.h"

struct reconciler;
struct work;

typedef void reconcile_function(void *context, const char *key, struct work *work);

/* `name` labels its logs and metrics. */
struct reconciler *reconciler_new(const struct runtime *runtime, const char *name, reconcile_function *reconcile,
                                  void *context);
/* Frees unfinished work too. */
void reconciler_free(struct reconciler *reconciler);
void reconciler_enqueue(struct reconciler *reconciler, const char *key);
/* Sets the key's timer of this name, a literal. A delay near NEVER stops it, so `at - now` works for `at == NEVER`. */
void reconciler_after(struct reconciler *reconciler, const char *key, const char *name, duration delay);
/* Drops the key's timers. */
void reconciler_forget(struct reconciler *reconciler, const char *key);

const char *work_key(const struct work *work);
/* As reconciler_after, for the work's key. */
void work_after(const struct work *work, const char *name, duration delay);
void work_done(struct work *work);
/* Ends it and runs the key again. */
void work_again(struct work *work);
/* Logs the cause and runs the key again after a backoff. */
void work_failed(struct work *work, const char *cause);

/* Gets the reconciler's context and the work's key. What the key names may have changed or gone meanwhile. */
typedef void work_fresh_callback(void *context, const char *key);

/*
 * For a decision that rests on an absence. Waits until the cache holds all that was committed before this call, then
 * calls `fresh` and runs the key again. If the cache is too late, the work fails instead.
 */
void work_again_when_fresh(struct work *work, struct informer *cache, work_fresh_callback *fresh);
