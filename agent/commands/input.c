#include "agent/commands/input.h"

struct input {
    struct list_node node;
    struct rpc_call *call;
    enum input_action action;
    struct buffer bytes;
    size_t written;
};

static void input_free(void *context)
{
    struct input *input = context;
    list_remove(&input->node);
    buffer_free(&input->bytes);
    free(input);
}

void input_enqueue(struct list *queue, struct rpc_call *call, enum input_action action, struct buffer *bytes)
{
    if (!rpc_hold(call, bytes->length)) {
        rpc_fail_for_room(call);
        return;
    }
    struct input *input = memory_new(struct input);
    *input = (struct input){.call = call, .action = action, .bytes = *bytes};
    *bytes = (struct buffer){0};
    list_append(queue, &input->node);
    rpc_set_owner(call, (struct rpc_owner){input_free, .context = input});
}

static void succeed(const struct input *input)
{
    if (input->action != INPUT_WRITE_STREAM) {
        rpc_answer(input->call, NULL);
        return;
    }
    rpc_hold(input->call, 0);
    rpc_set_owner(input->call, (struct rpc_owner){0});
    rpc_next(input->call);
}

void input_flush(struct list *queue, struct child *child)
{
    list_for_each(input, queue, struct input, node) {
        struct slice rest = slice_after(buffer_slice(&input->bytes), input->written);
        ssize_t count = 0;
        if (input->action == INPUT_CLOSE)
            child_close_input(child);
        else
            count = child_write(child, rest);
        if (count < 0) {
            rpc_fail(input->call, RPC_FAILED_PRECONDITION,
                     "the command's input is closed, after %zu of these %zu bytes", input->written,
                     input->bytes.length);
        } else if ((size_t)count == rest.length) {
            succeed(input);
        } else {
            input->written += (size_t)count;
            return;
        }
        input_free(input);
    }
}
