/*
 * The leader's writes. Each is fenced, and answers only when the cache shows it, or shows what it conflicted with: so
 * the next decision never rests on a stale view.
 *
 * Patches are conditional on the version of `object`, and deletes on its UID too. A repeat whose first answer was lost
 * comes back as a conflict, so after any outcome the cache is the truth. Writes cannot be cancelled: `context` must
 * live until the callback or the end of the term, which drops them all silently.
 *
 * A write whose outcome stays unknown is repeated for 15 s, and each try is awaited for 35 s. Then it counts as
 * refused, although it may yet commit: a patch or delete only while the object keeps its version, but a create at any
 * time. So whoever creates again must use the same name. `answered` can tell such a write by the response's `repeated`.
 */
#pragma once

#include "controller/runtime/reconciler.h"

enum write_kind { WRITE_CREATE, WRITE_PATCH, WRITE_STATUS, WRITE_DELETE };

struct write {
    enum write_kind kind;
    struct informer *cache;
    const void *object; /* the cached object that the decision saw; NULL to create */
    /* Taken over: the new object, a merge patch, or a merge patch of the status alone. NULL to delete. */
    cJSON *body;
    bool validated; /* a create like one that the server has taken: spares it the search for unknown fields */
    /* Optional: hears the server's answer, with the callback's context, before the wait for the cache. */
    void (*answered)(void *context, const struct kube_response *response);
    /* Housekeeping that nobody waits for. Deletes and a Pool's status always count as that. */
    bool background;
};

enum write_outcome {
    WRITE_DONE,
    WRITE_OUTDATED, /* the object had changed, gone or been created meanwhile, perhaps by this very write */
    WRITE_REFUSED,  /* `message` says why */
};

typedef void write_callback(void *context, enum write_outcome outcome, const char *message);

void write_start(const struct runtime *runtime, struct write write, write_callback *callback, void *context);
/* Then runs the work's key again, after a backoff if the write was refused. */
void write_and_finish(const struct runtime *runtime, struct write write, struct work *work);

/* Keeps a term's writes in flight. Freeing it drops them without a callback. */
struct writer *writer_new(void);
bool writer_is_idle(const struct writer *writer);
void writer_free(struct writer *writer);
