/* The table of commands. */
#include "cli/commands/usage.h"

#include "api/resource.h"
#include "base/text.h"

#define COMMON_FLAGS "timeout,namespace,context,kubeconfig"

enum presence { ABSENT, OPTIONAL, REQUIRED };

struct usage {
    const char *name, *operands;
    command_function *function;
    enum presence pool, key, rest;
    const char *flags;
    duration timeout; /* 0 for no limit */
    const char *summary, *details, *examples;
};

static const struct usage usages[] = {
    {"status", "[POOL]", command_status, OPTIONAL, ABSENT, ABSENT, "output", MINUTE,
     "Show how full pools are, what waits, and why", "Without a pool it prints a line for each pool of the namespace.",
     "  kubectl berth status\n"
     "  kubectl berth status rooms -n games\n"},
    {"keys", "POOL", command_keys, REQUIRED, ABSENT, ABSENT, "output", MINUTE,
     "List a pool's keys, with pod, volume and last activity",
     "A key that only has a volume is Asleep. An odd key is quoted so that you can paste it into a shell.",
     "  kubectl berth keys notes\n"
     "  kubectl berth keys notes -o json | jq -r '.[].key'\n"},
    {"logs", "POOL KEY", command_logs, REQUIRED, REQUIRED, ABSENT, "key,container,follow,tail,previous", MINUTE,
     "Print the log of a key's pod",
     "It wakes no key, and does not keep one awake. --timeout limits the wait for the log to begin.",
     "  kubectl berth logs notes bob@example.com --tail 20\n"
     "  kubectl berth logs notes bob@example.com -f -c proxy\n"},
    {"exec", "POOL KEY -- COMMAND [ARG...]", command_exec, REQUIRED, REQUIRED, REQUIRED, "key,container,stdin,tty",
     5 * MINUTE, "Run a command in a key's pod",
     "It wakes a sleeping key, keeps it awake while the command runs, and exits with the command's code.\n"
     "A sandbox still ends at its own timeout.\n"
     "--timeout limits the wait for the key, and not the command.",
     "  kubectl berth exec notes bob@example.com -- ls /data\n"
     "  kubectl berth exec notes bob@example.com -it -- sh\n"
     "  kubectl berth exec notes bob@example.com -i -- tar xf - -C /data <backup.tar\n"},
    {"wake", "POOL KEY", command_wake, REQUIRED, REQUIRED, ABSENT, "key,duration", 5 * MINUTE,
     "Give a key a pod, and wait until it is ready",
     "It opens a new key as a request would, and resumes a paused sandbox.\n"
     "A resumed sandbox runs for 5m, or for --duration. That flag also lengthens the life of one that runs.",
     "  kubectl berth wake notes bob@example.com --timeout 1m\n"},
    {"close", "POOL KEY", command_close, REQUIRED, REQUIRED, ABSENT, "key,force", 5 * MINUTE,
     "Close a key, and wait until its pod has let go of it",
     "The key's volume stays, and its next request wakes it. A sandbox with a volume is paused.",
     "  kubectl berth close notes bob@example.com\n"},
    {"run", "POOL [-- ARG...]", command_run, REQUIRED, ABSENT, OPTIONAL, "key,handler", 0,
     "Run a Task, print its output, and exit with its code",
     "Standard input is the payload, unless it is a terminal. Ctrl-C and --timeout cancel the Task.",
     "  echo one two three | kubectl berth run workers\n"
     "  kubectl berth run notes --key bob@example.com --handler sh -- 'du -sh /data'\n"},
    {"rollout status", "POOL", command_rollout_status, REQUIRED, ABSENT, ABSENT, "", 0,
     "Wait until every instance has the current template",
     "It fails as soon as the template is refused, its image cannot be pulled, or its pods keep crashing.",
     "  kubectl berth rollout status rooms --timeout 10m || kubectl berth rollout undo rooms\n"},
    {"rollout history", "POOL", command_rollout_history, REQUIRED, ABSENT, ABSENT, "output", MINUTE,
     "List the templates that are kept", "The JSON has each whole template.",
     "  kubectl berth rollout history rooms\n"},
    {"rollout undo", "POOL", command_rollout_undo, REQUIRED, ABSENT, ABSENT, "to-revision", MINUTE,
     "Go back to an earlier template", "The port and the protocol go back with it. The rest of the Pool stays.",
     "  kubectl berth rollout undo rooms\n"
     "  kubectl berth rollout undo rooms --to-revision 3\n"},
    {"rollout restart", "POOL", command_rollout_restart, REQUIRED, ABSENT, ABSENT, "", MINUTE,
     "Replace every instance, as after a change of the template",
     "Busy instances go when they are empty, or at rollout.busyDeadline.",
     "  kubectl berth rollout restart rooms && kubectl berth rollout status rooms\n"},
    {"token", "POOL [KEY] --private-key FILE", command_token, REQUIRED, OPTIONAL, ABSENT,
     "key,private-key,duration,subject,offline", MINUTE, "Sign a token for the gateway",
     "A pool with keys needs KEY. A token lasts 1h by default. The private key stays on this machine.",
     "  token=$(kubectl berth token rooms lobby --private-key private.pem --duration 15m)\n"
     "  curl -H \"Authorization: Bearer $token\" http://localhost:8080/default/rooms/lobby/\n"},
};

