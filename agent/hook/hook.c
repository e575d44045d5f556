#include "agent/hook/hook.h"

#include "agent/system/environment.h"
#include "base/text.h"
#include "http/message.h"

static bool parse_exec(const cJSON *command, struct hook *hook, struct error *error)
{
    if (!cJSON_IsArray(command) || !command->child)
        return error_set(error, "exec.command is not a list with a program");
    hook->command = memory_new_array(const char *, (size_t)cJSON_GetArraySize(command) + 1);
    const char **next = hook->command;
    json_for_each(argument, command) {
        if (!(*next++ = system_string(argument)))
            return error_set(error, "exec.command holds something other than a string without NUL");
    }
    return true;
}

static void append_target(struct buffer *out, const char *path)
{
    if (*path != '/')
        buffer_append_text(out, "/");
    for (; *path && *path != '#'; path++) {
        if (strchr("/?%&=+:@!$'()*,;", *path))
            buffer_append(out, path, 1);
        else
            percent_encode(out, (struct slice){path, 1});
    }
}

static bool parse_http(const cJSON *get, struct hook *hook, struct error *error)
{
    hook->port = json_int(json_at(get, "port"), 0);
    if (hook->port < 1 || hook->port > 65535)
        return error_set(error, "httpGet.port is not a number from 1 to 65535");
    if (!text_equal(json_string(json_at(get, "scheme"), "HTTP"), "HTTP"))
        return error_set(error, "httpGet.scheme is not HTTP");
    const char *host = json_string(json_at(get, "host"), "");
    if (*host && !http_is_host(slice_of(host)))
        return error_set(error, "httpGet.host is not a name or an address");
    hook->host = *host ? host : NULL;

    struct buffer *out = &hook->request;
    buffer_append_text(out, "GET ");
    append_target(out, json_string(json_at(get, "path"), ""));
    buffer_append_text(out, " HTTP/1.1\r\nConnection: close\r\n");
    bool has_host = false;
    json_for_each(header, json_at(get, "httpHeaders")) {
        const char *name = json_string(json_at(header, "name"), "");
        const char *value = json_string(json_at(header, "value"), "");
        if (!http_is_token(slice_of(name)) || !http_is_text(slice_of(value)))
            return error_set(error, "httpGet.httpHeaders holds a name or a value that HTTP does not allow");
        has_host |= slice_equal_nocase(slice_of(name), SLICE("Host"));
        buffer_printf(out, "%s: %s\r\n", name, value);
    }
    if (!has_host)
        buffer_printf(out, strchr(host, ':') ? "Host: [%s]:%d\r\n" : "Host: %s:%d\r\n", *host ? host : "localhost",
                      hook->port);
    buffer_append_text(out, "\r\n");
    return true;
}

bool hook_parse(struct slice text, struct hook *hook, struct error *error)
{
    hook->json = json_parse(text);
    const cJSON *exec = json_at(hook->json, "exec");
    const cJSON *sleep = json_at(hook->json, "sleep");
    const cJSON *get = json_at(hook->json, "httpGet");
    if (!!exec + !!sleep + !!get != 1)
        return error_set(error, "it is not a JSON object with exactly one of exec, sleep and httpGet");
    hook->kind = exec ? HOOK_EXEC : sleep ? HOOK_SLEEP : HOOK_HTTP;
    if (exec)
        return parse_exec(json_at(exec, "command"), hook, error);
    if (get)
        return parse_http(get, hook, error);
    hook->seconds = json_integer(json_at(sleep, "seconds"), -1);
    return hook->seconds >= 0 || error_set(error, "sleep.seconds is not a number from 0");
}

void hook_free(struct hook *hook)
{
    cJSON_Delete(hook->json);
    free(hook->command);
    buffer_free(&hook->request);
    *hook = (struct hook){0};
}
