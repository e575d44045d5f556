#include "api/condition.h"

#include "base/shared_text.h"
#include "base/text.h"

void condition_decode(struct condition *condition, const cJSON *object, const char *type)
{
    json_for_each(item, json_at(object, "status", "conditions")) {
        if (!json_is(json_at(item, "type"), type))
            continue;
        *condition = (struct condition){
            .present = true,
            .holds = json_is(json_at(item, "status"), "True"),
            .reason = text_share(json_string(json_at(item, "reason"), "")),
            .message = text_share(json_string(json_at(item, "message"), "")),
            .changed_at = json_time(json_at(item, "lastTransitionTime")),
        };
        return;
    }
}

void condition_destroy(struct condition *condition)
{
    text_unshare((char *)condition->reason);
    text_unshare((char *)condition->message);
}

/* A message as it is stored. Comparing against anything else would rewrite the status for ever. */
static char *storable(const char *message)
{
    struct buffer text = {0};
    utf8_repair(&text, (struct slice){message, message ? strnlen(message, 2048) : 0});
    return buffer_take(&text);
}

bool condition_says(const struct condition *recorded, struct condition wanted)
{
    if (!recorded->present || recorded->holds != wanted.holds || !text_equal(recorded->reason, wanted.reason))
        return false;
    if (text_equal(recorded->message, wanted.message))
        return true;
    AUTO_FREE char *message = storable(wanted.message);
    return text_equal(recorded->message, message);
}

void condition_append(cJSON *status, const char *type, struct condition wanted, const struct condition *recorded,
                      int64_t generation, instant wall)
{
    cJSON *item = json_append_object(json_list(status, "conditions"));
    bool unchanged = recorded && recorded->present && recorded->holds == wanted.holds && recorded->changed_at;
    AUTO_FREE char *message = storable(wanted.message);
    json_set_string(item, "type", type);
    json_set_string(item, "status", wanted.holds ? "True" : "False");
    json_set_string(item, "reason", wanted.reason);
    json_set_string(item, "message", message);
    json_set_integer(item, "observedGeneration", generation);
    json_set_string(item, "lastTransitionTime", time_format_seconds(unchanged ? recorded->changed_at : wall).text);
}
