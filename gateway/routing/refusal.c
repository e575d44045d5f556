#include "gateway/routing/refusal.h"

#include "kube/client.h"

#include <stdarg.h>
#include <stdio.h>

bool refusal_set(struct refusal *refusal, enum refusal_reason reason, const char *format, ...)
{
    refusal->reason = reason;
    refusal->retry_after = 0;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(refusal->cause.message, sizeof refusal->cause.message, format, arguments);
    va_end(arguments);
    return false;
}

/* The server's words can name accounts and addresses, so a client gets them only for its own namespace's quota. */
void refusal_of_write(struct refusal *refusal, const char *what, const struct kube_response *response)
{
    const char *quota = response->outcome == KUBE_FORBIDDEN ? strstr(response->message, "exceeded quota") : NULL;
    refusal_set(refusal, REFUSAL_API_UNAVAILABLE, "cannot record %s: %s", what,
                quota                                   ? quota
                : response->outcome == KUBE_UNAVAILABLE ? "the Kubernetes API does not answer"
                                                        : "the Kubernetes API refuses; the gateway's log says why");
}

const char *refusal_name(enum refusal_reason reason)
{
    static const char *const names[REFUSAL_REASON_COUNT] = {
        [REFUSAL_BAD_REQUEST] = "BadRequest",
        [REFUSAL_BAD_KEY] = "BadKey",
        [REFUSAL_UNAUTHORIZED] = "Unauthorized",
        [REFUSAL_FORBIDDEN] = "Forbidden",
        [REFUSAL_NO_SUCH_POOL] = "NoSuchPool",
        [REFUSAL_NO_SUCH_KEY] = "NoSuchKey",
        [REFUSAL_REQUEST_TIMEOUT] = "RequestTimeout",
        [REFUSAL_CONFLICT] = "Conflict",
        [REFUSAL_TOO_MANY_HELD] = "TooManyHeld",
        [REFUSAL_TOO_MANY_PENDING] = "TooManyPending",
        [REFUSAL_TOO_MANY_REQUESTS] = "TooManyRequests",
        [REFUSAL_HEADERS_TOO_LARGE] = "HeadersTooLarge",
        [REFUSAL_NOT_IMPLEMENTED] = "NotImplemented",
        [REFUSAL_INSTANCE_BROKE_OFF] = "InstanceBrokeOff",
        [REFUSAL_ASLEEP] = "Asleep",
        [REFUSAL_CONSTRUCT_FAILED] = "ConstructFailed",
        [REFUSAL_INVALID] = "Invalid",
        [REFUSAL_VOLUME_UNUSABLE] = "VolumeUnusable",
        [REFUSAL_POOL_REPLACED] = "PoolReplaced",
        [REFUSAL_API_UNAVAILABLE] = "APIUnavailable",
        [REFUSAL_ISSUER_UNAVAILABLE] = "IssuerUnavailable",
        [REFUSAL_OVERLOADED] = "Overloaded",
        [REFUSAL_SHUTTING_DOWN] = "ShuttingDown",
        [REFUSAL_HOLD_TIMEOUT] = "HoldTimeout",
        [REFUSAL_ANSWER_TIMEOUT] = "AnswerTimeout",
    };
    return names[reason];
}
