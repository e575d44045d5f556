/* Why the gateway does not pass a request on. */
#pragma once

#include "base/error.h"

#define SANDBOX_MISSING_MESSAGE "the sandbox has ended, or never existed"
#define SANDBOX_DISOWNED_MESSAGE "the template no longer lists the API key that made the sandbox"

struct kube_response;

enum refusal_reason {
    REFUSAL_BAD_REQUEST,
    REFUSAL_BAD_KEY,
    REFUSAL_UNAUTHORIZED,
    REFUSAL_FORBIDDEN,
    REFUSAL_NO_SUCH_POOL,
    REFUSAL_NO_SUCH_KEY,
    REFUSAL_REQUEST_TIMEOUT,
    REFUSAL_CONFLICT,
    REFUSAL_TOO_MANY_HELD,
    REFUSAL_TOO_MANY_PENDING,
    REFUSAL_TOO_MANY_REQUESTS,
    REFUSAL_HEADERS_TOO_LARGE,
    REFUSAL_NOT_IMPLEMENTED,
    REFUSAL_INSTANCE_BROKE_OFF,
    REFUSAL_ASLEEP,
    REFUSAL_CONSTRUCT_FAILED,
    REFUSAL_INVALID,
    REFUSAL_VOLUME_UNUSABLE,
    REFUSAL_POOL_REPLACED,
    REFUSAL_API_UNAVAILABLE,
    REFUSAL_ISSUER_UNAVAILABLE,
    REFUSAL_OVERLOADED,
    REFUSAL_SHUTTING_DOWN,
    REFUSAL_HOLD_TIMEOUT,
    REFUSAL_ANSWER_TIMEOUT,
    REFUSAL_REASON_COUNT,
};

struct refusal {
    enum refusal_reason reason;
    int retry_after; /* in seconds; 0 for the reason's default */
    struct error cause;
};

/* Returns false, so that a failing function can end with it. */
PRINTF_LIKE(3) bool refusal_set(struct refusal *refusal, enum refusal_reason reason, const char *format, ...);
/* For a write of `what` that has failed. */
void refusal_of_write(struct refusal *refusal, const char *what, const struct kube_response *response);
/* Such as NoSuchPool. */
const char *refusal_name(enum refusal_reason reason);
