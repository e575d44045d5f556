/* One JSON line on standard output for everything that happens. README.md lists the fields. */
#pragma once

#include "server.h"

void journal_event(const char *event);
/* Gives the request its `id`. Without that its end is not logged either. */
void journal_begin(struct request *request);
/* Status 0 stands for no answer. */
void journal_end(const struct request *request, int status);

/* The pod's name. */
const char *own_name(void);
/* Appends a JSON string. */
void quote(struct buffer *out, struct slice text);
