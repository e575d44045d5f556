/* What the container gave the agent when it started, and what the agent hands on to commands. */
#pragma once

#include "agent/system/environment.h"

#include <sys/resource.h>
#include <sys/types.h>

/* Only container.c writes it. */
struct container {
    struct environment environment;
    char *directory; /* its working directory */
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    size_t group_count;
    struct rlimit file_limit; /* before the agent raised its own */
};

/* `variables` ends with NULL. The rest is read from the calling process. */
struct container *container_new(char *const *variables);
void container_free(struct container *container);
