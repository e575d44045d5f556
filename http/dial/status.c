#include "http/dial/status.h"

#include <errno.h>

static enum http_failure failure_of(const struct dial_state *dial)
{
    if (dial->phase == DIAL_DISMISSED)
        return HTTP_FAILURE_DISMISSED;
    if (dial->phase == DIAL_NO_SOCKET)
        return socket_ran_out(dial->error) ? HTTP_FAILURE_OUT_OF_DESCRIPTORS : HTTP_FAILURE_NO_SOCKET;
    return dial->error == ECONNREFUSED ? HTTP_FAILURE_REFUSED
           : dial->error == ETIMEDOUT  ? HTTP_FAILURE_CONNECT_TIMEOUT
                                       : HTTP_FAILURE_UNREACHABLE;
}

struct http_stream_status http_status_of_dial(const struct dial_state *dial)
{
    if (dial->phase == DIAL_QUEUED || dial->phase == DIAL_CONNECTING)
        return (struct http_stream_status){dial->phase == DIAL_QUEUED ? HTTP_STREAM_QUEUED : HTTP_STREAM_CONNECTING};
    const char *cause = dial->phase == DIAL_DISMISSED ? "the peer has changed"
                        : dial->error == ETIMEDOUT    ? "connecting timed out"
                                                      : socket_describe_error(dial->error);
    return (struct http_stream_status){HTTP_STREAM_CONNECTING, failure_of(dial), cause, .unprocessed = true};
}
