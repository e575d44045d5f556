#include "agent/rpc/long_answer.h"

#include "base/text.h"

/* An answer of one piece is never refused. */
#define PIECE_SIZE ((size_t)8 * 1024)

struct long_answer {
    struct rpc_call *call;
    char *text;
    struct slice rest;
};

static void destroy(void *context)
{
    struct long_answer *answer = context;
    free(answer->text);
    free(answer);
}

static void send_pieces(void *context)
{
    struct long_answer *answer = context;
    while (answer->rest.length && rpc_writable(answer->call)) {
        struct slice piece = {answer->rest.data, MIN(answer->rest.length, PIECE_SIZE)};
        answer->rest = slice_after(answer->rest, piece.length);
        rpc_answer_text(answer->call, piece, !answer->rest.length);
    }
    if (!answer->rest.length)
        destroy(answer);
}

void long_answer_send(struct rpc_call *call, const cJSON *message)
{
    char *text = json_print(message);
    size_t length = strlen(text);
    if (length > PIECE_SIZE && !rpc_hold(call, length)) {
        free(text);
        rpc_fail_for_room(call);
        return;
    }
    struct long_answer *answer = memory_new(struct long_answer);
    *answer = (struct long_answer){call, text, {text, length}};
    rpc_set_owner(call, (struct rpc_owner){destroy, send_pieces, answer});
    send_pieces(answer);
}
