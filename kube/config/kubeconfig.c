#include "kube/config/kubeconfig.h"

#include "base/map.h"
#include "base/text.h"
#include "kube/config/yaml.h"

#include <unistd.h>

enum kubeconfig_shape { TEXT, BASE64, SWITCH, RECORD, LIST, NAMED_LIST, DICTIONARY };

/* `inner` holds a record's fields, ended by one without a name, or the shape of each element. */
struct kubeconfig_field {
    const char *name;
    enum kubeconfig_shape shape;
    const struct kubeconfig_field *inner;
};

#define FIELDS(...) ((const struct kubeconfig_field[]){__VA_ARGS__, {0}})
#define RECORDS(...) FIELDS({"", RECORD, FIELDS({"name", TEXT}, __VA_ARGS__)})

static const struct kubeconfig_field texts[] = {{"", TEXT}};
static const struct kubeconfig_field extensions[] = {{"", RECORD, FIELDS({"name", TEXT})}};

static const struct kubeconfig_field cluster_fields[] = {
    {"server", TEXT},
    {"tls-server-name", TEXT},
    {"insecure-skip-tls-verify", SWITCH},
    {"certificate-authority", TEXT},
    {"certificate-authority-data", BASE64},
    {"proxy-url", TEXT},
    {"disable-compression", SWITCH},
    {"extensions", NAMED_LIST, extensions},
    {0},
};

static const struct kubeconfig_field exec_fields[] = {
    {"command", TEXT},
    {"args", LIST, texts},
    {"env", LIST, RECORDS({"value", TEXT})},
    {"apiVersion", TEXT},
    {"installHint", TEXT},
    {"provideClusterInfo", SWITCH},
    {"interactiveMode", TEXT},
    {0},
};

static const struct kubeconfig_field user_fields[] = {
    {"client-certificate", TEXT},
    {"client-certificate-data", BASE64},
    {"client-key", TEXT},
    {"client-key-data", BASE64},
    {"token", TEXT},
    {"tokenFile", TEXT},
    {"as", TEXT},
    {"as-uid", TEXT},
    {"as-groups", LIST, texts},
    {"as-user-extra", DICTIONARY, FIELDS({"", LIST, texts})},
    {"username", TEXT},
    {"password", TEXT},
    {"auth-provider", RECORD, FIELDS({"name", TEXT}, {"config", DICTIONARY, texts})},
    {"exec", RECORD, exec_fields},
    {"extensions", NAMED_LIST, extensions},
    {0},
};

static const struct kubeconfig_field context_fields[] = {
    {"cluster", TEXT}, {"user", TEXT}, {"namespace", TEXT}, {"extensions", NAMED_LIST, extensions}, {0},
};

static const struct kubeconfig_field file_fields[] = {
    {"apiVersion", TEXT},
    {"kind", TEXT},
    {"current-context", TEXT},
    {"preferences", RECORD, FIELDS({"colors", SWITCH}, {"extensions", NAMED_LIST, extensions})},
    {"clusters", NAMED_LIST, RECORDS({"cluster", RECORD, cluster_fields})},
    {"contexts", NAMED_LIST, RECORDS({"context", RECORD, context_fields})},
    {"users", NAMED_LIST, RECORDS({"user", RECORD, user_fields})},
    {"extensions", NAMED_LIST, extensions},
    {0},
};

bool kubeconfig_refuse(const struct kubeconfig *file, const cJSON *where, struct error *error, const char *format, ...)
{
    AUTO_BUFFER struct buffer cause = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&cause, format, arguments);
    va_end(arguments);
    return error_set(error, "%s:%d: %s", file->path, where ? MAX(yaml_line(where), 1) : 1, cause.data);
}

static const char *entry_name(const cJSON *entry)
{
    return json_string(json_at(entry, "name"), "");
}

