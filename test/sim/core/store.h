/* How users and Kubernetes' own components reach the API server: at once, and without faults. */
#pragma once

#include "test/sim/api/server.h"
#include "test/sim/core/stored.h"
#include "test/sim/core/world.h"

/* The `author` of a request that Berth sent. Any other has none. */
struct author {
    struct host *host;
    instant sent_at;
};

/* `name` may end in a subresource. The body is JSON with ' for ". A PATCH is a merge patch. Returns the status. */
PRINTF_LIKE(6)
int store_send(struct world *world, const char *method, const char *plural, const char *namespace, const char *name,
               const char *format, ...);
/* Only that very object. `options` are further members of DeleteOptions, each with a comma after it. */
void store_delete(struct world *world, const struct api_object *object, const char *options);

/* The objects of a kind as they are now. They stay valid through later writes, until the end of the scope. */
struct snapshot {
    const struct api_object **objects;
    size_t count;
};

struct snapshot store_list(const struct world *world, const char *plural);
void snapshot_free(struct snapshot *snapshot);
#define AUTO_SNAPSHOT CLEANUP(snapshot_free)
#define snapshot_for_each(object, snapshot) \
    for (const struct api_object **object##_at = (snapshot).objects, *(object); \
         object##_at < (snapshot).objects + (snapshot).count && ((object) = *object##_at); object##_at++)
