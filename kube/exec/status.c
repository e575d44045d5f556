#include "kube/exec/status.h"

#include "base/text.h"

enum kube_exec_outcome exec_status_outcome(const cJSON *status, int *exit_code)
{
    /* Runtimes tell a command that never started from one that broke off only in words. */
    static const char *const never_started[] = {"unable to start container process",
                                                "starting container process caused",
                                                "executable file not found",
                                                "container not found",
                                                "container is not running",
                                                "cannot exec in a",
                                                "container is in CONTAINER_",
                                                "failed to load task",
                                                "failed to create exec"};
    int64_t code = json_is(json_at(status, "status"), "Success") ? 0 : -1;
    json_for_each(cause, json_at(status, "details", "causes")) {
        if (json_is(json_at(cause, "reason"), "ExitCode"))
            text_to_integer(json_string(json_at(cause, "message"), ""), &code);
    }
    if (code >= 0) {
        *exit_code = (int)MIN(code, INT32_MAX);
        return KUBE_EXEC_EXITED;
    }
    for (size_t i = 0; i < ARRAY_LENGTH(never_started); i++) {
        if (strstr(json_string(json_at(status, "message"), ""), never_started[i]))
            return KUBE_EXEC_NOT_STARTED;
    }
    return KUBE_EXEC_LOST;
}
