/* What the gateway changes in the heads that it passes on. Pure. */
#pragma once

#include "api/pod.h"
#include "base/log.h"
#include "gateway/proxy/route_match.h"

/* How many fields a stamp adds at most, to a request or to a response. */
#define FORWARD_STAMP_FIELDS 6

struct request_origin {
    const char *client_ip;
    const char *subject; /* NULL if the token names none */
    bool token_auth;
    const struct http_field *app_bearer; /* with token auth, the only `Authorization: Bearer` to pass on; or NULL */
    int port_by_agent;                   /* that a sandbox's agent is to pass it on to, or 0 */
};

/* The head for the instance, with room for the stamp. The caller frees it. `scratch` is overwritten. */
struct http_head *forward_request(const struct http_head *request, const struct route_match *match,
                                  const struct request_origin *origin, struct buffer *scratch);

/* Names the instance and the epoch that a request is sent to, in both directions. */
struct stamp {
    const struct pod *pod;
    int64_t epoch;          /* 0 in a pool without keys */
    const char *credential; /* of the instance's agent, for a request; or NULL */
    /*
     * For a response of an agent, which a sandbox's code can forge. It comes from an address that all sandboxes share,
     * so it must not be able to redirect a client, set a cookie or be a page.
     */
    bool distrusted;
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
