/* Keeps the adoptions by volume, and counts them by holder. */
#include "controller/volume/adoptions.h"

#include "base/text.h"

struct adoptions {
    struct map by_volume, holders;
};

struct holder {
    struct map_node node;
    int count;
    char name[];
};

struct adoption {
    struct map_node node;
    struct holder *holder;
    char volume_key[];
};

struct adoptions *adoptions_new(struct process *process)
{
    struct adoptions *adoptions = memory_new(struct adoptions);
    map_init(&adoptions->by_volume, &process->hash_seed);
    map_init(&adoptions->holders, &process->hash_seed);
    return adoptions;
}

void adoptions_free(struct adoptions *adoptions)
{
    map_for_each(adoption, &adoptions->by_volume, struct adoption, node)
        adoptions_end(adoptions, adoption->volume_key);
    free(adoptions);
}

static struct adoption *find(const struct adoptions *adoptions, const char *volume_key)
{
    return map_get(&adoptions->by_volume, volume_key, struct adoption, node);
}

void adoptions_add(struct adoptions *adoptions, const char *volume_key, const char *holder)
{
    adoptions_end(adoptions, volume_key);
    struct holder *counted = map_get(&adoptions->holders, holder, struct holder, node);
    if (!counted) {
        counted = memory_zeroed(sizeof *counted + strlen(holder) + 1);
        map_insert(&adoptions->holders, &counted->node, memcpy(counted->name, holder, strlen(holder) + 1));
    }
    counted->count++;
    size_t size = strlen(volume_key) + 1;
    struct adoption *adoption = memory_zeroed(sizeof *adoption + size);
    adoption->holder = counted;
    map_insert(&adoptions->by_volume, &adoption->node, memcpy(adoption->volume_key, volume_key, size));
}

void adoptions_end(struct adoptions *adoptions, const char *volume_key)
{
    struct adoption *adoption = find(adoptions, volume_key);
    if (!adoption)
        return;
    if (--adoption->holder->count == 0) {
        map_remove(&adoptions->holders, &adoption->holder->node);
        free(adoption->holder);
    }
    map_remove(&adoptions->by_volume, &adoption->node);
    free(adoption);
}

bool adoptions_has(const struct adoptions *adoptions, const char *volume_key)
{
    return find(adoptions, volume_key) != NULL;
}

bool adoptions_rival(const struct adoptions *adoptions, const char *volume_key, const char *holder)
{
    const struct holder *counted = map_get(&adoptions->holders, holder, struct holder, node);
    const struct adoption *own = find(adoptions, volume_key);
    return counted && counted->count > (own && own->holder == counted);
}
