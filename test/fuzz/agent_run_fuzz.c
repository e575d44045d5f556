/* An order that parses survives being written again, and an answer stays within its limits however it is cut. */
#include "controller/handler/agent_answer.h"

#include <assert.h>

static void check_order(struct slice bytes)
{
    struct agent_order order;
    struct error error;
    bytes.length = agent_order_length(bytes);
    if (!agent_order_decode(&order, bytes, &error))
        return;
    AUTO_BUFFER struct buffer first = {0};
    AUTO_BUFFER struct buffer second = {0};
    agent_order_encode(&first, &order);
    agent_order_destroy(&order);
    assert(agent_order_decode(&order, buffer_slice(&first), &error));
    agent_order_encode(&second, &order);
    agent_order_destroy(&order);
    assert(slice_equal(buffer_slice(&first), buffer_slice(&second)));
}

static bool is_whole_answer(struct slice bytes, int status, size_t piece_size)
{
    struct output streams[AGENT_STREAM_COUNT] = {{.limit = 40}, {.limit = 8}};
    struct agent_answer answer = {{&streams[AGENT_STDOUT], &streams[AGENT_STDERR]}};
    while (bytes.length &&
           agent_answer_read(&answer, status, (struct slice){bytes.data, MIN(bytes.length, piece_size)}))
        bytes = slice_after(bytes, MIN(bytes.length, piece_size));
    assert(strlen(answer.line) == answer.line_length);
    for (const char *at = answer.line; *at; at++)
        assert(*at >= ' ' && *at < 0x7f);
    for (size_t i = 0; i < AGENT_STREAM_COUNT; i++) {
        assert(streams[i].total <= agent_answer_limit(&streams[i]));
        output_clear(&streams[i]);
    }
    return agent_answer_is_whole(&answer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct slice bytes = {size ? (const char *)data : "", size};
    check_order(bytes);
    assert(is_whole_answer(bytes, 200, 1) == is_whole_answer(bytes, 200, SIZE_MAX));
    assert(!is_whole_answer(bytes, 429, 7));
    return 0;
}
