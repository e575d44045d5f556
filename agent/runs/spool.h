/*
 * The end of a stream, in an anonymous file. That is the container's memory, as /dev/shm would be, and not the agent's.
 * It needs no file system, and an empty spool has no descriptor. Set `limit` and zero the rest.
 */
#pragma once

#include "base/buffer.h"

struct spool {
    size_t limit;
    uint64_t total; /* all that was ever appended */
    int file;       /* once there is something */
    int failure;    /* the errno of a write that failed, after which the spool is empty and takes nothing more */
};

void spool_append(struct spool *spool, struct slice bytes);
/* At most `limit`. */
size_t spool_length(const struct spool *spool);
/* Appends at most `count` of the kept bytes to `out`, from `offset` on. Returns how many, which is 0 on an error. */
size_t spool_read(const struct spool *spool, size_t offset, size_t count, struct buffer *out);
/* For a spool that is within its limit: a descriptor that reads all of it, or -1 if it is empty. It stays the spool's.
 */
int spool_descriptor(const struct spool *spool);
/* Empties it and keeps the limit. */
void spool_clear(struct spool *spool);
