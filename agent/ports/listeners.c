#include "agent/ports/listeners.h"

#include "base/slice.h"

#include <netinet/tcp.h>
#include <stdio.h>

#define WORD_DIGITS 8

static uint32_t hex_number(const char *digits, size_t count)
{
    char text[WORD_DIGITS + 1] = "";
    memcpy(text, digits, count);
    return (uint32_t)strtoul(text, NULL, 16);
}

enum listener_row listeners_read_row(const char *line, int port, struct ip_text *ip)
{
    char digits[4 * WORD_DIGITS + 1], local_port[5], state[3];
    if (sscanf(line, " %*[0-9]: %32[0-9A-F]:%4[0-9A-F] %*s %2[0-9A-F]", digits, local_port, state) != 3)
        return LISTENER_ROW_OTHER;
    if (strtol(state, NULL, 16) != TCP_LISTEN)
        return LISTENER_ROW_PAST_LISTENERS;
    size_t length = strlen(digits);
    if (strtol(local_port, NULL, 16) != port || strspn(digits, "0") == length ||
        (length != WORD_DIGITS && length != sizeof digits - 1))
        return LISTENER_ROW_OTHER;
    /* The kernel prints the address as words in its own byte order. */
    uint32_t words[4];
    for (size_t i = 0; i < length / WORD_DIGITS; i++)
        words[i] = hex_number(digits + i * WORD_DIGITS, WORD_DIGITS);
    union address address = {.v6 = {.sin6_family = length == WORD_DIGITS ? AF_INET : AF_INET6}};
    memcpy(length == WORD_DIGITS ? (void *)&address.v4.sin_addr : &address.v6.sin6_addr, words, length / 2);
    *ip = address_ip(&address);
    return LISTENER_ROW_MATCH;
}

static bool search(const char *path, int port, struct ip_text *ip)
{
    FILE *table = fopen(path, "re");
    enum listener_row row = LISTENER_ROW_OTHER;
    for (char line[256]; table && row == LISTENER_ROW_OTHER && fgets(line, sizeof line, table);)
        row = listeners_read_row(line, port, ip);
    if (table)
        fclose(table);
    return row == LISTENER_ROW_MATCH;
}

bool listeners_find(int port, struct ip_text *ip)
{
    return search("/proc/net/tcp", port, ip) || search("/proc/net/tcp6", port, ip);
}
