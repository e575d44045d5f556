/* Reads standard input to its end, within the session's timeout. */
#include "cli/commands/payload.h"

#include "base/text.h"
#include "cli/session/console.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#define PAYLOAD_LIMIT ((size_t)256 * 1024)
#define CHUNK 16384

static bool await_input(struct session *session, bool *told, struct error *error)
{
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, (int)MIN(session_time_left(session), 2 * SECOND)) == 0) {
        if (!session_time_left(session))
            return error_set(error, "timed out: standard input has not ended");
        if (!*told)
            console_note("waiting: for the end of standard input, which is the payload. </dev/null sends none");
        *told = true;
    }
    return true;
}

bool payload_read(struct session *session, struct buffer *payload, struct error *error)
{
    bool told = false;
    for (bool more = !isatty(STDIN_FILENO); more;) {
        if (!await_input(session, &told, error))
            return false;
        ssize_t count = read(STDIN_FILENO, buffer_reserve(payload, CHUNK), CHUNK);
        if (count < 0 && errno != EINTR && errno != EAGAIN)
            return error_set(error, "cannot read standard input: %s", strerror(errno));
        buffer_commit(payload, (size_t)MAX(count, 0));
        if (payload->length > PAYLOAD_LIMIT)
            return error_set(error, "standard input is longer than 256 KiB, which is a payload's limit");
        more = count != 0;
    }
    struct slice text = buffer_slice(payload);
    return (utf8_valid(text) && !memchr(text.data, 0, text.length)) ||
           error_set(error, "a payload is UTF-8 text without NUL, and standard input is not. Encode it with base64");
}
