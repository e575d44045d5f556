/*
 * The install's Secret for sandboxes, and all that is derived from it: agents' credentials, sandboxes' access tokens,
 * and the sealing of their variables. Each use has a key of its own, which is bound to one namespace, pool, and pod or
 * sandbox. Pods and KeyedResources store what depends on these derivations, so they must not change.
 */
#pragma once

#include "api/pod.h"
#include "api/resource.h"
#include "base/process.h"
#include "base/text.h"

#define SANDBOX_SECRET_NAME "berth-sandboxes"
#define SANDBOX_SECRET_SIZE 32

struct sandbox_secret {
    struct object object;
    struct buffer key;
    char id[REVISION_SIZE]; /* tells one Secret from its successor */
};

extern const struct object_type sandbox_secret_type;

/* The body that creates it, with a random key. */
cJSON *sandbox_secret_new_json(const struct process *process, const char *namespace);

struct agent_credential {
    char text[65];
};

/* For a pod that has yet to be made. */
struct agent_credential sandbox_secret_new_credential(const struct sandbox_secret *secret, const char *pool_key,
                                                      const char *nonce);
/* False if the pod has no agent, or was made under another Secret. Takes NULL for the Secret. */
bool sandbox_secret_credential(const struct sandbox_secret *secret, const struct pod *pod,
                               struct agent_credential *out);

struct access_token {
    char text[65];
};

/* Of a resource that is a sandbox. It does not depend on a UID, so it outlasts a restore. */
struct access_token sandbox_secret_token(const struct sandbox_secret *secret, const struct resource *resource);

/* AES-256-GCM, in base64. The caller frees it. */
char *sandbox_secret_seal(const struct process *process, const struct sandbox_secret *secret, const char *pool_key,
                          const char *id, const char *owner, struct slice variables);
/* Appends the variables of a sandbox that has some. False if they were sealed for another, or under another Secret. */
bool sandbox_secret_unseal(const struct sandbox_secret *secret, const struct resource *resource, struct buffer *out);
