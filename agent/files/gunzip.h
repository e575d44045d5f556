/* Unpacks a gzip stream piece by piece, with zlib. Several members may follow each other. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

struct gunzip;

struct gunzip *gunzip_new(void);
/* Takes NULL. */
void gunzip_free(struct gunzip *gunzip);
/* Takes from `*input` until `room` is full. If `*output` is as long as the room, more may follow without new input. */
bool gunzip_next(struct gunzip *gunzip, struct slice *input, char *room, size_t size, struct slice *output,
                 struct error *error);
/* Whether the input so far ends with a member whose checksum is right. */
bool gunzip_complete(const struct gunzip *gunzip);
