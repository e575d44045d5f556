/* As much of WebSocket as a chat needs: messages of one frame, up to 1 MiB. */
#pragma once

#include "server.h"

enum frame_type { FRAME_TEXT = 1, FRAME_BINARY = 2, FRAME_CLOSE = 8, FRAME_PING = 9, FRAME_PONG = 10 };

bool websocket_accept(const struct request *request);
/* A broken connection reads as FRAME_CLOSE. */
enum frame_type websocket_receive(int socket, struct buffer *data);
/* Cuts off a peer that does not read. */
void websocket_send(int socket, enum frame_type type, struct slice data);
