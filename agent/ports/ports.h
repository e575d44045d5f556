/*
 * Passes requests on to servers in the pod, also to those that listen only on a loopback address.
 *
 * It tries 127.0.0.1, then ::1, then any other address on which the kernel has a listener for the port. It goes round
 * for PORTS_PATIENCE, as a server may be starting. Once a connection is made, the request is never sent on another.
 */
#pragma once

#include "http/stream.h"
#include "net/connection.h"

#define PORTS_PATIENCE (3 * SECOND)

struct ports;

struct ports *ports_new(struct network *network);
/* Breaks off the requests that are under way. */
void ports_free(struct ports *ports);
/* Takes over the stream of a request that has AGENT_FIELD_PORT. It is never passed on to `own_port` or AGENT_PORT. */
void ports_handle(struct ports *ports, struct http_stream *stream, const struct http_head *request, int own_port);
