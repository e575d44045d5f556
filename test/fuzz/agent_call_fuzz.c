/* A call to the agent: its head, its frames, and each frame as every request of process.Process. Nothing is started. */
#include "agent/commands/request.h"
#include "agent/commands/shell.h"
#include "agent/rpc/wire.h"
#include "api/agent.h"
#include "base/text.h"
#include "http/h1/parser.h"

#include <assert.h>

static void read_start(const cJSON *request, struct environment *environment)
{
    struct error error;
    CLEANUP(start_request_free) struct start_request start = {0};
    if (!start_request_read(request, &start, &error) || !environment_set_all(environment, start.variables, &error))
        return;
    assert(*start.arguments[0] && !start.arguments[start.argument_count]);
    for (int brief = 0; brief < 2; brief++) {
        AUTO_FREE char *text = start_request_describe(&start, brief);
        AUTO_JSON cJSON *description = json_parse(slice_of(text));
        assert(json_at(description, "cmd"));
    }
    AUTO_FREE char *path =
        user_resolve_path(&(struct user){.home = (char[]){"/home"}, .directory = (char[]){"/"}}, start.directory);
    assert(*path == '/' && !strstr(path, "//") && !strstr(path, "/./"));
    free(shell_adapt(start.arguments, NULL, environment));
}

static void read_message(struct slice text, struct environment *environment)
{
    struct error error;
    AUTO_JSON cJSON *request = rpc_parse_message(text, &error);
    AUTO_BUFFER struct buffer bytes = {0};
    if (!request)
        return;
    read_start(request, environment);
    command_selector_read(request, &(struct command_selector){0}, &error);
    command_signal_read(request, &(int){0}, &error);
    command_input_read(request, &(bool){false}, &bytes, &error);
    assert(bytes.length <= text.length);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct h1_head call;
    struct slice input = {(const char *)data, size};
    if (h1_parse_request(input, &(size_t){0}, &call, &(struct h1_error){0}) != H1_COMPLETE)
        return 0;
    struct error error;
    struct rpc_head head;
    if (rpc_is_json(&call.head, true) && rpc_read_head(&call.head, &head, &error) == RPC_OK)
        assert(head.timeout >= 0 && head.keepalive >= 0 && head.keepalive < NEVER);
    AUTO_FREE char *user = NULL;
    if (rpc_read_user(&call.head, &user, &error) && user)
        assert(*user && !strpbrk(user, ":\n"));
    AUTO_ENVIRONMENT struct environment environment = {0};
    AUTO_FREE char *variables = text_from_slice(http_head_find(&call.head, SLICE(AGENT_FIELD_VARIABLES)));
    sandbox_variables_apply(variables, &environment, &error);

    input = slice_after(input, call.size);
    for (struct slice message; rpc_take_frame(&input, &message, &error) == RPC_OK && message.data;)
        read_message(message, &environment);
    for (size_t i = 0; i < environment.count; i++)
        assert(strchr(environment.entries[i], '=') > environment.entries[i]);
    return 0;
}
