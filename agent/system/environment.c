#include "agent/system/environment.h"

#include "base/text.h"

/* The count if it is not there. */
static size_t index_of(const struct environment *environment, const char *name, size_t length)
{
    size_t i = 0;
    while (i < environment->count &&
           (strncmp(environment->entries[i], name, length) != 0 || environment->entries[i][length] != '='))
        i++;
    return i;
}

const char *environment_get(const struct environment *environment, const char *name)
{
    size_t i = index_of(environment, name, strlen(name));
    return i < environment->count ? environment->entries[i] + strlen(name) + 1 : NULL;
}

void environment_put(struct environment *environment, const char *entry)
{
    size_t i = index_of(environment, entry, strcspn(entry, "="));
    if (i == environment->count) {
        environment->entries = memory_resize(environment->entries, (++environment->count + 1) * sizeof(char *));
        environment->entries[i] = environment->entries[i + 1] = NULL;
    }
    text_replace(&environment->entries[i], entry);
}

void environment_set(struct environment *environment, const char *name, const char *value)
{
    AUTO_FREE char *entry = text_format("%s=%s", name, value);
    environment_put(environment, entry);
}

/* json_parse stores a NUL as this pair. */
static bool has_nul(const char *text)
{
    return strstr(text, "\xc0\x80");
}

const char *system_string(const cJSON *json)
{
    const char *text = json_string(json, NULL);
    return text && !has_nul(text) ? text : NULL;
}

bool environment_set_all(struct environment *environment, const cJSON *variables, struct error *error)
{
    if (variables && !cJSON_IsObject(variables))
        return error_set(error, "the variables are not an object of strings");
    json_for_each(variable, variables) {
        const char *name = variable->string;
        if (!*name || strchr(name, '=') || has_nul(name))
            return error_set(error, "a variable's name is empty, or holds \"=\" or a NUL");
        const char *value = system_string(variable);
        if (!value)
            return error_set(error, "the variable %s is not a string, or holds a NUL", name);
        environment_set(environment, name, value);
    }
    return true;
}

void environment_free(struct environment *environment)
{
    for (size_t i = 0; i < environment->count; i++)
        free(environment->entries[i]);
    free(environment->entries);
    *environment = (struct environment){0};
}
