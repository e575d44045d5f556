#include "kube/transport/curl/connector.h"

#include "base/text.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#define CONNECT_TIMEOUT (10 * SECOND)
/* A peer that acknowledges nothing for this long is gone, be it data or keepalive probes. */
#define UNACKNOWLEDGED_LIMIT (15 * SECOND)
#define KEEPALIVE_IDLE_SECONDS 15L
#define KEEPALIVE_INTERVAL_SECONDS 5L

struct connector {
    struct loop *loop;
    struct kube_config *config;
    struct credentials *credentials;
    struct multi *lanes[KUBE_LANE_COUNT];
    struct list retired;
    unsigned certificate_generation; /* that the lanes connect with */
    struct curl_slist connect_to;
};

struct connector *connector_new(struct loop *loop, struct kube_config *config)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    struct connector *connector = memory_new(struct connector);
    *connector = (struct connector){loop, config, credentials_new(loop_process(loop), loop, &config->user)};
    return connector;
}

void connector_reconnect(struct connector *connector, enum kube_lane lane)
{
    multi_retire(connector->lanes[lane], &connector->retired);
    connector->lanes[lane] = NULL;
}

static void reconnect_all(struct connector *connector)
{
    for (enum kube_lane lane = 0; lane < KUBE_LANE_COUNT; lane++)
        connector_reconnect(connector, lane);
}

void connector_free(struct connector *connector)
{
    reconnect_all(connector);
    multi_free_retired(&connector->retired);
    credentials_free(connector->credentials);
    free(connector);
    curl_global_cleanup();
}

struct loop *connector_loop(const struct connector *connector)
{
    return connector->loop;
}

const struct kube_server *connector_server(const struct connector *connector)
{
    return &connector->config->server;
}

struct credentials *connector_credentials(struct connector *connector)
{
    return connector->credentials;
}

struct multi *connector_lane(struct connector *connector, enum kube_lane lane)
{
    unsigned generation = credentials_certificate_generation(connector->credentials);
    if (connector->certificate_generation != generation)
        reconnect_all(connector);
    connector->certificate_generation = generation;
    if (!connector->lanes[lane])
        connector->lanes[lane] = multi_new(connector->loop);
    return connector->lanes[lane];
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

CURL *connector_new_handle(struct connector *connector)
{
    const struct kube_server *server = &connector->config->server;
    CURL *easy = curl_easy_init();
    set_trust(easy, server);
    connector->connect_to.data = server->connect_to;
    curl_easy_setopt(easy, CURLOPT_CONNECT_TO, server->connect_to ? &connector->connect_to : NULL);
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

struct curl_slist *connector_identify(struct connector *connector, CURL *easy)
{
    const struct kube_user *user = &connector->config->user;
    set_blob(easy, CURLOPT_SSLCERT_BLOB, &user->certificate);
    set_blob(easy, CURLOPT_SSLKEY_BLOB, &user->key);
    AUTO_FREE char *host = text_format("Host: %s", connector->config->server.authority);
    struct curl_slist *headers = curl_slist_append(curl_slist_append(NULL, host), "User-Agent: berth");
    if (user->authorization) {
        AUTO_FREE char *authorization = text_format("Authorization: %s", user->authorization);
        headers = curl_slist_append(headers, authorization);
    }
    json_for_each(header, user->impersonation)
        headers = curl_slist_append(headers, header->valuestring);
    return headers;
}
