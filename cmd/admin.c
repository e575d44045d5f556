#include "cmd/admin.h"

#include "base/metrics.h"
#include "http/h1/server.h"
#include "net/listener.h"

#define MAX_CONNECTIONS 64
#define TIMEOUT (15 * SECOND)

struct admin {
    struct process *process;
    struct network *network;
    struct listener *listener;
    struct h1_server *server;
    const char *(*not_ready)(void *context);
    void *context;
};

static int compose(const struct admin *admin, struct slice path, struct buffer *body)
{
    if (slice_equal(path, SLICE("/metrics"))) {
        metrics_render(admin->process, body);
        return 200;
    }
    bool readiness = slice_equal(path, SLICE("/readyz"));
    if (!readiness && !slice_equal(path, SLICE("/healthz"))) {
        buffer_append_text(body, "not found; try /healthz, /readyz or /metrics\n");
        return 404;
    }
    const char *reason = readiness ? admin->not_ready(admin->context) : NULL;
    buffer_printf(body, "%s\n", reason ? reason : "ok");
    return reason ? 503 : 200;
}

static void answer(void *context, struct http_stream *stream, const struct http_head *request,
                   UNUSED const char *client_ip)
{
    AUTO_BUFFER struct buffer body = {0};
    struct http_field field;
    struct http_head head = {.fields = &field};
    if (request) {
        head.status = compose(context, request->path, &body);
    } else {
        struct http_stream_status status = http_stream_status(stream);
        head.status = status.failure == HTTP_FAILURE_OVERLOADED ? 503 : 400;
        buffer_printf(&body, "%s\n", status.cause);
    }
    head.reason = head.status == 200 ? SLICE("OK") : SLICE("");
    http_head_add(&head, SLICE("Content-Type"), SLICE("text/plain; version=0.0.4; charset=utf-8"));
    http_stream_write_whole(stream, &head, buffer_slice(&body));
    http_stream_close(stream);
}

static void on_accepted(void *context, struct connection *connection, const union address *peer)
{
    h1_server_adopt(((struct admin *)context)->server, connection, peer);
}

struct admin *admin_start(struct process *process, struct socket_driver *sockets, const char *listen,
                          const char *(*not_ready)(void *context), void *context, struct error *error)
{
    struct admin *admin = memory_new(struct admin);
    *admin = (struct admin){process, network_new(process, sockets), .not_ready = not_ready, .context = context};
    struct error cause;
    admin->listener =
        listener_new(admin->network, &(struct listener_options){listen, on_accepted, .context = admin}, &cause);
    if (!admin->listener) {
        error_set(error, "--admin-listen %s: %s", listen, cause.message);
        admin_free(admin);
        return NULL;
    }
    admin->server = h1_server_new(
        admin->network, &(struct http_server_options){MAX_CONNECTIONS, TIMEOUT, TIMEOUT, TIMEOUT, answer, admin});
    listener_start(admin->listener);
    const union address *address = listener_address(admin->listener);
    log_info(process, "admin endpoint listening", "ip", address_ip(address).text, "port",
             log_number(address_port(address)).text);
    return admin;
}

void admin_free(struct admin *admin)
{
    if (!admin)
        return;
    listener_free(admin->listener);
    h1_server_free(admin->server);
    network_free(admin->network);
    free(admin);
}
