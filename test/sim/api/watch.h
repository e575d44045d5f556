/*
 * A watch from a version. Events wait in a queue until its owner reads them, so the owner decides how late they are.
 *
 * An object that enters the selector is ADDED, and one that leaves it is DELETED. Bookmarks come each minute and 2 s
 * before the timeout, but only with a version later than the kind's last change before the watch opened. A version from
 * before the last compaction gives one ERROR event with 410, and then the end. Version 0 begins with what exists.
 *
 * Left out: watches without a version, streaming lists, the jitter of bookmarks, and the closing of a watch that is
 * read too slowly. Events are watched like any other kind, although the real server has no cache for them.
 */
#pragma once

#include "base/buffer.h"

struct api_watch;

/* Appends the next event as one line. False if none waits. */
bool api_watch_read(struct api_watch *watch, struct buffer *out);
/* Whether the stream has ended and all of it has been read. */
bool api_watch_ended(const struct api_watch *watch);
/* Every watch must be closed, also one that has ended. Takes NULL. */
void api_watch_close(struct api_watch *watch);

/* The rest is for the server. */
struct api_call;
struct api_change;
struct list;

struct api_watch_options {
    struct list *peers; /* the open watches of the kind */
    bool stale_bookmarks;
    void (*ready)(void *context);
    void *context;
};

/* NULL if the selector is not modelled. */
struct api_watch *api_watch_open(const struct api_call *call, const struct api_watch_options *options);
void api_watch_dispatch(const struct list *peers, const struct api_change *change);
