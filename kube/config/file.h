/* Reading the small files that hold configuration and credentials. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Replaces `*contents` on success. Refuses more than 16 MiB. Pipes work too. */
bool file_read(const char *path, struct buffer *contents, struct error *error);
/* The contents without surrounding white space, for the caller to free. Refuses an empty file. */
char *file_read_trimmed(const char *path, struct error *error);
