#include "base/admin.h"

#include "base/address.h"
#include "base/log.h"
#include "base/lws.h"
#include "base/metrics.h"
#include "base/text.h"

#include <errno.h>
#include <unistd.h>

#define MAX_CONNECTIONS 64
#define ACCEPT_PAUSE 100
#define CHUNK_SIZE 4096

/* Listens by itself and hands sockets over: libwebsockets binds by interface name and hides why it could not. */
struct admin {
    struct loop *loop;
    struct lws_context *lws;
    int listener;
    uv_poll_t poll;
    struct timer resume;
    const char *(*not_ready)(void *context);
    void *context;
};

struct admin_answer {
    struct buffer body;
    size_t sent;
};

static unsigned compose(const struct admin *admin, const char *path, struct buffer *body)
{
    if (text_equal(path, "/metrics")) {
        metrics_render(loop_process(admin->loop), body);
        return HTTP_STATUS_OK;
    }
    bool readiness = text_equal(path, "/readyz");
    if (!readiness && !text_equal(path, "/healthz")) {
        buffer_append_text(body, "not found; try /healthz, /readyz or /metrics\n");
        return HTTP_STATUS_NOT_FOUND;
    }
    const char *reason = readiness ? admin->not_ready(admin->context) : NULL;
    buffer_printf(body, "%s\n", reason ? reason : "ok");
    return reason ? HTTP_STATUS_SERVICE_UNAVAILABLE : HTTP_STATUS_OK;
}

static int send_head(struct lws *connection, const struct admin *admin, struct admin_answer *answer, const char *path)
{
    unsigned char head[LWS_PRE + 512];
    unsigned char *start = head + LWS_PRE;
    unsigned char *at = start;
    unsigned char *end = head + sizeof head;
    buffer_free(&answer->body);
    answer->sent = 0;
    unsigned status = compose(admin, path, &answer->body);
    if (lws_add_http_common_headers(connection, status, "text/plain; version=0.0.4; charset=utf-8", answer->body.length,
                                    &at, end) ||
        lws_finalize_write_http_header(connection, start, &at, end))
        return -1;
    if (lws_hdr_total_length(connection, WSI_TOKEN_HEAD_URI))
        return lws_http_transaction_completed(connection) ? -1 : 0;
    lws_callback_on_writable(connection);
    return 0;
}

static int send_chunk(struct lws *connection, struct admin_answer *answer)
{
    if (!answer->body.data)
        return 0;
    unsigned char chunk[LWS_PRE + CHUNK_SIZE];
    size_t length = MIN(answer->body.length - answer->sent, CHUNK_SIZE);
    memcpy(chunk + LWS_PRE, answer->body.data + answer->sent, length);
    bool last = (answer->sent += length) == answer->body.length;
    if (lws_write(connection, chunk + LWS_PRE, length, last ? LWS_WRITE_HTTP_FINAL : LWS_WRITE_HTTP) < 0)
        return -1;
    if (!last) {
        lws_set_timeout(connection, PENDING_TIMEOUT_HTTP_CONTENT, 15);
        lws_callback_on_writable(connection);
        return 0;
    }
    buffer_free(&answer->body);
    return lws_http_transaction_completed(connection) ? -1 : 0;
}

static int on_event(struct lws *connection, enum lws_callback_reasons reason, void *user, void *input,
                    UNUSED size_t length)
{
    struct admin_answer *answer = user;
    switch (reason) {
    case LWS_CALLBACK_HTTP:
        return send_head(connection, lws_context_user(lws_get_context(connection)), answer, input);
    case LWS_CALLBACK_HTTP_WRITEABLE:
        return answer ? send_chunk(connection, answer) : 0;
    case LWS_CALLBACK_HTTP_DROP_PROTOCOL:
    case LWS_CALLBACK_CLOSED_HTTP:
        if (answer)
            buffer_free(&answer->body);
        return 0;
    case LWS_CALLBACK_HTTP_CONFIRM_UPGRADE:
        return -1;
    default:
        return 0;
    }
}

static void on_connection(uv_poll_t *poll, UNUSED int status, UNUSED int events)
{
    struct admin *admin = container_of(poll, struct admin, poll);
    int connection = accept4(admin->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (connection >= 0) {
        /* Closes the socket if it is one too many. */
        lws_adopt_socket(admin->lws, connection);
    } else if (errno != EAGAIN) {
        uv_poll_stop(poll);
        timer_start(&admin->resume, ACCEPT_PAUSE);
    }
}

static void start_accepting(struct timer *timer)
{
    uv_poll_start(&container_of(timer, struct admin, resume)->poll, UV_READABLE, on_connection);
}

static void create_lws(struct admin *admin)
{
    static const struct lws_protocols protocols[] = {{"http", on_event, sizeof(struct admin_answer)}, {0}};
    struct lws_context_creation_info info = {
        .port = CONTEXT_PORT_NO_LISTEN_SERVER,
        .protocols = protocols,
        .user = admin,
        .fd_limit_per_thread = MAX_CONNECTIONS,
    };
    loop_create_lws(admin->loop, info, &admin->lws);
}

struct admin *admin_start(struct loop *loop, const char *listen, const char *(*not_ready)(void *context), void *context,
                          struct error *error)
{
    union address address;
    int listener = address_parse_listen(listen, &address, error) ? address_listen(&address, error) : -1;
    if (listener < 0) {
        error_set(error, "--admin-listen %s: %s", listen, error->message);
        return NULL;
    }
    struct admin *admin = memory_new(struct admin);
    *admin = (struct admin){.loop = loop, .listener = listener, .not_ready = not_ready, .context = context};
    uv_poll_init(loop_uv(loop), &admin->poll, listener);
    timer_init(&admin->resume, loop_process(loop), start_accepting);
    create_lws(admin);
    if (!admin->lws) {
        error_set(error, "libwebsockets cannot run on libuv; is libwebsockets-evlib-uv installed?");
        admin_free(admin);
        return NULL;
    }
    start_accepting(&admin->resume);
    log_info(loop_process(loop), "admin endpoint listening", "ip", address_ip(&address).text, "port",
             log_number(address_port(&address)).text);
    return admin;
}

void admin_free(struct admin *admin)
{
    if (!admin)
        return;
    timer_stop(&admin->resume);
    uv_close((uv_handle_t *)&admin->poll, NULL);
    close(admin->listener);
    loop_destroy_lws(admin->loop, &admin->lws);
    loop_flush(admin->loop);
    free(admin);
}
