#include "server.h"

#include "base/text.h"
#include "journal.h"

#include <llhttp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define REQUEST_LIMIT ((size_t)32 * 1024 * 1024)
#define STACK_SIZE ((size_t)128 * 1024)

struct endpoint {
    int socket;
    request_handler *handler;
};

const char *request_header(const struct request *request, const char *name)
{
    for (size_t i = 0; i < request->header_count; i++) {
        if (strcasecmp(buffer_slice(&request->headers[i].name).data, name) == 0)
            return buffer_slice(&request->headers[i].value).data;
    }
    return "";
}

int64_t request_number(const struct request *request, const char *header)
{
    int64_t number = 0;
    text_to_integer(request_header(request, header), &number);
    return number;
}

bool request_is(const struct request *request, const char *method, const char *path)
{
    return text_equal(request->method, method) && text_equal(request->path.data, path);
}

bool request_wait(const struct request *request, duration length)
{
    struct pollfd caller = {.fd = request->socket, .events = POLLRDHUP};
    return length <= 0 || poll(&caller, 1, (int)MIN(length, 24 * HOUR)) == 0;
}

static char *decode(struct slice text)
{
    struct buffer decoded = {0};
    percent_decode(&decoded, text);
    return buffer_take(&decoded);
}

char *query_text(const char *query, const char *name)
{
    for (const char *at = query; at; at = strchr(at, '&')) {
        at += *at == '&';
        if (text_has_prefix(at, name) && at[strlen(name)] == '=') {
            at += strlen(name) + 1;
            return decode((struct slice){at, strcspn(at, "&")});
        }
    }
    return NULL;
}

int64_t query_number(const char *query, const char *name, int64_t fallback)
{
    AUTO_FREE char *text = query_text(query, name);
    if (text)
        text_to_integer(text, &fallback);
    return fallback;
}

bool send_all(int socket, struct slice bytes)
{
    return send(socket, bytes.data, bytes.length, MSG_NOSIGNAL) == (ssize_t)bytes.length;
}

static void write_head(struct buffer *out, const struct request *request, int status)
{
    buffer_printf(out, "HTTP/1.1 %d \r\n%s", status, request->last ? "Connection: close\r\n" : "");
}

void respond_with(struct request *request, int status, const char *headers, struct slice body)
{
    AUTO_BUFFER struct buffer message = {0};
    write_head(&message, request, status);
    bool bodiless = status == 204 || status == 304;
    buffer_printf(&message, "%sContent-Length: %zu\r\n\r\n", headers, bodiless ? 0 : body.length);
    if (!bodiless && !text_equal(request->method, "HEAD"))
        buffer_append(&message, body.data, body.length);
    journal_end(request, status);
    send_all(request->socket, buffer_slice(&message));
}

void respond(struct request *request, int status, const char *text)
{
    respond_with(request, status, "Content-Type: text/plain; charset=utf-8\r\n", slice_of(text));
}

void respond_not_at_all(struct request *request)
{
    request->last = true;
    journal_end(request, 0);
}

void respond_in_chunks(struct request *request, struct slice chunk, int64_t count, duration pause)
{
    AUTO_BUFFER struct buffer head = {0};
    AUTO_BUFFER struct buffer framed = {0};
    write_head(&head, request, 200);
    buffer_append_text(&head, "Transfer-Encoding: chunked\r\n\r\n");
    buffer_printf(&framed, "%zx\r\n", chunk.length);
    buffer_append(&framed, chunk.data, chunk.length);
    buffer_append_text(&framed, "\r\n");
    bool open = send_all(request->socket, buffer_slice(&head));
    for (int64_t i = 0; open && i < count; i++)
        open = send_all(request->socket, buffer_slice(&framed)) && request_wait(request, pause);
    if (!open) {
        respond_not_at_all(request);
        return;
    }
    journal_end(request, 200);
    send_all(request->socket, slice_of("0\r\n\r\n"));
}

static int gather(struct buffer *part, const char *at, size_t length)
{
    buffer_append(part, at, length);
    return part->length > REQUEST_LIMIT ? HPE_USER : HPE_OK;
}

