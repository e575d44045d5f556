/* Makes the login shell that clients ask for work in any image. */
#pragma once

#include "agent/system/environment.h"

/*
 * Clients name /bin/bash, and `stand_in` takes its place unless it is NULL. Many an /etc/profile replaces PATH, so a
 * login shell is made to put the environment's PATH first again. This changes `arguments`, which may then point into
 * the result. The caller frees that, and it may be NULL.
 */
char *shell_adapt(const char **arguments, const char *stand_in, struct environment *environment);
/* NULL if the image has /bin/bash. */
const char *shell_find_stand_in(void);
