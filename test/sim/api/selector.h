/*
 * Label and field selectors: `a=b`, `a==b` and `a!=b`, and for labels also `a` and `!a`, with commas between.
 *
 * Left out: `in`, `notin`, `<`, `>`, spaces, escapes, and the fields that the kind does not list.
 */
#pragma once

#include "test/sim/api/object.h"

struct api_selector;

/* Either text may be NULL. Returns NULL if one holds what is left out. */
struct api_selector *api_selector_new(const struct api_kind *kind, const char *labels, const char *fields);
void api_selector_free(struct api_selector *selector);
bool api_selector_matches(const struct api_selector *selector, const struct api_object *object);
bool api_selector_is_empty(const struct api_selector *selector);
/* The one name that it asks for, or NULL. */
const char *api_selector_name(const struct api_selector *selector);
