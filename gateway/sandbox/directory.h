/* Finds templates and sandboxes in the caches. What it returns is borrowed until the loop next runs. */
#pragma once

#include "api/resource.h"
#include "informer/informer.h"

struct sandbox_directory {
    struct informer *pools, *resources;
};

/* A sandbox with its template. Both are NULL if there is none. */
struct found_sandbox {
    const struct resource *resource;
    const struct pool *pool;
};

/* A Pool with `spec.sandbox`, or NULL. It may be invalid, but its API keys are then still known. */
const struct pool *directory_template(const struct sandbox_directory *directory, const char *namespace,
                                      const char *name);
/* Whether any template of the namespace lists this API key. */
bool directory_knows_key(const struct sandbox_directory *directory, const char *namespace, struct slice api_key);
/* The sandbox of this ID, unless it has ended. `template` is empty to look in all of the namespace's. */
struct found_sandbox directory_find(const struct sandbox_directory *directory, const char *namespace,
                                    const char *template, const char *id);
/* Visits the namespace's sandboxes that this API key may see. */
void directory_each(const struct sandbox_directory *directory, const char *namespace, struct slice api_key,
                    void (*visit)(void *context, const struct resource *resource), void *context);
