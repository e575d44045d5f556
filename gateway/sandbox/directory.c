/* A call names a namespace and an ID. So each of that namespace's templates is asked, of which there are few. */
#include "gateway/sandbox/directory.h"

#include "base/text.h"

struct search {
    const struct sandbox_directory *directory;
    const char *template, *id;
    struct slice api_key;
    const char *owner; /* in the template that is being visited */
    struct found_sandbox found;
    void (*visit)(void *context, const struct resource *resource);
    void *context;
};

static const char *namespace_if_template(const void *object)
{
    const struct pool *pool = object;
    return pool && pool->sandbox.present && !pool->object.deleting ? pool->object.namespace : NULL;
}

static const char *pool_key_if_live(const void *object)
{
    const struct resource *resource = object;
    bool live = resource && resource->sandbox && !sandbox_has_ended(resource->sandbox) && !resource->object.deleting &&
                !resource->object.error;
    return live ? resource->pool_key : NULL;
}

/* The garbage collector is about to delete what an earlier Pool of the same name has left. */
static bool is_sandbox_of(const struct resource *resource, const struct pool *pool)
{
    return pool_key_if_live(resource) && (!resource->owner_uid || text_equal(resource->owner_uid, pool->object.uid));
}

static void each_template(struct search *search, const char *namespace, void (*visit)(void *search, const void *pool))
{
    informer_index_each(informer_index(search->directory->pools, namespace_if_template), namespace, visit, search);
}

const struct pool *directory_template(const struct sandbox_directory *directory, const char *namespace,
                                      const char *name)
{
    const struct pool *pool =
        text_is_dns_label(slice_of(name)) ? informer_get(directory->pools, object_key(namespace, name).text) : NULL;
    return namespace_if_template(pool) ? pool : NULL;
}

static void look_for_key(void *context, const void *pool)
{
    struct search *search = context;
    if (!search->owner)
        search->owner = pool_sandbox_key_name(&((const struct pool *)pool)->sandbox, search->api_key);
}

bool directory_knows_key(const struct sandbox_directory *directory, const char *namespace, struct slice api_key)
{
    struct search search = {directory, .api_key = api_key};
    each_template(&search, namespace, look_for_key);
    return search.owner != NULL;
}

static void look_for_id(void *context, const void *object)
{
    struct search *search = context;
    const struct pool *pool = object;
    const struct resource *resource =
        informer_get(search->directory->resources, resource_cache_key(pool, search->id).text);
    if (is_sandbox_of(resource, pool) && (!*search->template || text_equal(search->template, pool->object.name)))
        search->found = (struct found_sandbox){resource, pool};
}

struct found_sandbox directory_find(const struct sandbox_directory *directory, const char *namespace,
                                    const char *template, const char *id)
{
    struct search search = {directory, template, id};
    each_template(&search, namespace, look_for_id);
    return search.found;
}

static void visit_if_owned(void *context, const void *object)
{
    const struct search *search = context;
    const struct resource *resource = object;
    if (is_sandbox_of(resource, search->found.pool) && text_equal(resource->sandbox->owner, search->owner))
        search->visit(search->context, resource);
}

static void visit_template(void *context, const void *object)
{
    struct search *search = context;
    const struct pool *pool = search->found.pool = object;
    search->owner = pool_sandbox_key_name(&pool->sandbox, search->api_key);
    if (search->owner)
        informer_index_each(informer_index(search->directory->resources, pool_key_if_live), pool->object.key,
                            visit_if_owned, search);
}

void directory_each(const struct sandbox_directory *directory, const char *namespace, struct slice api_key,
                    void (*visit)(void *context, const struct resource *resource), void *context)
{
    struct search search = {directory, .api_key = api_key, .visit = visit, .context = context};
    each_template(&search, namespace, visit_template);
}
