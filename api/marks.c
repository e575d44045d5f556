#include "api/marks.h"

#include "api/names.h"
#include "base/text.h"

enum value { VALUE_ABSENT, VALUE_TRUE, VALUE_FALSE, VALUE_FOREIGN };

static const struct {
    const char *name;
    enum value values[MARK_PROTECTED + 1];
} annotations[MARK_ANNOTATION_COUNT] = {
    {"cluster-autoscaler.kubernetes.io/safe-to-evict", {[MARK_EVICTABLE] = VALUE_TRUE, [MARK_PROTECTED] = VALUE_FALSE}},
    {"karpenter.sh/do-not-disrupt", {[MARK_PROTECTED] = VALUE_TRUE}},
};

struct marks marks_decode(const cJSON *metadata)
{
    const char *ours = json_string(json_at(metadata, "annotations", ANNOTATION_MARKS), "");
    struct marks marks = {.protected = json_at(metadata, "labels", LABEL_PROTECTED) != NULL};
    for (size_t i = 0; i < MARK_ANNOTATION_COUNT; i++) {
        const char *value = json_string(json_at(metadata, "annotations", annotations[i].name), NULL);
        marks.annotations[i] = !value                                      ? VALUE_ABSENT
                               : !text_list_has(ours, annotations[i].name) ? VALUE_FOREIGN
                               : text_equal(value, "true")                 ? VALUE_TRUE
                                                                           : VALUE_FALSE;
    }
    return marks;
}

static bool differs(struct marks shown, enum mark wanted, size_t i)
{
    return shown.annotations[i] != VALUE_FOREIGN && shown.annotations[i] != annotations[i].values[wanted];
}

bool marks_show(struct marks shown, enum mark wanted)
{
    for (size_t i = 0; i < MARK_ANNOTATION_COUNT; i++) {
        if (differs(shown, wanted, i))
            return false;
    }
    return shown.protected == (wanted == MARK_PROTECTED);
}

void marks_encode(struct marks shown, enum mark wanted, cJSON *metadata)
{
    static const char *const texts[] = {[VALUE_TRUE] = "true", [VALUE_FALSE] = "false"};
    if (marks_show(shown, wanted))
        return;
    AUTO_BUFFER struct buffer ours = {0};
    for (size_t i = 0; i < MARK_ANNOTATION_COUNT; i++) {
        enum value value = annotations[i].values[wanted];
        if (differs(shown, wanted, i))
            json_set_string(json_member(metadata, "annotations"), annotations[i].name, texts[value]);
        if (value != VALUE_ABSENT && shown.annotations[i] != VALUE_FOREIGN)
            buffer_printf(&ours, "%s%s", ours.length ? "," : "", annotations[i].name);
    }
    json_set_string(json_member(metadata, "annotations"), ANNOTATION_MARKS, ours.data);
    if (shown.protected != (wanted == MARK_PROTECTED))
        json_set_string(json_member(metadata, "labels"), LABEL_PROTECTED, shown.protected ? NULL : "true");
}
