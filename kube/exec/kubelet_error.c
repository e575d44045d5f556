#include "kube/exec/kubelet_error.h"

#include "base/text.h"

static const char *skip(const char *text, const char *prefix)
{
    return text_has_prefix(text, prefix) ? text + strlen(prefix) : text;
}

/* Each phrase has a space or a colon, so none can match within the percent-encoded command. */
static const char *network_cause(const char *message)
{
    static const struct {
        const char *phrase, *cause;
    } causes[] = {
        {"connection refused", "connection refused"},
        {"connection reset", "connection reset"},
        {"no route to host", "no route to the node"},
        {"network is unreachable", "no route to the node"},
        {"no such host", "the node's name does not resolve"},
        {"i/o timeout", "connecting timed out"},
        {"timed out", "connecting timed out"},
        {"deadline exceeded", "connecting timed out"},
        {"x509:", "its certificate is not trusted"},
        {"tls:", "the TLS handshake failed"},
        {"No agent available", "no Konnectivity agent is available"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(causes); i++) {
        if (strstr(message, causes[i].phrase))
            return causes[i].cause;
    }
    return "the connection failed";
}

/* Only the start of the message counts: a runtime's error may quote the command further on. */
enum kubelet_error kubelet_error_explain(const char *message, struct error *cause)
{
    const char *words = skip(message, "Internal error occurred: ");
    if (text_has_prefix(words, "error sending request: ") || text_has_prefix(words, "error dialing backend: ")) {
        error_set(cause, "the API server cannot reach the kubelet: %s", network_cause(words));
        return KUBELET_UNREACHABLE;
    }
    const char *refusal = skip(words, "unable to upgrade connection: ");
    if (refusal != words) {
        error_set(cause, "the kubelet refused the exec: %s", refusal);
        return KUBELET_REFUSED;
    }
    error_set(cause, "%s", message);
    return KUBELET_ERROR_NONE;
}
