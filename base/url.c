#include "base/url.h"

static bool is_one_of(char letter, const char *characters)
{
    return letter && strchr(characters, letter);
}

size_t url_span_until(struct slice text, const char *characters)
{
    size_t length = 0;
    while (length < text.length && !is_one_of(text.data[length], characters))
        length++;
    return length;
}

static bool consists_of(struct slice text, const char *characters)
{
    for (size_t i = 0; i < text.length; i++) {
        if (!is_one_of(ascii_lower(text.data[i]), characters))
            return false;
    }
    return text.length;
}

int url_parse_port(struct slice text)
{
    if (text.length > 5 || !consists_of(text, "0123456789") || text.data[0] == '0')
        return 0;
    int port = 0;
    for (size_t i = 0; i < text.length; i++)
        port = 10 * port + (text.data[i] - '0');
    return port <= 65535 ? port : 0;
}

bool url_parse_authority(struct slice text, struct url *url)
{
    bool bracketed = text.length && text.data[0] == '[';
    size_t length = bracketed ? url_span_until(text, "]") + 1 : url_span_until(text, ":");
    if (length > text.length)
        return false;
    struct slice host = {text.data, length};
    if (bracketed ? !consists_of((struct slice){host.data + 1, length - 2}, "0123456789abcdef:.")
                  : !consists_of(host, "0123456789abcdefghijklmnopqrstuvwxyz-._"))
        return false;
    struct slice after = slice_after(text, length);
    int port = after.length && after.data[0] == ':' ? url_parse_port(slice_after(after, 1)) : 0;
    if (after.length && !port)
        return false;
    url->host = host;
    url->port = port;
    return true;
}

bool url_parse(struct slice text, struct url *url)
{
    bool secure = slice_begins_nocase(text, SLICE("https://"));
    if (!secure && !slice_begins_nocase(text, SLICE("http://")))
        return false;
    text = slice_after(text, strlen(secure ? "https://" : "http://"));
    size_t length = url_span_until(text, "/?#");
    if (!url_parse_authority((struct slice){text.data, length}, url))
        return false;
    url->secure = secure;
    url->rest = slice_after(text, length);
    return true;
}

int url_port(const struct url *url)
{
    return url->port ? url->port : url->secure ? 443 : 80;
}

bool url_same_origin(const struct url *a, const struct url *b)
{
    return a->secure == b->secure && url_port(a) == url_port(b) && slice_equal_nocase(a->host, b->host);
}
