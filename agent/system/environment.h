/* A program's environment while it is put together. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* A zeroed one is empty. It owns its entries, which are NAME=VALUE and, once there is one, end with NULL. */
struct environment {
    char **entries;
    size_t count;
};

#define AUTO_ENVIRONMENT CLEANUP(environment_free)

/* NULL if it is not set. */
const char *environment_get(const struct environment *environment, const char *name);
/* Both replace an earlier value. */
void environment_set(struct environment *environment, const char *name, const char *value);
void environment_put(struct environment *environment, const char *entry);
/* Sets each member of an object of strings. Takes NULL. Fails for what an environment cannot hold. */
bool environment_set_all(struct environment *environment, const cJSON *variables, struct error *error);
void environment_free(struct environment *environment);

/* The text of a JSON string that a system call can take. NULL for anything else, such as a string with a NUL. */
const char *system_string(const cJSON *json);
