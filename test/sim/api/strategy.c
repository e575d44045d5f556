/* Prepares drafts for storage. */
#include "test/sim/api/strategy.h"

#include "base/random.h"
#include "base/text.h"
#include "test/sim/api/schema.h"

#include <inttypes.h>
#include <stdio.h>

#define DEFAULT_GRACE_SECONDS 30

static const char *const server_owned[] = {
    "creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "generation", "resourceVersion", "uid"};

static void drop_if_empty(cJSON *object, const char *name)
{
    if (!json_first(draft_get(object, name)))
        draft_put(object, name, NULL);
}

/* Go reads a null in a map of strings as the empty string. */
static void blank_nulls(struct draft_arena *arena, cJSON *map)
{
    for (cJSON *entry = map ? map->child : NULL; entry; entry = entry->next) {
        if (entry->type == cJSON_NULL) {
            entry->type = cJSON_String;
            entry->valuestring = draft_text(arena, "");
        }
    }
}

static void decode_metadata(const struct api_call *call, cJSON *metadata)
{
    static const char *const collections[] = {"annotations", "finalizers", "labels", "ownerReferences"};
    cJSON *known = draft_new(call->arena, cJSON_Object);
    blank_nulls(call->arena, draft_get(metadata, "annotations"));
    blank_nulls(call->arena, draft_get(metadata, "labels"));
    draft_drop_nulls(metadata);
    for (cJSON *member = metadata->child, *next; member; member = next) {
        next = member->next;
        bool kept = (member->valuestring ? *member->valuestring != 0 : member->valuedouble != 0) &&
                    text_list_has("generation,name,namespace,resourceVersion,uid", member->string);
        for (size_t i = 0; i < ARRAY_LENGTH(collections) && member->child && !kept; i++)
            kept = text_equal(member->string, collections[i]);
        if (kept)
            draft_put(known, member->string, member);
    }
    metadata->child = known->child;
    if (call->kind->cluster_scoped)
        draft_put(metadata, "namespace", NULL);
    else if (!draft_get(metadata, "namespace"))
        draft_put(metadata, "namespace", draft_string(call->arena, call->namespace));
}

void api_strategy_decode(const struct api_call *call, cJSON *draft)
{
    const struct api_kind *kind = call->kind;
    struct draft_arena *arena = call->arena;
    draft_put(draft, "apiVersion", draft_string(arena, kind->api_version));
    draft_put(draft, "kind", draft_string(arena, kind->name));
    decode_metadata(call, draft_member(arena, draft, "metadata", cJSON_Object));
    if (kind->schema) {
        api_schema_apply(kind->schema, arena, draft);
        return;
    }
    draft_drop_nulls(draft);
    cJSON *spec = kind->is_pod || kind->is_node ? draft_member(arena, draft, "spec", cJSON_Object) : NULL;
    if (kind->is_pod && !draft_get(spec, "terminationGracePeriodSeconds"))
        draft_put(spec, "terminationGracePeriodSeconds", draft_integer(arena, DEFAULT_GRACE_SECONDS));
    /* Uncordoning a node that is not cordoned must change nothing. */
    if (kind->is_node) {
        drop_if_empty(spec, "taints");
        if (!json_is_true(draft_get(spec, "unschedulable")))
            draft_put(spec, "unschedulable", NULL);
    }
}

static cJSON *new_uid(const struct api_call *call)
{
    uint64_t high = random_number(call->process);
    uint64_t low = random_number(call->process);
    char text[sizeof "00000000-0000-4000-8000-000000000000"];
    snprintf(text, sizeof text, "%08" PRIx64 "-%04" PRIx64 "-4%03" PRIx64 "-8%03" PRIx64 "-%012" PRIx64, high >> 32,
             high >> 16 & 0xffff, high & 0xfff, low >> 52, low & 0xffffffffffff);
    return draft_string(call->arena, text);
}

bool api_strategy_create(const struct api_call *call, cJSON *draft)
{
    const struct api_kind *kind = call->kind;
    struct draft_arena *arena = call->arena;
    cJSON *metadata = draft_get(draft, "metadata");
    draft_put(metadata, "uid", new_uid(call));
    draft_put(metadata, "creationTimestamp", draft_string(arena, time_format_seconds(clock_wall(call->process)).text));
    if (kind->has_generation)
        draft_put(metadata, "generation", draft_integer(arena, 1));
    if (kind->has_status && !kind->status_on_create)
        draft_put(draft, "status", NULL);
    if (kind->is_pod || kind->is_claim)
        draft_put(draft_member(arena, draft, "status", cJSON_Object), "phase", draft_string(arena, "Pending"));
    /* Admission does this. */
    if (kind->is_claim)
        draft_append(draft_member(arena, metadata, "finalizers", cJSON_Array),
                     draft_string(arena, "kubernetes.io/pvc-protection"));
    /* A claim's phase is only a default. */
    return kind->is_claim || (kind->schema && api_schema_apply(kind->schema, arena, draft));
}

static void keep(struct draft_arena *arena, cJSON *draft, const cJSON *old, const char *name)
{
    draft_put(draft, name, draft_copy(arena, json_at(old, name)));
}

static const cJSON *skip_metadata(const cJSON *member)
{
    return member && text_equal(member->string, "metadata") ? member->next : member;
}

static bool same_apart_from_metadata(const cJSON *draft, const cJSON *old)
{
    const cJSON *a = draft->child, *b = old->child;
    for (; (a = skip_metadata(a), b = skip_metadata(b), a && b); a = a->next, b = b->next) {
        if (!text_equal(a->string, b->string) || !draft_equal(a, b))
            return false;
    }
    return a == b;
}

cJSON *api_strategy_update(const struct api_call *call, cJSON *draft, const struct api_object *old)
{
    const struct api_kind *kind = call->kind;
    struct draft_arena *arena = call->arena;
    cJSON *metadata = draft_get(draft, "metadata");
    for (size_t i = 0; i < ARRAY_LENGTH(server_owned); i++)
        keep(arena, metadata, old->metadata, server_owned[i]);

    if (call->subresource) {
        /* Through `status`, a built-in kind's labels and annotations can change too. */
        keep(arena, draft, old->json, "spec");
        if (kind->schema)
            keep(arena, draft, old->json, "metadata");
        else if (kind->is_pod)
            keep(arena, metadata, old->metadata, "ownerReferences");
        return draft;
    }
    if (kind->has_status)
        keep(arena, draft, old->json, "status");
    if (kind->has_generation && !same_apart_from_metadata(draft, old->json))
        draft_put(metadata, "generation", draft_integer(arena, json_integer(json_at(metadata, "generation"), 0) + 1));
    return draft;
}
