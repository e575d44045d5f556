#include "base/shared_text.h"

#include "base/memory.h"

#include <search.h>
#include <string.h>

struct shared {
    size_t holders;
    char text[];
};

/* Like malloc's own tables, it belongs to no process: sharing a copy changes nothing that its holders can see. */
static void *tree;

static int compare(const void *a, const void *b)
{
    return strcmp(a, b);
}

char *text_share(const char *text)
{
    if (!text)
        return NULL;
    char **found = tfind(text, &tree, compare);
    if (found) {
        container_of(*found, struct shared, text)->holders++;
        return *found;
    }
    size_t size = strlen(text) + 1;
    struct shared *shared = memory_zeroed(sizeof *shared + size);
    shared->holders = 1;
    if (!tsearch(memcpy(shared->text, text, size), &tree, compare))
        abort();
    return shared->text;
}

void text_unshare(char *shared)
{
    struct shared *entry = shared ? container_of(shared, struct shared, text) : NULL;
    if (entry && --entry->holders == 0) {
        tdelete(shared, &tree, compare);
        free(entry);
    }
}
