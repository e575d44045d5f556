#include "kube/protocol.h"

#include "base/text.h"
#include "kube/transport/path.h"

#define QUOTED_BODY_LIMIT 200

void protocol_target(struct buffer *out, const struct kube_request *request)
{
    if (!request->type) {
        buffer_append_text(out, "/version");
        return;
    }
    buffer_append_text(out, strchr(request->type->api_version, '/') ? "/apis/" : "/api/");
    buffer_append_text(out, request->type->api_version);
    if (request->namespace && *request->namespace) {
        buffer_append_text(out, "/namespaces");
        kube_path_append(out, request->namespace);
    }
    kube_path_append(out, request->type->plural);
    /* A create names its object in the body. */
    if (request->verb != KUBE_CREATE || request->subresource)
        kube_path_append(out, request->name);
    kube_path_append(out, request->subresource);
    if (request->query && *request->query) {
        buffer_append_text(out, "?");
        buffer_append_text(out, request->query);
    }
}

const char *protocol_method(enum kube_verb verb)
{
    static const char *const methods[] = {[KUBE_GET] = "GET",
                                          [KUBE_CREATE] = "POST",
                                          [KUBE_UPDATE] = "PUT",
                                          [KUBE_MERGE_PATCH] = "PATCH",
                                          [KUBE_DELETE] = "DELETE"};
    return methods[verb];
}

const char *protocol_accept(const struct kube_request *request)
{
    if (!request->metadata_only)
        return "application/json";
    if (request->verb == KUBE_GET && !request->name)
        return "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
    return "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
}

const char *protocol_content_type(const struct kube_request *request)
{
    if (!request->body)
        return NULL;
    return request->verb == KUBE_MERGE_PATCH ? "application/merge-patch+json" : "application/json";
}

bool protocol_is_webhook_denial(const char *message)
{
    return text_has_prefix(message, "admission webhook \"") && strstr(message, "\" denied the request");
}

enum kube_outcome protocol_outcome(int status, struct slice body, struct error *message)
{
    if (status >= 200 && status < 300)
        return KUBE_OK;
    AUTO_JSON cJSON *json = json_parse(body);
    AUTO_BUFFER struct buffer words = {0};
    if (!*json_string(json_at(json, "message"), "")) {
        size_t line = 0;
        while (line < body.length && (unsigned char)body.data[line] >= 0x20)
            line++;
        buffer_printf(&words, "HTTP %d%s%.*s", status, line ? ": " : "", (int)MIN(line, QUOTED_BODY_LIMIT), body.data);
    }
    error_set(message, "%s", words.data ? words.data : json_at(json, "message")->valuestring);

    if (protocol_is_webhook_denial(message->message))
        return KUBE_FORBIDDEN;
    /* The server has not heard of a version that we have: only listing again helps. */
    if (status == 410 || (status == 504 && strstr(message->message, "Too large resource version")))
        return KUBE_EXPIRED;
    if (status == 404)
        return KUBE_NOT_FOUND;
    if (status == 409)
        return json_is(json_at(json, "reason"), "AlreadyExists") ? KUBE_ALREADY_EXISTS : KUBE_CONFLICT;
    /* Admission runs before storage, so a webhook that is down is a certain refusal. */
    if (status == 401 || status == 403 || (status == 500 && strstr(message->message, "failed calling webhook")))
        return KUBE_FORBIDDEN;
    return status >= 300 && status < 500 && status != 408 && status != 429 ? KUBE_INVALID : KUBE_UNAVAILABLE;
}

bool protocol_server_is_away(const struct kube_response *response)
{
    return !response->status || (response->status >= 502 && (!response->body.length || *response->body.data != '{'));
}
