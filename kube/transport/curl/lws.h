/* Sets a libwebsockets context up on the loop, and takes it down. */
#pragma once

#include "base/loop.h"

#include <libwebsockets.h>

/*
 * `info` has what is the caller's own: the port, the protocols and the limits. `*context` is NULL after a failure, and
 * must stay in place until the context is destroyed.
 */
void loop_create_lws(struct loop *loop, struct lws_context_creation_info info, struct lws_context **context);
/* Runs the loop to finish closing, so call it from outside the loop. `*context` may be NULL. */
void loop_destroy_lws(struct loop *loop, struct lws_context **context);
