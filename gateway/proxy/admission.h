/* What becomes of a request once its pool is known: the gateway forwards it, answers it, or refuses it. It does no I/O.
 */
#pragma once

#include "gateway/auth/authenticator.h"
#include "gateway/proxy/route_match.h"

enum admission_step { ADMISSION_FORWARD, ADMISSION_ANSWER, ADMISSION_REFUSE, ADMISSION_WAIT };

struct admission {
    enum admission_step step;
    /* To forward. Both may be NULL, and last until the next decision. */
    const char *subject;
    const struct http_field *app_bearer;
    struct http_head *answer;     /* to answer, without a body; the caller frees it */
    struct refusal refusal;       /* to refuse */
    struct jwks_source *fetching; /* to wait for, and then to decide again */
};

struct admission_view {
    struct authenticator *authenticator;
    const struct pool *pool;
    const struct http_head *request;
    struct route_match *match; /* after its first step; the decision takes the second */
    bool has_waited;
};

void admission_decide(const struct admission_view *view, struct admission *admission);
