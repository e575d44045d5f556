/* The parts of a Pool's `spec.gateway` that serve web apps: further ports, CORS, pages and identity providers. */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct port_range {
    int from, to;
};

struct issuer {
    char *name, *jwks_url;
    char *audience; /* NULL for NAMESPACE/POOL */
    char *key_claim;
};

struct pool_web {
    struct port_range *ports;
    size_t port_count;
    char **cors_origins; /* ends with NULL; NULL without `cors`. Each is `*` or an http or https origin */
    bool browser;
    char *login_url; /* or NULL */
    struct issuer *issuers;
    size_t issuer_count;
};

/* Fills a zeroed struct, which must be destroyed after a failure too. */
bool pool_web_decode(struct pool_web *web, const cJSON *gateway, struct error *error);
void pool_web_destroy(struct pool_web *web);
bool pool_web_lists_port(const struct pool_web *web, int port);
