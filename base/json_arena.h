/*
 * Memory for parsed trees, which nearly always live for one event. It is handed out by moving a pointer, and the arena
 * starts over when all of that has been freed. What does not fit goes to malloc.
 */
#pragma once

#include <stddef.h>

/* Only cJSON may free it. */
void *json_arena_allocate(size_t size);
