/* Small things that several calls do with directories. */
#pragma once

#include "agent/files/failure.h"

#include <dirent.h>

/* Of an absolute path without a slash at its end. The caller frees it. */
char *directory_of(const char *path);
/* Makes those that are missing. */
bool directory_make_parents(const char *path, struct failure *failure);
/* Does not follow a symbolic link in the last place, unless a slash comes after it. NULL and errno on failure. */
DIR *directory_open(int base, const char *path);
/* The next entry but "." and "..", with its d_type set on any file system. At the end NULL, and errno is 0. */
struct dirent *directory_next(DIR *directory);
/* Takes NULL. */
void directory_close(DIR **directory);
/* Whether an errno says that a directory that a walk has found is gone or is not the user's to read. */
bool directory_is_out_of_reach(int number);
