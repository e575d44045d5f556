/* Where a request carries its token, and the same request without it. Pure. */
#pragma once

#include "gateway/head.h"

/* From `Authorization: Bearer`, else the query, else a cookie. Empty if there is none. */
struct slice credential_find(const struct head *request);
bool credential_is_bearer(const struct field *field);
/* Appends the query with its "?", or the Cookie field, unless the token was all of it. */
void credential_append_query(struct buffer *out, struct slice query);
void credential_append_cookie(struct buffer *out, const struct field *cookie);
