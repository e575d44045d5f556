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
    bool open, installed;
} arena;

static void *allocate(size_t size)
{
    size_t rounded = (size / sizeof(double) + 1) * sizeof(double);
    if (!arena.open || rounded > CAPACITY - arena.used)
        return memory_resize(NULL, size);
    arena.live++;
    arena.used += rounded;
    return arena.bytes + arena.used - rounded;
}

static void release(void *memory)
{
    if ((uintptr_t)memory - (uintptr_t)arena.bytes >= CAPACITY)
        free(memory);
    else if (--arena.live == 0)
        arena.used = 0;
}

void json_arena_open(void)
{
    if (!arena.installed)
        cJSON_InitHooks(&(cJSON_Hooks){allocate, release});
    arena.installed = arena.open = true;
}

void json_arena_close(void)
{
    arena.open = false;
}
