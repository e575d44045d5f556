/* G2: without reuse, an app sees one key in its pod's life, or in a pool without keys one attempt. */
#include "test/sim/history/check.h"

struct tenant {
    struct map_node node;
    const char *name;
};

struct tenant_check {
    struct check check;
    struct table tenants;
};

static void began(struct check *check, const struct work *work)
{
    if (json_is_true(pool_spec(work->pod->pool, "reuse")) || (!work->key && work->kind != WORK_TASK))
        return;
    struct tenant *first =
        table_at(&container_of(check, struct tenant_check, check)->tenants, "%s", work->pod->node.key);
    const char *name =
        work->key ? work->key : world_format(check->world, "attempt %d.%d", work->script.id, (int)work->attempt);
    if (first->name && !text_equal(first->name, name))
        violate(check->world, "G2", "%s gets %s after %s", work->pod->name, name, first->name);
    first->name = name;
}

struct check *tenant_check_new(struct records *records)
{
    struct tenant_check *check = world_new(records->world, struct tenant_check);
    check->check.began = began;
    table_init(&check->tenants, records->world, sizeof(struct tenant));
    return &check->check;
}
