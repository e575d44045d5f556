/* What requests and execs to one server share: its settings, the credentials, and each lane's connections. */
#pragma once

#include "kube/auth/credentials.h"
#include "kube/transport/curl/multi.h"
#include "kube/transport/transport.h"

struct connector;

/* The config must outlive it. Its user changes as credentials are renewed. */
struct connector *connector_new(struct loop *loop, struct kube_config *config);
/* Every job must have been stopped. */
void connector_free(struct connector *connector);

struct loop *connector_loop(const struct connector *connector);
const struct kube_server *connector_server(const struct connector *connector);
struct credentials *connector_credentials(struct connector *connector);

struct multi *connector_lane(struct connector *connector, enum kube_lane lane);
/* Later jobs of the lane get new connections. */
void connector_reconnect(struct connector *connector, enum kube_lane lane);

/* A handle with the server's TLS, proxy and keepalive settings. */
CURL *connector_new_handle(struct connector *connector);
/* Gives a handle the current client certificate. Returns the headers for the host and the user, to be freed. */
struct curl_slist *connector_identify(struct connector *connector, CURL *easy);
