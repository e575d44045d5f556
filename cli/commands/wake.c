/* `wake`: waits until a key is ready, and names its pod. */
#include "cli/commands/commands.h"
#include "cli/commands/lookup.h"
#include "cli/commands/waking.h"
#include "cli/session/console.h"
#include "cli/text/display.h"

int command_wake(struct session *session, const struct command_line *line)
{
    struct error error;
    AUTO_OBJECT const struct pool *pool = lookup_keyed_pool(session, line->pool, &error);
    struct wake_wish wish = {.explicit = true,
                             .lifetime = command_line_has_flag(line, "duration") ? line->lifetime : 0};
    AUTO_OBJECT const struct resource *resource = pool ? waking_await(session, pool, line->key, wish, &error) : NULL;
    if (!resource)
        return console_fail(&error);
    AUTO_FREE char *word = display_word(line->key);
    console_result("%s is ready on %s", word, resource->status.instance);
    return EXIT_SUCCESS;
}
