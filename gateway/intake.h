/* Takes a request off a client's input: parses, routes and authorises it, and then refuses it or starts an exchange. */
#pragma once

#include "gateway/client.h"

/* False if it needs more input. */
bool intake_read(struct client *client);
/* Both apply once a request has begun to arrive. */
instant intake_deadline(const struct client *client);
void intake_expire(struct client *client);
void intake_reset(struct client *client);
