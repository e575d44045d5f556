#include "agent/commands/service.h"

#include "agent/commands/shell.h"
#include "agent/commands/table.h"
#include "agent/rpc/long_answer.h"

struct command_service {
    const struct container *container;
    struct command_table *table;
};

static void refuse(struct rpc_call *call, const struct error *error)
{
    rpc_fail(call, RPC_INVALID_ARGUMENT, "%s", error->message);
}

static void launch(struct command_service *service, struct rpc_call *call, const struct start_request *start,
                   const struct user *user)
{
    struct error error;
    AUTO_FREE char *directory = user_resolve_path(user, start->directory);
    AUTO_ENVIRONMENT struct environment environment = {0};
    user_environment(user, &environment);
    environment_set(&environment, "PWD", directory);
    if (!sandbox_variables_apply(rpc_variables(call), &environment, &error) ||
        !environment_set_all(&environment, start->variables, &error)) {
        refuse(call, &error);
        return;
    }
    /* A copy, because a listing shows what the client asked for. */
    size_t size = (start->argument_count + 1) * sizeof *start->arguments;
    AUTO_FREE const char **arguments = memcpy(memory_zeroed(size), start->arguments, size);
    AUTO_FREE UNUSED char *script = shell_adapt(arguments, shell_find_stand_in(), &environment);
    command_table_start(service->table, start, &(struct program){arguments, &environment, directory, user}, call);
}

static void on_start(void *context, struct rpc_call *call, const cJSON *request)
{
    struct command_service *service = context;
    struct error error;
    CLEANUP(start_request_free) struct start_request start = {0};
    AUTO_USER struct user user = {0};
    if (!start_request_read(request, &start, &error))
        refuse(call, &error);
    else if (!user_find(service->container, rpc_user(call), &user, &error))
        rpc_fail(call, RPC_UNAUTHENTICATED, "%s", error.message);
    else
        launch(service, call, &start, &user);
}

static void on_list(void *context, struct rpc_call *call, UNUSED const cJSON *request)
{
    AUTO_JSON cJSON *answer = command_table_list(((struct command_service *)context)->table);
    long_answer_send(call, answer);
}

static void fail_not_found(struct rpc_call *call, struct command_selector selector)
{
    if (selector.tag)
        rpc_fail(call, RPC_NOT_FOUND, "no command with the tag \"%s\" is running", selector.tag);
    else
        rpc_fail(call, RPC_NOT_FOUND, "no command with the pid %u is running", selector.pid);
}

/* These two fail the call if they return NULL. */
static struct user_command *find_running(const struct command_service *service, struct rpc_call *call,
                                         struct command_selector selector)
{
    struct user_command *command = command_table_find(service->table, selector).command;
    if (command && !child_exited(user_command_child(command)))
        return command;
    fail_not_found(call, selector);
    return NULL;
}

static struct user_command *select_running(const struct command_service *service, struct rpc_call *call,
                                           const cJSON *request)
{
    struct error error;
    struct command_selector selector;
    if (command_selector_read(request, &selector, &error))
        return find_running(service, call, selector);
    refuse(call, &error);
    return NULL;
}

static void on_connect(void *context, struct rpc_call *call, const cJSON *request)
{
    struct error error;
    struct command_selector selector;
    if (!command_selector_read(request, &selector, &error)) {
        refuse(call, &error);
        return;
    }
    struct found_command found = command_table_find(((struct command_service *)context)->table, selector);
    if (found.command) {
        user_command_attach(found.command, call);
    } else if (found.pid) {
        event_send_start(call, found.pid);
        event_send_end(call, found.outcome);
    } else {
        fail_not_found(call, selector);
    }
}

static void on_update(void *context, struct rpc_call *call, const cJSON *request)
{
    struct error error;
    struct terminal_size size;
    struct user_command *command = select_running(context, call, request);
    if (!command)
        return;
    if (!json_at(request, "pty"))
        rpc_answer(call, NULL);
    else if (terminal_size_read(request, &size, &error))
        user_command_resize(command, call, size);
    else
        refuse(call, &error);
}

static void on_send_signal(void *context, struct rpc_call *call, const cJSON *request)
{
    struct error error;
    int signal_number;
    struct user_command *command = select_running(context, call, request);
    if (!command)
        return;
    if (!command_signal_read(request, &signal_number, &error)) {
        refuse(call, &error);
        return;
    }
    child_signal(user_command_child(command), signal_number);
    rpc_answer(call, NULL);
}

/* Takes NULL for a command that was not found. */
static void feed(struct user_command *command, struct rpc_call *call, const cJSON *request, enum input_action action)
{
    struct error error;
    bool for_terminal;
    AUTO_BUFFER struct buffer bytes = {0};
    if (!command)
        return;
    if (command_input_read(request, &for_terminal, &bytes, &error))
        user_command_input(command, call, action, for_terminal, &bytes);
    else
        refuse(call, &error);
}

static void on_send_input(void *context, struct rpc_call *call, const cJSON *request)
{
    feed(select_running(context, call, request), call, request, INPUT_WRITE);
}

/* The call's mark is the pid that its start event has chosen. */
static void on_stream_input(void *context, struct rpc_call *call, const cJSON *request)
{
    const cJSON *start = json_at(request, "start");
    const cJSON *data = json_at(request, "data");
    if (!request) {
        rpc_answer(call, NULL);
    } else if (start) {
        const struct user_command *command = select_running(context, call, start);
        if (command) {
            rpc_set_mark(call, child_pid(user_command_child(command)));
            rpc_next(call);
        }
    } else if (data && rpc_mark(call)) {
        feed(find_running(context, call, (struct command_selector){(uint32_t)rpc_mark(call)}), call, data,
             INPUT_WRITE_STREAM);
    } else if (json_at(request, "keepalive")) {
        rpc_next(call);
    } else {
        rpc_fail(call, RPC_INVALID_ARGUMENT, "a stream of input has a start event, and then data and keepalives");
    }
}

static void on_close_stdin(void *context, struct rpc_call *call, const cJSON *request)
{
    struct user_command *command = select_running(context, call, request);
    if (command)
        user_command_input(command, call, INPUT_CLOSE, false, &(struct buffer){0});
}

struct command_service *command_service_new(struct process *process, struct rpc_server *rpc, struct children *children,
                                            const struct container *container)
{
    static const struct rpc_method methods[] = {
        {"/process.Process/Start", RPC_SERVER_STREAM, on_start, EVENT_KEEPALIVE},
        {"/process.Process/Connect", RPC_SERVER_STREAM, on_connect, EVENT_KEEPALIVE},
        {"/process.Process/List", RPC_UNARY, on_list},
        {"/process.Process/Update", RPC_UNARY, on_update},
        {"/process.Process/SendSignal", RPC_UNARY, on_send_signal},
        {"/process.Process/SendInput", RPC_UNARY, on_send_input},
        {"/process.Process/StreamInput", RPC_CLIENT_STREAM, on_stream_input},
        {"/process.Process/CloseStdin", RPC_UNARY, on_close_stdin},
    };
    struct command_service *service = memory_new(struct command_service);
    *service = (struct command_service){container, command_table_new(process, children)};
    rpc_server_add(rpc, methods, ARRAY_LENGTH(methods), service);
    return service;
}

void command_service_free(struct command_service *service)
{
    command_table_free(service->table);
    free(service);
}
