/* Embeds wrapper.sh, builds its command lines, and parses its first line. */
#include "controller/handler/wrapper.h"

#include "base/text.h"

__asm__(".pushsection .rodata\n"
        "wrapper_source:\n"
        ".incbin \"controller/handler/wrapper.sh\"\n"
        ".byte 0\n"
        ".popsection");
extern const char wrapper_source[] __attribute__((visibility("hidden")));

void command_add(struct command *command, const char *word)
{
    command->words = memory_resize(command->words, (command->count + 2) * sizeof *command->words);
    command->words[command->count++] = text_copy(word);
    command->words[command->count] = NULL;
}

void command_free(struct command *command)
{
    for (size_t i = 0; i < command->count; i++)
        free(command->words[i]);
    free(command->words);
    *command = (struct command){0};
}

/* The script travels in the URL of every exec, so it goes without comments and indentation. */
static void write_script(struct buffer *out)
{
    for (const char *line = wrapper_source; *(line += strspn(line, " \n")); line += strcspn(line, "\n")) {
        if (*line != '#')
            buffer_append(out, line, strcspn(line, "\n") + 1);
    }
}

struct command wrapper_command(enum wrapper_mode mode, const struct wrapper_run *run)
{
    static const char *const modes[] = {"start", "attach", "stop", "sweep"};
    AUTO_BUFFER struct buffer script = {0};
    write_script(&script);
    AUTO_FREE char *grace = text_format("%d.%03d", (int)(run->stop_grace / SECOND), (int)(run->stop_grace % SECOND));
    const char *words[] = {
        "sh",         "-c",    "eval \"$0\"",           script.data, modes[mode],
        run->pod_uid, run->id, run->keep ? "keep" : "", run->old,    grace,
    };
    struct command command = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
        command_add(&command, words[i] ? words[i] : "");
    return command;
}

struct wrapper_report wrapper_parse(const char *line)
{
    const char *space = strchr(line, ' ');
    const char *rest = space ? space + 1 : "";
    int64_t code;
    if (text_has_prefix(line, "exit ") && text_to_integer(rest, &code) && code >= 0 && code < 1024)
        return (struct wrapper_report){.verdict = WRAPPER_EXITED, .exit_code = (int)code};
    if (text_has_prefix(line, "refused "))
        return (struct wrapper_report){.verdict = WRAPPER_REFUSED, .cause = rest};
    if (text_has_prefix(line, "lost "))
        return (struct wrapper_report){.verdict = WRAPPER_LOST, .cause = rest};
    if (text_equal(line, "expired"))
        return (struct wrapper_report){.verdict = WRAPPER_EXPIRED};
    return (struct wrapper_report){.verdict = text_equal(line, "stopped") ? WRAPPER_STOPPED : WRAPPER_SILENT};
}
