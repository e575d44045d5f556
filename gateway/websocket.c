#include "gateway/websocket.h"

#include "base/random.h"
#include "gateway/syntax.h"

/* How much may wait for a slow reader, so that its frame can end and the close frame follow. */
#define MAX_OUTPUT ((size_t)1024 * 1024)

void websocket_begin_close(struct websocket *socket, struct wire *client, struct wire *instance)
{
    frames_pass(&socket->to_client, instance->input);
    wire_send(client, &instance->input, 1);
    instance->input = SLICE("");
}

/* Ends the present frame, adds a close frame unless the sender has sent its own, and discards the rest. */
static bool close_direction(struct frames *frames, struct wire *from, struct wire *to, uint32_t mask)
{
    struct slice rest = {from->input.data, frames_finish(frames, from->input)};
    wire_send(to, &rest, 1);
    from->input = SLICE("");
    if (frames_between(frames) && !frames->closed) {
        AUTO_BUFFER struct buffer frame = {0};
        frames_write_close(&frame, mask);
        wire_send(to, (struct slice[]){buffer_slice(&frame)}, 1);
        frames->closed = true;
    }
    bool done = frames_between(frames) || from->ended;
    from->paused = !done && to->output.length > (wire_congested() ? 0 : MAX_OUTPUT);
    return done;
}

bool websocket_close(struct websocket *socket, struct wire *client, struct wire *instance)
{
    bool client_told = close_direction(&socket->to_client, instance, client, 0);
    bool instance_told =
        close_direction(&socket->to_instance, client, instance, (uint32_t)random_number(client->process) | 1);
    /* Closing before the instance does would answer its own close frame with a reset. */
    if (client_told && instance_told)
        wire_shut(instance);
    wire_update(instance);
    return instance->ended;
}
