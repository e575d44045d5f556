/* A WebSocket between a client and an instance, and how the gateway ends it: with a close frame to each side. */
#pragma once

#include "gateway/frames.h"
#include "gateway/wire.h"

/* How long frames that have begun get to end, and the instance to hang up. */
#define WEBSOCKET_CLOSE_TIMEOUT SECOND

/* Whoever relays its bytes passes them to these too. */
struct websocket {
    struct frames to_client, to_instance;
};

/* Passes on what has been read from the instance, however slow the client is. Then only websocket_close relays. */
void websocket_begin_close(struct websocket *socket, struct wire *client, struct wire *instance);
/* Call it on every event. Returns whether there is nothing left to wait for; the client may still have output. */
bool websocket_close(struct websocket *socket, struct wire *client, struct wire *instance);