static bool check_names_differ(const struct kubeconfig *file, const cJSON *list, struct error *error)
{
    AUTO_FREE struct map_node *nodes = memory_new_array(struct map_node, (size_t)cJSON_GetArraySize(list) + 1);
    struct map seen = {&fixed_hash_seed};
    const cJSON *entry = list->child;
    for (; entry && !map_find(&seen, entry_name(entry)); entry = entry->next)
        map_insert(&seen, &nodes[seen.count], entry_name(entry));
    map_clear(&seen);
    return !entry ||
           kubeconfig_refuse(file, entry, error, "%s has two entries named \"%s\"", list->string, entry_name(entry));
}

/* NULL if the node has the shape. */
static const char *expectation(const cJSON *node, enum kubeconfig_shape shape)
{
    AUTO_BUFFER struct buffer decoded = {0};
    switch (shape) {
    case TEXT:
        return cJSON_IsString(node) ? NULL : node->child ? "text" : "text: put it in quotes";
    case BASE64:
        return cJSON_IsString(node) && base64_decode(&decoded, slice_of(node->valuestring)) ? NULL : "base64";
    case SWITCH:
        return cJSON_IsBool(node) ? NULL : "true or false, without quotes";
    case LIST:
    case NAMED_LIST:
        return cJSON_IsArray(node) ? NULL : "a list";
    default:
        return cJSON_IsObject(node) ? NULL : "a mapping";
    }
}

static bool check(const struct kubeconfig *file, const cJSON *node, const struct kubeconfig_field *field,
                  const char *label, struct error *error)
{
    if (!node || cJSON_IsNull(node))
        return true;
    const char *expected = expectation(node, field->shape);
    if (expected)
        return kubeconfig_refuse(file, node, error, "%s%s must be %s", *field->name ? "" : "each item of ", label,
                                 expected);
    if (field->shape == RECORD) {
        for (const struct kubeconfig_field *member = field->inner; member->name; member++) {
            if (!check(file, json_at(node, member->name), member, member->name, error))
                return false;
        }
        return true;
    }
    json_for_each(item, node) {
        if (!check(file, item, field->inner, label, error))
            return false;
    }
    return field->shape != NAMED_LIST || check_names_differ(file, node, error);
}

static bool check_constant(const struct kubeconfig *file, const char *name, const char *wanted, struct error *error)
{
    const cJSON *node = json_at(file->root, name);
    const char *text = json_string(node, "");
    return !*text || text_equal(text, wanted) ||
           kubeconfig_refuse(file, node, error, "%s must be %s, not \"%s\"", name, wanted, text);
}

bool kubeconfig_parse(struct kubeconfig *file, const char *path, struct slice text, struct error *error)
{
    static const struct kubeconfig_field whole = {"file", RECORD, file_fields};
    struct error cause;
    *file = (struct kubeconfig){.path = text_copy(path), .root = yaml_to_json(text, &cause)};
    if (!file->root)
        return error_set(error, "%s:%s", path, cause.message);
    return check(file, file->root, &whole, "a kubeconfig", error) && check_constant(file, "kind", "Config", error) &&
           check_constant(file, "apiVersion", "v1", error);
}

void kubeconfig_free(struct kubeconfig *file)
{
    free(file->path);
    cJSON_Delete(file->root);
}

const cJSON *kubeconfig_entry(const struct kubeconfig *file, const char *list, const char *name)
{
    json_for_each(entry, json_at(file->root, list)) {
        if (text_equal(entry_name(entry), name))
            return entry;
    }
    return NULL;
}

char *kubeconfig_resolve_path(const struct kubeconfig *file, const char *path)
{
    if (*path == '/')
        return text_copy(path);
    const char *slash = strrchr(file->path, '/');
    AUTO_FREE char *working = *file->path == '/' ? NULL : getcwd(NULL, 0);
    return text_format("%s%s%.*s%s", working ? working : "", working ? "/" : "",
                       slash ? (int)(slash + 1 - file->path) : 0, file->path, path);
}
