/* Reads a multipart/form-data body as it arrives, in pieces of any size. It copies nothing but the parts' heads. */
#pragma once

#include "base/slice.h"

#define MULTIPART_MAX_HEAD_SIZE ((size_t)16 * 1024)

struct multipart;

/* NULL if the Content-Type has no usable boundary. */
struct multipart *multipart_new(struct slice content_type);
/* Takes NULL. */
void multipart_free(struct multipart *multipart);

enum multipart_event {
    MULTIPART_NEEDS_INPUT,
    MULTIPART_PART,      /* a part begins, and the one before it is whole */
    MULTIPART_DATA,      /* of that part */
    MULTIPART_MALFORMED, /* from then on */
};

/* Its slices are valid until the next call, and as long as the input is. */
struct multipart_item {
    enum multipart_event event;
    struct slice field, filename; /* of a part, decoded; empty if it has none */
    struct slice data;
    const char *flaw;
};

/* Takes from `*input` what the item needs. */
struct multipart_item multipart_next(struct multipart *multipart, struct slice *input);
/* Whether the closing boundary has been read. */
bool multipart_complete(const struct multipart *multipart);
