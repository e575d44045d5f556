/* What one peer can make an HTTP/2 connection hold or do. docs/http2.md states each of these. */
#pragma once

#include "base/budget.h"
#include "base/time.h"

/* At a time, on one connection. */
#define H2_MAX_STREAMS 256
/* How much a peer may send on a stream that nobody reads. It is the protocol's default, so it holds from the start. */
#define H2_STREAM_WINDOW 65535
#define H2_STREAM_WINDOW_WHEN_CONGESTED (8 * 1024)
/* The connection's credit goes back as data arrives, so that no stream can starve another. This only saves frames. */
#define H2_CONNECTION_WINDOW (H2_MAX_STREAMS * H2_STREAM_WINDOW)
/* Interim responses of one stream. */
#define H2_MAX_INTERIMS 16
/* Frames that wait for a peer who sends without reading. */
#define H2_MAX_QUEUED_FRAMES 8192

/* Frames that carry no part of a message, and streams that end in a reset: see allowance.h. */
#define H2_OVERHEAD_BURST 1000
#define H2_OVERHEAD_PER_SECOND 100

/* How long a stream may wait for its client's credit while memory is exhausted. */
#define H2_STALL_WHEN_EXHAUSTED SECOND

/* A window cannot be taken back. So this far past the budget, the streams that would hold more are given up. */
static inline bool h2_memory_exhausted(const struct budget *budget)
{
    return budget->used > 2 * budget->limit;
}
