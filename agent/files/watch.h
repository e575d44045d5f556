/*
 * Turns inotify's events for a directory, or for a tree, into the protocol's.
 *
 * It has no queue of its own and no callbacks: its owner steps it while it has room for events, and waits for the
 * descriptor when it is idle. Meanwhile events wait in the kernel. If the kernel drops any, the watch fails.
 *
 * A directory that appears in a tree is read once it is watched, and what it holds by then is reported as created. So
 * an event may come twice, but no file goes unreported. An upload shows as a write of its file, not as a rename.
 */
#pragma once

#include "agent/files/failure.h"
#include "base/budget.h"
#include "base/buffer.h"
#include "base/time.h"

/* Step an idle watch this often. The kernel does not report a directory's removal while a process still stands in it.
 */
#define WATCH_RECHECK SECOND

struct watch;

/* The directories' names are charged to the budget, and the watch fails if that is spent. */
struct watch *watch_new(const char *path, bool recursive, struct budget *budget, struct failure *failure);
void watch_free(struct watch *watch);
int watch_descriptor(const struct watch *watch);
/* Whether every directory that was there at the start is being watched. No event comes before that. */
bool watch_started(const struct watch *watch);

enum watch_result { WATCH_BUSY, WATCH_IDLE, WATCH_FAILED };

/* Makes a few system calls. Appends any events to `events`, each as a line of JSON. A failure is final. */
enum watch_result watch_step(struct watch *watch, struct buffer *events, struct failure *failure);
