/* The HTTP client with which the controller calls pods. */
#pragma once

#include "base/process.h"
#include "http/client.h"
#include "net/socket.h"

struct pod_client;

struct pod_client *pod_client_new(struct process *process, struct socket_driver *sockets);
/* Its streams must have been closed. */
void pod_client_free(struct pod_client *client);
struct http_client *pod_client_http(const struct pod_client *client);
