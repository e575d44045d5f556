/* Socket addresses from text. Nothing here looks up a name. */
#pragma once

#include "base/error.h"

#include <netinet/in.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

bool address_from_ip(const char *ip, int port, union address *result);
/* `IP:PORT`, `[IPv6]:PORT`, `localhost:PORT`, or `:PORT` for every address (both families where there is IPv6). */
bool address_parse_listen(const char *text, union address *result, struct error *error);
int address_port(const union address *address);

struct ip_text {
    char text[INET6_ADDRSTRLEN];
};

/* An IPv4 peer of a dual-stack socket reads as IPv4. */
struct ip_text address_ip(const union address *address);
