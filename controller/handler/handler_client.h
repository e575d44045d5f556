/*
 * Starts calls of handlers, by HTTP or by exec as each handler says. An exec goes through the pod's agent if that is in
 * the handler's container. It holds what a term's calls share: their limits, and the exec records that wait to be
 * removed. call.h says how a call behaves.
 */
#pragma once

#include "controller/handler/call.h"
#include "controller/runtime/runtime.h"

struct handler_client;

struct handler_client *handler_client_new(const struct runtime *runtime);
/* Every call must have ended. */
void handler_client_free(struct handler_client *client);

struct call *handler_call(struct handler_client *client, const struct call_request *request, call_callback *callback,
                          void *context);
/* Waits for a call that an earlier leader started, and starts nothing. */
struct call *handler_attach(struct handler_client *client, const struct call_request *request, call_callback *callback,
                            void *context);
/* Whether a call of it in this pod is an exec with a record, which can be stopped and found again. */
bool handler_has_record(const struct handler *handler, const struct pod *pod);
/* Whether handler_attach can find a call again that was started with a trace. */
bool handler_can_attach(const struct handler *handler, const struct pod *pod, const char *location);
/* Has the record of a traced exec removed from its container, now that its outcome is stored elsewhere. */
void handler_remove_record(struct handler_client *client, const struct pod *pod, const char *container, const char *id);
