/*
 * JSON trees that are being edited. cJSON's own editing costs a malloc for each node and string, which is too slow
 * under ASan. A draft's nodes come from an arena, and a finished tree is frozen into one block.
 *
 * Members are always sorted by name, as Go prints a map. Read drafts and frozen trees with base/json.h, and never pass
 * them to a cJSON function that changes or frees.
 */
#pragma once

#include "base/json.h"

/* A zeroed arena is ready for use. */
struct draft_arena {
    struct draft_block *blocks;
    size_t used; /* of the first block */
};

/* Ends the life of all that came from the arena. */
void draft_arena_reset(struct draft_arena *arena);
void draft_arena_free(struct draft_arena *arena);
char *draft_text(struct draft_arena *arena, const char *text);

/* Borrows the names and strings of `json`. NULL gives NULL. */
cJSON *draft_copy(struct draft_arena *arena, const cJSON *json);
/* An empty object or array, by cJSON's type. */
cJSON *draft_new(struct draft_arena *arena, int type);
cJSON *draft_string(struct draft_arena *arena, const char *text);
cJSON *draft_integer(struct draft_arena *arena, int64_t number);

/* NULL if `object` is NULL or has no such member. */
cJSON *draft_get(cJSON *object, const char *name);
/* The object or array at `name`, which is added if it is missing. */
cJSON *draft_member(struct draft_arena *arena, cJSON *object, const char *name, int type);
/* Borrows the name. A NULL value removes the member. */
void draft_put(cJSON *object, const char *name, cJSON *value);
void draft_append(cJSON *array, cJSON *item);
/* Removes null members at every depth. */
void draft_drop_nulls(cJSON *json);
/* Applies a JSON merge patch to an object. */
void draft_merge(struct draft_arena *arena, cJSON *object, const cJSON *patch);

/* Both must be sorted. Either may be NULL. */
bool draft_equal(const cJSON *a, const cJSON *b);
/* A copy that borrows nothing. Release it with free(). */
cJSON *draft_freeze(const cJSON *json);
/* Compact, with Go's escapes. */
void draft_print(struct buffer *out, const cJSON *json);
void draft_print_string(struct buffer *out, const char *text);
