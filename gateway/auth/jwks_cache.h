/*
 * Keeps identity providers' key sets current, in the background.
 *
 * A source is one URL, however many pools name it. It is fetched when it is first acquired, again every few minutes,
 * and on demand at a bounded rate. A fetch that fails leaves the last good set in place, for as long as it takes.
 */
#pragma once

#include "base/process.h"
#include "gateway/auth/fetcher.h"
#include "gateway/auth/token.h"

#define JWKS_REFRESH_INTERVAL (5 * MINUTE)
/* The least time between two fetches that tokens have caused. Anyone can make up such a token. */
#define JWKS_DEMAND_INTERVAL (5 * SECOND)
#define JWKS_FETCH_TIMEOUT (5 * SECOND)
#define JWKS_MAX_FETCHES 8

struct jwks_cache;
struct jwks_source;

/* The fetcher is not touched until a source is acquired. */
struct jwks_cache *jwks_cache_new(struct process *process, struct fetcher *fetcher);
/* Every source must have been released. */
void jwks_cache_free(struct jwks_cache *cache);

struct jwks_source *jwks_cache_acquire(struct jwks_cache *cache, const char *url);
/* Takes NULL. */
void jwks_source_release(struct jwks_source *source);
/* It stays current until the release. */
const struct issuer_keys *jwks_source_keys(const struct jwks_source *source);
/* A token names a key that the set lacks. Returns whether a fetch is under way now. If not, one follows when it may. */
bool jwks_source_demand(struct jwks_source *source);

/*
 * Waits for the fetch that is under way, for at most JWKS_FETCH_TIMEOUT. `done` runs once, from the loop, unless the
 * wait is cancelled first. The source may be released meanwhile.
 */
struct jwks_wait;
struct jwks_wait *jwks_source_wait(struct jwks_source *source, void (*done)(void *context), void *context);
/* Takes NULL. */
void jwks_wait_cancel(struct jwks_wait *wait);
