/*
 * Collects the fields of a header block as nghttp2 decodes them, and makes a head of them. Pure.
 *
 * nghttp2 has checked the block against RFC 9113. This adds the limits and checks that HTTP/1.1 has here, so that no
 * message gets further in one version than in the other.
 */
#pragma once

#include "base/buffer.h"
#include "http/stream.h"

/* It starts zeroed. */
struct h2_header_block {
    struct buffer fields;  /* each as its two lengths, its name and its value */
    struct buffer cookies; /* joined, as HTTP/1.1 needs them */
    size_t count;
    size_t size; /* as HTTP/1.1 would write it, with what has been dropped */
};

enum h2_block_kind { H2_REQUEST, H2_RESPONSE, H2_TRAILERS };

struct h2_flaw {
    enum http_failure failure;
    const char *cause; /* a literal */
};

/* Drops what is past the limits. Returns false once that is so much that decoding on is a waste. */
bool h2_header_block_add(struct h2_header_block *block, enum h2_block_kind kind, struct slice name, struct slice value);
/*
 * Returns the head, for the caller to free, and leaves the block empty. If `*flaw` has a failure, the head has only the
 * method and the fields that could be read. `ends` says that nothing follows the block on its stream.
 */
struct http_head *h2_header_block_finish(struct h2_header_block *block, enum h2_block_kind kind, bool ends,
                                         struct h2_flaw *flaw);
/* Empties it for the next block. */
void h2_header_block_clear(struct h2_header_block *block);
void h2_header_block_free(struct h2_header_block *block);
