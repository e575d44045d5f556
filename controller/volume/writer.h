/* Writes that end a reconcile, and whose refusal a key or a Pool has to report. */
#pragma once

#include "controller/runtime/write.h"
#include "controller/runtime/write_throttle.h"

#include "api/cause.h"

struct volume_writer;

struct volume_write {
    struct write write;
    const char *reason;         /* of a refusal; for a create, of one that is the object's own fault */
    struct throttle_lane *lane; /* that the write ends, or NULL */
    /* Optional. Gets the work's key, and NULL after a success. It does not run for a write that lost a race. */
    void (*ended)(void *context, const char *key, const struct cause *refusal);
    void *context;
    /* Optional, for a pod's create: its KeyedResource's `namespace/name`. `settled` gets it once the create is certain.
     */
    const char *resource;
    void (*settled)(void *context, const char *resource);
};

struct volume_writer *volume_writer_new(const struct runtime *runtime);
/* Only when the term ends. */
void volume_writer_free(struct volume_writer *writer);
/* Then runs the work's key again, after a backoff if the write was refused. */
void volume_writer_start(struct volume_writer *writer, struct volume_write write, struct work *work);
/* Whether a pod create is in flight. */
bool volume_writer_creates_pods(const struct volume_writer *writer);
/* Whether one for this KeyedResource is in flight, or was given up and may still commit. */
bool volume_writer_may_create_pod(const struct volume_writer *writer, const char *resource);
