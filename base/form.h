/* Queries, as browsers and clients' libraries write them: NAME=VALUE pairs joined by "&", with "+" for a space. */
#pragma once

#include "base/buffer.h"

/* Appends a name or a value. Fails on a bad escape. The result may hold any byte. */
bool form_decode(struct buffer *out, struct slice text);
/* The first value of this name, still encoded; or a slice with NULL data. The query may begin with its "?". */
struct slice form_find(struct slice query, const char *name);
