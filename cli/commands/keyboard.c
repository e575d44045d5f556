/* Reads standard input when it is readable or, for a file that cannot be polled, on a timer. */
#include "cli/commands/keyboard.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#define CHUNK 65536
#define UNSENT_LIMIT ((size_t)4 * CHUNK)
#define PAUSE_WHEN_FULL 2

struct keyboard {
    struct kube_exec *exec;
    struct timer timer;
    uv_poll_t poll;
    uv_signal_t resized;
    struct termios saved;
    instant read_at; /* monotonic */
    bool polled, raw, ended;
    int open_handles;
};

void keyboard_end_input(struct keyboard *keyboard)
{
    if (keyboard->ended)
        return;
    keyboard->ended = true;
    timer_stop(&keyboard->timer);
    if (keyboard->polled)
        uv_poll_stop(&keyboard->poll);
    kube_exec_end_input(keyboard->exec);
}

duration keyboard_stalled_for(const struct keyboard *keyboard)
{
    return kube_exec_unsent(keyboard->exec) ? clock_monotonic(keyboard->timer.process) - keyboard->read_at : 0;
}

static void read_some(struct keyboard *keyboard)
{
    char bytes[CHUNK];
    ssize_t count = read(STDIN_FILENO, bytes, sizeof bytes);
    keyboard->read_at = clock_monotonic(keyboard->timer.process);
    if (count > 0)
        kube_exec_write(keyboard->exec, (struct slice){bytes, (size_t)count});
    if (count > 0 || (count < 0 && (errno == EINTR || errno == EAGAIN)))
        timer_start(&keyboard->timer, 0);
    else
        keyboard_end_input(keyboard);
}

static void on_readable(uv_poll_t *poll, UNUSED int status, UNUSED int events)
{
    uv_poll_stop(poll);
    read_some(poll->data);
}

static void on_timer(struct timer *timer)
{
    struct keyboard *keyboard = container_of(timer, struct keyboard, timer);
    if (kube_exec_unsent(keyboard->exec) >= UNSENT_LIMIT)
        timer_start(timer, PAUSE_WHEN_FULL);
    else if (keyboard->polled)
        uv_poll_start(&keyboard->poll, UV_READABLE, on_readable);
    else
        read_some(keyboard);
}

static void on_resized(uv_signal_t *handle, UNUSED int number)
{
    struct winsize size;
    if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0)
        kube_exec_resize(((struct keyboard *)handle->data)->exec, size.ws_col, size.ws_row);
}

struct keyboard *keyboard_attach(struct loop *loop, struct kube_exec *exec, bool terminal)
{
    struct keyboard *keyboard = memory_new(struct keyboard);
    keyboard->exec = exec;
    /* libuv makes the descriptor non-blocking, which the shell and other programs that share it do not expect. */
    int flags = fcntl(STDIN_FILENO, F_GETFL);
    keyboard->polled = uv_poll_init(loop_uv(loop), &keyboard->poll, STDIN_FILENO) == 0;
    fcntl(STDIN_FILENO, F_SETFL, flags);
    uv_signal_init(loop_uv(loop), &keyboard->resized);
    keyboard->poll.data = keyboard->resized.data = keyboard;
    keyboard->open_handles = keyboard->polled ? 2 : 1;
    timer_init(&keyboard->timer, loop_process(loop), on_timer);
    timer_start(&keyboard->timer, 0);
    keyboard->raw = terminal && tcgetattr(STDIN_FILENO, &keyboard->saved) == 0;
    if (keyboard->raw) {
        struct termios raw = keyboard->saved;
        cfmakeraw(&raw);
        tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
        uv_signal_start(&keyboard->resized, on_resized, SIGWINCH);
        on_resized(&keyboard->resized, SIGWINCH);
    }
    return keyboard;
}

static void on_closed(uv_handle_t *handle)
{
    struct keyboard *keyboard = handle->data;
    if (--keyboard->open_handles == 0)
        free(keyboard);
}

void keyboard_detach(struct keyboard *keyboard)
{
    if (!keyboard)
        return;
    if (keyboard->raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &keyboard->saved);
    timer_stop(&keyboard->timer);
    if (keyboard->polled)
        uv_close((uv_handle_t *)&keyboard->poll, on_closed);
    uv_close((uv_handle_t *)&keyboard->resized, on_closed);
}
