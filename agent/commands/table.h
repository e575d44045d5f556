/* The commands that run, and the outcomes of those that ended last. */
#pragma once

#include "agent/commands/request.h"
#include "agent/commands/user_command.h"

#define COMMANDS_MAX_RUNNING 512
#define COMMANDS_MAX_ENDED 1024
#define COMMANDS_KEEP_ENDED (5 * MINUTE)
/* For the descriptions in a listing. A command whose own does not fit gets a brief one. */
#define COMMANDS_DESCRIPTIONS_SIZE ((size_t)512 * 1024)

struct command_table;

struct command_table *command_table_new(struct process *process, struct children *children);
/* Kills the commands, which must have no calls. */
void command_table_free(struct command_table *table);
/* Takes the call over. */
void command_table_start(struct command_table *table, const struct start_request *start, const struct program *program,
                         struct rpc_call *call);

struct found_command {
    pid_t pid;                    /* 0 if there is none */
    struct user_command *command; /* NULL if it has ended */
    struct command_outcome outcome;
};

/* Of several with one pid or tag, one that runs comes first, and then the latest. */
struct found_command command_table_find(const struct command_table *table, struct command_selector selector);
/* A ListResponse for the caller. */
cJSON *command_table_list(const struct command_table *table);
