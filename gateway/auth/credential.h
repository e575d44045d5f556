/* Where a request carries tokens, and the same request without them. Pure. */
#pragma once

#include "base/buffer.h"
#include "http/message.h"

#define CREDENTIAL_NAME "berth_token"
/* A browser takes a cookie of this name only from the host itself, over https, and sends it to no other host. */
#define CREDENTIAL_HOST_COOKIE "__Host-" CREDENTIAL_NAME
/* Each may cost signature checks. */
#define CREDENTIAL_LIMIT 5

enum credential_place { CREDENTIAL_IN_HEADER, CREDENTIAL_IN_QUERY, CREDENTIAL_IN_HOST_COOKIE, CREDENTIAL_IN_COOKIE };

struct credential {
    enum credential_place place;
    struct slice token;
    const struct http_field *field; /* NULL for the query */
};

/* The first `Authorization: Bearer`, the first parameter, and then cookies, in the order of their places. */
size_t credentials_find(const struct http_head *request, struct credential found[CREDENTIAL_LIMIT]);
bool credential_is_bearer(const struct http_field *field);
bool credential_is_in_query(struct slice query);
/* Whether a NAME=VALUE pair is one of the cookies that hold a token. */
bool credential_is_cookie(struct slice pair);
/*
 * These return their input if it holds no token. Otherwise they append the rest of it to `out` and return that, which
 * may be empty. It is never more than twice as long.
 */
struct slice credential_strip_query(struct slice query, struct buffer *out);
struct slice credential_strip_url(struct slice url, struct buffer *out);
struct slice credential_strip_cookie(struct slice cookie, struct buffer *out);
