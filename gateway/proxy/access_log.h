/* One log line for each request. It holds neither the query nor any header, so never a token. */
#pragma once

#include "gateway/proxy/route_match.h"
#include "gateway/routing/pool_metrics.h"

struct access_entry;

/* `request` and `match` are NULL if the request was refused before they were known. */
struct access_entry *access_entry_new(const struct process *process, const char *client_ip,
                                      const struct http_head *request, const struct route_match *match);
/* Both take NULL. */
void access_entry_set_instance(struct access_entry *entry, const char *instance);
/* Writes the line and frees the entry. */
void access_entry_finish(struct access_entry *entry, const struct request_outcome *outcome);
