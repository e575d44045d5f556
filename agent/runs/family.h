/*
 * The processes of one run: those of the command's session, and those that have left it but have the run's
 * variable. Zombies do not count. Without /proc only the command's process group is known.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct family {
    pid_t leader;
    const char *variable; /* NAME=VALUE */
};

/* Each member gets the signal once, and none gets it that was started to handle it. */
void family_signal(const struct family *family, int signal_number);
bool family_is_alive(const struct family *family);
