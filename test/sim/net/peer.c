#include "test/sim/net/peer.h"

#include <errno.h>
#include <llhttp.h>
#include <strings.h>

struct peer {
    struct world *world;
    struct socket *socket;
    const struct peer_callbacks *callbacks;
    void *context;
    llhttp_t parser;
    struct buffer target, body, output;
    struct buffer fields; /* names and values, each ended by NUL */
    int status;
    bool upgraded, closed;
};

static struct peer *peer_of(llhttp_t *parser)
{
    return container_of(parser, struct peer, parser);
}

static int on_target(llhttp_t *parser, const char *data, size_t length)
{
    buffer_append(&peer_of(parser)->target, data, length);
    return 0;
}

static int on_field(llhttp_t *parser, const char *data, size_t length)
{
    buffer_append(&peer_of(parser)->fields, data, length);
    return 0;
}

static int on_field_end(llhttp_t *parser)
{
    return on_field(parser, "", 1);
}

static int on_head(llhttp_t *parser)
{
    peer_of(parser)->status = parser->status_code;
    return 0;
}

static int on_body(llhttp_t *parser, const char *data, size_t length)
{
    buffer_append(&peer_of(parser)->body, data, length);
    return 0;
}

static void forget_message(struct peer *peer)
{
    buffer_free(&peer->target);
    buffer_free(&peer->fields);
    buffer_free(&peer->body);
}

static int on_message(llhttp_t *parser)
{
    struct peer *peer = peer_of(parser);
    struct peer_message message = {llhttp_method_name(parser->method), buffer_slice(&peer->target).data, peer->status,
                                   buffer_slice(&peer->body).data, buffer_slice(&peer->fields)};
    if (!peer->closed)
        peer->callbacks->message(peer->context, &message);
    forget_message(peer);
    return 0;
}

static void flush(struct peer *peer)
{
    struct socket *socket = peer->socket;
    ssize_t sent =
        peer->output.length ? socket->driver->send(socket, (struct slice[]){buffer_slice(&peer->output)}, 1) : 0;
    if (sent > 0)
        buffer_consume(&peer->output, (size_t)sent);
    else if (sent < 0 && errno != EAGAIN)
        buffer_free(&peer->output);
    socket->driver->watch(socket, SOCKET_READABLE | (peer->output.length ? SOCKET_WRITABLE : 0));
}

/* Returns whether the connection goes on. */
static bool take_input(struct peer *peer)
{
    char input[16384];
    ssize_t count = peer->socket->driver->receive(peer->socket, input, sizeof input);
    if (count <= 0)
        return count < 0 && errno == EAGAIN;
    if (peer->upgraded)
        return false;
    llhttp_errno_t result = llhttp_execute(&peer->parser, input, (size_t)count);
    peer->upgraded = result == HPE_PAUSED_UPGRADE;
    if (result != HPE_OK && !peer->upgraded)
        violate(peer->world, "HTTP", "%s in %.*s", llhttp_get_error_reason(&peer->parser), (int)count, input);
    return true;
}

static void on_ready(void *context, UNUSED int events)
{
    struct peer *peer = context;
    bool goes_on = take_input(peer);
    if (peer->closed)
        return;
    if (goes_on) {
        flush(peer);
    } else {
        peer_close(peer);
        peer->callbacks->ended(peer->context);
    }
}

static void free_buffers(void *context)
{
    struct peer *peer = context;
    forget_message(peer);
    buffer_free(&peer->output);
}

struct peer *peer_new(struct world *world, struct socket *socket, bool server, const struct peer_callbacks *callbacks,
                      void *context)
{
    static const llhttp_settings_t settings = {
        .on_url = on_target,
        .on_header_field = on_field,
        .on_header_field_complete = on_field_end,
        .on_header_value = on_field,
        .on_header_value_complete = on_field_end,
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_message_complete = on_message,
    };
    struct peer *peer = world_new(world, struct peer);
    *peer = (struct peer){world, socket, callbacks, context};
    llhttp_init(&peer->parser, server ? HTTP_REQUEST : HTTP_RESPONSE, &settings);
    world_defer(world, free_buffers, peer);
    socket->ready = on_ready;
    socket->context = peer;
    flush(peer);
    return peer;
}

void peer_send(struct peer *peer, const char *format, ...)
{
    if (peer->closed)
        return;
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&peer->output, format, arguments);
    va_end(arguments);
    flush(peer);
}

void peer_close(struct peer *peer)
{
    if (!peer->closed)
        peer->socket->driver->close(peer->socket, false);
    peer->closed = true;
}

int peer_status(const struct peer *peer)
{
    return peer->status;
}

const char *peer_field(const struct peer_message *message, const char *name)
{
    for (struct slice rest = message->fields; rest.length;) {
        const char *found = slice_take(&rest, '\0').data;
        const char *value = slice_take(&rest, '\0').data;
        if (!strcasecmp(found, name))
            return value;
    }
    return NULL;
}
