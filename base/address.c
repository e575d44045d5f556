#include "base/address.h"

#include "base/text.h"

#include <arpa/inet.h>
#include <unistd.h>
#include <uv.h>

bool address_from_ip(const char *ip, int port, union address *result)
{
    return uv_ip4_addr(ip, port, &result->v4) == 0 || uv_ip6_addr(ip, port, &result->v6) == 0;
}

static const char *every_address(void)
{
    int probe = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return "0.0.0.0";
    close(probe);
    return "::";
}

bool address_parse_listen(const char *text, union address *result, struct error *error)
{
    const char *colon = strrchr(text, ':');
    int64_t port;
    if (!colon || !text_to_integer(colon + 1, &port) || port < 0 || port > 65535)
        return error_set(error, "\"%s\" is not [IP]:PORT with a port up to 65535", text);
    struct slice host = {text, (size_t)(colon - text)};
    if (host.length >= 2 && text[0] == '[' && colon[-1] == ']')
        host = (struct slice){text + 1, host.length - 2};
    AUTO_FREE char *ip = text_from_slice(host);
    if (!*ip || text_equal(ip, "localhost"))
        text_replace(&ip, *ip ? "127.0.0.1" : every_address());
    return address_from_ip(ip, (int)port, result) || error_set(error, "\"%s\" is not an IP address", ip);
}

int address_port(const union address *address)
{
    return ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port : address->v6.sin6_port);
}

struct ip_text address_ip(const union address *address)
{
    struct ip_text ip = {0};
    if (address->any.sa_family == AF_INET)
        inet_ntop(AF_INET, &address->v4.sin_addr, ip.text, sizeof ip.text);
    else if (IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr))
        inet_ntop(AF_INET, &address->v6.sin6_addr.s6_addr[12], ip.text, sizeof ip.text);
    else
        inet_ntop(AF_INET6, &address->v6.sin6_addr, ip.text, sizeof ip.text);
    return ip;
}
