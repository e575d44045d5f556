/* Chooses the protocol for each call. */
#include "controller/handler/handler_client.h"

#include "controller/handler/agent_call.h"
#include "controller/handler/agent_request.h"
#include "controller/handler/exec_call.h"
#include "controller/handler/http_call.h"

struct handler_client {
    const struct runtime *runtime;
    struct call_limits *limits;
    struct exec_cleanup *cleanup;
};

struct handler_client *handler_client_new(const struct runtime *runtime)
{
    struct handler_client *client = memory_new(struct handler_client);
    client->runtime = runtime;
    client->limits = call_limits_new(runtime->process);
    client->cleanup = exec_cleanup_new(runtime, client->limits);
    return client;
}

void handler_client_free(struct handler_client *client)
{
    exec_cleanup_free(client->cleanup);
    call_limits_free(client->limits);
    free(client);
}

static struct call *begin(struct handler_client *client, const struct call_request *request, bool attach,
                          call_callback *callback, void *context)
{
    struct process *process = client->runtime->process;
    struct call *call;
    if (request->handler->kind == HANDLER_HTTP)
        call = http_call_new(process, request, attach);
    else if (agent_is_in(request->pod, request->handler->container))
        call = agent_call_new(process, client->cleanup, request, attach);
    else
        call = exec_call_new(process, client->cleanup, request, attach);
    call_begin(call, client->runtime, client->limits, request, attach, callback, context);
    return call;
}

struct call *handler_call(struct handler_client *client, const struct call_request *request, call_callback *callback,
                          void *context)
{
    return begin(client, request, false, callback, context);
}

struct call *handler_attach(struct handler_client *client, const struct call_request *request, call_callback *callback,
                            void *context)
{
    return begin(client, request, true, callback, context);
}

bool handler_has_record(const struct handler *handler, const struct pod *pod)
{
    return handler->kind == HANDLER_EXEC && (!handler->direct || agent_is_in(pod, handler->container));
}

bool handler_can_attach(const struct handler *handler, const struct pod *pod, const char *location)
{
    return handler->kind == HANDLER_HTTP ? location != NULL : handler_has_record(handler, pod) && !location;
}

void handler_remove_record(struct handler_client *client, const struct pod *pod, const char *container, const char *id)
{
    exec_cleanup_add(client->cleanup, pod, container, id);
}
