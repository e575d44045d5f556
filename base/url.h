/* http and https URLs, read strictly: whatever two parsers could take for different hosts is refused. */
#pragma once

#include "base/slice.h"

/* Borrows from the text. */
struct url {
    bool secure;       /* https */
    struct slice host; /* a name, an IPv4 address, or an IPv6 address in brackets */
    int port;          /* 0 if it names none */
    struct slice rest; /* the path, query and fragment, unchecked */
};

/* Fails for any other scheme, and for a URL with a user name. */
bool url_parse(struct slice text, struct url *url);
/* HOST[:PORT] and nothing more. Sets only `host` and `port`. */
bool url_parse_authority(struct slice text, struct url *url);
/* A number from 1 to 65535 without leading zeros, or else 0. */
int url_parse_port(struct slice text);
/* The port that it names, or else its scheme's. */
int url_port(const struct url *url);
bool url_same_origin(const struct url *a, const struct url *b);
/* How much of the text comes before the first of these characters; all of it if there is none. */
size_t url_span_until(struct slice text, const char *characters);
