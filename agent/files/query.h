/* The query of a request to /files. */
#pragma once

#include "agent/files/failure.h"
#include "base/slice.h"

/* A zeroed one may be freed. */
struct files_query {
    char *path, *username; /* decoded; NULL if missing or empty */
};

/* The query includes its "?". Other parameters, such as an address's signature, are the gateway's. */
bool files_query_read(struct slice text, struct files_query *query, struct failure *failure);
void files_query_free(struct files_query *query);
