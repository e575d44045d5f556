/*
 * What `cors` and `browser` change in the head of an answer. Pure.
 *
 * With `cors`, the Pool's grant replaces the instance's. With `browser`, addresses and cookie paths from the instance
 * get back the prefix that was stripped from the request, and the instance cannot set the gateway's cookie.
 */
#pragma once

#include "gateway/proxy/route_match.h"

struct response_edit;

/*
 * NULL if the pool changes nothing. `match` is NULL for an answer of the gateway's own. The edit borrows nothing, and
 * is one allocation for the caller to free.
 */
struct response_edit *response_edit_new(const struct pool_web *web, const struct http_head *request,
                                        const struct route_match *match);
/* The caller frees the result. */
struct http_head *response_edit_apply(const struct response_edit *edit, const struct http_head *response);
