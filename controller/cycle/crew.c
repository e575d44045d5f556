#include "controller/cycle/crew.h"

#include "base/text.h"

/* Bounds the walk that each cycle makes, however large the pool is. */
#define SPREAD_LIMIT 64

void crew_add(struct crew *crew, struct instance *instance)
{
    if ((crew->count & (crew->count - 1)) == 0)
        crew->members = memory_resize(crew->members, MAX(2 * crew->count, 1) * sizeof *crew->members);
    crew->members[crew->count++] = (struct member){.instance = instance, .pod = object_retain(instance->pod)};
    instance_pin(instance);
}

void crew_add_all(struct crew *crew, const struct group *group)
{
    list_for_each(instance, &group->serving, struct instance, serving_node)
        crew_add(crew, instance);
}

struct member *crew_find(const struct crew *crew, const struct instance *instance)
{
    for (size_t i = 0; instance->pins && i < crew->count; i++) {
        if (crew->members[i].instance == instance)
            return &crew->members[i];
    }
    return NULL;
}

void crew_recruit(struct crew *crew, const struct group *group, size_t wanted, size_t offset)
{
    const struct list *serving = &group->serving;
    size_t had = crew->count;
    struct list_node *node = serving->first;
    if (!node)
        return;
    for (size_t skip = offset % MIN(serving->length, SPREAD_LIMIT); skip && node->next; skip--)
        node = node->next;
    /* An old revision that has been superseded is the last resort. */
    for (int round = 0; round < 2 && crew->count == had; round++) {
        for (size_t i = 0; i < serving->length && crew->count - had < wanted; i++) {
            struct instance *instance = list_entry(node, struct instance, serving_node);
            if ((round || instance_takes_work(instance)) && !(had && crew_find(crew, instance)))
                crew_add(crew, instance);
            node = node->next ? node->next : serving->first;
        }
    }
}

bool member_died(const struct member *member)
{
    const struct instance *instance = member->instance;
    return !instance || !instance->group || instance->standing == STANDING_LEAVING || !instance_ready(instance) ||
           app_differs(member->pod, instance->pod, instance->group->pool);
}

static bool is_fit(const struct member *member)
{
    return !member->unreachable && !member_died(member);
}

struct member *crew_next(struct crew *crew, int limit)
{
    for (size_t i = 0; i < crew->count; i++) {
        struct member *member = &crew->members[crew->turn++ % crew->count];
        if (member->in_flight < limit && is_fit(member))
            return member;
    }
    return NULL;
}

bool crew_has_fit_member(const struct crew *crew)
{
    for (size_t i = 0; i < crew->count; i++) {
        if (is_fit(&crew->members[i]))
            return true;
    }
    return false;
}

void crew_describe(const struct crew *crew, struct cycle_record *record)
{
    record->instances = memory_new_array(struct instance_count, MIN(crew->count, RECORD_INSTANCE_LIMIT) + 1);
    for (int with_failures = 1; with_failures >= 0; with_failures--) {
        for (size_t i = 0; i < crew->count && record->instance_count < RECORD_INSTANCE_LIMIT; i++) {
            const struct member *member = &crew->members[i];
            if (with_failures ? member->count.failed : !member->count.failed && member->count.succeeded)
                record->instances[record->instance_count++] =
                    (struct instance_count){text_copy(member->pod->object.name), member->count};
        }
    }
}

void member_forget_instance(struct member *member)
{
    if (member->instance)
        instance_unpin(member->instance);
    member->instance = NULL;
}

void crew_dismiss(struct crew *crew)
{
    for (size_t i = 0; i < crew->count; i++) {
        member_forget_instance(&crew->members[i]);
        object_release(crew->members[i].pod);
    }
    free(crew->members);
    *crew = (struct crew){0};
}
