/* The rooms that live on this instance: one per key, and a common one for requests without a key. Thread-safe. */
#pragma once

#include "server.h"

/* Before anything else. */
void rooms_init(void);
/* Each of these two answers the request. */
void room_construct(struct request *request);
void room_close(struct request *request);
/* Answers 409 and returns false if the request is for another instance, a key that is not here, or another epoch. */
bool room_admit(struct request *request, bool needs_room);

/* The rest do nothing if the request's room has closed meanwhile. */
void room_describe(const struct request *request, struct buffer *json);
void room_list_messages(const struct request *request, struct buffer *json);
/* Stores the message and sends it to the room's sockets. */
void room_say(const struct request *request, struct slice message);
void room_set_busy(const struct request *request, bool busy);
bool room_is_busy(const struct request *request);
/* Keeps a WebSocket in its room until either ends. */
void room_chat(struct request *request);
