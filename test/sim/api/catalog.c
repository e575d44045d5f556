/* The table of built-in kinds, after their strategies in the API server's registry, and kinds read from CRDs. */
#include "test/sim/api/catalog.h"

#include "base/text.h"
#include "test/sim/api/schema.h"

#define KIND_LIMIT 32

static const struct api_kind built_in[] = {
    {"", "v1", "Pod", "pods", "spec.nodeName,status.phase", .has_status = true, .has_generation = true,
     .unconditional_update = true, .is_pod = true},
    {"", "v1", "Node", "nodes", "spec.unschedulable", .cluster_scoped = true, .has_status = true,
     .status_on_create = true, .unconditional_update = true, .is_node = true},
    {"", "v1", "Event", "events", "involvedObject.name,reason", .create_on_update = true, .unconditional_update = true,
     .ignores_propagation = true},
    {"coordination.k8s.io", "coordination.k8s.io/v1", "Lease", "leases", "", .create_on_update = true},
    {"networking.k8s.io", "networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", "", .has_generation = true,
     .unconditional_update = true},
    {"policy", "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", "", .has_status = true,
     .has_generation = true},
    {"apps", "apps/v1", "ControllerRevision", "controllerrevisions", "", .unconditional_update = true},
    {"", "v1", "PersistentVolumeClaim", "persistentvolumeclaims", "", .has_status = true, .unconditional_update = true,
     .is_claim = true},
    {"", "v1", "Secret", "secrets", "", .unconditional_update = true},
};

struct api_catalog {
    struct api_kind kinds[KIND_LIMIT];
    size_t count;
    struct draft_arena names;
};

static void add(struct api_catalog *catalog, struct api_kind kind)
{
    kind.index = catalog->count++;
    catalog->kinds[kind.index] = kind;
}

struct api_catalog *api_catalog_new(void)
{
    struct api_catalog *catalog = memory_new(struct api_catalog);
    for (size_t i = 0; i < ARRAY_LENGTH(built_in); i++)
        add(catalog, built_in[i]);
    return catalog;
}

void api_catalog_free(struct api_catalog *catalog)
{
    if (!catalog)
        return;
    for (size_t i = 0; i < catalog->count; i++)
        api_schema_free(catalog->kinds[i].schema);
    draft_arena_free(&catalog->names);
    free(catalog);
}

bool api_catalog_add_crd(struct api_catalog *catalog, const cJSON *crd, struct error *error)
{
    const cJSON *spec = json_at(crd, "spec");
    const cJSON *version = json_first(json_at(spec, "versions"));
    const cJSON *schema = json_at(version, "schema", "openAPIV3Schema");
    const char *group = json_string(json_at(spec, "group"), "");
    const char *plural = json_string(json_at(spec, "names", "plural"), "");
    if (!*group || !*plural || !cJSON_IsObject(schema) || version->next)
        return error_set(error, "it is not a CRD with one version and a schema");
    if (catalog->count == KIND_LIMIT || api_catalog_find(catalog, plural))
        return error_set(error, "the catalog is full, or has %s already", plural);
    AUTO_FREE char *api_version = text_format("%s/%s", group, json_string(json_at(version, "name"), ""));
    add(catalog, (struct api_kind){
                     .group = draft_text(&catalog->names, group),
                     .api_version = draft_text(&catalog->names, api_version),
                     .name = draft_text(&catalog->names, json_string(json_at(spec, "names", "kind"), "")),
                     .plural = draft_text(&catalog->names, plural),
                     .fields = "",
                     .cluster_scoped = text_equal(json_string(json_at(spec, "scope"), ""), "Cluster"),
                     .has_status = json_at(version, "subresources", "status") != NULL,
                     .has_generation = true,
                     .schema = api_schema_new(schema),
                 });
    return true;
}

size_t api_catalog_count(const struct api_catalog *catalog)
{
    return catalog->count;
}

const struct api_kind *api_catalog_find(const struct api_catalog *catalog, const char *plural)
{
    for (size_t i = 0; i < catalog->count; i++) {
        if (catalog->kinds[i].plural[0] == plural[0] && text_equal(catalog->kinds[i].plural, plural))
            return &catalog->kinds[i];
    }
    return NULL;
}
