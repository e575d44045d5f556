#include "kube/session.h"

#include "base/log.h"
#include "base/text.h"

#include <libwebsockets.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#define CONNECT_TIMEOUT (10 * SECOND)
/* A peer that acknowledges nothing for this long is gone, be it data or keepalive probes. */
#define UNACKNOWLEDGED_LIMIT (15 * SECOND)
#define KEEPALIVE_IDLE_SECONDS 15L
#define KEEPALIVE_INTERVAL_SECONDS 5L

bool session_init(struct session *session, struct loop *loop, const char *kubeconfig, const char *context,
                  struct error *error)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    *session = (struct session){.process = loop_process(loop), .loop = loop};
    credentials_init(&session->credentials, loop, &session->config.user);
    return kube_config_load(&session->config, kubeconfig, context, error);
}

void session_close(struct session *session)
{
    /* The first round closes its handles, and the second frees it. */
    for (int i = 0; i < 2 && session->websockets; i++) {
        lws_context_destroy(session->websockets);
        loop_flush(session->loop);
    }
    session_reconnect(session);
    connections_free_retired();
    credentials_close(&session->credentials);
    kube_config_free(&session->config);
    curl_global_cleanup();
}

void session_reconnect_lane(struct session *session, enum lane lane)
{
    connections_retire(session->lanes[lane]);
    session->lanes[lane] = NULL;
}

void session_reconnect(struct session *session)
{
    for (enum lane lane = 0; lane < LANE_COUNT; lane++)
        session_reconnect_lane(session, lane);
}

struct connections *session_lane(struct session *session, enum lane lane)
{
    if (session->certificate_generation != session->credentials.certificate_generation)
        session_reconnect(session);
    session->certificate_generation = session->credentials.certificate_generation;
    if (!session->lanes[lane])
        session->lanes[lane] = connections_new(session->loop);
    return session->lanes[lane];
}

static int on_new_socket(UNUSED void *context, curl_socket_t descriptor, UNUSED curlsocktype purpose)
{
    unsigned limit = UNACKNOWLEDGED_LIMIT;
    setsockopt(descriptor, IPPROTO_TCP, TCP_USER_TIMEOUT, &limit, sizeof(limit));
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    return CURL_SOCKOPT_OK;
}

static void set_blob(CURL *easy, CURLoption option, const struct buffer *pem)
{
    struct curl_blob blob = {pem->data, pem->length, CURL_BLOB_COPY};
    curl_easy_setopt(easy, option, pem->length ? &blob : NULL);
}

static void set_trust(CURL *easy, const struct kube_server *server)
{
    curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    if (server->insecure || server->authorities.length) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    set_blob(easy, CURLOPT_CAINFO_BLOB, &server->authorities);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, server->insecure ? 0L : 1L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, server->insecure ? 0L : 2L);
    /* kubectl trusts an HTTPS proxy as it trusts the server. */
    if (text_has_prefix(server->proxy, "https:")) {
        set_blob(easy, CURLOPT_PROXY_CAINFO_BLOB, &server->authorities);
        curl_easy_setopt(easy, CURLOPT_PROXY_SSL_VERIFYPEER, server->insecure ? 0L : 1L);
        curl_easy_setopt(easy, CURLOPT_PROXY_SSL_VERIFYHOST, server->insecure ? 0L : 2L);
    }
}

CURL *session_new_handle(struct session *session)
{
    const struct kube_server *server = &session->config.server;
    CURL *easy = curl_easy_init();
    set_trust(easy, server);
    session->connect_to.data = server->connect_to;
    curl_easy_setopt(easy, CURLOPT_CONNECT_TO, server->connect_to ? &session->connect_to : NULL);
    curl_easy_setopt(easy, CURLOPT_PROXY, server->proxy);
    curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    /* Otherwise, cancelling a transfer waits for its name lookup. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_INTERVAL_SECONDS);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, on_new_socket);
    return easy;
}

struct curl_slist *session_identify(struct session *session, CURL *easy)
{
    const struct kube_user *user = &session->config.user;
    set_blob(easy, CURLOPT_SSLCERT_BLOB, &user->certificate);
    set_blob(easy, CURLOPT_SSLKEY_BLOB, &user->key);
    AUTO_FREE char *host = text_format("Host: %s", session->config.server.authority);
    struct curl_slist *headers = curl_slist_append(curl_slist_append(NULL, host), "User-Agent: berth");
    if (user->authorization) {
        AUTO_FREE char *authorization = text_format("Authorization: %s", user->authorization);
        headers = curl_slist_append(headers, authorization);
    }
    json_for_each(header, user->impersonation)
        headers = curl_slist_append(headers, header->valuestring);
    return headers;
}

void session_note_answer(struct session *session, int status)
{
    const char *server = session->config.server.authority;
    bool rejected = status == 401;
    if (rejected && !session->reported_rejected)
        log_error(session->process, "the API server rejects the credentials; retrying", "server", server, "fix",
                  "renew the token or certificate in the kubeconfig");
    else if (!rejected && (session->reported_unreachable || session->reported_rejected))
        log_info(session->process, "the API server answers again", "server", server);
    session->reported_rejected = rejected;
    session->reported_unreachable = false;
    session->failing_since = 0;
    session->answered_at = clock_monotonic(session->process);
}

void session_note_failure(struct session *session, const char *cause, bool connected)
{
    instant now = clock_monotonic(session->process);
    if (!session->failing_since)
        session->failing_since = now;
    /* Losing a connection is routine as long as the next one works. */
    if (session->reported_unreachable || (connected && now - session->failing_since < SECOND))
        return;
    session->reported_unreachable = true;
    log_error(session->process, "cannot reach the API server; retrying", "server", session->config.server.authority,
              "error", cause, "fix", "check the kubeconfig and the network");
}
