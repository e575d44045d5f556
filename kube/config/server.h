/* Where an API server is, how to reach it, and how to know it. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct kube_server {
    char *origin;     /* scheme, the name that TLS verifies, and port */
    char *prefix;     /* the path in front of every request, without a final slash */
    char *authority;  /* host and port as configured */
    char *connect_to; /* curl's CONNECT_TO, if `origin` does not name the host */
    char *proxy;      /* "" for none */
    bool tls, insecure;
    struct buffer authorities; /* PEM; the system's if empty */
};

/* Takes the proxy from the environment. `tls_name` may be empty. */
bool kube_server_set_url(struct kube_server *server, const char *url, const char *tls_name, struct error *error);
bool kube_server_set_proxy(struct kube_server *server, const char *url, struct error *error);
void kube_server_free(struct kube_server *server);

/* Go's reading of NO_PROXY. Loopback is always exempt. `host` has no brackets. */
bool proxy_exempts(const char *no_proxy, const char *host, const char *port);
