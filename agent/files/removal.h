/*
 * Removes a file or a whole tree, a step at a time. It never follows a symbolic link, holds one directory open however
 * deep the tree is, and stops at the first thing that it cannot remove.
 */
#pragma once

#include "agent/files/failure.h"

struct removal;

struct removal *removal_new(const char *path);
void removal_free(struct removal *removal);
/* Makes a few system calls. False when it is over, with `failure` set if something stays. A missing path is no failure.
 */
bool removal_step(struct removal *removal, struct failure *failure);
