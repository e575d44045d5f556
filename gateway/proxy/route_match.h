/* Which pool and key a request is for, and which path the instance sees. Pure. */
#pragma once

#include "api/resource.h"
#include "gateway/routing/refusal.h"
#include "http/message.h"

#define ROUTE_LABEL_SIZE 64

struct route_match {
    char pool_key[2 * ROUTE_LABEL_SIZE]; /* namespace/name */
    char key[KEY_MAX_LENGTH + 1];        /* empty in a pool without keys */
    char subdomain[ROUTE_LABEL_SIZE];
    bool by_host;
    bool passive;
    int port;              /* one of `gateway.ports`, or 0 for the pool's own */
    struct slice prefix;   /* what was stripped from the path */
    struct slice path;     /* for the instance; may be empty */
    struct slice own_path; /* the part of it below the pool and the key */
};

/* Reads --domain. `*domain` is NULL if there is none, and otherwise the caller's to free, also after a failure. */
bool route_parse_domain(const char *text, char **domain, struct error *error);
/* Whether it asks for the gateway's own /readyz, which no pool's route can be. `domain` may be NULL. */
bool route_is_readiness(const struct http_head *request, const char *domain);
/* The first step, which names the pool. `domain` may be NULL. */
bool route_match_pool(struct route_match *match, const struct http_head *request, const char *domain,
                      struct refusal *refusal);
/* Whether the pool can be reached in the way that the request names it. */
bool route_match_reaches(const struct route_match *match, const struct pool *pool);
/* The second step, for a pool that the route reaches. */
bool route_match_key(struct route_match *match, const struct http_head *request, const struct pool *pool,
                     struct refusal *refusal);
