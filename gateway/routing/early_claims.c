#include "gateway/routing/early_claims.h"

#include "api/pod.h"
#include "api/resource.h"
#include "base/text.h"

struct early_claims {
    const struct pool_context *context;
    void (*changed)(void *owner, const char *key);
    void *owner;
    struct map by_key;
    uint64_t events;
};

struct early_claim {
    struct map_node node;
    const char *pod_uid;
    int64_t epoch;      /* the highest */
    uint64_t listed_in; /* the last event of its Pod that had it */
    bool open, contested;
    char text[]; /* the key, and then the UID */
};

static struct early_claim *find(const struct early_claims *claims, const char *key)
{
    return map_get(&claims->by_key, key, struct early_claim, node);
}

static void entry_free(struct early_claims *claims, struct early_claim *entry)
{
    map_remove(&claims->by_key, &entry->node);
    free(entry);
}

struct early_claims *early_claims_new(const struct pool_context *context, void (*changed)(void *owner, const char *key),
                                      void *owner)
{
    struct early_claims *claims = memory_new(struct early_claims);
    *claims = (struct early_claims){context, changed, owner};
    map_init(&claims->by_key, &context->process->hash_seed);
    return claims;
}

void early_claims_free(struct early_claims *claims)
{
    map_for_each(entry, &claims->by_key, struct early_claim, node)
        entry_free(claims, entry);
    free(claims);
}

static const struct resource *resource_of(const struct early_claims *claims, const char *key)
{
    return informer_get(claims->context->routing->resources, resource_cache_key(claims->context->pool, key).text);
}

static void add(struct early_claims *claims, const struct pod *pod, const struct claim *claim)
{
    const struct resource *resource = resource_of(claims, claim->key);
    if (resource && resource->status.epoch >= claim->epoch)
        return;
    struct early_claim *entry = find(claims, claim->key);
    if (!entry) {
        entry = memory_zeroed(sizeof *entry + strlen(claim->key) + strlen(pod->object.uid) + 2);
        char *cursor = entry->text;
        map_insert(&claims->by_key, &entry->node, text_place(&cursor, claim->key));
        entry->pod_uid = text_place(&cursor, pod->object.uid);
    }
    entry->contested |= !text_equal(entry->pod_uid, pod->object.uid);
    entry->open = claim->open;
    entry->epoch = MAX(entry->epoch, claim->epoch);
    claims->changed(claims->owner, claim->key);
}

/* A stopped pod holds no key. */
static int count_claims(const struct pod *pod)
{
    return pod && !pod->stopped ? pod->ledger.claim_count : 0;
}

static struct early_claim *find_on(const struct early_claims *claims, const struct pod *pod, int index)
{
    struct early_claim *entry = find(claims, pod->ledger.claims[index].key);
    return entry && text_equal(entry->pod_uid, pod->object.uid) ? entry : NULL;
}

/* Each write of a Pod is conditional on the last, and epochs rise. So a new claim has a higher one than all before. */
void early_claims_observe_pod(struct early_claims *claims, const struct pod *before, const struct pod *after)
{
    int64_t known = 0;
    claims->events++;
    for (int i = 0; i < count_claims(before); i++)
        known = MAX(known, before->ledger.claims[i].epoch);
    for (int i = 0; i < count_claims(after); i++) {
        if (after->ledger.claims[i].epoch > known)
            add(claims, after, &after->ledger.claims[i]);
        struct early_claim *entry = find_on(claims, after, i);
        if (entry)
            entry->listed_in = claims->events;
    }
    for (int i = 0; i < count_claims(before); i++) {
        struct early_claim *entry = find_on(claims, before, i);
        if (entry && entry->listed_in != claims->events) {
            entry_free(claims, entry);
            claims->changed(claims->owner, before->ledger.claims[i].key);
        }
    }
}

void early_claims_observe_resource(struct early_claims *claims, const struct resource *resource)
{
    struct early_claim *entry = find(claims, resource->key);
    if (entry && resource->status.epoch >= entry->epoch)
        entry_free(claims, entry);
}

int early_claims_count_open(const struct early_claims *claims)
{
    int count = 0;
    map_for_each(entry, &claims->by_key, struct early_claim, node) {
        const struct resource *resource = entry->open ? resource_of(claims, entry->text) : NULL;
        count += resource && resource->status.phase == RESOURCE_PENDING && !resource->abandoned;
    }
    return count;
}

const char *early_claims_find(const struct early_claims *claims, const char *key)
{
    const struct early_claim *entry = find(claims, key);
    return entry && !entry->contested ? entry->pod_uid : NULL;
}
