/*
 * What each kind makes of a body before it is stored: which fields a write may set, defaults, and the generation.
 *
 * Left out: validation and admission. Built-in kinds have no schema here, so their bodies are kept as they are written,
 * less their nulls. Unknown fields stay, zero values are neither added nor dropped, and times keep their fractions.
 * Their only defaults are a Pod's phase and grace period. Nothing derives podIPs or qosClass.
 */
#pragma once

#include "test/sim/api/call.h"

/* Prunes a body or a patched object, and fills in its defaults. Afterwards it has `metadata`. */
void api_strategy_decode(const struct api_call *call, cJSON *draft);
/* Sets all that the server owns, except the version. Tells whether a default shows only when the object is read. */
bool api_strategy_create(const struct api_call *call, cJSON *draft);
/* Returns what is to be stored, with the version of `old`. */
cJSON *api_strategy_update(const struct api_call *call, cJSON *draft, const struct api_object *old);