const struct usage *usage_find(const char *const *words, struct error *error)
{
    bool grouped = text_equal(words[0], "rollout");
    AUTO_FREE char *name = grouped && words[1] ? text_format("rollout %s", words[1]) : text_copy(words[0]);
    for (size_t i = 0; i < ARRAY_LENGTH(usages); i++) {
        if (text_equal(usages[i].name, name) && (grouped || !strchr(name, ' ')))
            return &usages[i];
    }
    if (grouped)
        error_set(error, "rollout takes status, history, undo or restart, and then the pool");
    else
        error_set(error, "unknown command \"%s\"", name);
    return NULL;
}

/* kubectl's habit is to write pool/NAME. */
static const char *without_kind(const char *pool)
{
    const char *slash = strchr(pool, '/');
    AUTO_FREE char *kind = text_from_slice((struct slice){pool, slash ? (size_t)(slash - pool) : 0});
    return slash && text_list_has("pool,pools,pool.berth.dev,pools.berth.dev", kind) ? slash + 1 : pool;
}

/* `--` makes operands of what looks like a flag, unless the command passes those words on. */
static const char *next_operand(const struct usage *usage, struct command_line *line, const char *const **word)
{
    if (**word)
        return *(*word)++;
    return usage->rest == ABSENT && *line->rest ? *line->rest++ : NULL;
}

static bool take_operands(const struct usage *usage, struct command_line *line, struct error *error)
{
    const char *const *word = line->words + (strchr(usage->name, ' ') ? 2 : 1);
    const char *pool = next_operand(usage, line, &word);
    line->pool = pool ? without_kind(pool) : NULL;
    if (usage->key != ABSENT && !line->key)
        line->key = next_operand(usage, line, &word);
    const char *extra = next_operand(usage, line, &word);
    const char *missing = usage->pool == REQUIRED && !line->pool    ? "POOL"
                          : usage->key == REQUIRED && !line->key    ? "KEY"
                          : usage->rest == REQUIRED && !*line->rest ? "-- COMMAND"
                                                                    : NULL;
    if (extra)
        return error_set(error, "unexpected argument \"%s\": the form is %s %s", extra, usage->name, usage->operands);
    return !missing || error_set(error, "%s is missing: the form is %s %s", missing, usage->name, usage->operands);
}

static bool values_fit(const struct usage *usage, const struct command_line *line, struct error *error)
{
    if (line->pool && !text_is_dns_label(slice_of(line->pool)))
        return error_set(error, "\"%s\" cannot be a pool: a name has lower-case letters, digits and dashes",
                         line->pool);
    if (line->namespace && *line->namespace && !text_is_dns_label(slice_of(line->namespace)))
        return error_set(error, "\"%s\" cannot be a namespace", line->namespace);
    if (text_list_has(usage->flags, "private-key") && !line->private_key)
        return error_set(error, "--private-key is missing");
    if (line->subject && !key_valid(slice_of(line->subject), error))
        return error_set(error, "--subject must be 1 to %d bytes of UTF-8 without control characters", KEY_MAX_LENGTH);
    if (!line->lifetime)
        return error_set(error, "--duration must be above zero, because every token and every sandbox expires");
    return !line->key || key_valid(slice_of(line->key), error);
}

bool usage_apply(const struct usage *usage, struct command_line *line, struct error *error)
{
    AUTO_FREE char *flags = text_format(COMMON_FLAGS ",%s", usage->flags);
    const char *other = command_line_other_flag(line, flags);
    if (other)
        return error_set(error, "%s does not take --%s", usage->name, other);
    if (!command_line_has_flag(line, "timeout"))
        line->timeout = usage->timeout;
    return take_operands(usage, line, error) && values_fit(usage, line, error);
}

command_function *usage_function(const struct usage *usage)
{
    return usage->function;
}

bool usage_needs_key(const struct usage *usage)
{
    return usage->key == REQUIRED;
}

const char *usage_name(const struct usage *usage)
{
    return usage->name;
}

static void print_overview(FILE *out)
{
    fputs("Operate Berth's pools, keys and Tasks.\n\nUsage:\n  kubectl berth COMMAND [flags]\n\nCommands:\n", out);
    for (size_t i = 0; i < ARRAY_LENGTH(usages); i++)
        fprintf(out, "  %-17s %s\n", usages[i].name, usages[i].summary);
    fprintf(out, "  %-17s Print the plugin's version\n", "version");
    fputs("\nExamples:\n"
          "  kubectl berth status\n"
          "  kubectl berth keys notes\n"
          "  kubectl berth exec notes bob@example.com -it -- sh\n"
          "\nFlags of every command:\n",
          out);
    command_line_print_flags(COMMON_FLAGS, out);
    fputs("\n`kubectl berth COMMAND --help` tells more.\n", out);
}

void usage_print(const struct usage *usage, FILE *out)
{
    if (!usage) {
        print_overview(out);
        return;
    }
    fprintf(out, "%s.\n%s\n\nUsage:\n  kubectl berth %s %s\n\nExamples:\n%s\nFlags:\n", usage->summary, usage->details,
            usage->name, usage->operands, usage->examples);
    command_line_print_flags(usage->flags, out);
    command_line_print_flags(COMMON_FLAGS, out);
    fprintf(out, "\nBy default --timeout is %s.\n", usage->timeout ? duration_format(usage->timeout).text : "0");
}
