#include "agent/commands/shell.h"

#include "base/text.h"

#include <unistd.h>

#define BASH "/bin/bash"
/* It is on the script's first line, so the numbers of the lines stay. */
#define RESTORE "eval \"${BERTH_RESTORE-}\""

static bool has_options(const char *const *arguments, const char *first, const char *second)
{
    return text_equal(arguments[1], first) && text_equal(arguments[2], second);
}

static void keep_path(struct environment *environment)
{
    const char *path = environment_get(environment, "PATH");
    environment_set(environment, "BERTH_PATH", path ? path : "");
    environment_set(environment, "BERTH_RESTORE",
                    "case :$PATH: in *:\"$BERTH_PATH\":*) ;; *) PATH=${BERTH_PATH:+$BERTH_PATH:}$PATH ;; esac;"
                    "unset BERTH_PATH BERTH_RESTORE");
}

char *shell_adapt(const char **arguments, const char *stand_in, struct environment *environment)
{
    if (!text_equal(arguments[0], BASH))
        return NULL;
    if (stand_in)
        arguments[0] = stand_in;
    if (has_options(arguments, "-l", "-c") && arguments[3]) {
        keep_path(environment);
        char *script = text_format(RESTORE "; %s", arguments[3]);
        arguments[3] = script;
        return script;
    }
    /* Only bash runs something of ours between its profile and its first prompt. */
    if (has_options(arguments, "-i", "-l") && !stand_in && !environment_get(environment, "PROMPT_COMMAND")) {
        keep_path(environment);
        environment_set(environment, "PROMPT_COMMAND", RESTORE);
    }
    return NULL;
}

const char *shell_find_stand_in(void)
{
    return access(BASH, X_OK) == 0 ? NULL : access("/bin/sh", X_OK) == 0 ? "/bin/sh" : "sh";
}
