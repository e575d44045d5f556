/* The agent's command line. */
#include "agent/cmd/serve.h"
#include "base/flags.h"
#include "base/text.h"

#include <sys/prctl.h>
#include <unistd.h>

int main(int argument_count, char **arguments)
{
    prctl(PR_SET_DUMPABLE, 0);
    struct agent_server_options options = {.credential_sha256 = ""};
    const struct flag flags[] = {
        {"credential-sha256", "", .text = &options.credential_sha256},
        {"listen", "", .text = &options.listen},
    };
    struct error error = {"usage: berth-agent serve --credential-sha256 HEX --listen ADDRESS"};
    struct container *container = container_new(environ);
    options.container = container;
    bool done = argument_count > 1 && text_equal(arguments[1], "serve") &&
                flags_parse(flags, ARRAY_LENGTH(flags), arguments + 2, &error) && options.listen &&
                strlen(options.credential_sha256) == 64 && serve(&options, NULL, NULL, &error);
    container_free(container);
    if (!done)
        fprintf(stderr, "berth-agent: %s\n", error.message);
    return !done;
}
