/* What all traffic to one server shares: configuration, credentials, connections, and whether the server is there. */
#pragma once

#include "kube/connections.h"
#include "kube/credentials.h"

/* libcurl looks at every transfer of a connection for each packet, so calls and watches keep apart. */
enum lane { LANE_CALLS, LANE_WATCHES, LANE_TUNNELS, LANE_COUNT };

struct session {
    struct process *process;
    struct loop *loop;
    struct kube_config config;
    struct credentials credentials;
    struct connections *lanes[LANE_COUNT];
    unsigned certificate_generation; /* that the lanes connect with */
    struct curl_slist connect_to;
    struct list idle_exchanges;
    struct lws_context *websockets;     /* made for the first exec */
    instant answered_at, failing_since; /* monotonic */
    bool reported_unreachable, reported_rejected;
};

bool session_init(struct session *session, struct loop *loop, const char *kubeconfig, const char *context,
                  struct error *error);
void session_close(struct session *session);

struct connections *session_lane(struct session *session, enum lane lane);
/* Later transfers get new connections. */
void session_reconnect(struct session *session);
void session_reconnect_lane(struct session *session, enum lane lane);

/* A handle with the server's TLS, proxy and keepalive settings. */
CURL *session_new_handle(struct session *session);
/* Gives a handle the current client certificate, and returns the headers for the host and the user. */
struct curl_slist *session_identify(struct session *session, CURL *easy);

/* These log one line when the server stops or starts being usable. */
void session_note_answer(struct session *session, int status);
void session_note_failure(struct session *session, const char *cause, bool connected);

struct kube_client;
struct session *kube_client_session(struct kube_client *client);
