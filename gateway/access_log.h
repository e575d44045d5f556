/* One log line for each request. It holds neither the query nor any header, so never a token. */
#pragma once

#include "gateway/meter.h"
#include "gateway/route.h"

struct access_entry;

/* Each argument may be NULL if the request was refused before it was known. */
struct access_entry *access_entry_new(const struct process *process, const struct head *request,
                                      const struct route *route);
/* Both take NULL. */
void access_entry_set_instance(struct access_entry *entry, const char *instance);
/* Writes the line and frees the entry. */
void access_entry_finish(struct access_entry *entry, const char *client_ip, const struct outcome *outcome);
