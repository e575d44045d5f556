/*
 * Collects the names below a directory, a step at a time, and then hands them out in order. It keeps only the names, so
 * that a large listing is small until it is sent. Symbolic links to directories are not entered, and neither are
 * directories that the user may not read.
 */
#pragma once

#include "agent/files/failure.h"
#include "base/budget.h"

#define LISTING_MAX_ENTRIES 100000

struct listing;

/* Depth 1 is the directory's own entries. The names are charged to the budget, and the listing fails if that is spent.
 */
struct listing *listing_new(const char *path, int depth, struct budget *budget);
void listing_free(struct listing *listing);
/* Reads one entry. False when it is over, with `failure` set unless the listing is whole. */
bool listing_step(struct listing *listing, struct failure *failure);
/* Of a whole listing: the next path, which the caller frees, or NULL. */
char *listing_take(struct listing *listing);
