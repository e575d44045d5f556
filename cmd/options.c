#include "cmd/options.h"

#include "base/log.h"
#include "base/text.h"

#define EXIT_USAGE 2
#define MAX_FLAGS (GATEWAY_MAX_FLAGS + 9)

static const char usage[] = "Berth keeps pools of warm pods for keys, Tasks and CycleJobs on Kubernetes.\n"
                            "\n"
                            "Usage:\n"
                            "  berth controller [FLAGS]   run the reconcilers\n"
                            "  berth gateway [FLAGS]      proxy requests to instances\n"
                            "  berth run [FLAGS]          both, in one process\n"
                            "  berth version\n";

static size_t describe_flags(struct options *options, struct flag flags[MAX_FLAGS])
{
    const struct flag common[] = {
        {"kubeconfig", "a kubeconfig file; else $KUBECONFIG, ~/.kube/config or the pod's own account",
         .text = &options->kubeconfig},
        {"context", "the kubeconfig context; else its current one", .text = &options->context},
        {"namespace", "watch only this namespace", .text = &options->namespace},
        {"system-namespace", "where the Lease and the gateways' reports are; else the pod's own, or berth-system",
         .text = &options->system_namespace},
        {"admin-listen", "the address of /healthz, /readyz and /metrics", .text = &options->admin_listen},
        {"log-level", "the least level that is logged", .choice = &options->log_level, .choices = log_level_names},
        {"log-format", "the form of log lines", .choice = &options->log_format, .choices = log_format_names},
    };
    size_t count = ARRAY_LENGTH(common);
    memcpy(flags, common, sizeof common);
    if (options->controller) {
        flags[count++] = (struct flag){"leader-elect", "hold a Lease; false is safe only for a single controller",
                                       .on = &options->leader_elect};
        flags[count++] = (struct flag){"agent-image", "the image from which sandboxes get their agent: Berth's own",
                                       .text = &options->agent_image};
    }
    return options->gateway ? count + gateway_flags(&options->gateway_settings, flags + count) : count;
}

static bool asks_for_help(char *const *arguments)
{
    for (; *arguments; arguments++) {
        if (text_equal(*arguments, "--help") || text_equal(*arguments, "-h"))
            return true;
    }
    return false;
}

/* An empty value, as a template leaves it, means none. */
static bool check_namespace(const char **namespace, const char *flag, struct error *error)
{
    if (*namespace && !**namespace)
        *namespace = NULL;
    return !*namespace || text_is_dns_label(slice_of(*namespace)) ||
           error_set(error, "--%s: \"%s\" is not the name of a namespace", flag, *namespace);
}

bool options_parse(struct options *options, char *const *arguments, int *status)
{
    const char *command = arguments[0] ? arguments[0] : "";
    bool known = text_equal(command, "run") || text_equal(command, "controller") || text_equal(command, "gateway");
    *options = (struct options){
        .controller = !text_equal(command, "gateway"),
        .gateway = !text_equal(command, "controller"),
        .admin_listen = ":9090",
        .leader_elect = true,
        .log_level = LOG_LEVEL_INFO,
    };
    struct flag flags[MAX_FLAGS];
    size_t flag_count = describe_flags(options, flags);
    struct error error;
    *status = EXIT_SUCCESS;
    if (text_equal(command, "help") || asks_for_help(arguments)) {
        printf("%s\nFlags:\n", usage);
        flags_print_help(flags, flag_count, stdout);
    } else if (text_equal(command, "version") || text_equal(command, "--version")) {
        puts("berth " BERTH_VERSION);
    } else if (!known) {
        if (*command)
            fprintf(stderr, "berth: unknown command \"%s\"\n\n", command);
        fputs(usage, stderr);
        *status = EXIT_USAGE;
    } else if (flags_parse(flags, flag_count, arguments + 1, &error) &&
               check_namespace(&options->namespace, "namespace", &error) &&
               check_namespace(&options->system_namespace, "system-namespace", &error)) {
        return true;
    } else {
        fprintf(stderr, "berth %s: %s; see berth %s --help\n", command, error.message, command);
        *status = EXIT_USAGE;
    }
    return false;
}
