#include "kube/config/server.h"

#include "base/address.h"
#include "base/text.h"

#include <curl/curl.h>
#include <strings.h>

static struct slice address_bytes(const union address *address)
{
    if (address->any.sa_family == AF_INET)
        return (struct slice){(const char *)&address->v4.sin_addr, 4};
    return (struct slice){(const char *)&address->v6.sin6_addr, 16};
}

/* Negative `bits` compares whole addresses. */
static bool in_network(const char *host, const char *network, int64_t bits)
{
    union address first;
    union address second;
    if (!address_from_ip(host, 0, &first) || !address_from_ip(network, 0, &second))
        return false;
    struct slice a = address_bytes(&first);
    struct slice b = address_bytes(&second);
    if (a.length != b.length || bits > (int64_t)a.length * 8)
        return false;
    for (int64_t bit = 0; bit < (bits < 0 ? (int64_t)a.length * 8 : bits); bit++) {
        if ((a.data[bit / 8] ^ b.data[bit / 8]) & (0x80 >> bit % 8))
            return false;
    }
    return true;
}

static bool rule_exempts(char *rule, const char *host, const char *port)
{
    char *slash = strchr(rule, '/');
    int64_t bits;
    if (slash) {
        *slash = '\0';
        return text_to_integer(slash + 1, &bits) && in_network(host, rule, bits);
    }
    if (text_equal(rule, "*") || in_network(host, rule, -1))
        return true;
    char *colon = strrchr(rule, ':');
    if (colon) {
        *colon = '\0';
        if (!text_equal(colon + 1, port))
            return false;
    }
    rule += strspn(rule, "[*");
    rule[strcspn(rule, "]")] = '\0';
    if (!*rule || strlen(rule) > strlen(host))
        return false;
    const char *tail = host + strlen(host) - strlen(rule);
    return strcasecmp(tail, rule) == 0 && (*rule == '.' || tail == host || tail[-1] == '.');
}

bool proxy_exempts(const char *no_proxy, const char *host, const char *port)
{
    AUTO_FREE char *rules = text_format("127.0.0.0/8,::1,localhost,%s", no_proxy);
    char *rest = rules;
    for (char *rule; (rule = strsep(&rest, ", "));) {
        if (rule_exempts(rule, host, port))
            return true;
    }
    return false;
}

static const char *variable(const char *name, const char *other_name)
{
    const char *value = getenv(name);
    if (!value || !*value)
        value = getenv(other_name);
    return value ? value : "";
}

static void use_proxy(struct kube_server *server, const char *url)
{
    /* kubectl lets a SOCKS proxy resolve names, which curl calls socks5h. */
    free(server->proxy);
    server->proxy = text_has_prefix(url, "socks5:") ? text_format("socks5h%s", strchr(url, ':')) : text_copy(url);
}

static void use_proxy_variables(struct kube_server *server, const char *host, const char *port)
{
    AUTO_FREE char *bare = *host == '[' ? text_from_slice((struct slice){host + 1, strlen(host) - 2}) : text_copy(host);
    if (proxy_exempts(variable("NO_PROXY", "no_proxy"), bare, port))
        use_proxy(server, "");
    else
        use_proxy(server, server->tls ? variable("HTTPS_PROXY", "https_proxy") : variable("HTTP_PROXY", "http_proxy"));
}

static char *url_part(CURLU *url, CURLUPart which, unsigned flags)
{
    char *part = NULL;
    curl_url_get(url, which, &part, flags);
    char *copy = text_copy(part ? part : "");
    curl_free(part);
    return copy;
}

static void url_free(CURLU **url)
{
    curl_url_cleanup(*url);
}

bool kube_server_set_url(struct kube_server *server, const char *url, const char *tls_name, struct error *error)
{
    AUTO_FREE char *whole = text_format("%s%s", strstr(url, "://") ? "" : "http://", url);
    CLEANUP(url_free) CURLU *parsed = curl_url();
    CURLUcode code = curl_url_set(parsed, CURLUPART_URL, whole, 0);
    if (code != CURLUE_OK)
        return error_set(error, "server \"%s\" is not a URL: %s", url, curl_url_strerror(code));
    AUTO_FREE char *scheme = url_part(parsed, CURLUPART_SCHEME, 0);
    AUTO_FREE char *host = url_part(parsed, CURLUPART_HOST, 0);
    AUTO_FREE char *port = url_part(parsed, CURLUPART_PORT, CURLU_DEFAULT_PORT);
    AUTO_FREE char *stated_port = url_part(parsed, CURLUPART_PORT, 0);
    server->tls = text_equal(scheme, "https");
    if (!server->tls && !text_equal(scheme, "http"))
        return error_set(error, "server \"%s\" must start with https:// or http://", url);

    bool renamed = server->tls && *tls_name;
    AUTO_FREE char *name = text_format(renamed && strchr(tls_name, ':') ? "[%s]" : "%s", renamed ? tls_name : host);
    if (curl_url_set(parsed, CURLUPART_HOST, name, 0) != CURLUE_OK)
        return error_set(error, "tls-server-name \"%s\" is not a host name", tls_name);
    server->origin = text_format("%s://%s:%s", scheme, name, port);
    server->connect_to = renamed ? text_format("::%s:%s", host, port) : NULL;
    server->authority = text_format("%s%s%s", host, *stated_port ? ":" : "", stated_port);
    server->prefix = url_part(parsed, CURLUPART_PATH, 0);
    for (size_t length = strlen(server->prefix); length && server->prefix[length - 1] == '/';)
        server->prefix[--length] = '\0';
    use_proxy_variables(server, host, port);
    return true;
}

bool kube_server_set_proxy(struct kube_server *server, const char *url, struct error *error)
{
    CLEANUP(url_free) CURLU *parsed = curl_url();
    bool known =
        text_has_prefix(url, "http://") || text_has_prefix(url, "https://") || text_has_prefix(url, "socks5://");
    /* The URL is not repeated, since it may hold a password. */
    if (!known || curl_url_set(parsed, CURLUPART_URL, url, CURLU_NON_SUPPORT_SCHEME) != CURLUE_OK)
        return error_set(error, "proxy-url must be a URL that starts with http://, https:// or socks5://");
    use_proxy(server, url);
    return true;
}

void kube_server_free(struct kube_server *server)
{
    free(server->origin);
    free(server->prefix);
    free(server->authority);
    free(server->connect_to);
    free(server->proxy);
    buffer_free(&server->authorities);
}
