/* Finds flags among the words, by their names or letters. base/flags.h reads their values. */
#include "cli/text/command_line.h"

#include "base/flags.h"
#include "base/text.h"

#define FLAG_COUNT 19

struct lettered_flag {
    char letter;
    const char *value; /* how help names it */
    struct flag flag;
};

struct flag_table {
    struct lettered_flag all[FLAG_COUNT];
};

static struct flag_table table_for(struct command_line *line)
{
    static const char *const formats[] = {"table", "json", NULL};
    return (struct flag_table){{
        {'o', "json", {"output", "print JSON in place of a table", .choice = &line->output, .choices = formats}},
        {'c', "NAME", {"container", "the container; by default the app's", .text = &line->container}},
        {'f', "", {"follow", "go on printing until the container ends", .on = &line->follow}},
        {0, "LINES", {"tail", "print only the last lines", .text = &line->tail}},
        {'p', "", {"previous", "print the log from before the container's last restart", .on = &line->previous}},
        {'i', "", {"stdin", "pass standard input to the command", .on = &line->input}},
        {'t', "", {"tty", "give the command a terminal, and standard input", .on = &line->terminal}},
        {0, "KEY", {"key", "the key, also one that begins with a dash", .text = &line->key}},
        {0, "NAME", {"handler", "one of the pool's task handlers; by default the first", .text = &line->handler}},
        {0, "", {"force", "delete a declared key, or end a sandbox that has no volume", .on = &line->force}},
        {0,
         "NUMBER",
         {"to-revision", "a revision from the history; by default the last but one", .count = &line->to_revision}},
        {0, "FILE", {"private-key", "a P-256, Ed25519 or RSA key, as PEM or DER", .text = &line->private_key}},
        {0, "TIME", {"duration", "how long the token or the sandbox lasts", .length = &line->lifetime}},
        {0, "TEXT", {"subject", "what the app gets as Berth-Subject", .text = &line->subject}},
        {0, "", {"offline", "sign without asking the cluster whether the pool trusts the key", .on = &line->offline}},
        {0, "TIME", {"timeout", "how long to wait, such as 30s or 5m; 0 for no limit", .length = &line->timeout}},
        {'n', "NAME", {"namespace", "the namespace; by default the context's", .text = &line->namespace}},
        {0, "NAME", {"context", "the kubeconfig's context", .text = &line->context}},
        {0, "FILE", {"kubeconfig", "the kubeconfig file", .text = &line->kubeconfig}},
    }};
}

/* `value` is NULL if the flag has none of its own. Then it is a switch, or takes the next argument. */
static bool set_flag(struct command_line *line, size_t index, const char *value, char *const **next,
                     struct error *error)
{
    struct flag flag = table_for(line).all[index].flag;
    if (!value && !flag.on && !(value = *(*next)++))
        return error_set(error, "--%s needs a value", flag.name);
    line->given |= 1U << index;
    if (flag.text) {
        *flag.text = value;
        return true;
    }
    AUTO_FREE char *spelt = text_format("--%s=%s", flag.name, value ? value : "true");
    return flags_parse(&flag, 1, (char *[]){spelt, NULL}, error);
}

static bool take_name(struct command_line *line, const char *text, char *const **next, struct error *error)
{
    struct flag_table table = table_for(line);
    struct slice name = {text, strcspn(text, "=")};
    for (size_t i = 0; i < FLAG_COUNT; i++) {
        if (slice_equal(name, slice_of(table.all[i].flag.name)))
            return set_flag(line, i, text[name.length] ? text + name.length + 1 : NULL, next, error);
    }
    return error_set(error, "unknown flag --%.*s", (int)name.length, text);
}

/* As in -it, -n prod, -nprod and -n=prod. */
static bool take_letters(struct command_line *line, const char *letters, char *const **next, struct error *error)
{
    struct flag_table table = table_for(line);
    for (const char *at = letters; *at; at++) {
        size_t i = 0;
        while (i < FLAG_COUNT && table.all[i].letter != *at)
            i++;
        if (i == FLAG_COUNT)
            return error_set(error, "unknown flag -%s", letters);
        if (at[1] == '=' || (at[1] && !table.all[i].flag.on))
            return set_flag(line, i, at + (at[1] == '=' ? 2 : 1), next, error);
        if (!set_flag(line, i, NULL, next, error))
            return false;
    }
    return true;
}

bool command_line_parse(struct command_line *line, char *const *arguments, struct error *error)
{
    *line = (struct command_line){.tail_lines = -1, .lifetime = HOUR};
    size_t count = 0;
    while (*arguments && !text_equal(*arguments, "--")) {
        const char *text = *arguments++;
        if (text_equal(text, "--help") || text_equal(text, "-h")) {
            line->help = true;
        } else if (text[0] == '-' && text[1]) {
            if (!(text[1] == '-' ? take_name(line, text + 2, &arguments, error)
                                 : take_letters(line, text + 1, &arguments, error)))
                return false;
        } else if (count < COMMAND_LINE_WORDS) {
            line->words[count++] = text;
        } else {
            return error_set(error, "too many arguments");
        }
    }
    line->rest = (const char *const *)(*arguments ? arguments + 1 : arguments);
    if (line->tail && (!text_to_integer(line->tail, &line->tail_lines) || line->tail_lines < -1))
        return error_set(error, "--tail takes a number of lines, not \"%s\"", line->tail);
    return true;
}

static const char *first_given(const struct command_line *line, const char *names, bool listed)
{
    struct flag_table table = table_for(&(struct command_line){0});
    for (size_t i = 0; i < FLAG_COUNT; i++) {
        if (line->given & 1U << i && text_list_has(names, table.all[i].flag.name) == listed)
            return table.all[i].flag.name;
    }
    return NULL;
}

const char *command_line_other_flag(const struct command_line *line, const char *names)
{
    return first_given(line, names, false);
}

bool command_line_has_flag(const struct command_line *line, const char *name)
{
    return first_given(line, name, true) != NULL;
}

void command_line_print_flags(const char *names, FILE *out)
{
    struct flag_table table = table_for(&(struct command_line){0});
    for (const struct lettered_flag *at = table.all; at < table.all + FLAG_COUNT; at++) {
        AUTO_FREE char *spelt = text_format("--%s %s", at->flag.name, at->value);
        char letter[] = {'-', at->letter, ',', 0};
        if (text_list_has(names, at->flag.name))
            fprintf(out, "  %3s %-22s %s\n", at->letter ? letter : "", spelt, at->flag.help);
    }
}
