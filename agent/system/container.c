#include "agent/system/container.h"

#include "agent/system/held_variables.h"
#include "base/text.h"

#include <unistd.h>

struct container *container_new(char *const *variables)
{
    struct container *container = memory_new(struct container);
    *container = (struct container){.directory = getcwd(NULL, 0), .uid = geteuid(), .gid = getegid()};
    if (!container->directory)
        container->directory = text_copy("/");
    for (const char *entry; (entry = *variables++);) {
        if (text_has_prefix(entry, HELD_VARIABLE_PREFIX))
            entry += strlen(HELD_VARIABLE_PREFIX);
        if (strchr(entry, '='))
            environment_put(&container->environment, entry);
    }
    int count = getgroups(0, NULL);
    container->groups = memory_new_array(gid_t, (size_t)MAX(count, 0));
    count = getgroups(count, container->groups);
    container->group_count = (size_t)MAX(count, 0);
    getrlimit(RLIMIT_NOFILE, &container->file_limit);
    return container;
}

void container_free(struct container *container)
{
    environment_free(&container->environment);
    free(container->directory);
    free(container->groups);
    free(container);
}
