/* Feeds standard input to an interactive exec, no faster than it is sent. */
#pragma once

#include "base/loop.h"
#include "kube/exec/exec.h"

struct keyboard;

/* With `terminal`, standard input is made raw, and the exec follows the window's size. */
struct keyboard *keyboard_attach(struct loop *loop, struct kube_exec *exec, bool terminal);
/* Ends the exec's input now, and reads no more. */
void keyboard_end_input(struct keyboard *keyboard);
/* For how long the exec has left input untaken, or 0. */
duration keyboard_stalled_for(const struct keyboard *keyboard);
/* Puts the terminal back. It no longer touches the exec, and its memory goes when the loop next runs. Takes NULL. */
void keyboard_detach(struct keyboard *keyboard);
