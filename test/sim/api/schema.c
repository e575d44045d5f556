/* Compiles a schema once, and walks objects beside it. */
#include "test/sim/api/schema.h"

#include "base/text.h"

struct api_schema {
    char *name;                    /* as a property of its parent */
    struct api_schema *properties; /* the first one; they are sorted as a draft's members are */
    struct api_schema *next;
    struct api_schema *elements; /* an array's items, or a map's values */
    cJSON *fallback;
    bool keeps_unknown;
};

static struct api_schema *compile(const cJSON *definition)
{
    if (!cJSON_IsObject(definition))
        return NULL;
    struct api_schema *schema = memory_new(struct api_schema);
    const cJSON *items = json_at(definition, "items");
    const cJSON *fallback = json_at(definition, "default");
    schema->name = text_copy(definition->string);
    schema->elements = compile(items ? items : json_at(definition, "additionalProperties"));
    schema->fallback = fallback ? draft_freeze(fallback) : NULL;
    schema->keeps_unknown = json_is_true(json_at(definition, "x-kubernetes-preserve-unknown-fields"));
    struct api_schema **place = &schema->properties;
    json_for_each(property, json_at(definition, "properties")) {
        if ((*place = compile(property)))
            place = &(*place)->next;
    }
    return schema;
}

struct api_schema *api_schema_new(const cJSON *definition)
{
    CLEANUP(draft_arena_free) struct draft_arena arena = {0};
    cJSON *sorted = draft_copy(&arena, definition);
    cJSON *properties = draft_member(&arena, sorted, "properties", cJSON_Object);
    static const char *const common[] = {"apiVersion", "kind", "metadata"};
    for (size_t i = 0; i < ARRAY_LENGTH(common); i++) {
        cJSON *anything = draft_new(&arena, cJSON_Object);
        draft_put(anything, "x-kubernetes-preserve-unknown-fields", draft_new(&arena, cJSON_True));
        draft_put(properties, common[i], anything);
    }
    return compile(sorted);
}

void api_schema_free(struct api_schema *schema)
{
    if (!schema)
        return;
    api_schema_free(schema->properties);
    api_schema_free(schema->next);
    api_schema_free(schema->elements);
    free(schema->fallback);
    free(schema->name);
    free(schema);
}

static void prune(const struct api_schema *schema, cJSON *json)
{
    const struct api_schema *property = schema->properties;
    for (cJSON **place = &json->child; *place;) {
        cJSON *child = *place;
        const struct api_schema *own = schema->elements;
        int order = 1;
        while (child->string && property && (order = strcmp(property->name, child->string)) < 0)
            property = property->next;
        if (order == 0)
            own = property;
        if (json->type == cJSON_Object && (own ? child->type == cJSON_NULL : !schema->keeps_unknown)) {
            *place = child->next;
            continue;
        }
        if (own)
            prune(own, child);
        place = &child->next;
    }
}

static bool fill(const struct api_schema *schema, struct draft_arena *arena, cJSON *json)
{
    bool filled = false;
    for (cJSON *child = json->child; child && schema->elements; child = child->next)
        filled |= fill(schema->elements, arena, child);
    if (json->type != cJSON_Object)
        return filled;
    for (const struct api_schema *property = schema->properties; property; property = property->next) {
        if (!property->fallback && !property->properties && !property->elements)
            continue;
        cJSON *member = draft_get(json, property->name);
        if (!member && property->fallback) {
            draft_put(json, property->name, member = draft_copy(arena, property->fallback));
            filled = true;
        }
        if (member)
            filled |= fill(property, arena, member);
    }
    return filled;
}

bool api_schema_apply(const struct api_schema *schema, struct draft_arena *arena, cJSON *object)
{
    prune(schema, object);
    return fill(schema, arena, object);
}
