#include "api/revision.h"

#include "api/names.h"
#include "base/log.h"
#include "base/text.h"

#include <stdio.h>

static bool decode(struct object *object, const cJSON *json, struct error *error)
{
    struct revision *revision = (struct revision *)object;
    const cJSON *labels = json_at(json, "metadata", "labels");
    revision->pool_key = text_copy(object_key(object->namespace, json_string(json_at(labels, LABEL_POOL), "")).text);
    revision->owner_uid = text_copy(object_owner_uid(json, &pool_type));
    snprintf(revision->hash, REVISION_SIZE, "%s", json_string(json_at(labels, LABEL_REVISION), ""));
    revision->port = port_annotation(json_at(json, "metadata"));
    revision->http2 = http2_annotation(json_at(json, "metadata"));
    revision->number = json_integer(json_at(json, "revision"), 0);
    if (!template_valid(json_at(json, "data"), error))
        return false;
    revision->template = json_print(json_at(json, "data"));
    return true;
}

static void destroy(struct object *object)
{
    struct revision *revision = (struct revision *)object;
    free(revision->pool_key);
    free(revision->owner_uid);
    free(revision->template);
}

const struct object_type revision_type = {
    "apps/v1", "ControllerRevision", "controllerrevisions", sizeof(struct revision), decode, destroy,
};

struct object_key revision_key(const struct pool *pool, const char *hash)
{
    AUTO_FREE char *name = text_format("berth-%s-%s", pool->object.name, hash);
    return object_key(pool->object.namespace, name);
}

/*
 * The server compares the immutable `data` byte by byte, and any patch writes it out again in Go's spelling. In any
 * other spelling nobody could patch the object, nor could the garbage collector orphan it. The members are sorted
 * already, because the template came from that server.
 */
static cJSON *in_servers_spelling(const char *json)
{
    AUTO_BUFFER struct buffer out = {0};
    for (const char *at = json; *at; at++) {
        bool separator = text_has_prefix(at, "\xe2\x80\xa8") || text_has_prefix(at, "\xe2\x80\xa9");
        if (separator)
            buffer_append_text(&out, *(at += 2) == '\xa8' ? "\\u2028" : "\\u2029");
        else if (strchr("<>&", *at))
            buffer_printf(&out, "\\u%04x", (unsigned)*at);
        else
            buffer_append(&out, at, 1);
    }
    return cJSON_CreateRaw(out.data);
}

cJSON *revision_json(const struct pool *pool, int64_t number, bool with_template)
{
    struct object_key key = revision_key(pool, pool->revision);
    cJSON *json = object_new_json(&revision_type, pool->object.namespace, object_key_name(key.text));
    cJSON *metadata = json_member(json, "metadata");
    object_set_owner(json, &pool->object);
    json_set_string(json_member(metadata, "labels"), LABEL_POOL, pool->object.name);
    json_set_string(json_member(metadata, "labels"), LABEL_REVISION, pool->revision);
    json_set_string(json_member(metadata, "annotations"), ANNOTATION_PORT, log_number(pool->port).text);
    json_set_string(json_member(metadata, "annotations"), ANNOTATION_PROTOCOL, pool->gateway.http2 ? "H2C" : "HTTP1");
    json_set_integer(json, "revision", number);
    if (with_template)
        json_set(json, "data", in_servers_spelling(pool->template));
    return json;
}

const char *revision_pool_key(const void *revision)
{
    return ((const struct revision *)revision)->pool_key;
}
