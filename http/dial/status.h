/* What the state of a dial means for a client's stream that waits for it. */
#pragma once

#include "http/stream.h"
#include "net/connection_pool.h"

/* For any phase but DIAL_CONNECTED. */
struct http_stream_status http_status_of_dial(const struct dial_state *dial);
