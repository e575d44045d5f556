/* kubectl-berth: finds the command, opens a session for it, and exits with its code. */
#include "base/text.h"
#include "cli/commands/usage.h"
#include "cli/session/console.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <unistd.h>

#define EXIT_USAGE 2

static int refuse(const struct usage *usage, const struct command_line *line, const struct error *error)
{
    console_fail(error);
    /* The line has a command and a pool, and what came next may have been taken for a flag. */
    if (usage && usage_needs_key(usage) && line->words[1] && !line->words[2] && !line->key)
        console_note("Write a key that begins with a dash as --key=KEY.");
    console_note("See `kubectl berth %s%s--help`.", usage ? usage_name(usage) : "", usage ? " " : "");
    return EXIT_USAGE;
}

static int run(const struct usage *usage, const struct command_line *line)
{
    struct error error;
    bool needs_kubeconfig = !line->offline || !line->namespace || !*line->namespace;
    struct session *session = needs_kubeconfig ? session_open(line, &error) : NULL;
    if (needs_kubeconfig && !session)
        return console_fail(&error);
    int code = usage_function(usage)(session, line);
    session_close(session);
    return code;
}

static int dispatch(char *const *arguments)
{
    struct command_line line;
    struct error error;
    if (!command_line_parse(&line, arguments, &error))
        return refuse(line.words[0] ? usage_find(line.words, &(struct error){0}) : NULL, &line, &error);
    const char *const *words = line.words + text_equal(line.words[0], "help");
    const struct usage *usage = *words ? usage_find(words, &error) : NULL;
    bool is_known = usage || !*words || text_list_has("rollout,version,help", *words);
    if (is_known && (line.help || words != line.words || !*words)) {
        usage_print(usage, stdout);
        return EXIT_SUCCESS;
    }
    if (text_equal(*words, "version")) {
        console_result("kubectl-berth " BERTH_VERSION);
        return EXIT_SUCCESS;
    }
    return usage && usage_apply(usage, &line, &error) ? run(usage, &line) : refuse(usage, &line, &error);
}

/* A socket would otherwise take the number of a standard stream that the caller has closed. */
static void fill_standard_streams(void)
{
    int descriptor;
    do
        descriptor = open("/dev/null", O_RDWR);
    while (descriptor >= 0 && descriptor <= STDERR_FILENO);
    if (descriptor >= 0)
        close(descriptor);
}

int main(UNUSED int argument_count, char **arguments)
{
    fill_standard_streams();
    signal(SIGPIPE, SIG_IGN);
    /* Keys are UTF-8, whatever the user's locale is. */
    setlocale(LC_CTYPE, "C.UTF-8");
    int code = dispatch(arguments + 1);
    return fflush(stdout) == 0 && !ferror(stdout) ? code : console_fail_output(errno);
}
