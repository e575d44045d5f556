#include "base/memory.h"

#include <stdio.h>

static void *or_abort(void *memory)
{
    if (!memory) {
        fputs("berth: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *memory_zeroed(size_t size)
{
    return or_abort(calloc(1, size ? size : 1));
}

void *memory_resize(void *memory, size_t size)
{
    return or_abort(realloc(memory, size ? size : 1));
}
