#include "kube/transport/curl/tunnel.h"

#include "base/random.h"
#include "base/text.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/un.h>
#include <unistd.h>

#define CHUNK 16384
#define CHUNKS_PER_TURN 8
#define REFUSAL_LIMIT 16384

enum tunnel_state { TUNNEL_CONNECTING, TUNNEL_ASKING, TUNNEL_AWAITING_ANSWER, TUNNEL_OPEN, TUNNEL_ENDED };

/* One of the two sockets, and what is still to be written to it. */
struct tunnel_side {
    uv_poll_t *poll;
    int descriptor;
    struct buffer pending;
};

struct tunnel {
    struct connector *connector;
    struct tunnel_request request;
    struct credentials_waiter waiter;
    struct multi_job job;
    struct curl_slist *identity;
    unsigned generation;
    struct timer timer;
    enum tunnel_state state;
    struct tunnel_side server, local;
    bool server_closed;
    char failure[CURL_ERROR_SIZE];
};

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static void side_close(struct tunnel_side *side)
{
    if (side->poll) {
        uv_close((uv_handle_t *)side->poll, free_handle);
        close(side->descriptor);
    }
    buffer_free(&side->pending);
    *side = (struct tunnel_side){0};
}

static void disconnect_server(struct tunnel *tunnel)
{
    side_close(&tunnel->server);
    multi_job_stop(&tunnel->job);
    curl_easy_cleanup(tunnel->job.easy);
    tunnel->job.easy = NULL;
}

static void end(struct tunnel *tunnel)
{
    tunnel->state = TUNNEL_ENDED;
    timer_stop(&tunnel->timer);
    disconnect_server(tunnel);
    side_close(&tunnel->local);
}

static void fail_with(struct tunnel *tunnel, const struct kube_channels_end *failure)
{
    if (tunnel->state != TUNNEL_OPEN)
        tunnel->request.failed(tunnel->request.context, failure);
    end(tunnel);
}

static void fail(struct tunnel *tunnel, const char *cause, bool maybe_started)
{
    fail_with(tunnel, &(struct kube_channels_end){cause, maybe_started});
}

/* Nothing goes out until libwebsockets' whole request is here, and `may_send` has been asked. */
static void rewrite_request(struct tunnel *tunnel)
{
    struct buffer *pending = &tunnel->server.pending;
    if (!pending->length || !strstr(pending->data, "\r\n\r\n"))
        return;
    if (!tunnel->request.may_send(tunnel->request.context)) {
        fail(tunnel, "the request was withdrawn", false);
        return;
    }
    struct buffer request = {0};
    buffer_printf(&request, "GET %s%s HTTP/1.1\r\n", connector_server(tunnel->connector)->prefix,
                  tunnel->request.target);
    for (const struct curl_slist *header = tunnel->identity; header; header = header->next)
        buffer_printf(&request, "%s\r\n", header->data);
    for (const char *line = strstr(pending->data, "\r\n") + 2, *next; (next = strstr(line, "\r\n")); line = next + 2) {
        if (!text_has_prefix(line, "Host:"))
            buffer_append(&request, line, (size_t)(next + 2 - line));
    }
    buffer_free(pending);
    *pending = request;
    tunnel->state = TUNNEL_AWAITING_ANSWER;
}

/* A refusal is read here, because libwebsockets would drop the server's words. */
static void judge_answer(struct tunnel *tunnel)
{
    struct slice answer = buffer_slice(&tunnel->local.pending);
    const char *body = strstr(answer.data, "\r\n\r\n");
    const char *space = strchr(answer.data, ' ');
    bool over = tunnel->server_closed || answer.length > REFUSAL_LIMIT;
    int status = body && space ? (int)strtol(space, NULL, 10) : 0;
    if (status == 101) {
        tunnel->state = TUNNEL_OPEN;
    } else if (!status && over) {
        fail(tunnel, "the connection to the API server closed without an answer", true);
    } else if (status && (over || strchr(body + 4, '\n') || strchr(body + 4, '}') ||
                          strcasestr(answer.data, "content-length: 0") || !strchr("{", body[4]))) {
        /* The braces find a Status in a chunked body too. */
        const char *first = strchr(body, '{');
        const char *last = strrchr(body, '}');
        struct slice words =
            first && last > first ? (struct slice){first, (size_t)(last + 1 - first)} : slice_of(body + 4);
        if (status == 401)
            credentials_rejected(connector_credentials(tunnel->connector), tunnel->generation);
        /* A proxy on the way may have passed the request on before it gave up. */
        bool maybe_started = (status == 502 || status == 504) && !first;
        fail_with(tunnel, &(struct kube_channels_end){"the API server did not switch to WebSocket", maybe_started,
                                                      status, words});
    }
}

