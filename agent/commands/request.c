#include "agent/commands/request.h"

#include "agent/rpc/wire.h"
#include "api/agent.h"
#include "base/text.h"

#define BRIEF_ARGUMENTS 4
#define BRIEF_LENGTH 200

/* Leaves `*text` alone if the member is missing or empty. */
static bool read_text(const cJSON *parent, const char *name, const char **text, struct error *error)
{
    const cJSON *member = json_at(parent, name);
    const char *found = member ? system_string(member) : "";
    if (!found)
        return error_set(error, "%s is not a string, or holds a NUL", name);
    if (*found)
        *text = found;
    return true;
}

static bool read_tag(const cJSON *parent, const char **tag, struct error *error)
{
    return read_text(parent, "tag", tag, error) &&
           (slice_of(*tag).length <= COMMAND_MAX_TAG_SIZE ||
            error_set(error, "a tag may have at most %d bytes", COMMAND_MAX_TAG_SIZE));
}

static bool read_arguments(const cJSON *config, struct start_request *start, struct error *error)
{
    const cJSON *arguments = json_at(config, "args");
    if (arguments && !cJSON_IsArray(arguments))
        return error_set(error, "args is not a list");
    start->argument_count = (size_t)cJSON_GetArraySize(arguments) + 1;
    const char **next = start->arguments = memory_new_array(const char *, start->argument_count + 1);
    if (!read_text(config, "cmd", next, error))
        return false;
    if (!*next)
        return error_set(error, "process.cmd is missing");
    json_for_each(argument, arguments) {
        if (!(*++next = system_string(argument)))
            return error_set(error, "an argument is not a string, or holds a NUL");
    }
    return true;
}

bool start_request_read(const cJSON *request, struct start_request *start, struct error *error)
{
    const cJSON *config = json_at(request, "process");
    const cJSON *input = json_at(request, "stdin");
    /* Clients from before that field always had input. */
    *start = (struct start_request){.directory = "",
                                    .variables = json_at(config, "envs"),
                                    .input = !input || json_is_true(input),
                                    .has_terminal = json_at(request, "pty") != NULL};
    if (input && !cJSON_IsBool(input))
        return error_set(error, "stdin is not true or false");
    return read_arguments(config, start, error) && read_text(config, "cwd", &start->directory, error) &&
           read_tag(request, &start->tag, error) &&
           (!start->has_terminal || terminal_size_read(request, &start->terminal, error));
}

void start_request_free(struct start_request *start)
{
    free(start->arguments);
    *start = (struct start_request){0};
}

static cJSON *text_json(const char *text, bool brief)
{
    AUTO_BUFFER struct buffer valid = {0};
    size_t length = strnlen(text, brief ? BRIEF_LENGTH : SIZE_MAX / 2);
    utf8_repair(&valid, (struct slice){text, length});
    if (text[length])
        buffer_append_text(&valid, "...");
    return cJSON_CreateString(buffer_slice(&valid).data);
}

char *start_request_describe(const struct start_request *start, bool brief)
{
    AUTO_JSON cJSON *config = cJSON_CreateObject();
    json_set(config, "cmd", text_json(start->arguments[0], brief));
    cJSON *arguments = cJSON_AddArrayToObject(config, "args");
    for (size_t i = 1; start->arguments[i] && (!brief || i <= BRIEF_ARGUMENTS); i++)
        cJSON_AddItemToArray(arguments, text_json(start->arguments[i], brief));
    if (*start->directory)
        json_set(config, "cwd", text_json(start->directory, brief));
    if (start->variables && !brief)
        json_set(config, "envs", cJSON_Duplicate(start->variables, true));
    return json_print(config);
}

bool sandbox_variables_apply(const char *field, struct environment *environment, struct error *error)
{
    if (!field)
        return true;
    AUTO_BUFFER struct buffer text = {0};
    if (!base64_decode(&text, slice_of(field)))
        return error_set(error, AGENT_FIELD_VARIABLES " is not base64");
    AUTO_JSON cJSON *variables = json_parse(buffer_slice(&text));
    if (!variables)
        return error_set(error, AGENT_FIELD_VARIABLES " is not JSON");
    return environment_set_all(environment, variables, error);
}

bool command_selector_read(const cJSON *request, struct command_selector *selector, struct error *error)
{
    const cJSON *json = json_at(request, "process");
    const cJSON *pid = json_at(json, "pid");
    *selector = (struct command_selector){0};
    if (!read_tag(json, &selector->tag, error))
        return false;
    return (!pid != !selector->tag && rpc_read_uint32(pid, &selector->pid)) ||
           error_set(error, "process must have either a pid or a tag");
}

bool terminal_size_read(const cJSON *request, struct terminal_size *size, struct error *error)
{
    const cJSON *json = json_at(request, "pty", "size");
    uint32_t columns, rows;
    if (!cJSON_IsObject(json) || !rpc_read_uint32(json_at(json, "cols"), &columns) ||
        !rpc_read_uint32(json_at(json, "rows"), &rows) || MAX(columns, rows) > UINT16_MAX)
        return error_set(error, "pty.size must have cols and rows from 0 to %d", UINT16_MAX);
    *size = (struct terminal_size){(uint16_t)columns, (uint16_t)rows};
    return true;
}

bool command_signal_read(const cJSON *request, int *signal_number, struct error *error)
{
    const cJSON *json = json_at(request, "signal");
    const char *name = json_string(json, "");
    *signal_number = text_equal(name, "SIGNAL_SIGKILL")   ? SIGKILL
                     : text_equal(name, "SIGNAL_SIGTERM") ? SIGTERM
                                                          : json_int(json, 0);
    return *signal_number == SIGKILL || *signal_number == SIGTERM ||
           error_set(error, "signal must be SIGNAL_SIGTERM or SIGNAL_SIGKILL");
}

bool command_input_read(const cJSON *request, bool *for_terminal, struct buffer *bytes, struct error *error)
{
    const cJSON *piped = json_at(request, "input", "stdin");
    const cJSON *typed = json_at(request, "input", "pty");
    *for_terminal = typed != NULL;
    return (!piped != !typed && rpc_read_bytes(piped ? piped : typed, bytes)) ||
           error_set(error, "input must have either stdin or pty, in base64");
}
