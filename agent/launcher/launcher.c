/*
 * DIRECTORY/agent: a static program that executes the agent with the loader and the libraries in DIRECTORY/lib, so that
 * it needs nothing from the sandbox's image.
 */
#include "agent/launcher/layout.h"
#include "agent/system/held_variables.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *needed(void *memory)
{
    if (!memory) {
        perror("berth-agent");
        exit(EXIT_FAILURE);
    }
    return memory;
}

static char *joined(const char *first, const char *second)
{
    char *text = needed(malloc(strlen(first) + strlen(second) + 1));
    stpcpy(stpcpy(text, first), second);
    return text;
}

int main(int argument_count, char **arguments)
{
    for (char **entry = environ; *entry; entry++)
        *entry = joined(HELD_VARIABLE_PREFIX, *entry);
    char *libraries = joined(dirname(needed(realpath("/proc/self/exe", NULL))), "/" LAYOUT_LIBRARIES);
    const char *first[] = {joined(libraries, "/" LAYOUT_LOADER), "--inhibit-cache", "--library-path", libraries,
                           joined(libraries, "/" LAYOUT_PROGRAM)};
    char **all = needed(calloc(1, sizeof first + (size_t)argument_count * sizeof *all));
    memcpy(mempcpy(all, first, sizeof first), arguments + 1, (size_t)argument_count * sizeof *all);
    execv(all[0], all);
    perror(all[0]);
    _exit(EXIT_FAILURE);
}
