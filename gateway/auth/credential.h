/* Where a request carries its token, and the same request without it. Pure. */
#pragma once

#include "base/buffer.h"
#include "http/message.h"

/* From `Authorization: Bearer`, else the query, else a cookie. Empty if there is none. */
struct slice credential_find(const struct http_head *request);
bool credential_is_bearer(const struct http_field *field);
/*
 * Both return their input if it holds no token. Otherwise they append the rest of it to `out` and return that, which
 * may be empty. It is never more than twice as long.
 */
struct slice credential_strip_query(struct slice query, struct buffer *out);
struct slice credential_strip_cookie(struct slice cookie, struct buffer *out);
