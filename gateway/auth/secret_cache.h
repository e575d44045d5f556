/* The install's Secret for sandboxes. It is watched only once a Pool has `spec.sandbox`. */
#pragma once

#include "api/sandbox_secret.h"

struct informer;
struct kube_client;
struct secret_cache;

/* All three outlive it. */
struct secret_cache *secret_cache_new(struct kube_client *client, struct informer *pools, const char *system_namespace);
void secret_cache_free(struct secret_cache *cache);
/* Borrowed until the loop next runs. NULL while there is no usable one, and `why` then says so for a client. */
const struct sandbox_secret *secret_cache_get(const struct secret_cache *cache, struct error *why);
