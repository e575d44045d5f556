#include "net/socket.h"

#include <errno.h>
#include <uv.h>

bool socket_ran_out(int error_number)
{
    return error_number == EMFILE || error_number == ENFILE || error_number == ENOBUFS || error_number == ENOMEM;
}

const char *socket_describe_error(int error_number)
{
    return uv_strerror(uv_translate_sys_error(error_number));
}
