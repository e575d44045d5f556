/* The kernel's sockets, on the event loop. */
#pragma once

#include "base/loop.h"
#include "net/socket.h"

/* The caller frees it, once its sockets are closed. */
struct socket_driver *kernel_sockets_new(struct loop *loop);
