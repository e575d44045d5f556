/* Writes the script, and finds its mark in a stream that comes in pieces. */
#include "cli/text/input_guard.h"

#include <inttypes.h>
#include <stdio.h>

void input_guard_init(struct input_guard *guard, uint64_t random)
{
    *guard = (struct input_guard){0};
    /* Its first byte is rare in text, and is nowhere else in the mark. */
    snprintf(guard->mark, sizeof guard->mark, "\001berth-%016" PRIx64, random);
    /* `exec` runs a program, and never a builtin. The shell's own words, such as "Killed", are dropped. */
    snprintf(guard->script, sizeof guard->script,
             "exec 3>&2 2>/dev/null; (exec \"$@\" 2>&3 3>&-); set -- $?; printf '\\001%s' >&3; cat >/dev/null; exit $1",
             guard->mark + 1);
}

const char *const *input_guard_probe(void)
{
    static const char *const command[] = {"sh", "-c", "printf '' && cat /dev/null", NULL};
    return command;
}

const char **input_guard_wrap(const struct input_guard *guard, const char *const *command)
{
    const char *const shell[] = {"sh", "-c", guard->script, "sh"};
    size_t count = 0;
    while (command[count])
        count++;
    const char **wrapped = memory_new_array(const char *, ARRAY_LENGTH(shell) + count + 1);
    memcpy(mempcpy(wrapped, shell, sizeof shell), command, count * sizeof *command);
    return wrapped;
}

bool input_guard_filter(struct input_guard *guard, struct slice bytes, struct buffer *out)
{
    bool found = false;
    for (size_t i = 0; i < bytes.length; i++) {
        if (bytes.data[i] != guard->mark[guard->matched]) {
            buffer_append(out, guard->mark, guard->matched);
            guard->matched = 0;
        }
        if (bytes.data[i] != guard->mark[guard->matched]) {
            buffer_append(out, bytes.data + i, 1);
        } else if (!guard->mark[++guard->matched]) {
            guard->matched = 0;
            found = true;
        }
    }
    return found;
}
