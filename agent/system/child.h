/*
 * Child processes on the loop: their input, their output and their end.
 *
 * Callbacks run from the loop, never from inside these functions. Only `ended` may free the child. A child has ended
 * when it has exited and its output has been handed over. If something that it left behind keeps its pipes open, the
 * end comes CHILD_LINGER after the exit. What is written to those pipes later is read and dropped, so the writer lives
 * on.
 */
#pragma once

#include "agent/system/spawn.h"
#include "base/budget.h"
#include "base/loop.h"

#define CHILD_LINGER 250
/* Beyond this many such pipes, the oldest is closed. */
#define CHILD_MAX_LEFT_PIPES 512

/* All children of the agent. It reaps every child of the process, so there is only one. */
struct children;

/* Output comes in small pieces once half of the budget is used. */
struct children *children_new(struct loop *loop, const struct budget *budget);
/* Its children must have been freed. */
void children_free(struct children *children);

enum child_channel { CHILD_STDOUT, CHILD_STDERR, CHILD_TERMINAL };

struct terminal_size {
    uint16_t columns, rows;
};

struct child_options {
    struct program program;
    bool input;                           /* a pipe for child_write, in place of /dev/null */
    const int *input_file;                /* or NULL. In place of either: a descriptor that stays the caller's */
    const struct terminal_size *terminal; /* or NULL. A terminal takes the place of all three pipes */
    /* The bytes are valid during the call. */
    void (*output)(void *context, enum child_channel channel, struct slice bytes);
    /* After a child_write that took less than all. May be NULL without input. */
    void (*writable)(void *context);
    void (*ended)(void *context, int wait_status);
    void *context;
};

struct child;

/* NULL with errno and the error set, if the program could not be executed. Nothing in `options` is kept. */
struct child *child_start(struct children *children, const struct child_options *options, struct error *error);
/* Kills it and its session if it still runs. Takes NULL. */
void child_free(struct child *child);

pid_t child_pid(const struct child *child);
bool child_exited(const struct child *child);
/* Reaches its whole session. Does nothing once it has exited. */
void child_signal(struct child *child, int signal_number);
/* While it is paused, neither output nor its end is reported, and it blocks when its pipes are full. */
void child_pause(struct child *child, bool paused);
/* While this is set, the end waits for the pipes to close however long that takes. */
void child_await_pipes(struct child *child, bool awaited);
/* Returns how many bytes it took, or -1 if its input is closed. */
ssize_t child_write(struct child *child, struct slice bytes);
void child_close_input(struct child *child);
/* False without a terminal. */
bool child_resize(struct child *child, struct terminal_size size);
