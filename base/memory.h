/* Allocation that cannot fail (the process is crash-only, so running out of memory aborts), and cleanup attributes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define container_of(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define UNUSED __attribute__((unused))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(memory_free_pointer)

__attribute__((returns_nonnull, malloc)) void *memory_zeroed(size_t size);
__attribute__((returns_nonnull)) void *memory_resize(void *memory, size_t size);
#define memory_new(type) ((type *)memory_zeroed(sizeof(type)))
#define memory_new_array(type, count) ((type *)memory_zeroed(sizeof(type) * (count)))

static inline void memory_free_pointer(void *pointer)
{
    free(*(void **)pointer);
}
