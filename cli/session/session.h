/*
 * One command's connection to the cluster. A command reads from top to bottom: each call here runs the loop until it
 * has its answer. Call them from the command itself, never from a callback.
 */
#pragma once

#include "base/loop.h"
#include "cli/text/command_line.h"
#include "kube/client.h"

#define AUTO_OBJECT CLEANUP(session_release_pointer)
static inline void session_release_pointer(void *pointer)
{
    object_release(*(const void **)pointer);
}

struct session;

/* Reads the kubeconfig, and does not touch the network. NULL with the cause. */
struct session *session_open(const struct command_line *line, struct error *error);
/* Takes NULL. */
void session_close(struct session *session);
const char *session_namespace(const struct session *session);
struct kube_client *session_client(const struct session *session);
struct loop *session_loop(const struct session *session);
/* Since 1970. */
instant session_now(const struct session *session);

/* Until --timeout has passed; NEVER without a limit. */
duration session_time_left(const struct session *session);
/* Starts the timeout anew, and forgets any signal. */
void session_set_timeout(struct session *session, duration timeout);
/* From now on SIGINT, SIGTERM and SIGHUP only end waits, so that the command can clean up. */
void session_catch_signals(struct session *session);
/* The one that was caught, or 0. */
int session_signal(const struct session *session);

/* Runs the loop until `*done`, a caught signal, or the end of `limit`. A callback sets `*done` by session_finish. */
void session_wait(struct session *session, const bool *done, duration limit);
void session_finish(struct session *session, bool *done);

/* Sends a request in the session's namespace. Only KUBE_OK sets `*answer`, which may be NULL; all else sets `error`. */
enum kube_outcome session_send(struct session *session, struct kube_request request, cJSON **answer,
                               struct error *error);

enum creation { CREATION_MADE, CREATION_FAILED, CREATION_UNKNOWN };

/*
 * Creates an object under a name that nobody else uses. A caught signal ends the wait. After CREATION_UNKNOWN the
 * object may exist, or may appear later. All but CREATION_MADE set `error`.
 */
enum creation session_create(struct session *session, const struct object_type *type, const cJSON *body,
                             struct error *error);
/* For the caller to release. NULL with the cause, and with its outcome unless `outcome` is NULL. */
const void *session_get(struct session *session, const struct object_type *type, const char *name,
                        enum kube_outcome *outcome, struct error *error);

/* Both are valid during the call. */
typedef void session_visitor(void *context, const void *object, const cJSON *json);
/* Visits every object, or with `pool` those that have its label. */
bool session_list(struct session *session, const struct object_type *type, const char *pool, session_visitor *visit,
                  void *context, struct error *error);
/* Puts a failed answer in words that say what to do. */
void session_explain(const struct session *session, const struct kube_response *response, struct error *error);
