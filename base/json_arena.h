/*
 * Memory for parsed trees, which nearly always live for one event. While the arena is open, cJSON allocates by moving a
 * pointer, and the arena starts over when all of that has been freed. What does not fit goes to malloc.
 */
#pragma once

void json_arena_open(void);
void json_arena_close(void);
