/*
 * One version of a stored object. It never changes, and is printed once for all its readers. It is counted: keep one
 * beyond the next write or compaction with api_object_retain.
 *
 * Left out: the order in which Go prints a struct's fields, for members are sorted instead; and managedFields. On the
 * real server, a write that changes only those still makes a new version.
 */
#pragma once

#include "test/sim/api/catalog.h"

struct api_object {
    const struct api_kind *kind;
    const char *key;                    /* namespace/name, or the name alone without a namespace */
    const char *namespace, *name, *uid; /* the namespace may be "" */
    int64_t version;
    const cJSON *json, *metadata, *labels; /* labels may be NULL */
    struct slice text;
    /* The real server holds it without one of its defaults. So any write changes it, and makes a new version. */
    bool defaulted_on_read;

    /* The rest is private. These are parts of the text. */
    struct slice after_type, metadata_text, version_text;
    unsigned references;
};

/* A committed write. */
struct api_change {
    const struct api_kind *kind;
    /* NULL before a create, and after a removal. A graceful delete is a change like any other. */
    const struct api_object *before, *after;
    int64_t version;
    const void *author; /* as given with the request */
};

/* The new version, or the last one if it was removed. */
static inline const struct api_object *api_change_object(const struct api_change *change)
{
    return change->after ? change->after : change->before;
}

/* Copies a draft that has its name, UID and version. The caller holds the one reference. */
const struct api_object *api_object_new(const struct api_kind *kind, const cJSON *draft, bool defaulted_on_read);
/* Both take NULL. */
const struct api_object *api_object_retain(const struct api_object *object);
void api_object_release(const struct api_object *object);

enum api_form {
    API_FORM_WHOLE,
    API_FORM_ITEM,     /* in a list, where built-in kinds have no kind and apiVersion */
    API_FORM_METADATA, /* PartialObjectMetadata */
};

/* `version` replaces the object's own, because a removed object is shown with the version of its removal. */
void api_object_print(struct buffer *out, const struct api_object *object, enum api_form form, int64_t version);
