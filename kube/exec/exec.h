/*
 * Runs a command in a container, over the API server's WebSocket.
 *
 * `done` runs exactly once, from the loop, unless the exec is cancelled first. The handle is void after either.
 * Cancelling closes the socket, which does not stop the process. Nothing is ever sent twice.
 * containerd never reports the exit of a command that leaves much of its input unread, so the caller needs a timeout.
 */
#pragma once

#include "kube/client.h"

/* How many can be open at once. One more is not started. */
#define KUBE_EXEC_CAPACITY 8192

struct kube_exec;

enum kube_exec_stream { KUBE_EXEC_STDOUT, KUBE_EXEC_STDERR };

enum kube_exec_outcome {
    KUBE_EXEC_EXITED,
    KUBE_EXEC_NOT_STARTED, /* certainly: no connection, a refusal, a closed fence, no such container or program */
    KUBE_EXEC_LOST,        /* it may have started, and may still run */
};

struct kube_exec_result {
    enum kube_exec_outcome outcome;
    int exit_code;
    const char *message;      /* unless it exited */
    bool kubelet_unreachable; /* why it was not started */
};

/* Everything but the fence and the context is copied. */
struct kube_exec_request {
    const char *namespace, *pod, *container;
    const char *const *command; /* ends with NULL */
    struct slice input;         /* followed by end of file */
    const struct kube_fence *fence;
    void *context;
    /* May cancel the exec. */
    void (*output)(void *context, enum kube_exec_stream stream, struct slice bytes);
    void (*done)(void *context, const struct kube_exec_result *result);
    bool interactive; /* in place of `input`: it comes from kube_exec_write */
    bool terminal;    /* then all output is KUBE_EXEC_STDOUT */
};

struct kube_exec *kube_exec_start(struct kube_client *client, const struct kube_exec_request *request);
/* Takes NULL. */
void kube_exec_cancel(struct kube_exec *exec);

/* These are for an interactive exec. The bytes are copied, so the caller limits them by kube_exec_unsent. */
void kube_exec_write(struct kube_exec *exec, struct slice bytes);
size_t kube_exec_unsent(const struct kube_exec *exec);
void kube_exec_end_input(struct kube_exec *exec);
/* Needs `terminal`. */
void kube_exec_resize(struct kube_exec *exec, uint16_t columns, uint16_t rows);
