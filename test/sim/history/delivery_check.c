/* Requests at the app: none comes before its key's construct (G1), and none that must not be repeated comes twice. */
#include "test/sim/history/check.h"

/* For so long after its port has opened again, a gateway waits for the Pod's status to show a restart. */
#define STATUS_PATIENCE (3 * SECOND)
/* A request that was sent this soon after a refusal may have been decided before it. */
#define REFUSAL_TRAVELS 10

struct binding {
    struct map_node node;
    int life; /* in which it was last constructed */
};

struct acquaintance {
    struct map_node node;
    bool connected;
    instant refused_at; /* first since the last crash, having connected before */
};

struct delivery {
    struct map_node node;
    bool made;
};

struct delivery_check {
    struct check check;
    struct table bindings, acquaintances, deliveries;
};

static struct delivery_check *own(struct check *check)
{
    return container_of(check, struct delivery_check, check);
}

static struct binding *binding_of(struct check *check, const struct work *work)
{
    return table_at(&own(check)->bindings, "%s %lld %s", work->pod->node.key, (long long)work->epoch, work->key);
}

static struct acquaintance *acquaintance_of(struct check *check, const struct pod_record *pod, const struct host *host)
{
    return table_at(&own(check)->acquaintances, "%s %s", pod->node.key, host_name(host));
}

static void dialled(struct check *check, const struct pod_record *pod, struct host *by, bool accepted)
{
    struct acquaintance *known = acquaintance_of(check, pod, by);
    known->connected |= accepted;
    if (!accepted && known->connected && known->refused_at < pod->crashed_at)
        known->refused_at = check->world->now;
}

/* The edge in G1: the gateway never saw the port closed, or the status came late. */
static bool could_not_know_of_crash(struct check *check, const struct work *work)
{
    const struct pod_record *pod = work->pod;
    instant refused_at = acquaintance_of(check, pod, work->sender)->refused_at;
    return refused_at < pod->crashed_at || work->sent_at < refused_at + REFUSAL_TRAVELS ||
           work->sent_at >= pod->began_at + STATUS_PATIENCE ||
           troubled(check->world, KINDS_DOWN | KIND(FREEZE), host_name(work->sender), pod->created_at);
}

static void began(struct check *check, const struct work *work)
{
    if (work->kind == WORK_REQUEST) {
        struct delivery *delivery = table_at(&own(check)->deliveries, "%d", work->script.id);
        if (delivery->made && !work->repeatable)
            violate(check->world, "G3", "the POST %d reaches an app for the second time", work->script.id);
        if (delivery->made)
            tally(check->world, REPEATED_REQUESTS);
        delivery->made = true;
    }
    if (work->kind < WORK_TASK || !work->key || !pool_spec(work->pod->pool, "keys", "construct"))
        return;
    int life = binding_of(check, work)->life;
    if (life == work->pod->life)
        return;
    if (life && (work->kind != WORK_REQUEST || could_not_know_of_crash(check, work)))
        tally(check->world, EMPTY_APPS);
    else
        violate(check->world, "G1", "work %d for %s reaches %s, which has not constructed its epoch%s", work->script.id,
                work->key, work->pod->name, life ? " since its crash" : "");
}

static void ended(struct check *check, const struct work *work)
{
    if (work->kind == WORK_CONSTRUCT && work->succeeded)
        binding_of(check, work)->life = work->pod->life;
}

struct check *delivery_check_new(struct records *records)
{
    struct delivery_check *check = world_new(records->world, struct delivery_check);
    check->check = (struct check){.began = began, .ended = ended, .dialled = dialled};
    table_init(&check->bindings, records->world, sizeof(struct binding));
    table_init(&check->acquaintances, records->world, sizeof(struct acquaintance));
    table_init(&check->deliveries, records->world, sizeof(struct delivery));
    return &check->check;
}
