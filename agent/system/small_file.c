#include "agent/system/small_file.h"

#include <fcntl.h>
#include <unistd.h>

#define READ_SIZE 4096

void small_file_read(const char *path, size_t limit, struct buffer *out)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return;
    for (ssize_t count;
         out->length < limit && (count = read(descriptor, buffer_reserve(out, READ_SIZE), READ_SIZE)) > 0;)
        buffer_commit(out, (size_t)count);
    close(descriptor);
}
