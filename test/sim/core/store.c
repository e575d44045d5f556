#include "test/sim/core/store.h"

#include "base/text.h"

int store_send(struct world *world, const char *method, const char *plural, const char *namespace, const char *name,
               const char *format, ...)
{
    const struct api_kind *kind = api_catalog_find(world->catalog, plural);
    AUTO_BUFFER struct buffer target = {0}, body = {0}, answer = {0};
    buffer_printf(&target, "/%s/%s", *kind->group ? "apis" : "api", kind->api_version);
    if (!kind->cluster_scoped)
        buffer_printf(&target, "/namespaces/%s", namespace);
    buffer_printf(&target, "/%s%s%s", plural, name ? "/" : "", name ? name : "");

    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&body, format, arguments);
    va_end(arguments);
    for (char *quote = body.data; (quote = strchr(quote, '\''));)
        *quote = '"';

    const char *type = text_equal(method, "PATCH") ? "application/merge-patch+json" : "application/json";
    struct api_request request = {method, target.data, .content_type = type, .body = buffer_slice(&body)};
    int status = api_server_handle(world->api, &request, &answer).status;
    if (status >= 400 && status != 404 && status != 409)
        violate(world, "model", "%s %s: %s", method, target.data, answer.data);
    return status;
}

void store_delete(struct world *world, const struct api_object *object, const char *options)
{
    store_send(world, "DELETE", object->kind->plural, object->namespace, object->name,
               "{%s'preconditions':{'uid':'%s'}}", options, object->uid);
}

static bool collect(void *context, const struct api_object *object)
{
    struct snapshot *snapshot = context;
    snapshot->objects = memory_resize(snapshot->objects, (snapshot->count + 1) * sizeof(void *));
    snapshot->objects[snapshot->count++] = api_object_retain(object);
    return true;
}

struct snapshot store_list(const struct world *world, const char *plural)
{
    struct snapshot snapshot = {memory_new(const struct api_object *), 0};
    api_server_walk(world->api, plural, collect, &snapshot);
    return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
    snapshot_for_each(object, *snapshot)
        api_object_release(object);
    free(snapshot->objects);
}
