/* Sandboxes: `spec.sandbox` of a Pool, which makes it a template, and of a KeyedResource, which makes that a sandbox.
 */
#pragma once

#include "base/object.h"

struct api_key {
    char *name, *sha256;
};

struct pool_sandbox {
    bool present;
    char *container; /* that the agent runs in */
    struct api_key *api_keys;
    size_t api_key_count;
    duration max_timeout;
    int cpus, memory_mib, disk_mib; /* the container's limits and the volume's size, rounded up; 0 for none */
};

/* Reads a Pool's `spec`. Fills a zeroed struct, which must be destroyed after a failure too. */
bool pool_sandbox_decode(struct pool_sandbox *sandbox, const cJSON *spec, struct error *error);
void pool_sandbox_destroy(struct pool_sandbox *sandbox);
/* Whether a pod template has this container, and leaves room for what Berth adds to run the agent there. */
bool template_takes_agent(const cJSON *template, const char *container, struct error *error);
/* The name of the API key that has this text, or NULL. */
const char *pool_sandbox_key_name(const struct pool_sandbox *sandbox, struct slice key);
bool pool_sandbox_has_key_named(const struct pool_sandbox *sandbox, const char *name);

/* For a call that names none, and for a sandbox that a request resumes. */
duration pool_sandbox_default_timeout(const struct pool_sandbox *sandbox);

/*
 * What is wanted of a sandbox. Gateways and the controller change it only by conditional writes, and nobody infers it
 * from a clock. So a new timeout and the end of the old one exclude each other. An ended sandbox stays so.
 */
enum sandbox_state { SANDBOX_RUNNING, SANDBOX_PAUSED, SANDBOX_ENDED };

struct sandbox {
    enum sandbox_state state;
    const char *owner;     /* the name of the API key that made it */
    const char *metadata;  /* a JSON object of strings */
    const char *variables; /* sealed (sandbox_secret.h), or NULL */
    instant started_at, ends_at;
    bool pauses_at_timeout;
    bool resumes_on_request;
};

/* One allocation, for the caller to free. NULL for a missing node. */
struct sandbox *sandbox_decode(const cJSON *json);
cJSON *sandbox_json(const struct sandbox *sandbox);
/* A merge patch, on condition that the KeyedResource is unchanged unless it is NULL. An `ends_at` of 0 is left out. */
cJSON *sandbox_change_json(const struct object *resource, enum sandbox_state state, instant ends_at);
/* The same, to resume it. Its owner may never learn of that, so from then on its timeout pauses it again. */
cJSON *sandbox_resumption_json(const struct object *resource, instant ends_at);
/* The same, to make its timeout end it once more. */
cJSON *sandbox_end_at_timeout_json(const struct object *resource);

/* Both take NULL, which is neither. */
static inline bool sandbox_is_stopped(const struct sandbox *sandbox)
{
    return sandbox && sandbox->state != SANDBOX_RUNNING;
}

static inline bool sandbox_has_ended(const struct sandbox *sandbox)
{
    return sandbox && sandbox->state == SANDBOX_ENDED;
}
