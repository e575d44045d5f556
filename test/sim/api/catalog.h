/*
 * The kinds that the model serves: Pods, Nodes, Events, Leases, NetworkPolicies, PodDisruptionBudgets,
 * ControllerRevisions, PersistentVolumeClaims, Secrets, and any CRDs that are added. Build it once for a program, and
 * share it between servers.
 *
 * Left out: discovery, conversion between versions, and CRDs that come and go while a server runs.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct api_kind {
    const char *group; /* "" for the core group */
    const char *api_version, *name, *plural;
    const char *fields; /* what a field selector may name besides the name and namespace, with commas between */
    bool cluster_scoped;
    bool has_status; /* as a subresource */
    bool has_generation;
    bool status_on_create;     /* a create may set the status */
    bool create_on_update;     /* an update of a missing object creates it */
    bool unconditional_update; /* an update may omit the resourceVersion */
    bool ignores_propagation;  /* the garbage collector's finalizers are never added */
    bool is_pod, is_node, is_claim;
    struct api_schema *schema; /* NULL for a built-in kind */
    size_t index;              /* in the catalog */
};

struct api_catalog;

/* With the built-in kinds. */
struct api_catalog *api_catalog_new(void);
/* Every server that uses it must have been freed. Takes NULL. */
void api_catalog_free(struct api_catalog *catalog);
/* Copies what it needs. The CRD must have one version. */
bool api_catalog_add_crd(struct api_catalog *catalog, const cJSON *crd, struct error *error);
size_t api_catalog_count(const struct api_catalog *catalog);
/* NULL if there is none. No two kinds share a plural. */
const struct api_kind *api_catalog_find(const struct api_catalog *catalog, const char *plural);
