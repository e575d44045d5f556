#include "gateway/sandbox/parameters.h"

#include "api/agent.h"
#include "base/text.h"

/* `secure` is known but not read, because every sandbox needs its access token anyway. */
#define KNOWN_FIELDS \
    "templateID,timeout,metadata,envVars,autoPause,autoPauseMemory,autoResume,allow_internet_access,secure"

bool parameters_timeout(const cJSON *body, const struct pool *pool, duration *timeout, struct refusal *refusal)
{
    const cJSON *given = json_at(body, "timeout");
    double seconds = json_number(given, -1);
    duration longest = pool->sandbox.max_timeout;
    if (given && seconds < 0)
        return refusal_set(refusal, REFUSAL_BAD_REQUEST, "timeout must be a number of seconds, and not negative");
    if (seconds * SECOND > (double)longest)
        return refusal_set(refusal, REFUSAL_BAD_REQUEST, "the timeout is longer than the template's maxTimeout of %s",
                           duration_format(longest).text);
    *timeout = given ? (duration)(seconds * SECOND) : pool_sandbox_default_timeout(&pool->sandbox);
    return true;
}

bool parameters_allow_pause(const cJSON *keep_memory, const struct pool *pool, struct refusal *refusal)
{
    if (!pool_has_volumes(pool))
        return refusal_set(refusal, REFUSAL_NOT_IMPLEMENTED, "pausing needs spec.keys.volume in the template %s",
                           pool->object.name);
    return !json_is_true(keep_memory) ||
           refusal_set(refusal, REFUSAL_NOT_IMPLEMENTED, "Berth has no memory snapshots: a pause keeps only files");
}

/* NULL after a refusal, which never quotes a value. A NUL fails as invalid UTF-8 (base/json.h). */
static char *print_strings(const cJSON *body, const char *field, size_t limit, struct refusal *refusal)
{
    const cJSON *given = json_at(body, field);
    AUTO_FREE char *as_given = given ? json_print(given) : NULL;
    if (given && !cJSON_IsObject(given))
        return refusal_set(refusal, REFUSAL_BAD_REQUEST, "%s must be an object of strings", field), NULL;
    if (given && strlen(as_given) > limit)
        return refusal_set(refusal, REFUSAL_BAD_REQUEST, "%s has more than %zu bytes as JSON", field, limit), NULL;
    AUTO_JSON cJSON *strings = cJSON_CreateObject();
    json_for_each(member, given) {
        const char *value = json_string(member, NULL);
        if (!value || !utf8_valid(slice_of(value)) || !utf8_valid(slice_of(member->string))) {
            refusal_set(refusal, REFUSAL_BAD_REQUEST, "%s: \"%.64s\" must be a string of UTF-8 without NUL", field,
                        member->string);
            return NULL;
        }
        json_set_string(strings, member->string, value);
    }
    return json_print(strings);
}

static bool read_variables(struct creation *creation, const cJSON *body, struct refusal *refusal)
{
    AUTO_FREE char *printed = print_strings(body, "envVars", AGENT_MAX_VARIABLES_SIZE, refusal);
    if (!printed)
        return false;
    json_for_each(variable, json_at(body, "envVars")) {
        if (!*variable->string || strchr(variable->string, '='))
            return refusal_set(refusal, REFUSAL_BAD_REQUEST, "envVars: a name must not be empty, nor hold \"=\"");
    }
    creation->variables = json_first(json_at(body, "envVars")) ? text_copy(printed) : NULL;
    return true;
}

static bool asks_for_nothing(const cJSON *field)
{
    return cJSON_IsNull(field) || cJSON_IsFalse(field) ||
           ((cJSON_IsObject(field) || cJSON_IsArray(field)) && !json_first(field));
}

static bool check_features(const cJSON *body, struct refusal *refusal)
{
    const cJSON *switches[] = {json_at(body, "autoPause"), json_at(body, "autoPauseMemory"),
                               json_at(body, "allow_internet_access"), json_at(body, "autoResume", "enabled")};
    for (size_t i = 0; i < ARRAY_LENGTH(switches); i++) {
        if (switches[i] && !cJSON_IsBool(switches[i]))
            return refusal_set(refusal, REFUSAL_BAD_REQUEST, "%s must be true or false", switches[i]->string);
    }
    json_for_each(field, body) {
        if (!text_list_has(KNOWN_FIELDS, field->string) && !asks_for_nothing(field))
            return refusal_set(refusal, REFUSAL_NOT_IMPLEMENTED, "Berth does not have the option \"%.64s\"",
                               field->string);
    }
    return !cJSON_IsFalse(json_at(body, "allow_internet_access")) ||
           refusal_set(refusal, REFUSAL_NOT_IMPLEMENTED,
                       "Berth does not cut one sandbox off the internet: give its template a NetworkPolicy");
}

bool creation_parse(struct creation *creation, const cJSON *body, const struct pool *pool, struct refusal *refusal)
{
    creation->pauses_at_timeout = json_is_true(json_at(body, "autoPause"));
    creation->resumes_on_request = !cJSON_IsFalse(json_at(body, "autoResume", "enabled"));
    if (!check_features(body, refusal) || !parameters_timeout(body, pool, &creation->timeout, refusal) ||
        (creation->pauses_at_timeout && !parameters_allow_pause(json_at(body, "autoPauseMemory"), pool, refusal)))
        return false;
    if (cJSON_GetArraySize(json_at(body, "metadata")) > SANDBOX_MAX_METADATA_ENTRIES)
        return refusal_set(refusal, REFUSAL_BAD_REQUEST, "metadata has more than %d entries",
                           SANDBOX_MAX_METADATA_ENTRIES);
    creation->metadata = print_strings(body, "metadata", SANDBOX_MAX_METADATA_SIZE, refusal);
    return creation->metadata && read_variables(creation, body, refusal);
}

void creation_destroy(struct creation *creation)
{
    free(creation->metadata);
    free(creation->variables);
}
