/* Cross-origin resource sharing for a pool with `cors`: the answer to a preflight, and the fields of other answers.
 * Pure. */
#pragma once

#include "api/web.h"
#include "http/message.h"

/* How many fields cors_add_fields adds at most. */
#define CORS_FIELDS 4

bool cors_is_preflight(const struct http_head *request);
/* For Access-Control-Allow-Origin: the request's Origin if the pool lists it, else `*` if it lists that, else empty. */
struct slice cors_allowed_origin(const struct pool_web *web, const struct http_head *request);
/* Allows the method and headers that it asks for. The caller frees the head, which lacks the fields below. */
struct http_head *cors_answer_preflight(const struct http_head *request);
/* Whether the field says who may read the answer. In a pool with `cors`, the Pool alone says that. */
bool cors_is_grant(const struct http_field *field);
void cors_add_fields(struct http_head *response, struct slice allowed_origin);
