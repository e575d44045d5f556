/* What the gateway changes in the heads that it passes on. Pure. */
#pragma once

#include "api/pod.h"
#include "base/log.h"
#include "gateway/proxy/route_match.h"

/* How many fields forward_stamp_request adds. */
#define FORWARD_STAMP_FIELDS 2

struct request_origin {
    const char *client_ip;
    const char *subject; /* NULL if the token names none */
    bool token_auth;
    const struct http_field *app_bearer; /* with token auth, the only `Authorization: Bearer` to pass on; or NULL */
};

/* The head for the instance, with room for the stamp. The caller frees it. `scratch` is overwritten. */
struct http_head *forward_request(const struct http_head *request, const struct route_match *match,
                                  const struct request_origin *origin, struct buffer *scratch);

/* Names the instance and the epoch that a request is sent to, in both directions. */
struct stamp {
    const struct pod *pod;
    int64_t epoch; /* 0 in a pool without keys */
};

/* A head with the storage that it needs beyond what it borrows. */
struct stamped_head {
    struct http_head head;
    char epoch[24];
};

/* Uses the room that forward_request left in the request. */
void forward_stamp_request(struct stamped_head *out, const struct http_head *request, struct stamp stamp);
/* `fields` needs room for FORWARD_STAMP_FIELDS more than the response has. An interim response gets no stamp. */
void forward_response(struct stamped_head *out, struct http_field *fields, const struct http_head *response,
                      struct stamp stamp);
