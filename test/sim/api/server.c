/* Routes requests to their handlers, and changes to watches and observers. */
#include "test/sim/api/server.h"

#include "base/text.h"
#include "test/sim/api/read.h"
#include "test/sim/api/status.h"
#include "test/sim/api/write.h"

#include <assert.h>

/* The release whose behaviour is modelled. */
static const char release[] = "{\"major\":\"1\",\"minor\":\"34\",\"gitVersion\":\"v1.34.3\"}";

struct api_server {
    struct process *process;
    const struct api_catalog *catalog;
    struct api_server_options options;
    struct api_storage *storage;
    struct draft_arena arena;
    struct list observers;
    struct list *watches; /* for each kind */
    bool handling;
};

static void on_committed(void *context, const struct api_change *change)
{
    const struct api_server *server = context;
    api_watch_dispatch(&server->watches[change->kind->index], change);
    list_for_each(observer, &server->observers, struct api_observer, node)
        observer->changed(observer, change);
}

struct api_server *api_server_new(struct process *process, const struct api_catalog *catalog,
                                  struct api_server_options options)
{
    struct api_server *server = memory_new(struct api_server);
    *server = (struct api_server){
        .process = process,
        .catalog = catalog,
        .options = options,
        .storage = api_storage_new(api_catalog_count(catalog), on_committed, server),
        .watches = memory_new_array(struct list, api_catalog_count(catalog)),
    };
    return server;
}

void api_server_free(struct api_server *server)
{
    for (size_t i = 0; i < api_catalog_count(server->catalog); i++)
        assert(!server->watches[i].length);
    list_for_each(observer, &server->observers, struct api_observer, node)
        list_remove(&observer->node);
    api_storage_free(server->storage);
    draft_arena_free(&server->arena);
    free(server->watches);
    free(server);
}

static struct api_response open_watch(struct api_server *server, const struct api_request *request,
                                      const struct api_call *call)
{
    struct api_watch_options options = {&server->watches[call->kind->index], server->options.stale_bookmarks,
                                        request->ready, request->context};
    struct api_watch *watch = api_watch_open(call, &options);
    return (struct api_response){watch ? 200 : api_status_not_modelled(call->out, "the selector"), watch};
}

typedef int call_handler(const struct api_call *call);

/* NULL if the request is not modelled. */
static call_handler *choose_handler(const struct api_request *request, const struct api_call *call)
{
    const char *method = request->method;
    if (call->watch || call->version)
        return NULL;
    if (call->kind->is_pod && text_equal(call->subresource, "binding"))
        return text_equal(method, "POST") && call->body ? api_bind : NULL;
    if (call->subresource && !(call->kind->has_status && text_equal(call->subresource, "status")))
        return NULL;
    if (text_equal(method, "GET"))
        return call->name ? api_get : api_list;
    if (text_equal(method, "DELETE"))
        return call->name && !call->subresource ? api_delete : NULL;
    if (!call->body)
        return NULL;
    if (text_equal(method, "POST"))
        return !call->name && (call->namespace || call->kind->cluster_scoped) ? api_create : NULL;
    if (text_equal(method, "PATCH"))
        return call->name && text_equal(request->content_type, "application/merge-patch+json") ? api_patch : NULL;
    return call->name && text_equal(method, "PUT") ? api_update : NULL;
}

static struct api_response route(struct api_server *server, const struct api_request *request, struct buffer *out)
{
    bool reads = text_equal(request->method, "GET");
    if (reads && text_equal(request->target, "/version")) {
        buffer_append_text(out, release);
        return (struct api_response){200};
    }
    AUTO_JSON cJSON *body = json_parse(request->body);
    struct api_call call = {
        .process = server->process,
        .storage = server->storage,
        .arena = &server->arena,
        .out = out,
        .author = request->author,
        .body = body,
        .metadata_only = request->accept && strstr(request->accept, "as=PartialObjectMetadata"),
    };
    int refusal = api_call_parse(&call, server->catalog, request->target);
    if (refusal)
        return (struct api_response){refusal};
    if (request->body.length && !cJSON_IsObject(body))
        return (struct api_response){api_status_failure(out, 400, "BadRequest", "the body is not a JSON object")};
    if (reads && call.watch && call.version && !call.name)
        return open_watch(server, request, &call);
    call_handler *handle = choose_handler(request, &call);
    return (struct api_response){handle ? handle(&call) : api_status_not_modelled(out, request->target)};
}

struct api_response api_server_handle(struct api_server *server, const struct api_request *request, struct buffer *out)
{
    assert(!server->handling);
    server->handling = true;
    struct api_response response = route(server, request, out);
    draft_arena_reset(&server->arena);
    server->handling = false;
    return response;
}

void api_server_observe(struct api_server *server, struct api_observer *observer)
{
    list_append(&server->observers, &observer->node);
}

static const struct api_kind *kind_of(const struct api_server *server, const char *plural)
{
    const struct api_kind *kind = api_catalog_find(server->catalog, plural);
    assert(kind);
    return kind;
}

const struct api_object *api_server_get(const struct api_server *server, const char *plural, const char *namespace,
                                        const char *name)
{
    return api_storage_get(server->storage, kind_of(server, plural), namespace, name);
}

void api_server_walk(const struct api_server *server, const char *plural, api_visitor *visit, void *context)
{
    struct api_range range = {kind_of(server, plural), .version = api_storage_version(server->storage)};
    api_storage_walk(server->storage, range, visit, context);
}

void api_server_compact(struct api_server *server)
{
    assert(!server->handling);
    api_storage_compact(server->storage);
}
