/* Reads a file that the sandbox controls, which may be missing, endless or a pipe. */
#pragma once

#include "base/text.h"

/* Appends the file to `out` until that holds `limit` bytes or a few more. A file that cannot be read counts as empty.
 */
void small_file_read(const char *path, size_t limit, struct buffer *out);
