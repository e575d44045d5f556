/*
 * A file that is being written, and that takes its name only when it is whole.
 *
 * Until then it has no name, or a temporary one where the file system needs that, and its parents are not made. A
 * symbolic link is written through. A file that it replaces passes on its mode and owner. Where such a file may be
 * written but not replaced, as a mount point or in a read-only directory, the whole content is copied into it at the
 * end.
 *
 * Everything here runs with the rights of the user who writes.
 */
#pragma once

#include "agent/files/failure.h"
#include "base/slice.h"

/* A copy into the old file holds up the loop, and its source may be in memory. */
#define STAGED_MAX_COPY_SIZE ((uint64_t)32 * 1024 * 1024)

struct staged_file;

/* The path is absolute. `random` goes into the temporary name. */
struct staged_file *staged_file_open(const char *path, uint64_t random, struct failure *failure);
bool staged_file_write(struct staged_file *file, struct slice data, struct failure *failure);
bool staged_file_commit(struct staged_file *file, struct failure *failure);
/* Without a commit, nothing of it stays. Takes NULL. */
void staged_file_close(struct staged_file *file);

/* For a watcher, who sees each file under its temporary name for a moment. */
enum staged_name { STAGED_NAME_NONE, STAGED_NAME_NEW, STAGED_NAME_REPLACEMENT };

enum staged_name staged_name_of(const char *name);
