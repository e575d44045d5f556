#include "base/json_arena.h"

#include "base/memory.h"

#include <cjson/cJSON.h>

/* The sanitized build keeps every node in malloc's sight, so that it finds a leaked or reused tree. */
#ifdef __SANITIZE_ADDRESS__
#define CAPACITY 8
#else
#define CAPACITY ((size_t)64 * 1024)
#endif

static struct {
    _Alignas(double) char bytes[CAPACITY];
    size_t used, live;
    bool installed;
} arena;

static void *allocate(size_t size)
{
    return memory_resize(NULL, size);
}

static void release(void *memory)
{
    if ((uintptr_t)memory - (uintptr_t)arena.bytes >= CAPACITY)
        free(memory);
    else if (--arena.live == 0)
        arena.used = 0;
}

void *json_arena_allocate(size_t size)
{
    if (!arena.installed)
        cJSON_InitHooks(&(cJSON_Hooks){allocate, release});
    arena.installed = true;
    size_t rounded = (size / sizeof(double) + 1) * sizeof(double);
    if (rounded > CAPACITY - arena.used)
        return allocate(size);
    arena.live++;
    arena.used += rounded;
    return arena.bytes + arena.used - rounded;
}
