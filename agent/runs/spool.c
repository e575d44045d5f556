/* A ring of bytes in a memfd. */
#include "agent/runs/spool.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

static void fail(struct spool *spool)
{
    int failure = errno;
    spool_clear(spool);
    spool->failure = failure;
}

void spool_append(struct spool *spool, struct slice bytes)
{
    if (!bytes.length || !spool->limit || spool->failure)
        return;
    if (!spool->total && (spool->file = memfd_create("berth-run", MFD_CLOEXEC)) < 0) {
        fail(spool);
        return;
    }
    spool->total += bytes.length;
    bytes = slice_after(bytes, bytes.length - MIN(bytes.length, spool->limit));
    while (bytes.length) {
        size_t place = (spool->total - bytes.length) % spool->limit;
        ssize_t count = pwrite(spool->file, bytes.data, MIN(bytes.length, spool->limit - place), (off_t)place);
        if (count < 0) {
            fail(spool);
            return;
        }
        bytes = slice_after(bytes, (size_t)count);
    }
}

size_t spool_length(const struct spool *spool)
{
    return MIN(spool->total, spool->limit);
}

size_t spool_read(const struct spool *spool, size_t offset, size_t count, struct buffer *out)
{
    size_t length = spool_length(spool);
    if (offset >= length)
        return 0;
    size_t place = (spool->total - length + offset) % spool->limit;
    count = MIN(MIN(count, length - offset), spool->limit - place);
    ssize_t got = pread(spool->file, buffer_reserve(out, count), count, (off_t)place);
    size_t taken = got > 0 ? (size_t)got : 0;
    buffer_commit(out, taken);
    return taken;
}

int spool_descriptor(const struct spool *spool)
{
    return spool->total ? spool->file : -1;
}

void spool_clear(struct spool *spool)
{
    if (spool->total)
        close(spool->file);
    *spool = (struct spool){.limit = spool->limit};
}