static void read_server(struct tunnel *tunnel)
{
    struct buffer *pending = &tunnel->local.pending;
    size_t count = 0;
    CURLcode code = curl_easy_recv(tunnel->job.easy, buffer_reserve(pending, CHUNK), CHUNK, &count);
    buffer_commit(pending, count);
    tunnel->server_closed = code != CURLE_AGAIN && !count;
}

static bool write_local(struct tunnel *tunnel)
{
    struct buffer *pending = &tunnel->local.pending;
    if (!pending->length)
        return true;
    ssize_t count = send(tunnel->local.descriptor, pending->data, pending->length, MSG_NOSIGNAL);
    buffer_consume(pending, (size_t)MAX(count, 0));
    return count >= 0 || errno == EAGAIN;
}

/* TLS can hold bytes that no poll reports, so this reads until nothing comes, or asks for another turn. */
static void carry_down(struct tunnel *tunnel)
{
    const struct buffer *pending = &tunnel->local.pending;
    for (int i = 0; i < CHUNKS_PER_TURN; i++) {
        if (tunnel->state == TUNNEL_OPEN && !write_local(tunnel))
            end(tunnel);
        if (tunnel->state == TUNNEL_ENDED || (tunnel->state == TUNNEL_OPEN && pending->length))
            return;
        if (tunnel->server_closed) {
            /* Only half: a write that failed would keep libwebsockets from reading the exit status. */
            shutdown(tunnel->local.descriptor, SHUT_WR);
            return;
        }
        size_t before = pending->length;
        read_server(tunnel);
        if (pending->length == before && !tunnel->server_closed)
            return;
        if (tunnel->state == TUNNEL_ASKING)
            fail(tunnel, "the API server closed the connection", false);
        else if (tunnel->state == TUNNEL_AWAITING_ANSWER)
            judge_answer(tunnel);
    }
    if (tunnel->state != TUNNEL_ENDED)
        timer_start(&tunnel->timer, 0);
}

static void carry_up(struct tunnel *tunnel)
{
    struct buffer *pending = &tunnel->server.pending;
    if (!pending->length || tunnel->state == TUNNEL_ASKING) {
        ssize_t count = recv(tunnel->local.descriptor, buffer_reserve(pending, CHUNK), CHUNK, 0);
        buffer_commit(pending, (size_t)MAX(count, 0));
        if (count == 0 || (count < 0 && errno != EAGAIN))
            fail(tunnel, "the WebSocket handshake broke off", tunnel->state != TUNNEL_ASKING);
    }
    if (tunnel->state == TUNNEL_ASKING)
        rewrite_request(tunnel);
    if (tunnel->state == TUNNEL_ASKING || !pending->length)
        return;
    /* After a failure the bytes are dropped: the server's last words may still be there to read. */
    size_t count = 0;
    CURLcode code = curl_easy_send(tunnel->job.easy, pending->data, pending->length, &count);
    buffer_consume(pending, code == CURLE_OK || code == CURLE_AGAIN ? count : pending->length);
}

static void on_ready(uv_poll_t *poll, int status, int events);

static void pump(struct tunnel *tunnel)
{
    carry_up(tunnel);
    if (tunnel->state != TUNNEL_ENDED)
        carry_down(tunnel);
    if (tunnel->state == TUNNEL_ENDED)
        return;
    bool going_up = tunnel->server.pending.length && tunnel->state != TUNNEL_ASKING;
    bool going_down = tunnel->local.pending.length && tunnel->state == TUNNEL_OPEN;
    bool listening = !going_down && !tunnel->server_closed;
    uv_poll_start(tunnel->server.poll, (listening ? UV_READABLE : 0) | (going_up ? UV_WRITABLE : 0), on_ready);
    uv_poll_start(tunnel->local.poll, (going_up ? 0 : UV_READABLE) | (going_down ? UV_WRITABLE : 0), on_ready);
}

