/*
 * Starts a program in a session of its own, with default signal dispositions, an empty signal mask, the container's
 * file limit, and no descriptor but the three that it is given. child.h is this with pipes, on the loop.
 */
#pragma once

#include "agent/system/user.h"

struct program {
    const char *const *arguments; /* ends with NULL. The first is looked up in the environment's PATH */
    const struct environment *environment;
    const char *directory;
    const struct user *user;
};

/* Returns the pid, or -1 with errno and the error set. With `terminal`, the first descriptor becomes its terminal. */
pid_t spawn_program(const struct program *program, const int descriptors[3], bool terminal, struct error *error);
/* Whether the errno of a failed start means a lack of processes, memory or descriptors, which may pass. */
bool spawn_ran_out(int error_number);
/* Signals every process of the session that `leader` began. The leader must not have been reaped. */
void spawn_signal_session(pid_t leader, int signal_number);
/* A wait status as a shell gives it: the exit code, or 128 plus the signal. */
int spawn_exit_code(int wait_status);
