/* YAML as kubectl reads it, into a JSON tree: YAML 1.1 scalars, anchors, merge keys, and only the first document. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/*
 * The caller frees the tree. Of repeated keys, lookups find the last. An error starts with "LINE: ". Depth and the
 * expansion of aliases are bounded.
 */
cJSON *yaml_to_json(struct slice text, struct error *error);
/* The line on which a node of such a tree starts. */
int yaml_line(const cJSON *node);
