/* One HTTP request and its answer, without queueing, repeats or deadlines. Ended exchanges are kept for reuse. */
#pragma once

#include "kube/client.h"
#include "kube/session.h"

enum accepted { ACCEPT_OBJECTS, ACCEPT_METADATA, ACCEPT_METADATA_LIST };

/* Borrowed until the exchange ends. */
struct exchange_request {
    enum kube_verb verb;
    enum accepted accepted;
    enum lane lane;
    const char *url, *body;
    const struct kube_fence *fence;
    /* If set, a successful answer is streamed: take what is in `body`. */
    void (*arrived)(struct exchange_request *request);
    /* `failure` is NULL if a whole answer came. */
    void (*finished)(struct exchange_request *request, const char *failure);
};

struct exchange {
    struct exchange_request *request;
    unsigned generation; /* of the credentials */
    int status;          /* 0 until an answer begins */
    int sends;           /* libcurl sends again by itself when a reused connection turns out dead */
    bool fenced;
    struct buffer body;

    struct session *session;
    struct transfer transfer;
    struct list_node idle;
    struct curl_slist *identity, headers[3];
    double began;
    char failure[CURL_ERROR_SIZE];
};

/* The session's credentials must be current. */
struct exchange *exchange_start(struct session *session, struct exchange_request *request);
duration exchange_retry_after(const struct exchange *exchange);
/* Aborts it if it has not finished. Takes NULL. */
void exchange_end(struct exchange *exchange);
void exchanges_free_idle(struct session *session);
