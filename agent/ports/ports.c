#include "agent/ports/ports.h"

#include "agent/ports/listeners.h"
#include "agent/rpc/reply.h"
#include "api/agent.h"
#include "base/text.h"
#include "base/url.h"
#include "http/h1/client.h"

#define ROUND_INTERVAL 50
/* Only a server whose accept queue is full takes any time. */
#define CONNECT_TIMEOUT (10 * SECOND)

enum candidate { LOOPBACK_V4, LOOPBACK_V6, OTHER_ADDRESS, CANDIDATE_COUNT };

struct ports {
    struct process *process;
    struct connection_pool *pool;
    struct http_client *client;
    struct list passages;
};

/* One request and its answer. */
struct passage {
    struct list_node node;
    struct ports *ports;
    struct http_stream *caller, *server; /* no server between two tries */
    struct http_head *request;           /* until it is sent */
    int port;
    enum candidate next;
    instant patient_until;
    struct timer next_try;
    bool wants_websocket, request_ended, answered;
};

static void finish(struct passage *passage)
{
    list_remove(&passage->node);
    timer_stop(&passage->next_try);
    http_stream_close(passage->server);
    http_stream_close(passage->caller);
    free(passage->request);
    free(passage);
}

static void fail(struct passage *passage, const char *cause)
{
    AUTO_FREE char *message = text_format("port %d of the sandbox gave no answer: %s", passage->port, cause);
    AUTO_JSON cJSON *body = cJSON_CreateObject();
    json_set_integer(body, "code", 502);
    json_set_string(body, "reason", "InstanceBrokeOff");
    json_set_string(body, "message", message);
    if (!passage->answered) {
        reply_json(passage->caller, 502, body);
        passage->caller = NULL;
    }
    finish(passage);
}

/* Returns false if the passage is over. */
static bool pass_answer(struct passage *passage)
{
    for (struct http_part part;
         http_stream_status(passage->caller).writable && http_stream_read(passage->server, &part);) {
        bool upgrades = part.head && part.head->status == 101;
        if (upgrades && !(passage->wants_websocket && part.head->websocket)) {
            fail(passage, "it switched protocols without being asked to");
            return false;
        }
        passage->answered |= part.head && !http_is_interim(part.head);
        passage->request_ended &= !upgrades;
        http_stream_write(passage->caller, &part);
        if (part.end) {
            finish(passage);
            return false;
        }
    }
    return true;
}

/* Each side is read only while the other is writable. The answer goes first, since a 101 lets more of the caller
 * through.
 */
static void move_parts(struct passage *passage)
{
    if (!pass_answer(passage))
        return;
    struct http_stream_status server = http_stream_status(passage->server);
    if (server.failure) {
        fail(passage, server.cause);
        return;
    }
    struct http_part part;
    if (!passage->request_ended && server.writable && http_stream_read(passage->caller, &part)) {
        passage->request_ended = part.end;
        http_stream_write(passage->server, &part);
    }
    struct http_stream_status caller = http_stream_status(passage->caller);
    if (caller.failure) {
        finish(passage);
        return;
    }
    http_stream_pause(passage->caller, !http_stream_status(passage->server).writable);
    http_stream_pause(passage->server, !caller.writable);
}

static bool is_absent(enum http_failure failure)
{
    /* A pod without IPv6 has no socket or no route for ::1. */
    return failure == HTTP_FAILURE_REFUSED || failure == HTTP_FAILURE_UNREACHABLE || failure == HTTP_FAILURE_NO_SOCKET;
}

static void on_changed(void *context)
{
    struct passage *passage = context;
    if (!passage->request) {
        move_parts(passage);
        return;
    }
    struct http_stream_status server =
        passage->server ? http_stream_status(passage->server) : (struct http_stream_status){HTTP_STREAM_QUEUED};
    if (http_stream_status(passage->caller).failure) {
        finish(passage);
    } else if (is_absent(server.failure)) {
        http_stream_close(passage->server);
        passage->server = NULL;
        timer_start(&passage->next_try, 0);
    } else if (server.failure) {
        fail(passage, server.cause);
    } else if (server.phase == HTTP_STREAM_OPEN) {
        http_stream_write(passage->server, &(struct http_part){passage->request, .end = passage->request_ended});
        free(passage->request);
        passage->request = NULL;
        move_parts(passage);
    }
}

static void try_next(struct timer *timer)
{
    struct passage *passage = container_of(timer, struct passage, next_try);
    enum candidate candidate = passage->next++;
    struct ip_text ip = candidate == LOOPBACK_V4 ? (struct ip_text){"127.0.0.1"} : (struct ip_text){"::1"};
    if (candidate < OTHER_ADDRESS || (candidate == OTHER_ADDRESS && listeners_find(passage->port, &ip))) {
        AUTO_FREE char *peer = text_format("%s %d", ip.text, passage->port);
        const struct http_target target = {peer, ip.text, passage->port, CONNECT_TIMEOUT, .paced = true};
        passage->server = http_client_open(passage->ports->client, &target, on_changed, passage);
        on_changed(passage);
    } else if (clock_cached(passage->ports->process) < passage->patient_until) {
        passage->next = LOOPBACK_V4;
        timer_start(timer, ROUND_INTERVAL);
    } else {
        fail(passage, "nothing listens there");
    }
}

static struct http_head *without_agent_fields(const struct http_head *request)
{
    struct http_field fields[HTTP_MAX_FIELDS];
    struct http_head head = *request;
    head.fields = fields;
    head.field_count = 0;
    http_for_each_field(field, request) {
        if (!http_names_alike(field->name, SLICE(AGENT_FIELD_CREDENTIAL)) &&
            !http_names_alike(field->name, SLICE(AGENT_FIELD_PORT)) &&
            !http_names_alike(field->name, SLICE(AGENT_FIELD_VARIABLES)))
            fields[head.field_count++] = *field;
    }
    return http_head_copy(&head, 0);
}

void ports_handle(struct ports *ports, struct http_stream *stream, const struct http_head *request, int own_port)
{
    int port = url_parse_port(http_head_find(request, SLICE(AGENT_FIELD_PORT)));
    if (!port || port == own_port || port == AGENT_PORT) {
        reply_error(stream, 400, "%s",
                    port ? "that port is the agent's own" : AGENT_FIELD_PORT " must be a number from 1 to 65535");
        return;
    }
    struct passage *passage = memory_new(struct passage);
    *passage = (struct passage){
        .ports = ports,
        .caller = stream,
        .request = without_agent_fields(request),
        .port = port,
        .patient_until = clock_cached(ports->process) + PORTS_PATIENCE,
        .wants_websocket = request->websocket,
        .request_ended = !request->has_body,
    };
    list_append(&ports->passages, &passage->node);
    timer_init(&passage->next_try, ports->process, try_next);
    http_stream_set_owner(stream, on_changed, passage);
    try_next(&passage->next_try);
}

struct ports *ports_new(struct network *network)
{
    struct ports *ports = memory_new(struct ports);
    /* No request is repeated, so none may take a connection that its server could be closing. */
    struct connection_pool *pool = connection_pool_new(
        network, &(struct connection_pool_options){.idle_timeout = H1_SURELY_OPEN, .verify_idle = true});
    *ports =
        (struct ports){network_process(network), pool, h1_client_new(pool, (struct h1_client_options){H1_SURELY_OPEN})};
    return ports;
}

void ports_free(struct ports *ports)
{
    list_for_each(passage, &ports->passages, struct passage, node)
        finish(passage);
    h1_client_free(ports->client);
    connection_pool_free(ports->pool);
    free(ports);
}
