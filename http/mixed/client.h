/* A client of both versions. Each target says which its server speaks. */
#pragma once

#include "http/h1/client.h"
#include "http/h2/client.h"

/* The network and the pool must outlive it. */
struct http_client *mixed_client_new(struct network *network, struct connection_pool *pool, struct h1_client_options h1,
                                     struct h2_client_options h2);
/* Its streams must have been closed. */
void mixed_client_free(struct http_client *interface);
