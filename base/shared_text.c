#include "base/shared_text.h"

#include "base/map.h"

#include <string.h>

struct shared {
    struct map_node node;
    size_t holders;
    char text[];
};

static struct map table;

char *text_share(const char *text)
{
    if (!text)
        return NULL;
    struct shared *shared = map_get(&table, text, struct shared, node);
    if (!shared) {
        size_t size = strlen(text) + 1;
        shared = memory_zeroed(sizeof *shared + size);
        map_insert(&table, &shared->node, memcpy(shared->text, text, size));
    }
    shared->holders++;
    return shared->text;
}

void text_unshare(char *shared)
{
    struct shared *entry = shared ? container_of(shared, struct shared, text) : NULL;
    if (entry && --entry->holders == 0) {
        map_remove(&table, &entry->node);
        free(entry);
    }
}
