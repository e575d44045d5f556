/*
 * A request once its path and query are parsed, with all that its handler needs.
 *
 * Left out: every query parameter that has no field here. Only fieldValidation is accepted and then ignored.
 */
#pragma once

#include "base/process.h"
#include "test/sim/api/draft.h"
#include "test/sim/api/storage.h"

/* What resourceVersion=0 asks for. */
#define API_ANY_VERSION (-1)

struct api_call {
    struct process *process;
    struct api_storage *storage;
    struct draft_arena *arena; /* lasts until the call is answered */
    struct buffer *out;        /* the answer's body */
    const void *author;
    const cJSON *body; /* or NULL */
    bool metadata_only;

    /* From the target. Each text is NULL if it is missing. */
    const struct api_kind *kind;
    const char *namespace, *name, *subresource;
    const char *labels, *fields, *token;
    int64_t limit, timeout_seconds, version;
    bool watch, bookmarks;
};

/* Fills in the fields from the target. Returns 0, or the status of the answer that it has printed. */
int api_call_parse(struct api_call *call, const struct api_catalog *catalog, const char *target);

static inline enum api_form api_call_form(const struct api_call *call, enum api_form otherwise)
{
    return call->metadata_only ? API_FORM_METADATA : otherwise;
}
