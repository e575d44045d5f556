/*
 * cJSON without its traps. Getters take NULL and return their fallback for a missing or mistyped node, so a lookup is
 * one expression: `json_integer(json_at(pod, "spec", "priority"), 0)`.
 */
#pragma once

#include "base/buffer.h"
#include "base/time.h"

#include <cjson/cJSON.h>

/*
 * NULL if the text is not exactly one JSON value. Integers too long for a double stay exact, when read and when printed
 * again. `\u0000` does not cut a string: it becomes the invalid pair C0 80, which json_bytes and json_print turn back.
 */
cJSON *json_parse(struct slice text);
cJSON *json_parse_at_path(struct slice text, const char *const *names);
/* Only the value that these member names lead to, or NULL. The text after it is not read, and so not checked. */
#define json_parse_at(text, ...) json_parse_at_path(text, (const char *const[]){__VA_ARGS__, NULL})
/* Compact. The caller frees it. */
char *json_print(const cJSON *json);

#define AUTO_JSON CLEANUP(json_free_pointer)
static inline void json_free_pointer(cJSON **json)
{
    cJSON_Delete(*json);
}

const cJSON *json_at_path(const cJSON *json, const char *const *names);
/* Follows member names, case-sensitively. A JSON null counts as missing. */
#define json_at(json, ...) json_at_path(json, (const char *const[]){__VA_ARGS__, NULL})

const char *json_string(const cJSON *json, const char *fallback);
/* Whether it is this string. False if either is NULL. */
bool json_is(const cJSON *json, const char *text);
/* A copy for the caller; NULL for a missing or empty string. */
char *json_copy_string(const cJSON *json);
/* Copies an array of strings, for strings_free. The list ends with NULL, and is never NULL itself. */
char **json_copy_strings(const cJSON *array);
/* Appends a string's exact bytes, NULs included. */
void json_bytes(const cJSON *json, struct buffer *out);
int64_t json_integer(const cJSON *json, int64_t fallback);
/* Clamped to what an int holds. */
int json_int(const cJSON *json, int fallback);
double json_number(const cJSON *json, double fallback);
bool json_is_true(const cJSON *json);
/* Since 1970; 0 if it is not an RFC 3339 time. */
instant json_time(const cJSON *json);
/* Leaves `*result` alone if the node is missing; fails if it is there and is not a duration. */
bool json_duration(const cJSON *json, duration *result);

/* Over an array's items or an object's members. */
#define json_for_each(item, parent) for (const cJSON *(item) = json_first(parent); (item); (item) = (item)->next)
static inline const cJSON *json_first(const cJSON *parent)
{
    return parent ? parent->child : NULL;
}

/* The object at `name`, added if it is missing. */
cJSON *json_member(cJSON *object, const char *name);
/* The same for an array. */
cJSON *json_list(cJSON *object, const char *name);
/* Setters replace an existing member. In a merge patch, their null removes the field. */
void json_set(cJSON *object, const char *name, cJSON *value);
/* NULL sets null. Invalid UTF-8 is repaired. */
void json_set_string(cJSON *object, const char *name, const char *text);
void json_set_integer(cJSON *object, const char *name, int64_t number);
/* With milliseconds; 0 sets null. */
void json_set_time(cJSON *object, const char *name, instant wall);
/* Adds an empty object to an array and returns it. */
cJSON *json_append_object(cJSON *array);
