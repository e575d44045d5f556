/* The service process.Process: commands and terminals. */
#pragma once

#include "agent/rpc/call.h"
#include "agent/system/child.h"

struct command_service;

/* Adds its methods to the server. */
struct command_service *command_service_new(struct process *process, struct rpc_server *rpc, struct children *children,
                                            const struct container *container);
/* After rpc_server_free. Kills the commands. */
void command_service_free(struct command_service *service);
