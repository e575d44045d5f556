/*
 * The channels to a command in a container. What the bytes mean is above this interface, in kube/exec/. The real
 * implementation is a WebSocket to the API server, and a test may bring its own.
 *
 * Callbacks run from the loop, never from inside a function of the transport, and never after `close`. `data` and `end`
 * may close the channels. The transport itself gives up on a server that is silent.
 */
#pragma once

#include "base/buffer.h"

/* How many can be open at once. One more is not started. */
#define KUBE_CHANNELS_LIMIT 8192

/* Each implementation has its own struct behind this handle. */
struct kube_channels {
    struct kube_exec_transport *transport;
};

/* Numbered as in the protocol. The status channel carries one Status object, in JSON, when the command has ended. */
enum kube_channel { KUBE_CHANNEL_STDIN, KUBE_CHANNEL_STDOUT, KUBE_CHANNEL_STDERR, KUBE_CHANNEL_STATUS };

/* Valid during the callback. */
struct kube_channels_end {
    const char *cause;
    bool maybe_started; /* otherwise the command has certainly not started */
    int refusal_status; /* the HTTP status with which the server refused the exec, or 0 */
    struct slice refusal_body;
};

struct kube_channels_callbacks {
    /* Asked right before the request is written. False ends the channels. */
    bool (*may_send)(void *context);
    /* A message may come in pieces, and a piece may be empty. */
    void (*data)(void *context, enum kube_channel channel, struct slice bytes, bool ends_message);
    /* The last callback, also after a status. The channels must still be closed. */
    void (*end)(void *context, const struct kube_channels_end *end);
};

/* The callbacks and the context are borrowed until the channels are closed, and the rest only during `open`. */
struct kube_channels_request {
    const char *namespace, *pod;
    const char *container;      /* or NULL */
    const char *const *command; /* ends with NULL */
    bool has_stdin;
    const struct kube_channels_callbacks *callbacks;
    void *context;
    bool has_terminal; /* then both outputs arrive as KUBE_CHANNEL_STDOUT */
};

struct kube_exec_transport {
    struct kube_channels *(*open)(struct kube_exec_transport *transport, const struct kube_channels_request *request);
    /* These two need `has_stdin`, and may follow `open` at once. The bytes are copied. */
    void (*write_stdin)(struct kube_channels *channels, struct slice bytes);
    void (*close_stdin)(struct kube_channels *channels);
    /* Frees the channels. It does not stop the command. */
    void (*close)(struct kube_channels *channels);

    /* A transport that serves no interactive command leaves the rest NULL. */

    /* How many bytes from `write_stdin` have yet to be sent. */
    size_t (*unsent_stdin)(const struct kube_channels *channels);
    /* Needs `has_terminal`, and may follow `open` at once. */
    void (*resize)(struct kube_channels *channels, uint16_t columns, uint16_t rows);
};
