/* Reads CRDs from their manifests, so that the model of the API server never holds a copy of a schema. */
#pragma once

#include "test/sim/api/catalog.h"

/* A catalog of the built-in kinds and of every CRD in the folder's YAML files, or NULL. The caller frees it. */
struct api_catalog *crds_load(const char *folder, struct error *error);
