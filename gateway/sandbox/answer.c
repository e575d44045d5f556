#include "gateway/sandbox/answer.h"

#include "api/agent.h"
#include "base/text.h"

#include <arpa/inet.h>

#define STREAM_TYPE "application/connect+json"
#define END_OF_STREAM 2

static struct request_outcome refuse_with_status(struct http_stream *stream, const struct refusal *refusal, int status)
{
    return own_answer_refuse_with(stream, refusal, status, cJSON_CreateNumber(status));
}

static struct request_outcome refuse_plainly(struct http_stream *stream, const struct refusal *refusal)
{
    return refuse_with_status(stream, refusal, refusal_status(refusal->reason));
}

/* Clients read only 502 as "it does not run". */
static struct request_outcome refuse_health(struct http_stream *stream, const struct refusal *refusal)
{
    bool does_not_run = refusal->reason == REFUSAL_NO_SUCH_KEY || refusal->reason == REFUSAL_NO_SUCH_POOL ||
                        refusal->reason == REFUSAL_ASLEEP || refusal->reason == REFUSAL_VOLUME_UNUSABLE;
    return refuse_with_status(stream, refusal, does_not_run ? 502 : refusal_status(refusal->reason));
}

/* A missing sandbox is "unavailable", because clients take "not_found" to be about the file or the process. */
static const char *connect_code(const struct refusal *refusal)
{
    switch (refusal_status(refusal->reason)) {
    case 400:
        return "invalid_argument";
    case 401:
        return "unauthenticated";
    case 429:
        return "resource_exhausted";
    case 404:
    case 502:
        return "unavailable";
    default:
        /* They replace the message of an "unavailable" with their own guess, which would hide the cause. */
        return "failed_precondition";
    }
}

static struct request_outcome refuse_unary_call(struct http_stream *stream, const struct refusal *refusal)
{
    return own_answer_refuse_with(stream, refusal, refusal_status(refusal->reason),
                                  cJSON_CreateString(connect_code(refusal)));
}

/* As in gRPC, the status of HTTP is 200, and the error is the stream's last message. */
static struct request_outcome refuse_stream(struct http_stream *stream, const struct refusal *refusal)
{
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    json_set_string(json_member(json, "error"), "code", connect_code(refusal));
    json_set_string(json_member(json, "error"), "message", refusal->cause.message);
    AUTO_FREE char *text = json_print(json);
    AUTO_BUFFER struct buffer frame = {0};
    buffer_append(&frame, &(char){END_OF_STREAM}, 1);
    buffer_append(&frame, &(uint32_t){htonl((uint32_t)strlen(text))}, sizeof(uint32_t));
    buffer_append_text(&frame, text);
    struct http_field fields[2];
    struct http_head head = {.status = 200, .reason = SLICE("OK"), .fields = fields};
    http_head_add(&head, SLICE("Content-Type"), SLICE(STREAM_TYPE));
    http_head_add(&head, SLICE("Berth-Reason"), slice_of(refusal_name(refusal->reason)));
    http_stream_write_whole(stream, &head, buffer_slice(&frame));
    return (struct request_outcome){refusal_status(refusal->reason), true, refusal->reason};
}

refusal_writer *sandbox_refusal_writer(const struct sandbox_route *route, const struct http_head *request)
{
    if (route->operation != SANDBOX_RPC)
        return route->operation == SANDBOX_HEALTH ? refuse_health : refuse_plainly;
    bool streams = slice_begins_nocase(http_head_find(request, SLICE("Content-Type")), SLICE(STREAM_TYPE));
    return streams ? refuse_stream : refuse_unary_call;
}

cJSON *sandbox_describe(const struct resource *resource, const struct pool *pool, const char *domain)
{
    const struct sandbox *sandbox = resource->sandbox;
    /* With none, clients would send the sandbox's ID and signatures to their maker's own domain. */
    AUTO_FREE char *own_domain =
        text_format("%s.%s.%s", pool->object.name, pool->object.namespace, domain ? domain : "invalid");
    cJSON *json = cJSON_CreateObject();
    json_set_string(json, "sandboxID", resource->key);
    json_set_string(json, "templateID", pool->object.name);
    json_set_string(json, "alias", pool->object.name);
    json_set_string(json, "clientID", "berth");
    json_set_string(json, "domain", own_domain);
    json_set_string(json, "envdVersion", AGENT_PROTOCOL_VERSION);
    json_set_string(json, "state", sandbox_is_stopped(sandbox) ? "paused" : "running");
    json_set_time(json, "startedAt", sandbox->started_at);
    json_set_time(json, "endAt", sandbox->ends_at);
    json_set(json, "metadata", cJSON_CreateRaw(sandbox->metadata));
    json_set_integer(json, "cpuCount", pool->sandbox.cpus);
    json_set_integer(json, "memoryMB", pool->sandbox.memory_mib);
    json_set_integer(json, "diskSizeMB", pool->sandbox.disk_mib);
    cJSON *lifecycle = json_member(json, "lifecycle");
    json_set_string(lifecycle, "onTimeout", sandbox->pauses_at_timeout ? "pause" : "kill");
    json_set(lifecycle, "autoResume", cJSON_CreateBool(sandbox->resumes_on_request && pool_has_volumes(pool)));
    return json;
}
