#include "test/sim/history/timeline.h"

#include "base/text.h"
#include "test/sim/core/host.h"

#include <inttypes.h>

/* Fields that change with nearly every write, or repeat another. */
static bool is_noise(const char *name)
{
    return text_list_has("resourceVersion,generation,observedGeneration,lastTransitionTime,creationTimestamp,"
                         "namespace,apiVersion,kind,history,today,instanceUID,containersEpoch",
                         name);
}

static void print_value(struct buffer *line, const char *name, const cJSON *value)
{
    AUTO_FREE char *text = cJSON_IsString(value) ? text_copy(value->valuestring) : json_print(value);
    buffer_printf(line, " %s=%s", text_has_prefix(name, "berth.dev/") ? name + strlen("berth.dev/") : name, text);
}

static void print_conditions(struct buffer *line, const cJSON *conditions)
{
    json_for_each(condition, conditions)
        buffer_printf(line, " %s=%s(%s)", json_string(json_at(condition, "type"), ""),
                      json_string(json_at(condition, "status"), ""), json_string(json_at(condition, "reason"), ""));
}

static void print_difference(struct buffer *line, const cJSON *before, const cJSON *after)
{
    json_for_each(member, after) {
        const cJSON *old = json_at(before, member->string);
        if (is_noise(member->string) || cJSON_Compare(old, member, true))
            continue;
        if (text_equal(member->string, "conditions"))
            print_conditions(line, member);
        else if (text_list_has("metadata,labels,annotations,spec,status", member->string))
            print_difference(line, old, member);
        else
            print_value(line, member->string, member);
    }
    json_for_each(member, before) {
        if (!is_noise(member->string) && !json_at(after, member->string))
            buffer_printf(line, " -%s", member->string);
    }
}

void timeline_change(const struct world *world, const struct api_change *change, const struct api_object *object)
{
    const struct author *author = change->author;
    if (!world->trace)
        return;
    const char *holder = stored_text(object, "spec", "holderIdentity");
    if (stored_is(object, "leases") && text_equal(stored_text(change->before, "spec", "holderIdentity"), holder))
        return;
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "%s %s %s:",
                  !change->before ? "creates"
                  : change->after ? "changes"
                                  : "removes",
                  object->kind->name, object->name);
    if (stored_is(object, "events"))
        buffer_printf(&line, " %s", stored_text(object, "message"));
    else if (author && !change->before && !stored_is(object, "keyedresources"))
        print_difference(&line, NULL, object->labels);
    else if (change->after)
        print_difference(&line, change->before ? change->before->json : NULL, object->json);
    if (author && world->now > author->sent_at + SECOND)
        buffer_printf(&line, " (sent %s ago)", duration_format(world->now - author->sent_at).text);
    world_trace(world, author ? host_name(author->host) : "cluster", "%s", line.data);
}

void timeline_work(const struct world *world, const struct work *work, const char *verb)
{
    static const char *const kinds[] = {"construct", "close", "idleCheck", "Task", "cycle", "request"};
    if (!world->trace)
        return;
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "%s %s", verb, kinds[work->kind]);
    if (work->script.id)
        buffer_printf(&line, " %d", work->script.id);
    if (work->attempt || work->serial)
        buffer_printf(&line, ".%" PRId64, work->attempt + work->serial);
    if (work->key)
        buffer_printf(&line, " for %s at epoch %" PRId64, work->key, work->epoch);
    world_trace(world, work->pod->name, "%s, from %s", line.data, host_name(work->sender));
}
