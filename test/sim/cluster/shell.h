/*
 * What controller/handler/wrapper.sh does in a container: it starts, finds again and stops runs of the app. Its records
 * outlast a restart of the container, as /dev/shm does.
 *
 * Left out: `direct` execs, full file systems, and the time that a stopped command takes to end.
 */
#pragma once

#include "test/sim/cluster/app.h"

struct shell;

/* One exec. It must last until the run ends. The callbacks may run inside shell_execute. */
struct shell_session {
    const char *const *words;
    const char *input;
    struct host *sender;
    instant sent_at;
    void (*output)(struct shell_session *session, const char *text);
    void (*exit)(struct shell_session *session, int code);
    struct list_node node; /* the shell's */
};

struct shell *shell_new(struct world *world, struct app *app);
/* The app must be running. */
void shell_execute(struct shell *shell, struct shell_session *session);
