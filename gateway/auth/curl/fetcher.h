/* The real fetcher, on libcurl. It follows the usual proxy variables. */
#pragma once

#include "base/loop.h"
#include "gateway/auth/fetcher.h"

/* `authorities` is a file of CA certificates that outlives it, or NULL for the system's. */
struct fetcher *curl_fetcher_new(struct loop *loop, const char *authorities);
/* Every fetch must have ended. Takes NULL. */
void curl_fetcher_free(struct fetcher *fetcher);
