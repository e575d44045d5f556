/* Parses selectors into requirements, and matches objects against them. */
#include "test/sim/api/selector.h"

#include "base/text.h"

#define REQUIREMENT_LIMIT 8

struct requirement {
    const char *path[3]; /* a label's name, or the way to a field; ends with NULL */
    const char *value;   /* NULL asks only for presence */
    bool is_field, negated;
};

struct api_selector {
    char *labels, *fields; /* the requirements point into these */
    struct requirement requirements[REQUIREMENT_LIMIT];
    size_t count;
};

static struct requirement parse_term(char *term)
{
    char *sign = strchr(term, '=');
    if (!sign)
        return (struct requirement){.path = {term + (*term == '!')}, .negated = *term == '!'};
    bool negated = sign > term && sign[-1] == '!';
    const char *value = sign + 1 + (sign[1] == '=');
    sign[negated ? -1 : 0] = '\0';
    return (struct requirement){.path = {term}, .value = value, .negated = negated};
}

static bool make_field(struct requirement *requirement, const struct api_kind *kind, char *name)
{
    if (!requirement->value ||
        !(text_list_has("metadata.name,metadata.namespace", name) || (*name && text_list_has(kind->fields, name))))
        return false;
    requirement->is_field = true;
    strsep(&name, ".");
    requirement->path[1] = name;
    return true;
}

/* With a kind, the text names fields. */
static bool parse(struct api_selector *selector, char *text, const struct api_kind *kind)
{
    if (!text || !*text)
        return true;
    if (strpbrk(text, " ()<>\\"))
        return false;
    for (char *term; (term = strsep(&text, ","));) {
        struct requirement requirement = parse_term(term);
        if (selector->count == REQUIREMENT_LIMIT || (kind && !make_field(&requirement, kind, term)))
            return false;
        selector->requirements[selector->count++] = requirement;
    }
    return true;
}

struct api_selector *api_selector_new(const struct api_kind *kind, const char *labels, const char *fields)
{
    struct api_selector *selector = memory_new(struct api_selector);
    selector->labels = text_copy(labels);
    selector->fields = text_copy(fields);
    if (parse(selector, selector->labels, NULL) && parse(selector, selector->fields, kind))
        return selector;
    api_selector_free(selector);
    return NULL;
}

void api_selector_free(struct api_selector *selector)
{
    free(selector->labels);
    free(selector->fields);
    free(selector);
}

static const char *value_of(const struct requirement *requirement, const struct api_object *object)
{
    if (!requirement->is_field)
        return json_string(json_at_path(object->labels, requirement->path), NULL);
    const cJSON *field = json_at_path(object->json, requirement->path);
    if (text_equal(requirement->path[1], "unschedulable"))
        return json_is_true(field) ? "true" : "false";
    return json_string(field, "");
}

bool api_selector_matches(const struct api_selector *selector, const struct api_object *object)
{
    for (size_t i = 0; i < selector->count; i++) {
        const struct requirement *requirement = &selector->requirements[i];
        const char *value = value_of(requirement, object);
        bool found = requirement->value ? text_equal(value, requirement->value) : value != NULL;
        if (found == requirement->negated)
            return false;
    }
    return true;
}

bool api_selector_is_empty(const struct api_selector *selector)
{
    return !selector->count;
}

const char *api_selector_name(const struct api_selector *selector)
{
    for (size_t i = 0; i < selector->count; i++) {
        const struct requirement *requirement = &selector->requirements[i];
        if (requirement->is_field && !requirement->negated && text_equal(requirement->path[0], "metadata") &&
            text_equal(requirement->path[1], "name"))
            return requirement->value;
    }
    return NULL;
}
