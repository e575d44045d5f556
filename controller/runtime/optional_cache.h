/*
 * A cache that a leader can do without, because its account may lack the right to the kind. It starts with the term or
 * later, and nothing waits for it.
 */
#pragma once

#include "controller/runtime/runtime.h"

struct optional_cache;

enum cache_access { CACHE_PENDING, CACHE_READY, CACHE_REFUSED };

/* Both callbacks run from the loop. `access_changed` runs when optional_cache_access has a new answer. */
struct optional_cache_options {
    struct informer_options informer;
    void *context;
    void (*object_changed)(void *context, const void *before, const void *after);
    void (*access_changed)(void *context);
};

struct optional_cache *optional_cache_start(const struct runtime *runtime, struct optional_cache_options options);
/* Takes NULL. */
void optional_cache_free(struct optional_cache *cache);
/* CACHE_PENDING for NULL. */
enum cache_access optional_cache_access(const struct optional_cache *cache);
/* What it holds can be relied on only while it is CACHE_READY. */
struct informer *optional_cache_informer(const struct optional_cache *cache);
