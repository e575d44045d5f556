#include "api/handler.h"

#include "api/template.h"
#include "base/text.h"

#define DEFAULT_STOP_GRACE 500

bool request_path_valid(const char *path)
{
    return *path == '/' && text_is_printable(path) && !strchr(path, ' ');
}

static bool decode_http(struct handler *handler, const cJSON *http, const cJSON *spec, const char *field,
                        struct error *error)
{
    int pool_port = json_int(json_at(spec, "port"), 0);
    handler->kind = HANDLER_HTTP;
    handler->path = text_copy(json_string(json_at(http, "path"), "/"));
    handler->port = json_int(json_at(http, "port"), pool_port);
    if (!request_path_valid(handler->path))
        return error_set(error, "%s.http.path must start with / and be percent-encoded ASCII", field);
    if (handler->port < 1 || handler->port > 65535)
        return error_set(error, "%s.http.port must be from 1 to 65535", field);
    if (json_at(spec, "gateway") && handler->port == pool_port)
        return error_set(error, "%s.http.port must not be spec.port, which clients reach through the gateway", field);
    return true;
}

static bool decode_exec(struct handler *handler, const cJSON *exec, const cJSON *spec, const char *field,
                        struct error *error)
{
    const cJSON *pod_spec = json_at(spec, "template", "spec");
    const cJSON *containers = json_at(pod_spec, "containers");
    const char *first = json_string(json_at(json_first(containers), "name"), "");
    handler->kind = HANDLER_EXEC;
    handler->command = json_copy_strings(json_at(exec, "command"));
    handler->container = text_copy(json_string(json_at(exec, "container"), first));
    handler->direct = json_is_true(json_at(exec, "direct"));
    handler->stop_grace = DEFAULT_STOP_GRACE;
    if (!json_duration(json_at(exec, "stopGrace"), &handler->stop_grace))
        return error_set(error, "%s.exec.stopGrace is not a duration", field);
    if (!handler->command[0])
        return error_set(error, "%s.exec.command is empty", field);
    if (!item_named(containers, handler->container) &&
        !item_named(json_at(pod_spec, "initContainers"), handler->container))
        return error_set(error, "%s.exec.container: the template has no container \"%s\"", field, handler->container);
    for (char **argument = handler->command; *argument; argument++) {
        const char *placeholder = strstr(*argument, "$(BERTH_");
        const char *end = placeholder ? strchr(placeholder, ')') : NULL;
        if (end && (placeholder != *argument || end[1]))
            return error_set(error, "%s.exec.command: a placeholder must be a whole argument", field);
    }
    return true;
}

bool handler_decode(struct handler *handler, const cJSON *json, const cJSON *spec, const char *field,
                    struct error *error)
{
    if (!json)
        return true;
    const cJSON *http = json_at(json, "http");
    const cJSON *exec = json_at(json, "exec");
    handler->name = json_copy_string(json_at(json, "name"));
    handler->allow_args = json_is_true(json_at(json, "allowArgs"));
    if (!json_duration(json_at(json, "timeout"), &handler->timeout))
        return error_set(error, "%s.timeout is not a duration", field);
    if (!http == !exec)
        return error_set(error, "%s needs exactly one of http and exec", field);
    return http ? decode_http(handler, http, spec, field, error) : decode_exec(handler, exec, spec, field, error);
}

void handler_destroy(struct handler *handler)
{
    free(handler->path);
    strings_free(handler->command);
    free(handler->container);
    free(handler->name);
}
