#include "agent/commands/table.h"

#include "base/text.h"

struct command_table {
    struct process *process;
    struct children *children;
    struct list running, ended; /* the oldest first */
    struct budget descriptions;
};

struct entry {
    struct list_node node;
    struct command_table *table;
    struct found_command found;
    char *tag, *description;
    size_t charged;
    instant ended_at; /* monotonic */
};

static void release_command(struct entry *entry)
{
    if (entry->found.command)
        user_command_free(entry->found.command);
    entry->found.command = NULL;
    text_replace(&entry->description, NULL);
    budget_charge(&entry->table->descriptions, &entry->charged, 0);
}

static void entry_free(struct entry *entry)
{
    release_command(entry);
    list_remove(&entry->node);
    free(entry->tag);
    free(entry);
}

static void on_ended(void *context, struct command_outcome outcome)
{
    struct entry *entry = context;
    struct command_table *table = entry->table;
    release_command(entry);
    entry->found.outcome = outcome;
    entry->ended_at = clock_cached(table->process);
    if (table->ended.length == COMMANDS_MAX_ENDED)
        entry_free(list_first(&table->ended, struct entry, node));
    list_append(&table->ended, &entry->node);
}

static void describe(struct entry *entry, const struct start_request *start)
{
    struct budget *budget = &entry->table->descriptions;
    AUTO_FREE char *text = start_request_describe(start, false);
    bool fits = budget->used + strlen(text) <= budget->limit;
    entry->description = fits ? text_copy(text) : start_request_describe(start, true);
    budget_charge(budget, &entry->charged, fits ? strlen(text) : 0);
}

void command_table_start(struct command_table *table, const struct start_request *start, const struct program *program,
                         struct rpc_call *call)
{
    if (table->running.length == COMMANDS_MAX_RUNNING) {
        rpc_fail(call, RPC_RESOURCE_EXHAUSTED, "at most %d commands may run at once", COMMANDS_MAX_RUNNING);
        return;
    }
    struct entry *entry = memory_new(struct entry);
    *entry = (struct entry){.table = table, .tag = text_copy(start->tag)};
    struct user_command_options options = {*program, start->input, start->has_terminal ? &start->terminal : NULL,
                                           on_ended, entry};
    if (!(entry->found.command = user_command_start(table->process, table->children, &options, call))) {
        entry_free(entry);
        return;
    }
    entry->found.pid = child_pid(user_command_child(entry->found.command));
    describe(entry, start);
    list_append(&table->running, &entry->node);
}

static const struct entry *find_latest(const struct list *entries, struct command_selector selector)
{
    for (struct list_node *node = entries->last; node; node = node->previous) {
        const struct entry *entry = container_of(node, struct entry, node);
        if (selector.tag ? text_equal(entry->tag, selector.tag) : (uint32_t)entry->found.pid == selector.pid)
            return entry;
    }
    return NULL;
}

struct found_command command_table_find(const struct command_table *table, struct command_selector selector)
{
    const struct entry *entry = find_latest(&table->running, selector);
    if (entry)
        return entry->found;
    entry = find_latest(&table->ended, selector);
    bool recent = entry && clock_cached(table->process) - entry->ended_at < COMMANDS_KEEP_ENDED;
    return recent ? entry->found : (struct found_command){0};
}

cJSON *command_table_list(const struct command_table *table)
{
    cJSON *answer = cJSON_CreateObject();
    cJSON *processes = cJSON_AddArrayToObject(answer, "processes");
    list_for_each(entry, &table->running, struct entry, node) {
        if (child_exited(user_command_child(entry->found.command)))
            continue;
        cJSON *process = json_append_object(processes);
        json_set(process, "config", cJSON_CreateRaw(entry->description));
        json_set_integer(process, "pid", entry->found.pid);
        if (entry->tag)
            json_set_string(process, "tag", entry->tag);
    }
    return answer;
}

struct command_table *command_table_new(struct process *process, struct children *children)
{
    struct command_table *table = memory_new(struct command_table);
    *table = (struct command_table){process, children, .descriptions = {COMMANDS_DESCRIPTIONS_SIZE}};
    return table;
}

void command_table_free(struct command_table *table)
{
    list_for_each(entry, &table->running, struct entry, node)
        entry_free(entry);
    list_for_each(entry, &table->ended, struct entry, node)
        entry_free(entry);
    free(table);
}
