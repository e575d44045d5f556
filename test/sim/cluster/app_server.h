/*
 * The app's two HTTP ports. It refuses with 421 whatever is meant for another pod.
 *
 *   /work/SCRIPT, /stream/SCRIPT, /socket/SCRIPT, /healthz     on APP_PORT
 *   /call, /async (which answers 202), /jobs/NUMBER            on HANDLER_PORT
 *
 * In a sandbox it also listens for the agent (agent.h).
 */
#pragma once

#include "test/sim/cluster/app.h"
#include "test/sim/net/tcp.h"

#define APP_PORT 8080
#define HANDLER_PORT 8081

struct app_server;

/* One for each life of the app. */
struct app_server *app_server_start(struct world *world, struct app *app, struct interface *interface);
/* Open connections stay. Both take NULL. */
void app_server_stop_listening(struct app_server *server);
void app_server_stop(struct app_server *server);
