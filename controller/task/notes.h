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

struct notes;
struct note;

/* Both are called from the loop. */
struct notes_listener {
    void *context;
    /* An earlier leader noted this, and this one has not. */
    void (*found)(void *context, struct instance *instance, const struct attempt_note *note);
    void (*all_found)(void *context, const char *pool_key);
};

/* Starts to read the notes of earlier leaders. */
struct notes *notes_new(const struct runtime *runtime, struct fleet *fleet, struct notes_listener listener);
/* Every note must have been removed. Writes nothing more. */
void notes_free(struct notes *notes);
/* False until `all_found` for that pool, and true from the start if there is nothing to read. */
bool notes_are_read(const struct notes *notes, const char *pool_key);
/* From now on no note waits before it is written. Returns whether no write is left to wait for. */
bool notes_flush(struct notes *notes);

/* Copies `content`. The note may outlive the instance. */
struct note *note_add(struct notes *notes, const struct instance *instance, const struct attempt_note *content);
/* Takes NULL. */
void note_remove(struct note *note);
