/*
 * Notes on each Pod of the attempts that last there. A Task that is deleted while no controller runs takes its status
 * with it, and then only the note tells the next leader what to stop.
 *
 * An attempt that ends within two seconds costs no write, and a Pod is written at most once a second. The notes are in
 * no cache: a new leader gets each Pod whose label says that it has any, once.
 */
#pragma once

#include "api/attempt_note.h"
#include "controller/fleet/fleet.h"

struct pod_notes;
struct pod_note;

/* Both are called from the loop. */
struct pod_notes_callbacks {
    void *context;
    /* An earlier leader noted this, and this one has not. */
    void (*found)(void *context, struct instance *instance, const struct attempt_note *note);
    void (*all_found)(void *context, const char *pool_key);
};

/* Starts to read the notes of earlier leaders. */
struct pod_notes *pod_notes_new(const struct runtime *runtime, struct fleet *fleet,
                                struct pod_notes_callbacks callbacks);
/* Every note must have been removed. Writes nothing more. */
void pod_notes_free(struct pod_notes *notes);
/* False until `all_found` for that pool, and true from the start if there is nothing to read. */
bool pod_notes_are_known(const struct pod_notes *notes, const char *pool_key);
/* From now on no note waits before it is written. Returns whether no write is left to wait for. */
bool pod_notes_flush(struct pod_notes *notes);

/* Copies `content`. The note may outlive the instance. */
struct pod_note *pod_note_add(struct pod_notes *notes, const struct instance *instance,
                              const struct attempt_note *content);
/* Takes NULL. */
void pod_note_remove(struct pod_note *note);
