#include "agent/commands/events.h"

#include "base/text.h"

#include <sys/wait.h>

void event_send_start(struct rpc_call *call, pid_t pid)
{
    AUTO_FREE char *text = text_format("{\"event\":{\"start\":{\"pid\":%d}}}", pid);
    rpc_send_text(call, slice_of(text));
}

void event_append_output(struct buffer *out, enum child_channel channel, struct slice bytes)
{
    static const char *const names[] = {[CHILD_STDOUT] = "stdout", [CHILD_STDERR] = "stderr", [CHILD_TERMINAL] = "pty"};
    buffer_printf(out, "{\"event\":{\"data\":{\"%s\":\"", names[channel]);
    base64_encode(out, bytes);
    buffer_append_text(out, "\"}}}");
}

void event_send_end(struct rpc_call *call, struct command_outcome outcome)
{
    bool exited = WIFEXITED(outcome.wait_status);
    /* Clients know a command that a signal has ended by this code. */
    int code = exited ? WEXITSTATUS(outcome.wait_status) : -1;
    AUTO_FREE char *status = exited ? text_format("exit status %d", code)
                                    : text_format("signal: %s%s", strsignal(WTERMSIG(outcome.wait_status)),
                                                  outcome.timed_out ? " at its timeout" : "");
    char *name = strchr(status, ' ') + 1;
    *name = ascii_lower(*name);
    AUTO_JSON cJSON *message = cJSON_CreateObject();
    cJSON *end = json_member(json_member(message, "event"), "end");
    json_set_integer(end, "exitCode", code);
    json_set(end, "exited", cJSON_CreateBool(exited));
    json_set_string(end, "status", status);
    if (code)
        json_set_string(end, "error", status);
    rpc_answer(call, message);
}
