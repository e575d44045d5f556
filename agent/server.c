#include "agent/server.h"

#include "agent/commands/service.h"
#include "agent/files/files.h"
#include "agent/gate.h"
#include "agent/ports/ports.h"
#include "agent/rpc/call.h"
#include "agent/rpc/reply.h"
#include "agent/runs/runs.h"
#include "agent/system/child.h"
#include "api/agent.h"
#include "base/text.h"
#include "http/h1/server.h"
#include "net/kernel.h"
#include "net/listener.h"

#include <openssl/crypto.h>

/* In place of NETWORK_BUDGET, which is a gateway's. */
#define BUFFER_BUDGET ((size_t)4 * 1024 * 1024)
#define HEADER_TIMEOUT (10 * SECOND)
/* Longer than a gateway keeps a connection, so that a request does not cross its closing. */
#define IDLE_TIMEOUT (10 * MINUTE)
#define STALL_TIMEOUT (2 * MINUTE)

struct agent_server {
    struct agent_server_options options;
    struct socket_driver *sockets;
    struct network *network;
    struct listener *listener;
    struct gate *gate;
    struct h1_server *http;
    struct rpc_server *rpc;
    struct files *files;
    struct ports *ports;
    struct children *children;
    struct runs *runs;
    struct command_service *commands;
};

static void start_services(struct agent_server *server, struct loop *loop)
{
    server->rpc = rpc_server_new(loop_process(loop));
    server->files = files_new(loop, server->options.container, server->rpc, network_budget(server->network));
    server->ports = ports_new(server->network);
    server->children = children_new(loop, network_budget(server->network));
    server->runs = runs_new(loop_process(loop), server->children, server->options.container, server->options.restarted);
    server->commands =
        command_service_new(loop_process(loop), server->rpc, server->children, server->options.container);
}

static void stop_services(struct agent_server *server)
{
    /* First, so that the services own no call when they go. */
    rpc_server_free(server->rpc);
    runs_free(server->runs);
    command_service_free(server->commands);
    files_free(server->files);
    ports_free(server->ports);
    children_free(server->children);
}

static void dispatch(struct agent_server *server, struct http_stream *stream, const struct http_head *request)
{
    if (http_head_find(request, SLICE(AGENT_FIELD_PORT)).data)
        ports_handle(server->ports, stream, request, address_port(agent_server_address(server)));
    else if (slice_equal(request->path, SLICE("/files")))
        files_handle(server->files, stream, request);
    else if (slice_equal(request->path, SLICE("/health")))
        reply_json(stream, 204, NULL);
    else if (!runs_handle(server->runs, stream, request) && !rpc_server_handle(server->rpc, stream, request))
        reply_error(stream, 404, "the sandbox's agent has no call %.*s", (int)MIN(request->path.length, 200),
                    request->path.data);
}

static bool is_credential(void *context, struct slice credential)
{
    const struct agent_server *server = context;
    if (!credential.length)
        return false;
    struct sha256_hex digest = sha256_hex(credential);
    return CRYPTO_memcmp(digest.text, server->options.credential_sha256, sizeof digest.text) == 0;
}

static void on_request(void *context, struct http_stream *stream, const struct http_head *request,
                       UNUSED const char *client_ip)
{
    if (!request) {
        struct http_stream_status status = http_stream_status(stream);
        reply_error(stream, status.failure == HTTP_FAILURE_OVERLOADED ? 429 : 400, "%s", status.cause);
    } else if (!is_credential(context, http_head_find(request, SLICE(AGENT_FIELD_CREDENTIAL)))) {
        reply_error(stream, 401, GATE_NO_CREDENTIAL);
    } else {
        dispatch(context, stream, request);
    }
}

static void on_admitted(void *context, struct connection *connection, const union address *peer)
{
    h1_server_adopt(((struct agent_server *)context)->http, connection, peer);
}

static void on_accepted(void *context, struct connection *connection, const union address *peer)
{
    gate_enter(((struct agent_server *)context)->gate, connection, peer);
}

static bool make_room(void *context)
{
    struct agent_server *server = context;
    return gate_shed(server->gate) || h1_server_shed(server->http);
}

struct agent_server *agent_server_start(struct loop *loop, const struct agent_server_options *options,
                                        struct error *error)
{
    /* The image's openssl.cnf could name modules to load. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
    struct agent_server *server = memory_new(struct agent_server);
    *server = (struct agent_server){*options, kernel_sockets_new(loop)};
    server->network = network_new(loop_process(loop), server->sockets);
    network_budget(server->network)->limit = BUFFER_BUDGET;
    server->http =
        h1_server_new(server->network, &(struct http_server_options){AGENT_MAX_CONNECTIONS, HEADER_TIMEOUT,
                                                                     IDLE_TIMEOUT, STALL_TIMEOUT, on_request, server});
    server->gate =
        gate_new(loop_process(loop), &(struct gate_options){HEADER_TIMEOUT, is_credential, on_admitted, server});
    start_services(server, loop);
    struct error cause;
    server->listener = listener_new(
        server->network, &(struct listener_options){options->listen, on_accepted, make_room, server}, &cause);
    if (!server->listener) {
        error_set(error, "cannot listen on %s: %s", options->listen, cause.message);
        agent_server_free(server);
        return NULL;
    }
    listener_start(server->listener);
    return server;
}

const union address *agent_server_address(const struct agent_server *server)
{
    return listener_address(server->listener);
}

void agent_server_free(struct agent_server *server)
{
    if (!server)
        return;
    listener_free(server->listener);
    gate_free(server->gate);
    stop_services(server);
    h1_server_free(server->http);
    network_free(server->network);
    free(server->sockets);
    free(server);
}
