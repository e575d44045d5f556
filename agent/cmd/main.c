/* The agent's command line. api/agent.h tells how a pod uses it. */
#include "agent/cmd/install.h"
#include "agent/cmd/serve.h"
#include "agent/cmd/supervisor.h"
#include "agent/hook/run.h"
#include "api/agent.h"
#include "base/flags.h"
#include "base/text.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#define EXIT_USAGE 2

static const char usage[] =
    "The agent in a sandbox's pod. Berth installs and starts it.\n"
    "\n"
    "  berth-agent install DIRECTORY   copies the agent there, to be run as DIRECTORY/agent\n"
    "  berth-agent start FLAGS         starts it in the background, and returns once it listens\n"
    "  berth-agent serve FLAGS         runs it in the foreground\n"
    "\n";

struct invocation {
    const char *directory; /* to install in, or NULL */
    bool background;
    struct agent_server_options server;
    struct hook hook;
};

static bool is_sha256(const char *text)
{
    return text && strlen(text) == sizeof(struct sha256_hex) - 1 && !text[strspn(text, "0123456789abcdef")];
}

static bool parse(char **arguments, struct invocation *invocation, struct error *error)
{
    const char *then = NULL;
    const struct flag flags[] = {
        {"credential-sha256", "The SHA-256 of the credential that callers must present, in hex.",
         .text = &invocation->server.credential_sha256},
        {"listen", "The address to listen on.", .text = &invocation->server.listen},
        {"then", "For start: a Kubernetes LifecycleHandler, as JSON, to run afterwards.", .text = &then},
    };
    if (text_equal(arguments[0], "--help")) {
        fputs(usage, stdout);
        flags_print_help(flags, ARRAY_LENGTH(flags), stdout);
        exit(EXIT_SUCCESS);
    }
    if (text_equal(arguments[0], "install")) {
        invocation->directory = arguments[1];
        return (arguments[1] && *arguments[1] != '-' && !arguments[2]) || error_set(error, "install takes a directory");
    }
    invocation->background = text_equal(arguments[0], "start");
    if (!invocation->background && !text_equal(arguments[0], "serve"))
        return error_set(error, "the first argument must be install, start or serve");
    if (!flags_parse(flags, ARRAY_LENGTH(flags), arguments + 1, error))
        return false;
    if (!is_sha256(invocation->server.credential_sha256))
        return error_set(error, "--credential-sha256 takes 64 lower-case hex digits");
    if (then && !invocation->background)
        return error_set(error, "only start takes --then");
    struct error cause;
    return !then || hook_parse(slice_of(then), &invocation->hook, &cause) ||
           error_set(error, "--then: %s", cause.message);
}

/* No descriptor of the agent may take the place of a standard one, and none of the runtime may stay open. */
static void tidy_descriptors(void)
{
    for (int i = 0; i < 3; i++) {
        if (fcntl(i, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
    }
    closefrom(3);
}

static bool run(struct invocation *invocation, struct error *error)
{
    if (invocation->directory)
        return install(invocation->directory, error);
    /* Commands of the same user may then neither trace the agent nor read its memory. */
    prctl(PR_SET_DUMPABLE, 0);
    tidy_descriptors();
    struct container *container = container_new(environ);
    invocation->server.container = container;
    bool done = invocation->background ? supervisor_start(&invocation->server, error) &&
                                             hook_run(&invocation->hook, &container->environment, error)
                                       : serve(&invocation->server, NULL, NULL, error);
    container_free(container);
    return done;
}

int main(UNUSED int argument_count, char **arguments)
{
    char every_address[8];
    snprintf(every_address, sizeof every_address, ":%d", AGENT_PORT);
    struct invocation invocation = {.server.listen = every_address};
    struct error error;
    int status = !parse(arguments + 1, &invocation, &error) ? EXIT_USAGE
                 : run(&invocation, &error)                 ? EXIT_SUCCESS
                                                            : EXIT_FAILURE;
    if (status != EXIT_SUCCESS)
        fprintf(stderr, "berth-agent: %s\n", error.message);
    hook_free(&invocation.hook);
    return status;
}