static int on_url(llhttp_t *parser, const char *at, size_t length)
{
    return gather(&((struct request *)parser->data)->path, at, length);
}

static int on_field(llhttp_t *parser, const char *at, size_t length)
{
    struct request *request = parser->data;
    return gather(&request->headers[request->header_count].name, at, length);
}

static int on_value(llhttp_t *parser, const char *at, size_t length)
{
    struct request *request = parser->data;
    return gather(&request->headers[request->header_count].value, at, length);
}

static int on_header(llhttp_t *parser)
{
    return ++((struct request *)parser->data)->header_count < HEADER_LIMIT ? HPE_OK : -1;
}

static int on_body(llhttp_t *parser, const char *at, size_t length)
{
    return gather(&((struct request *)parser->data)->body, at, length);
}

static int on_message(llhttp_t *parser)
{
    struct request *request = parser->data;
    char *question = strchr(request->path.data, '?');
    if (question) {
        buffer_append_text(&request->query, question + 1);
        *question = '\0';
    }
    const char *key = request_header(request, "Berth-Key");
    request->key = *key ? decode(slice_of(key)) : NULL;
    request->method = llhttp_method_name((llhttp_method_t)parser->method);
    request->last = !llhttp_should_keep_alive(parser);
    return HPE_PAUSED;
}

static void request_reset(struct request *request)
{
    for (size_t i = 0; i <= request->header_count && i < HEADER_LIMIT; i++) {
        buffer_free(&request->headers[i].name);
        buffer_free(&request->headers[i].value);
    }
    buffer_free(&request->path);
    buffer_free(&request->query);
    buffer_free(&request->body);
    free(request->key);
    *request = (struct request){.socket = request->socket};
}

static void *serve_connection(void *argument)
{
    static const llhttp_settings_t settings = {.on_url = on_url,
                                               .on_header_field = on_field,
                                               .on_header_value = on_value,
                                               .on_header_value_complete = on_header,
                                               .on_body = on_body,
                                               .on_message_complete = on_message};
    AUTO_FREE struct endpoint *connection = argument;
    struct request request = {.socket = connection->socket};
    llhttp_t parser;
    llhttp_init(&parser, HTTP_REQUEST, &settings);
    parser.data = &request;
    char bytes[8192];
    ssize_t count;
    for (bool open = true; open && (count = read(connection->socket, bytes, sizeof bytes)) > 0;) {
        const char *end = bytes + count;
        llhttp_errno_t status = llhttp_execute(&parser, bytes, (size_t)count);
        while (open && status == HPE_PAUSED) {
            connection->handler(&request);
            open = !request.last;
            request_reset(&request);
            const char *rest = llhttp_get_error_pos(&parser);
            llhttp_resume(&parser);
            status = llhttp_execute(&parser, rest, (size_t)(end - rest));
        }
        open &= status == HPE_OK;
    }
    request_reset(&request);
    close(connection->socket);
    return NULL;
}

static void spawn(void *(*run)(void *), int socket, request_handler *handler)
{
    struct endpoint *endpoint = memory_new(struct endpoint);
    *endpoint = (struct endpoint){socket, handler};
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    if (pthread_create(&thread, &attributes, run, endpoint) != 0) {
        close(socket);
        free(endpoint);
    }
    pthread_attr_destroy(&attributes);
}

static void *accept_connections(void *argument)
{
    const struct endpoint *listener = argument;
    for (;;) {
        int socket = accept(listener->socket, NULL, NULL);
        if (socket >= 0)
            spawn(serve_connection, socket, listener->handler);
        else
            poll(NULL, 0, 10);
    }
    return NULL;
}

void server_start(int port, request_handler *handler)
{
    struct sockaddr_in6 both = {.sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port)};
    struct sockaddr_in only_v4 = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    int listener = socket(AF_INET6, SOCK_STREAM, 0);
    bool v6 = listener >= 0;
    if (!v6)
        listener = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (bind(listener, v6 ? (struct sockaddr *)&both : (struct sockaddr *)&only_v4,
             v6 ? sizeof both : sizeof only_v4) ||
        listen(listener, SOMAXCONN)) {
        perror("rooms: cannot listen");
        exit(1);
    }
    spawn(accept_connections, listener, handler);
}
