/*
 * A CRD's structural schema. It prunes unknown fields and nulls, and fills in defaults.
 *
 * Left out: validation of every sort, CEL, `nullable` and embedded resources.
 */
#pragma once

#include "test/sim/api/draft.h"

struct api_schema;

/* From an openAPIV3Schema, of which it keeps nothing. */
struct api_schema *api_schema_new(const cJSON *definition);
/* Takes NULL. */
void api_schema_free(struct api_schema *schema);
/* Leaves apiVersion, kind and metadata alone. Tells whether it filled in a default. */
bool api_schema_apply(const struct api_schema *schema, struct draft_arena *arena, cJSON *object);