static void on_ready(uv_poll_t *poll, UNUSED int status, UNUSED int events)
{
    pump(poll->data);
}

static bool side_open(struct tunnel_side *side, struct tunnel *tunnel, int descriptor)
{
    if (descriptor < 0)
        return false;
    side->descriptor = descriptor;
    side->poll = memory_new(uv_poll_t);
    uv_poll_init(loop_uv(connector_loop(tunnel->connector)), side->poll, descriptor);
    side->poll->data = tunnel;
    return true;
}

/* The listener exists only during this call, and takes no other process. */
static int meet_websocket(struct tunnel *tunnel)
{
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "berth-%016llx",
             (unsigned long long)random_number(tunnel->timer.process));
    AUTO_FREE char *spelled = text_format("+@%s", address.sun_path + 1);
    socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1));
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0)
        return -1;
    if (bind(listener, (struct sockaddr *)&address, length) == 0 && listen(listener, 1) == 0)
        tunnel->request.connected(tunnel->request.context, spelled);
    int accepted = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    close(listener);
    struct ucred peer = {0};
    socklen_t size = sizeof(peer);
    if (accepted < 0 || (getsockopt(accepted, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.pid == getpid()))
        return accepted;
    close(accepted);
    return -1;
}

static void on_connected(struct multi_job *job, CURLcode code)
{
    struct tunnel *tunnel = container_of(job, struct tunnel, job);
    curl_socket_t descriptor = CURL_SOCKET_BAD;
    curl_easy_getinfo(job->easy, CURLINFO_ACTIVESOCKET, &descriptor);
    if (code != CURLE_OK) {
        fail(tunnel, *tunnel->failure ? tunnel->failure : curl_easy_strerror(code), false);
    } else if (!side_open(&tunnel->server, tunnel, fcntl(descriptor, F_DUPFD_CLOEXEC, 0)) ||
               !side_open(&tunnel->local, tunnel, meet_websocket(tunnel))) {
        fail(tunnel, "cannot open a local socket for the WebSocket", false);
    } else {
        /* A command may leave its input unread for long, which this limit would take for a dead peer. */
        setsockopt(descriptor, IPPROTO_TCP, TCP_USER_TIMEOUT, &(unsigned){0}, sizeof(unsigned));
        tunnel->state = TUNNEL_ASKING;
        pump(tunnel);
    }
}

static void connect_server(struct credentials_waiter *waiter, const char *failure)
{
    struct tunnel *tunnel = container_of(waiter, struct tunnel, waiter);
    struct connector *connector = tunnel->connector;
    if (failure) {
        fail(tunnel, failure, false);
        return;
    }
    if (!credentials_obtain(connector_credentials(connector), waiter))
        return;
    CURL *easy = connector_new_handle(connector);
    tunnel->job = (struct multi_job){.easy = easy, .finished = on_connected};
    tunnel->identity = connector_identify(connector, easy);
    tunnel->generation = credentials_generation(connector_credentials(connector));
    curl_easy_setopt(easy, CURLOPT_URL, connector_server(connector)->origin);
    curl_easy_setopt(easy, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_HTTPPROXYTUNNEL, 1L);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, tunnel->failure);
    multi_job_start(&tunnel->job, connector_lane(connector, KUBE_LANE_EXECS));
}

static void on_timer(struct timer *timer)
{
    struct tunnel *tunnel = container_of(timer, struct tunnel, timer);
    if (tunnel->state == TUNNEL_CONNECTING)
        connect_server(&tunnel->waiter, NULL);
    else
        pump(tunnel);
}

struct tunnel *tunnel_open(struct connector *connector, const struct tunnel_request *request)
{
    struct tunnel *tunnel = memory_new(struct tunnel);
    *tunnel = (struct tunnel){connector, *request, .waiter.ready = connect_server};
    timer_init(&tunnel->timer, loop_process(connector_loop(connector)), on_timer);
    timer_start(&tunnel->timer, 0);
    return tunnel;
}

void tunnel_close(struct tunnel *tunnel)
{
    if (!tunnel)
        return;
    end(tunnel);
    list_remove(&tunnel->waiter.node);
    curl_slist_free_all(tunnel->identity);
    free(tunnel);
}
