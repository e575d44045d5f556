/* Finds the address on which a server listens, in the kernel's table of TCP sockets. */
#pragma once

#include "base/address.h"

enum listener_row { LISTENER_ROW_OTHER, LISTENER_ROW_MATCH, LISTENER_ROW_PAST_LISTENERS };

/* Reads one line of /proc/net/tcp or tcp6. It matches a listener on this port and on one particular address. */
enum listener_row listeners_read_row(const char *line, int port, struct ip_text *ip);
bool listeners_find(int port, struct ip_text *ip);
