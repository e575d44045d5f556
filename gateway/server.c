#include "gateway/server.h"

#include "base/log.h"
#include "base/text.h"
#include "gateway/exchange.h"
#include "gateway/reporter.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

#define ACCEPT_BATCH 64
#define ACCEPT_PAUSE 50
/* A connection that was used more recently than this may have a request on its way. */
#define SHED_AFTER SECOND

static bool shed_idle_client(struct server *server)
{
    struct client *oldest = list_first(&server->idle, struct client, node);
    if (!oldest || clock_cached(server->process) - oldest->idle_since < SHED_AFTER)
        return false;
    client_close(oldest);
    return true;
}

static void turn_away(struct server *server, int descriptor)
{
    struct refusal refusal;
    refusal_set(&refusal, REFUSAL_OVERLOADED, "the gateway is at its limit of %zu connections",
                server->router->connection_limit);
    AUTO_BUFFER struct buffer answer = {0};
    refusal_write(&answer, &refusal, "Connection: close\r\n", true);
    send(descriptor, answer.data, answer.length, MSG_NOSIGNAL);
    /* Closing over unread input would send a reset in place of an orderly end. */
    shutdown(descriptor, SHUT_WR);
    recv(descriptor, NULL, HEAD_MAX_SIZE, MSG_TRUNC);
    close(descriptor);
    meter_count(&server->unrouted, &(struct outcome){refusal_status(refusal.reason), true, refusal.reason});
}

/* Returns whether more may be waiting. */
static bool accept_one(struct server *server)
{
    union address peer;
    socklen_t size = sizeof peer;
    int descriptor = accept4(server->descriptor, &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor >= 0) {
        if (server_connections(server) < server->router->connection_limit || shed_idle_client(server))
            client_open(server, descriptor, &peer);
        else
            turn_away(server, descriptor);
        return true;
    }
    int failure = errno;
    if (!wire_ran_out(failure))
        return failure != EAGAIN;
    if (upstreams_shed(&server->router->upstreams) || shed_idle_client(server))
        return true;
    /* The socket stays readable, so going on watching it would spin. */
    router_warn(server->router, "cannot accept connections", strerror(failure));
    uv_poll_stop(server->poll);
    timer_start(&server->resume, ACCEPT_PAUSE);
    return false;
}

static void on_connection(uv_poll_t *handle, UNUSED int status, UNUSED int events)
{
    for (int i = 0; i < ACCEPT_BATCH && accept_one(handle->data); i++)
        continue;
}

void server_accept(struct server *server)
{
    if (server_listening(server) && !uv_is_active((uv_handle_t *)server->poll))
        uv_poll_start(server->poll, UV_READABLE, on_connection);
}

static void on_resume(struct timer *timer)
{
    server_accept(container_of(timer, struct server, resume));
}

static bool read_domain(struct server *server, const char *text, struct error *error)
{
    struct slice domain = slice_of(text);
    if (!domain.length)
        return true;
    domain = slice_after(domain, domain.data[0] == '.');
    domain.length -= domain.length && domain.data[domain.length - 1] == '.';
    server->domain = text_from_slice(domain);
    for (char *at = server->domain; *at; at++)
        *at = syntax_lower(*at);
    struct slice labels = slice_of(server->domain);
    do {
        if (!text_is_dns_label(syntax_take(&labels, '.')))
            return error_set(error, "--domain takes a DNS name such as apps.example.com, not \"%s\"", text);
    } while (labels.length);
    return true;
}

bool server_init(struct server *server, struct router *router, struct error *error)
{
    const struct gateway_settings *settings = router->options.settings;
    *server = (struct server){
        .router = router, .settings = settings, .process = router->process, .loop = router->loop, .descriptor = -1};
    server->unrouted.process = server->process;
    timer_init(&server->resume, server->process, on_resume);
    if (!read_domain(server, settings->domain, error))
        return false;
    union address address;
    struct error cause;
    int descriptor = address_parse_listen(settings->listen, &address, &cause) ? address_listen(&address, &cause) : -1;
    if (descriptor < 0)
        return error_set(error, "cannot listen on %s (--listen): %s", settings->listen, cause.message);
    server->port = address_port(&address);
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    wire_keep_alive(descriptor);
    server->poll = memory_new(uv_poll_t);
    int status = uv_poll_init(loop_uv(server->loop), server->poll, descriptor);
    if (status != 0) {
        free(server->poll);
        close(descriptor);
        return error_set(error, "cannot watch %s: %s", settings->listen, uv_strerror(status));
    }
    server->poll->data = server;
    server->descriptor = descriptor;
    return true;
}

static void on_closed(uv_handle_t *handle)
{
    free(handle);
}

static void close_listener(struct server *server)
{
    if (!server_listening(server))
        return;
    timer_stop(&server->resume);
    uv_close((uv_handle_t *)server->poll, on_closed);
    close(server->descriptor);
    server->descriptor = -1;
}

void server_stop_accepting(struct server *server)
{
    for (int i = 0; i < SOMAXCONN && accept_one(server); i++)
        continue;
    close_listener(server);
    list_for_each(client, &server->idle, struct client, node)
        client_wake(client);
}

static void close_clients(struct server *server, bool sockets_too)
{
    struct refusal refusal;
    refusal_set(&refusal, REFUSAL_SHUTTING_DOWN, "the gateway shut down before the request was answered");
    list_for_each(client, &server->busy, struct client, node) {
        if (!sockets_too && client->exchange && exchange_close_socket(client->exchange)) {
            client_wake(client);
            continue;
        }
        if (client->exchange)
            exchange_interrupt(client->exchange, &refusal);
        client_close(client);
    }
    list_for_each(client, &server->idle, struct client, node)
        client_close(client);
}

void server_end_requests(struct server *server)
{
    close_clients(server, false);
}

void server_close_clients(struct server *server)
{
    close_clients(server, true);
}

void server_destroy(struct server *server)
{
    close_listener(server);
    server_close_clients(server);
    meter_destroy(&server->unrouted);
    buffer_free(&server->head);
    buffer_free(&server->body);
    buffer_free(&server->spare);
    free(server->domain);
}

bool server_ready(const struct server *server)
{
    return server->serving && !server->leaving && reporter_registered(server->router->reporter);
}

const char *server_date(struct server *server)
{
    time_t now = time(NULL);
    struct tm parts;
    if (now != server->date_made_at && gmtime_r(&now, &parts))
        strftime(server->date, sizeof server->date, "Date: %a, %d %b %Y %H:%M:%S GMT\r\n", &parts);
    server->date_made_at = now;
    return server->date;
}
