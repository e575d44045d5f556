/* A Task's payload, from standard input. */
#pragma once

#include "cli/session/session.h"

/* Appends it. A terminal gives none. Fails for what a Task cannot hold. */
bool payload_read(struct session *session, struct buffer *payload, struct error *error);
